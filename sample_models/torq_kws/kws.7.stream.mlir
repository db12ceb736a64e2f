#executable_target_torq_fb = #hal.executable.target<"torq", "torq-fb">
#loc1 = loc("kws.mlir":1:1)
#loc2 = loc(unknown)
#loc3 = loc("stem.conv")
#loc4 = loc("block.pointwise.conv")
#loc5 = loc("classifier.conv")
#loc6 = loc("stem.rescale")
#loc7 = loc("stem.relu")
#loc8 = loc("block.depthwise.conv")
#loc9 = loc("block.depthwise.rescale")
#loc10 = loc("block.depthwise.relu")
#loc11 = loc("block.pointwise.rescale")
#loc12 = loc("block.pointwise.relu")
#loc13 = loc("classifier.rescale")
#map = affine_map<(d0, d1, d2, d3) -> (d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#device_target_torq = #hal.device.target<"torq", [#executable_target_torq_fb]> : !hal.device
#loc14 = loc(callsite(#loc1 at #loc1))
#loc15 = loc(callsite(#loc3 at #loc1))
#loc16 = loc(callsite(#loc2 at #loc1))
#loc17 = loc(callsite(#loc4 at #loc1))
#loc18 = loc(callsite(#loc5 at #loc1))
#loc19 = loc(callsite(#loc6 at #loc1))
#loc20 = loc(callsite(#loc7 at #loc1))
#loc21 = loc(callsite(#loc8 at #loc1))
#loc22 = loc(callsite(#loc9 at #loc1))
#loc23 = loc(callsite(#loc10 at #loc1))
#loc24 = loc(callsite(#loc11 at #loc1))
#loc25 = loc(callsite(#loc12 at #loc1))
#loc26 = loc(callsite(#loc13 at #loc1))
module attributes {stream.affinity.default = #hal.device.affinity<@__device_0>, stream.resources = #stream.resource_config<{max_allocation_size = 4294967296, min_buffer_offset_alignment = 4096, max_buffer_range = 4294967296, min_buffer_range_alignment = 4096, index_bits = 32, alias_mutable_bindings = true, memory_model = Unified}>, tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_int, pro_fp], extensions = [dynamic, doubleround]>} {
  util.global private @__device_0 = #device_target_torq loc(#loc)
  stream.executable private @main_dispatch_0 {
    stream.executable.export public @main_dispatch_0_conv_2d_nhwc_hwcf_1x24x20x48x1x1x24_i8xi8xi32 workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice() loc(#loc14)
      stream.return %x, %y, %z : index, index, index loc(#loc14)
    } loc(#loc14)
    builtin.module {
      func.func @main_dispatch_0_conv_2d_nhwc_hwcf_1x24x20x48x1x1x24_i8xi8xi32(%arg0: !stream.binding {stream.alignment = 4096 : index} loc("kws.mlir":1:1), %arg1: !stream.binding {stream.alignment = 4096 : index} loc(callsite(#loc1 at #loc1))) {
        %c0_i32 = arith.constant 0 : i32 loc(#loc2)
        %cst = arith.constant dense<"0x070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807"> : tensor<24x3x3x4xi8> loc(#loc15)
        %cst_0 = arith.constant dense<7> : tensor<24xi32> loc(#loc16)
        %cst_1 = arith.constant dense<1073741824> : tensor<24xi32> loc(#loc16)
        %cst_2 = arith.constant dense<38> : tensor<24xi8> loc(#loc16)
        %cst_3 = arith.constant dense<"0x020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608"> : tensor<3x3x24xi8> loc(#loc2)
        %cst_4 = arith.constant dense<"0x080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701"> : tensor<48x1x1x24xi8> loc(#loc17)
        %cst_5 = arith.constant dense<7> : tensor<48xi32> loc(#loc17)
        %cst_6 = arith.constant dense<1073741824> : tensor<48xi32> loc(#loc16)
        %cst_7 = arith.constant dense<38> : tensor<48xi8> loc(#loc16)
        %cst_8 = arith.constant dense<"0x040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403"> : tensor<12x1x1x48xi8> loc(#loc18)
        %cst_9 = arith.constant dense<7> : tensor<12xi32> loc(#loc18)
        %cst_10 = arith.constant dense<1073741824> : tensor<12xi32> loc(#loc16)
        %cst_11 = arith.constant dense<38> : tensor<12xi8> loc(#loc16)
        %c0_i8 = arith.constant 0 : i8 loc(#loc16)
        %c-128_i32 = arith.constant -128 : i32 loc(#loc16)
        %c127_i32 = arith.constant 127 : i32 loc(#loc16)
        %c0 = arith.constant 0 : index loc(#loc2)
        %0 = stream.binding.subspan %arg0[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<1x48x40x4xi8>> loc(#loc1)
        %1 = stream.binding.subspan %arg1[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<1x24x20x12xi8>> loc(#loc14)
        %2 = iree_tensor_ext.dispatch.tensor.load %0, offsets = [0, 0, 0, 0], sizes = [1, 48, 40, 4], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<1x48x40x4xi8>> -> tensor<1x48x40x4xi8> loc(#loc14)
        %padded = tensor.pad %2 low[0, 0, 0, 0] high[0, 1, 1, 0] {
        ^bb0(%arg2: index loc(callsite(#loc3 at #loc1)), %arg3: index loc(callsite(#loc3 at #loc1)), %arg4: index loc(callsite(#loc3 at #loc1)), %arg5: index loc(callsite(#loc3 at #loc1))):
          tensor.yield %c0_i8 : i8 loc(#loc15)
        } : tensor<1x48x40x4xi8> to tensor<1x49x41x4xi8> loc(#loc15)
        %3 = tensor.empty() : tensor<3x3x4x24xi8> loc(#loc15)
        %transposed = linalg.transpose ins(%cst : tensor<24x3x3x4xi8>) outs(%3 : tensor<3x3x4x24xi8>) permutation = [1, 2, 3, 0]  loc(#loc15)
        %4 = tensor.empty() : tensor<1x24x20x24xi32> loc(#loc15)
        %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_0 : tensor<24xi32>) outs(%4 : tensor<1x24x20x24xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc2 at #loc1)), %out: i32 loc(callsite(#loc3 at #loc1))):
          linalg.yield %in : i32 loc(#loc15)
        } -> tensor<1x24x20x24xi32> loc(#loc15)
        %6 = linalg.fill ins(%c0_i32 : i32) outs(%4 : tensor<1x24x20x24xi32>) -> tensor<1x24x20x24xi32> loc(#loc15)
        %7 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%padded, %transposed : tensor<1x49x41x4xi8>, tensor<3x3x4x24xi8>) outs(%6 : tensor<1x24x20x24xi32>) -> tensor<1x24x20x24xi32> loc(#loc15)
        %8 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%7, %5 : tensor<1x24x20x24xi32>, tensor<1x24x20x24xi32>) outs(%6 : tensor<1x24x20x24xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc3 at #loc1)), %in_15: i32 loc(callsite(#loc3 at #loc1)), %out: i32 loc(callsite(#loc3 at #loc1))):
          %33 = arith.addi %in, %in_15 : i32 loc(#loc15)
          linalg.yield %33 : i32 loc(#loc15)
        } -> tensor<1x24x20x24xi32> loc(#loc15)
        %9 = tensor.empty() : tensor<1x24x20x24xi8> loc(#loc19)
        %10 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%8, %cst_1, %cst_2 : tensor<1x24x20x24xi32>, tensor<24xi32>, tensor<24xi8>) outs(%9 : tensor<1x24x20x24xi8>) {
        ^bb0(%in: i32 loc(callsite(#loc3 at #loc1)), %in_15: i32 loc(callsite(#loc6 at #loc1)), %in_16: i8 loc(callsite(#loc6 at #loc1)), %out: i8 loc(callsite(#loc6 at #loc1))):
          %33 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc19)
          %34 = arith.maxsi %33, %c-128_i32 : i32 loc(#loc19)
          %35 = arith.minsi %34, %c127_i32 : i32 loc(#loc19)
          %36 = arith.trunci %35 : i32 to i8 loc(#loc19)
          linalg.yield %36 : i8 loc(#loc19)
        } -> tensor<1x24x20x24xi8> loc(#loc19)
        %11 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%10 : tensor<1x24x20x24xi8>) outs(%9 : tensor<1x24x20x24xi8>) {
        ^bb0(%in: i8 loc(callsite(#loc6 at #loc1)), %out: i8 loc(callsite(#loc7 at #loc1))):
          %33 = arith.maxsi %in, %c0_i8 : i8 loc(#loc20)
          linalg.yield %33 : i8 loc(#loc20)
        } -> tensor<1x24x20x24xi8> loc(#loc20)
        %padded_12 = tensor.pad %11 low[0, 1, 1, 0] high[0, 1, 1, 0] {
        ^bb0(%arg2: index loc(callsite(#loc8 at #loc1)), %arg3: index loc(callsite(#loc8 at #loc1)), %arg4: index loc(callsite(#loc8 at #loc1)), %arg5: index loc(callsite(#loc8 at #loc1))):
          tensor.yield %c0_i8 : i8 loc(#loc21)
        } : tensor<1x24x20x24xi8> to tensor<1x26x22x24xi8> loc(#loc21)
        %12 = linalg.depthwise_conv_2d_nhwc_hwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded_12, %cst_3 : tensor<1x26x22x24xi8>, tensor<3x3x24xi8>) outs(%6 : tensor<1x24x20x24xi32>) -> tensor<1x24x20x24xi32> loc(#loc21)
        %13 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_0, %12 : tensor<24xi32>, tensor<1x24x20x24xi32>) outs(%4 : tensor<1x24x20x24xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc2 at #loc1)), %in_15: i32 loc(callsite(#loc8 at #loc1)), %out: i32 loc(callsite(#loc8 at #loc1))):
          %33 = arith.addi %in, %in_15 : i32 loc(#loc21)
          linalg.yield %33 : i32 loc(#loc21)
        } -> tensor<1x24x20x24xi32> loc(#loc21)
        %14 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%13, %cst_1, %cst_2 : tensor<1x24x20x24xi32>, tensor<24xi32>, tensor<24xi8>) outs(%9 : tensor<1x24x20x24xi8>) {
        ^bb0(%in: i32 loc(callsite(#loc8 at #loc1)), %in_15: i32 loc(callsite(#loc9 at #loc1)), %in_16: i8 loc(callsite(#loc9 at #loc1)), %out: i8 loc(callsite(#loc9 at #loc1))):
          %33 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc22)
          %34 = arith.maxsi %33, %c-128_i32 : i32 loc(#loc22)
          %35 = arith.minsi %34, %c127_i32 : i32 loc(#loc22)
          %36 = arith.trunci %35 : i32 to i8 loc(#loc22)
          linalg.yield %36 : i8 loc(#loc22)
        } -> tensor<1x24x20x24xi8> loc(#loc22)
        %15 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%14 : tensor<1x24x20x24xi8>) outs(%9 : tensor<1x24x20x24xi8>) {
        ^bb0(%in: i8 loc(callsite(#loc9 at #loc1)), %out: i8 loc(callsite(#loc10 at #loc1))):
          %33 = arith.maxsi %in, %c0_i8 : i8 loc(#loc23)
          linalg.yield %33 : i8 loc(#loc23)
        } -> tensor<1x24x20x24xi8> loc(#loc23)
        %16 = tensor.empty() : tensor<1x1x24x48xi8> loc(#loc17)
        %transposed_13 = linalg.transpose ins(%cst_4 : tensor<48x1x1x24xi8>) outs(%16 : tensor<1x1x24x48xi8>) permutation = [1, 2, 3, 0]  loc(#loc17)
        %17 = tensor.empty() : tensor<1x24x20x48xi32> loc(#loc17)
        %18 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_5 : tensor<48xi32>) outs(%17 : tensor<1x24x20x48xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc4 at #loc1)), %out: i32 loc(callsite(#loc4 at #loc1))):
          linalg.yield %in : i32 loc(#loc17)
        } -> tensor<1x24x20x48xi32> loc(#loc17)
        %19 = linalg.fill ins(%c0_i32 : i32) outs(%17 : tensor<1x24x20x48xi32>) -> tensor<1x24x20x48xi32> loc(#loc17)
        %20 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%15, %transposed_13 : tensor<1x24x20x24xi8>, tensor<1x1x24x48xi8>) outs(%19 : tensor<1x24x20x48xi32>) -> tensor<1x24x20x48xi32> loc(#loc17)
        %21 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%20, %18 : tensor<1x24x20x48xi32>, tensor<1x24x20x48xi32>) outs(%19 : tensor<1x24x20x48xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc4 at #loc1)), %in_15: i32 loc(callsite(#loc4 at #loc1)), %out: i32 loc(callsite(#loc4 at #loc1))):
          %33 = arith.addi %in, %in_15 : i32 loc(#loc17)
          linalg.yield %33 : i32 loc(#loc17)
        } -> tensor<1x24x20x48xi32> loc(#loc17)
        %22 = tensor.empty() : tensor<1x24x20x48xi8> loc(#loc24)
        %23 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%21, %cst_6, %cst_7 : tensor<1x24x20x48xi32>, tensor<48xi32>, tensor<48xi8>) outs(%22 : tensor<1x24x20x48xi8>) {
        ^bb0(%in: i32 loc(callsite(#loc4 at #loc1)), %in_15: i32 loc(callsite(#loc11 at #loc1)), %in_16: i8 loc(callsite(#loc11 at #loc1)), %out: i8 loc(callsite(#loc11 at #loc1))):
          %33 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc24)
          %34 = arith.maxsi %33, %c-128_i32 : i32 loc(#loc24)
          %35 = arith.minsi %34, %c127_i32 : i32 loc(#loc24)
          %36 = arith.trunci %35 : i32 to i8 loc(#loc24)
          linalg.yield %36 : i8 loc(#loc24)
        } -> tensor<1x24x20x48xi8> loc(#loc24)
        %24 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%23 : tensor<1x24x20x48xi8>) outs(%22 : tensor<1x24x20x48xi8>) {
        ^bb0(%in: i8 loc(callsite(#loc11 at #loc1)), %out: i8 loc(callsite(#loc12 at #loc1))):
          %33 = arith.maxsi %in, %c0_i8 : i8 loc(#loc25)
          linalg.yield %33 : i8 loc(#loc25)
        } -> tensor<1x24x20x48xi8> loc(#loc25)
        %25 = tensor.empty() : tensor<1x1x48x12xi8> loc(#loc18)
        %transposed_14 = linalg.transpose ins(%cst_8 : tensor<12x1x1x48xi8>) outs(%25 : tensor<1x1x48x12xi8>) permutation = [1, 2, 3, 0]  loc(#loc18)
        %26 = tensor.empty() : tensor<1x24x20x12xi32> loc(#loc18)
        %27 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_9 : tensor<12xi32>) outs(%26 : tensor<1x24x20x12xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc5 at #loc1)), %out: i32 loc(callsite(#loc5 at #loc1))):
          linalg.yield %in : i32 loc(#loc18)
        } -> tensor<1x24x20x12xi32> loc(#loc18)
        %28 = linalg.fill ins(%c0_i32 : i32) outs(%26 : tensor<1x24x20x12xi32>) -> tensor<1x24x20x12xi32> loc(#loc18)
        %29 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%24, %transposed_14 : tensor<1x24x20x48xi8>, tensor<1x1x48x12xi8>) outs(%28 : tensor<1x24x20x12xi32>) -> tensor<1x24x20x12xi32> loc(#loc18)
        %30 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%29, %27 : tensor<1x24x20x12xi32>, tensor<1x24x20x12xi32>) outs(%28 : tensor<1x24x20x12xi32>) {
        ^bb0(%in: i32 loc(callsite(#loc5 at #loc1)), %in_15: i32 loc(callsite(#loc5 at #loc1)), %out: i32 loc(callsite(#loc5 at #loc1))):
          %33 = arith.addi %in, %in_15 : i32 loc(#loc18)
          linalg.yield %33 : i32 loc(#loc18)
        } -> tensor<1x24x20x12xi32> loc(#loc18)
        %31 = tensor.empty() : tensor<1x24x20x12xi8> loc(#loc26)
        %32 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%30, %cst_10, %cst_11 : tensor<1x24x20x12xi32>, tensor<12xi32>, tensor<12xi8>) outs(%31 : tensor<1x24x20x12xi8>) {
        ^bb0(%in: i32 loc(callsite(#loc5 at #loc1)), %in_15: i32 loc(callsite(#loc13 at #loc1)), %in_16: i8 loc(callsite(#loc13 at #loc1)), %out: i8 loc(callsite(#loc13 at #loc1))):
          %33 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc26)
          %34 = arith.maxsi %33, %c-128_i32 : i32 loc(#loc26)
          %35 = arith.minsi %34, %c127_i32 : i32 loc(#loc26)
          %36 = arith.trunci %35 : i32 to i8 loc(#loc26)
          linalg.yield %36 : i8 loc(#loc26)
        } -> tensor<1x24x20x12xi8> loc(#loc26)
        iree_tensor_ext.dispatch.tensor.store %32, %1, offsets = [0, 0, 0, 0], sizes = [1, 24, 20, 12], strides = [1, 1, 1, 1] : tensor<1x24x20x12xi8> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<1x24x20x12xi8>> loc(#loc14)
        return loc(#loc14)
      } loc(#loc14)
    } loc(#loc14)
  } loc(#loc14)
  util.func public @main(%arg0: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub, iree.reflection = {iree.abi.declaration = "sync func @main(%input0: tensor<1x48x40x4xi8>) -> (%output0: tensor<1x24x20x12xi8>)"}} {
    %c0 = arith.constant 0 : index loc(#loc2)
    %c5760 = arith.constant 5760 : index loc(#loc14)
    %c7680 = arith.constant 7680 : index loc(#loc1)
    %c4 = arith.constant 4 : index loc(#loc1)
    %c40 = arith.constant 40 : index loc(#loc1)
    %c48 = arith.constant 48 : index loc(#loc1)
    %c1 = arith.constant 1 : index loc(#loc1)
    %element_type_i8 = hal.element_type<i8> : i32 loc(#loc1)
    %dense_row_major = hal.encoding_type<dense_row_major> : i32 loc(#loc1)
    hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("input0") shape([%c1, %c48, %c40, %c4]) type(%element_type_i8) encoding(%dense_row_major) loc(#loc1)
    %0 = stream.tensor.import on(#hal.device.affinity<@__device_0>) %arg0 : !hal.buffer_view -> tensor<1x48x40x4xi8> in !stream.resource<external>{%c7680} loc(#loc1)
    %result, %result_timepoint = stream.resource.alloca uninitialized on(#hal.device.affinity<@__device_0>) : !stream.resource<external>{%c5760} => !stream.timepoint loc(#loc14)
    %1 = stream.cmd.execute on(#hal.device.affinity<@__device_0>) await(%result_timepoint) => with(%0 as %arg1: !stream.resource<external>{%c7680}, %result as %arg2: !stream.resource<external>{%c5760}) {
      stream.cmd.dispatch @main_dispatch_0::@main_dispatch_0_conv_2d_nhwc_hwcf_1x24x20x48x1x1x24_i8xi8xi32 {
        ro %arg1[%c0 for %c7680] : !stream.resource<external>{%c7680},
        wo %arg2[%c0 for %c5760] : !stream.resource<external>{%c5760}
      } loc(#loc14)
    } => !stream.timepoint loc(#loc14)
    %2 = stream.timepoint.await %1 => %result : !stream.resource<external>{%c5760} loc(#loc14)
    %3 = stream.tensor.export on(#hal.device.affinity<@__device_0>) %2 : tensor<1x24x20x12xi8> in !stream.resource<external>{%c5760} -> !hal.buffer_view loc(#loc1)
    util.return %3 : !hal.buffer_view loc(#loc1)
  } loc(#loc1)
} loc(#loc)
#loc = loc("kws.mlir":0:0)
