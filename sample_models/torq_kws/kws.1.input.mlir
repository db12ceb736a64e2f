#loc2 = loc(unknown)
#loc3 = loc("classifier.conv")
#loc4 = loc("block.pointwise.conv")
#loc5 = loc("block.depthwise.conv")
#loc6 = loc("stem.conv")
#loc7 = loc("stem.rescale")
#loc8 = loc("stem.relu")
#loc9 = loc("block.depthwise.rescale")
#loc10 = loc("block.depthwise.relu")
#loc11 = loc("block.pointwise.rescale")
#loc12 = loc("block.pointwise.relu")
#loc13 = loc("classifier.rescale")
#map = affine_map<(d0, d1, d2, d3) -> (d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_int, pro_fp], extensions = [dynamic, doubleround]>} {
  util.func public @main(%arg0: tensor<1x48x40x4xi8>) -> tensor<1x24x20x12xi8> {
    %c127_i32 = arith.constant 127 : i32 loc(#loc2)
    %c-128_i32 = arith.constant -128 : i32 loc(#loc2)
    %c0_i32 = arith.constant 0 : i32 loc(#loc2)
    %cst = arith.constant dense<38> : tensor<12xi8> loc(#loc2)
    %cst_0 = arith.constant dense<1073741824> : tensor<12xi32> loc(#loc2)
    %cst_1 = arith.constant dense<7> : tensor<12xi32> loc(#loc3)
    %cst_2 = arith.constant dense<"0x040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403080202060802050502040404030802020608020505020404040308020206080205050204040403"> : tensor<12x1x1x48xi8> loc(#loc3)
    %cst_3 = arith.constant dense<38> : tensor<48xi8> loc(#loc2)
    %cst_4 = arith.constant dense<1073741824> : tensor<48xi32> loc(#loc2)
    %cst_5 = arith.constant dense<7> : tensor<48xi32> loc(#loc4)
    %cst_6 = arith.constant dense<"0x080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701080604060208080501010207010806040602080805010102070108060406020808050101020701"> : tensor<48x1x1x24xi8> loc(#loc4)
    %cst_7 = arith.constant dense<"0x020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608020607060402050305020206080206070604020503050202060802060706040205030502020608"> : tensor<3x3x24x1xi8> loc(#loc5)
    %cst_8 = arith.constant dense<38> : tensor<24xi8> loc(#loc2)
    %cst_9 = arith.constant dense<1073741824> : tensor<24xi32> loc(#loc2)
    %cst_10 = arith.constant dense<"0x070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807050806040305030707010508070508060403050307070105080705080604030503070701050807"> : tensor<24x3x3x4xi8> loc(#loc6)
    %cst_11 = arith.constant dense<7> : tensor<24xi32> loc(#loc2)
    %c0_i8 = arith.constant 0 : i8 loc(#loc2)
    %0 = flow.dispatch.region -> (tensor<1x24x20x12xi8>) {
      %padded = tensor.pad %arg0 low[0, 0, 0, 0] high[0, 1, 1, 0] {
      ^bb0(%arg1: index loc("stem.conv"), %arg2: index loc("stem.conv"), %arg3: index loc("stem.conv"), %arg4: index loc("stem.conv")):
        tensor.yield %c0_i8 : i8 loc(#loc6)
      } : tensor<1x48x40x4xi8> to tensor<1x49x41x4xi8> loc(#loc6)
      %1 = tensor.empty() : tensor<3x3x4x24xi8> loc(#loc6)
      %transposed = linalg.transpose ins(%cst_10 : tensor<24x3x3x4xi8>) outs(%1 : tensor<3x3x4x24xi8>) permutation = [1, 2, 3, 0]  loc(#loc6)
      %2 = tensor.empty() : tensor<1x24x20x24xi32> loc(#loc6)
      %3 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_11 : tensor<24xi32>) outs(%2 : tensor<1x24x20x24xi32>) {
      ^bb0(%in: i32 loc(unknown), %out: i32 loc("stem.conv")):
        linalg.yield %in : i32 loc(#loc6)
      } -> tensor<1x24x20x24xi32> loc(#loc6)
      %4 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%padded, %transposed : tensor<1x49x41x4xi8>, tensor<3x3x4x24xi8>) outs(%3 : tensor<1x24x20x24xi32>) -> tensor<1x24x20x24xi32> loc(#loc6)
      %5 = tensor.empty() : tensor<1x24x20x24xi8> loc(#loc7)
      %6 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%4, %cst_9, %cst_8 : tensor<1x24x20x24xi32>, tensor<24xi32>, tensor<24xi8>) outs(%5 : tensor<1x24x20x24xi8>) {
      ^bb0(%in: i32 loc("stem.conv"), %in_15: i32 loc("stem.rescale"), %in_16: i8 loc("stem.rescale"), %out: i8 loc("stem.rescale")):
        %32 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc7)
        %33 = arith.maxsi %32, %c-128_i32 : i32 loc(#loc7)
        %34 = arith.minsi %33, %c127_i32 : i32 loc(#loc7)
        %35 = arith.trunci %34 : i32 to i8 loc(#loc7)
        linalg.yield %35 : i8 loc(#loc7)
      } -> tensor<1x24x20x24xi8> loc(#loc7)
      %7 = tensor.empty() : tensor<1x24x20x24xi8> loc(#loc8)
      %8 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%6 : tensor<1x24x20x24xi8>) outs(%7 : tensor<1x24x20x24xi8>) {
      ^bb0(%in: i8 loc("stem.rescale"), %out: i8 loc("stem.relu")):
        %32 = arith.maxsi %in, %c0_i8 : i8 loc(#loc8)
        linalg.yield %32 : i8 loc(#loc8)
      } -> tensor<1x24x20x24xi8> loc(#loc8)
      %padded_12 = tensor.pad %8 low[0, 1, 1, 0] high[0, 1, 1, 0] {
      ^bb0(%arg1: index loc("block.depthwise.conv"), %arg2: index loc("block.depthwise.conv"), %arg3: index loc("block.depthwise.conv"), %arg4: index loc("block.depthwise.conv")):
        tensor.yield %c0_i8 : i8 loc(#loc5)
      } : tensor<1x24x20x24xi8> to tensor<1x26x22x24xi8> loc(#loc5)
      %9 = tensor.empty() : tensor<1x24x20x24x1xi32> loc(#loc5)
      %10 = linalg.fill ins(%c0_i32 : i32) outs(%9 : tensor<1x24x20x24x1xi32>) -> tensor<1x24x20x24x1xi32> loc(#loc5)
      %11 = linalg.depthwise_conv_2d_nhwc_hwcm {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded_12, %cst_7 : tensor<1x26x22x24xi8>, tensor<3x3x24x1xi8>) outs(%10 : tensor<1x24x20x24x1xi32>) -> tensor<1x24x20x24x1xi32> loc(#loc5)
      %collapsed = tensor.collapse_shape %11 [[0], [1], [2], [3, 4]] : tensor<1x24x20x24x1xi32> into tensor<1x24x20x24xi32> loc(#loc5)
      %12 = tensor.empty() : tensor<1x24x20x24xi32> loc(#loc5)
      %13 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_11, %collapsed : tensor<24xi32>, tensor<1x24x20x24xi32>) outs(%12 : tensor<1x24x20x24xi32>) {
      ^bb0(%in: i32 loc(unknown), %in_15: i32 loc("block.depthwise.conv"), %out: i32 loc("block.depthwise.conv")):
        %32 = arith.addi %in, %in_15 : i32 loc(#loc5)
        linalg.yield %32 : i32 loc(#loc5)
      } -> tensor<1x24x20x24xi32> loc(#loc5)
      %14 = tensor.empty() : tensor<1x24x20x24xi8> loc(#loc9)
      %15 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%13, %cst_9, %cst_8 : tensor<1x24x20x24xi32>, tensor<24xi32>, tensor<24xi8>) outs(%14 : tensor<1x24x20x24xi8>) {
      ^bb0(%in: i32 loc("block.depthwise.conv"), %in_15: i32 loc("block.depthwise.rescale"), %in_16: i8 loc("block.depthwise.rescale"), %out: i8 loc("block.depthwise.rescale")):
        %32 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc9)
        %33 = arith.maxsi %32, %c-128_i32 : i32 loc(#loc9)
        %34 = arith.minsi %33, %c127_i32 : i32 loc(#loc9)
        %35 = arith.trunci %34 : i32 to i8 loc(#loc9)
        linalg.yield %35 : i8 loc(#loc9)
      } -> tensor<1x24x20x24xi8> loc(#loc9)
      %16 = tensor.empty() : tensor<1x24x20x24xi8> loc(#loc10)
      %17 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%15 : tensor<1x24x20x24xi8>) outs(%16 : tensor<1x24x20x24xi8>) {
      ^bb0(%in: i8 loc("block.depthwise.rescale"), %out: i8 loc("block.depthwise.relu")):
        %32 = arith.maxsi %in, %c0_i8 : i8 loc(#loc10)
        linalg.yield %32 : i8 loc(#loc10)
      } -> tensor<1x24x20x24xi8> loc(#loc10)
      %18 = tensor.empty() : tensor<1x1x24x48xi8> loc(#loc4)
      %transposed_13 = linalg.transpose ins(%cst_6 : tensor<48x1x1x24xi8>) outs(%18 : tensor<1x1x24x48xi8>) permutation = [1, 2, 3, 0]  loc(#loc4)
      %19 = tensor.empty() : tensor<1x24x20x48xi32> loc(#loc4)
      %20 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_5 : tensor<48xi32>) outs(%19 : tensor<1x24x20x48xi32>) {
      ^bb0(%in: i32 loc("block.pointwise.conv"), %out: i32 loc("block.pointwise.conv")):
        linalg.yield %in : i32 loc(#loc4)
      } -> tensor<1x24x20x48xi32> loc(#loc4)
      %21 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%17, %transposed_13 : tensor<1x24x20x24xi8>, tensor<1x1x24x48xi8>) outs(%20 : tensor<1x24x20x48xi32>) -> tensor<1x24x20x48xi32> loc(#loc4)
      %22 = tensor.empty() : tensor<1x24x20x48xi8> loc(#loc11)
      %23 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%21, %cst_4, %cst_3 : tensor<1x24x20x48xi32>, tensor<48xi32>, tensor<48xi8>) outs(%22 : tensor<1x24x20x48xi8>) {
      ^bb0(%in: i32 loc("block.pointwise.conv"), %in_15: i32 loc("block.pointwise.rescale"), %in_16: i8 loc("block.pointwise.rescale"), %out: i8 loc("block.pointwise.rescale")):
        %32 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc11)
        %33 = arith.maxsi %32, %c-128_i32 : i32 loc(#loc11)
        %34 = arith.minsi %33, %c127_i32 : i32 loc(#loc11)
        %35 = arith.trunci %34 : i32 to i8 loc(#loc11)
        linalg.yield %35 : i8 loc(#loc11)
      } -> tensor<1x24x20x48xi8> loc(#loc11)
      %24 = tensor.empty() : tensor<1x24x20x48xi8> loc(#loc12)
      %25 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%23 : tensor<1x24x20x48xi8>) outs(%24 : tensor<1x24x20x48xi8>) {
      ^bb0(%in: i8 loc("block.pointwise.rescale"), %out: i8 loc("block.pointwise.relu")):
        %32 = arith.maxsi %in, %c0_i8 : i8 loc(#loc12)
        linalg.yield %32 : i8 loc(#loc12)
      } -> tensor<1x24x20x48xi8> loc(#loc12)
      %26 = tensor.empty() : tensor<1x1x48x12xi8> loc(#loc3)
      %transposed_14 = linalg.transpose ins(%cst_2 : tensor<12x1x1x48xi8>) outs(%26 : tensor<1x1x48x12xi8>) permutation = [1, 2, 3, 0]  loc(#loc3)
      %27 = tensor.empty() : tensor<1x24x20x12xi32> loc(#loc3)
      %28 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_1 : tensor<12xi32>) outs(%27 : tensor<1x24x20x12xi32>) {
      ^bb0(%in: i32 loc("classifier.conv"), %out: i32 loc("classifier.conv")):
        linalg.yield %in : i32 loc(#loc3)
      } -> tensor<1x24x20x12xi32> loc(#loc3)
      %29 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%25, %transposed_14 : tensor<1x24x20x48xi8>, tensor<1x1x48x12xi8>) outs(%28 : tensor<1x24x20x12xi32>) -> tensor<1x24x20x12xi32> loc(#loc3)
      %30 = tensor.empty() : tensor<1x24x20x12xi8> loc(#loc13)
      %31 = linalg.generic {indexing_maps = [#map1, #map, #map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%29, %cst_0, %cst : tensor<1x24x20x12xi32>, tensor<12xi32>, tensor<12xi8>) outs(%30 : tensor<1x24x20x12xi8>) {
      ^bb0(%in: i32 loc("classifier.conv"), %in_15: i32 loc("classifier.rescale"), %in_16: i8 loc("classifier.rescale"), %out: i8 loc("classifier.rescale")):
        %32 = tosa.apply_scale %in, %in_15, %in_16 {rounding_mode = DOUBLE_ROUND} : (i32, i32, i8) -> i32 loc(#loc13)
        %33 = arith.maxsi %32, %c-128_i32 : i32 loc(#loc13)
        %34 = arith.minsi %33, %c127_i32 : i32 loc(#loc13)
        %35 = arith.trunci %34 : i32 to i8 loc(#loc13)
        linalg.yield %35 : i8 loc(#loc13)
      } -> tensor<1x24x20x12xi8> loc(#loc13)
      flow.return %31 : tensor<1x24x20x12xi8> loc(#loc1)
    } loc(#loc1)
    util.return %0 : tensor<1x24x20x12xi8> loc(#loc14)
  } loc(#loc1)
} loc(#loc)
#loc = loc("kws.mlir":0:0)
#loc1 = loc("kws.mlir":1:1)
#loc14 = loc("kws.mlir":37:3)
