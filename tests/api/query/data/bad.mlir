// The same model as good.mlir, with each of the manual's example assertions broken.
// The stream dump beside it is from iree-compile 3.14 with aggressive fusion, without hoisting, and
// with two local devices, npu (the default) and cpu.
util.global private @stem.weight = #flow.parameter.named<"model"::"stem.weight"> : tensor<16x8x3x3xf16>
util.global private @mlp.fc1.weight = #flow.parameter.named<"model"::"mlp.fc1.weight"> : tensor<64x32xf16>
util.global private @mlp.fc1.bias = #flow.parameter.named<"model"::"mlp.fc1.bias"> : tensor<32xf32>
util.global private @mlp.fc2.weight = #flow.parameter.named<"model"::"mlp.fc2.weight"> : tensor<32x64xf32>
util.global private @head.weight = #flow.parameter.named<"model"::"head.weight"> : tensor<256x4x32xi4>
util.global private @head.scale = #flow.parameter.named<"model"::"head.scale"> : tensor<256x4xf16>
util.global private @head.zero = #flow.parameter.named<"model"::"head.zero"> : tensor<256x4xf16>
util.global private mutable @kv_cache = dense<0.0> : tensor<16384x512xf16>
util.func public @main(%image: tensor<1x8x18x18xf16>, %x: tensor<32x64xf16>, %q: tensor<4x8x64xf16>, %k: tensor<4x128x64xf16>, %v: tensor<4x128x64xf16>, %token: tensor<4x32xf16>, %row: tensor<1x512xf16>, %position: tensor<1xi32>) -> (tensor<1x16x16x16xf32>, tensor<32x64xf32>, tensor<4x8x64xf16>, tensor<256xf32>, tensor<16384x512xf16>) {
  %zero_f16 = arith.constant 0.0 : f16
  %zero_f32 = arith.constant 0.0 : f32
  // A convolution
  %stem.weight = util.global.load @stem.weight : tensor<16x8x3x3xf16>
  %z0_empty = tensor.empty() : tensor<1x16x16x16xf32>
  %z0 = linalg.fill ins(%zero_f32 : f32) outs(%z0_empty : tensor<1x16x16x16xf32>) -> tensor<1x16x16x16xf32>
  %features = linalg.conv_2d_nchw_fchw ins(%image, %stem.weight : tensor<1x8x18x18xf16>, tensor<16x8x3x3xf16>) outs(%z0 : tensor<1x16x16x16xf32>) -> tensor<1x16x16x16xf32>
  // Two linear layers, the first with a bias and a ReLU
  %mlp.fc1.weight = util.global.load @mlp.fc1.weight : tensor<64x32xf16>
  %mlp.fc1.bias = util.global.load @mlp.fc1.bias : tensor<32xf32>
  %z1_empty = tensor.empty() : tensor<32x32xf32>
  %z1 = linalg.fill ins(%zero_f32 : f32) outs(%z1_empty : tensor<32x32xf32>) -> tensor<32x32xf32>
  %fc1 = linalg.matmul ins(%x, %mlp.fc1.weight : tensor<32x64xf16>, tensor<64x32xf16>) outs(%z1 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %fc1_apart = util.optimization_barrier %fc1 : tensor<32x32xf32>
  %hidden_out = tensor.empty() : tensor<32x32xf32>
  %hidden = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%fc1_apart, %mlp.fc1.bias : tensor<32x32xf32>, tensor<32xf32>) outs(%hidden_out : tensor<32x32xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %sum = arith.addf %a, %b : f32
    %relu = arith.maximumf %sum, %zero_f32 : f32
    linalg.yield %relu : f32
  } -> tensor<32x32xf32>
  %hidden_apart = util.optimization_barrier %hidden : tensor<32x32xf32>
  %turned_out = tensor.empty() : tensor<32x32xf32>
  %turned = linalg.transpose ins(%hidden_apart : tensor<32x32xf32>) outs(%turned_out : tensor<32x32xf32>) permutation = [1, 0]
  %turned_apart = util.optimization_barrier %turned : tensor<32x32xf32>
  %mlp.fc2.weight = util.global.load @mlp.fc2.weight : tensor<32x64xf32>
  %z2_empty = tensor.empty() : tensor<32x64xf32>
  %z2 = linalg.fill ins(%zero_f32 : f32) outs(%z2_empty : tensor<32x64xf32>) -> tensor<32x64xf32>
  %y = linalg.matmul ins(%turned_apart, %mlp.fc2.weight : tensor<32x32xf32>, tensor<32x64xf32>) outs(%z2 : tensor<32x64xf32>) -> tensor<32x64xf32>
  // Attention
  %z3_empty = tensor.empty() : tensor<4x8x128xf16>
  %z3 = linalg.fill ins(%zero_f16 : f16) outs(%z3_empty : tensor<4x8x128xf16>) -> tensor<4x8x128xf16>
  %scores = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%q, %k : tensor<4x8x64xf16>, tensor<4x128x64xf16>) outs(%z3 : tensor<4x8x128xf16>) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %product = arith.mulf %a, %b : f16
    %sum = arith.addf %product, %out : f16
    linalg.yield %sum : f16
  } -> tensor<4x8x128xf16>
  %shares = linalg.softmax dimension(2) ins(%scores : tensor<4x8x128xf16>) outs(%z3_empty : tensor<4x8x128xf16>) -> tensor<4x8x128xf16>
  %z4_empty = tensor.empty() : tensor<4x8x64xf16>
  %z4 = linalg.fill ins(%zero_f16 : f16) outs(%z4_empty : tensor<4x8x64xf16>) -> tensor<4x8x64xf16>
  %attended = linalg.batch_matmul ins(%shares, %v : tensor<4x8x128xf16>, tensor<4x128x64xf16>) outs(%z4 : tensor<4x8x64xf16>) -> tensor<4x8x64xf16>
  // A product with int4 weights
  %head.weight = util.global.load @head.weight : tensor<256x4x32xi4>
  %head.scale = util.global.load @head.scale : tensor<256x4xf16>
  %head.zero = util.global.load @head.zero : tensor<256x4xf16>
  %wide_out = tensor.empty() : tensor<256x4x32xf16>
  %wide = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%head.weight, %head.scale, %head.zero : tensor<256x4x32xi4>, tensor<256x4xf16>, tensor<256x4xf16>) outs(%wide_out : tensor<256x4x32xf16>) {
  ^bb0(%a: i4, %b: f16, %c: f16, %out: f16):
    %whole = arith.extui %a : i4 to i32
    %real = arith.uitofp %whole : i32 to f16
    %centred = arith.subf %real, %c : f16
    %scaled = arith.mulf %centred, %b : f16
    linalg.yield %scaled : f16
  } -> tensor<256x4x32xf16>
  %wide_apart = util.optimization_barrier %wide : tensor<256x4x32xf16>
  %z5_empty = tensor.empty() : tensor<256xf32>
  %z5 = linalg.fill ins(%zero_f32 : f32) outs(%z5_empty : tensor<256xf32>) -> tensor<256xf32>
  %logits = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0)>], iterator_types = ["parallel", "reduction", "reduction"]} ins(%token, %wide_apart : tensor<4x32xf16>, tensor<256x4x32xf16>) outs(%z5 : tensor<256xf32>) {
  ^bb0(%a: f16, %b: f16, %out: f32):
    %narrow = arith.mulf %a, %b : f16
    %product = arith.extf %narrow : f16 to f32
    %sum = arith.addf %product, %out : f32
    linalg.yield %sum : f32
  } -> tensor<256xf32>
  // One row goes into a cache
  %cache = util.global.load @kv_cache : tensor<16384x512xf16>
  %updated_out = tensor.empty() : tensor<16384x512xf16>
  %updated = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (0, d1)>, affine_map<(d0, d1) -> (0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%cache, %row, %position : tensor<16384x512xf16>, tensor<1x512xf16>, tensor<1xi32>) outs(%updated_out : tensor<16384x512xf16>) {
  ^bb0(%a: f16, %b: f16, %c: i32, %out: f16):
    %at = linalg.index 0 : index
    %wanted = arith.index_cast %c : i32 to index
    %is_new = arith.cmpi eq, %at, %wanted : index
    %value = arith.select %is_new, %b, %a : f16
    linalg.yield %value : f16
  } -> tensor<16384x512xf16>
  util.global.store %updated, @kv_cache : tensor<16384x512xf16>
  // A result goes to the CPU
  %moved = flow.tensor.transfer %updated : tensor<16384x512xf16> to #hal.device.promise<@cpu>
  util.return %features, %y, %attended, %logits, %moved : tensor<1x16x16x16xf32>, tensor<32x64xf32>, tensor<4x8x64xf16>, tensor<256xf32>, tensor<16384x512xf16>
}
