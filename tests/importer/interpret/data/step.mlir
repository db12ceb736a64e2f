// One row goes into a cache; a padded, joined and sliced product comes out.
// step.tar.xz has what IREE 3.14 and 3.1 make of it, in two of the earlier phases of stream too.
#id = affine_map<(d0, d1) -> (d0, d1)>
util.global private @table = #stream.parameter.named<"model"::"embed.weight"> : tensor<1000x64xf32>
util.global private @weight = #stream.parameter.named<"model"::"proj.weight"> : tensor<64x32xf32>
util.global private mutable @cache = dense<0.0> : tensor<4096x32xf32>
util.func public @main(%tokens: tensor<8xi32>, %position: tensor<8x1xi32>, %other: tensor<16x32xf32>) -> (tensor<26x32xf32>, tensor<8x16xf32>) {
  %zero = arith.constant 0.0 : f32
  %table = util.global.load @table : tensor<1000x64xf32>
  %weight = util.global.load @weight : tensor<64x32xf32>
  %cache = util.global.load @cache : tensor<4096x32xf32>
  %e0 = tensor.empty() : tensor<8x64xf32>
  %rows = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, #id], iterator_types = ["parallel", "parallel"]} ins(%tokens : tensor<8xi32>) outs(%e0 : tensor<8x64xf32>) {
  ^bb0(%token: i32, %out: f32):
    %row = arith.index_cast %token : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<1000x64xf32>
    linalg.yield %value : f32
  } -> tensor<8x64xf32>
  %e1 = tensor.empty() : tensor<8x32xf32>
  %start = linalg.fill ins(%zero : f32) outs(%e1 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %product = linalg.matmul ins(%rows, %weight : tensor<8x64xf32>, tensor<64x32xf32>) outs(%start : tensor<8x32xf32>) -> tensor<8x32xf32>
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]} ins(%product : tensor<8x32xf32>) outs(%e1 : tensor<8x32xf32>) {
  ^bb0(%in: f32, %out: f32):
    %value = math.exp %in : f32
    linalg.yield %value : f32
  } -> tensor<8x32xf32>
  %updated = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%y, %position : tensor<8x32xf32>, tensor<8x1xi32>) outs(%cache : tensor<4096x32xf32>) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> tensor<4096x32xf32>
  util.global.store %updated, @cache : tensor<4096x32xf32>
  %e2 = tensor.empty() : tensor<26x32xf32>
  %padding = linalg.fill ins(%zero : f32) outs(%e2 : tensor<26x32xf32>) -> tensor<26x32xf32>
  %first = tensor.insert_slice %y into %padding[1, 0] [8, 32] [1, 1] : tensor<8x32xf32> into tensor<26x32xf32>
  %joined = tensor.insert_slice %other into %first[9, 0] [16, 32] [1, 1] : tensor<16x32xf32> into tensor<26x32xf32>
  %z = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]} ins(%joined : tensor<26x32xf32>) outs(%e2 : tensor<26x32xf32>) {
  ^bb0(%in: f32, %out: f32):
    %value = math.absf %in : f32
    linalg.yield %value : f32
  } -> tensor<26x32xf32>
  %half = tensor.extract_slice %y[0, 16] [8, 16] [1, 1] : tensor<8x32xf32> to tensor<8x16xf32>
  util.return %z, %half : tensor<26x32xf32>, tensor<8x16xf32>
}
