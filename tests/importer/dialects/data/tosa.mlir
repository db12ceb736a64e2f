// One op a function. iree-opt verifies this file, so the shapes of the results are right.

func.func @dilated(%a0: tensor<1x9x9x4xi8>, %a1: tensor<6x3x3x4xi8>, %a2: tensor<6xi32>) {
  %a3 = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %a4 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.conv2d"(%a0, %a1, %a2, %a3, %a4) {dilation = array<i64: 2, 1>, pad = array<i64: 1, 1, 0, 0>, stride = array<i64: 2, 1>, acc_type = i32} : (tensor<1x9x9x4xi8>, tensor<6x3x3x4xi8>, tensor<6xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x7x6xi32>
  return
}

func.func @lopsided(%a0: tensor<1x2x2x4xi8>, %a1: tensor<6x1x1x4xi8>, %a2: tensor<6xi32>) {
  %a3 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %a4 = "tosa.const"() <{values = dense<5> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.conv2d"(%a0, %a1, %a2, %a3, %a4) {dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, acc_type = i32} : (tensor<1x2x2x4xi8>, tensor<6x1x1x4xi8>, tensor<6xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x2x6xi32>
  return
}

func.func @dense(%a0: tensor<3x1x1x7xi8>, %a1: tensor<5x1x1x7xi8>, %a2: tensor<5xi32>) {
  %a3 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %a4 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.conv2d"(%a0, %a1, %a2, %a3, %a4) {dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, acc_type = i32} : (tensor<3x1x1x7xi8>, tensor<5x1x1x7xi8>, tensor<5xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<3x1x1x5xi32>
  return
}

func.func @depthwise(%a0: tensor<1x5x5x1xi8>, %a1: tensor<3x3x1x8xi8>, %a2: tensor<8xi32>) {
  %a3 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %a4 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.depthwise_conv2d"(%a0, %a1, %a2, %a3, %a4) {dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, acc_type = i32} : (tensor<1x5x5x1xi8>, tensor<3x3x1x8xi8>, tensor<8xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x3x8xi32>
  return
}

func.func @transposed(%a0: tensor<1x5x5x4xi8>, %a1: tensor<6x3x3x4xi8>, %a2: tensor<6xi32>) {
  %a3 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %a4 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.transpose_conv2d"(%a0, %a1, %a2, %a3, %a4) {out_pad = array<i64: 0, -1, 0, -1>, stride = array<i64: 2, 2>, acc_type = i32} : (tensor<1x5x5x4xi8>, tensor<6x3x3x4xi8>, tensor<6xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x10x10x6xi32>
  return
}

func.func @conv_blocks(%a0: tensor<1x4x4x32xf8E4M3FN>, %a1: tensor<1x4x4x1xf8E8M0FNU>, %a2: tensor<6x3x3x32xf8E4M3FN>, %a3: tensor<6x3x3x1xf8E8M0FNU>, %a4: tensor<6xf32>) {
  %a5 = "tosa.const_shape"() <{values = dense<0> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %a6 = "tosa.const_shape"() <{values = dense<1> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a7 = "tosa.const_shape"() <{values = dense<1> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.conv2d_block_scaled"(%a0, %a1, %a2, %a3, %a4, %a5, %a6, %a7) {block_size = #tosa.block_size<BLOCK_SIZE_32>} : (tensor<1x4x4x32xf8E4M3FN>, tensor<1x4x4x1xf8E8M0FNU>, tensor<6x3x3x32xf8E4M3FN>, tensor<6x3x3x1xf8E8M0FNU>, tensor<6xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x2x2x6xf32>
  return
}

func.func @average(%a0: tensor<1x8x8x3xf32>) {
  %a1 = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %a2 = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %r = "tosa.avg_pool2d"(%a0, %a1, %a2) {kernel = array<i64: 3, 3>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, acc_type = f32} : (tensor<1x8x8x3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x8x8x3xf32>
  return
}

func.func @adaptive(%a0: tensor<1x8x8x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<2> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a2 = "tosa.const_shape"() <{values = dense<2> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a3 = "tosa.const_shape"() <{values = dense<0> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %r = "tosa.max_pool2d_adaptive"(%a0, %a1, %a2, %a3) : (tensor<1x8x8x3xf32>, !tosa.shape<2>, !tosa.shape<2>, !tosa.shape<4>) -> tensor<1x4x4x3xf32>
  return
}

func.func @half_pixel(%a0: tensor<1x4x4x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<[8, 2, 8, 2]> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %a2 = "tosa.const_shape"() <{values = dense<-3> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a3 = "tosa.const_shape"() <{values = dense<3> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.resize"(%a0, %a1, %a2, %a3) {mode = #tosa.resize_mode<BILINEAR>} : (tensor<1x4x4x3xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x16x16x3xf32>
  return
}

func.func @corners(%a0: tensor<1x4x4x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<[4, 2, 4, 2]> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %a2 = "tosa.const_shape"() <{values = dense<0> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a3 = "tosa.const_shape"() <{values = dense<0> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.resize"(%a0, %a1, %a2, %a3) {mode = #tosa.resize_mode<BILINEAR>} : (tensor<1x4x4x3xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x7x7x3xf32>
  return
}

func.func @nearest(%a0: tensor<1x4x4x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<[6, 2, 4, 2]> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %a2 = "tosa.const_shape"() <{values = dense<0> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a3 = "tosa.const_shape"() <{values = dense<[4, 2]> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.resize"(%a0, %a1, %a2, %a3) {mode = #tosa.resize_mode<NEAREST_NEIGHBOR>} : (tensor<1x4x4x3xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x12x8x3xf32>
  return
}

func.func @argmin(%a0: tensor<2x3x5xf32>) {
  %r = "tosa.argmin"(%a0) {axis = 1 : i32} : (tensor<2x3x5xf32>) -> tensor<2x5xi32>
  return
}

func.func @sum(%a0: tensor<2x3x5xf32>) {
  %r = "tosa.reduce_sum"(%a0) {axis = 2 : i32} : (tensor<2x3x5xf32>) -> tensor<2x3x1xf32>
  return
}

func.func @pad(%a0: tensor<1x4x4x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<[0, 0, 1, 2, 0, 1, 0, 0]> : tensor<8xindex>}> : () -> !tosa.shape<8>
  %a2 = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %r = "tosa.pad"(%a0, %a1, %a2) : (tensor<1x4x4x3xf32>, !tosa.shape<8>, tensor<1xf32>) -> tensor<1x7x5x3xf32>
  return
}

func.func @pad_all(%a0: tensor<4x3xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<1> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %a2 = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %r = "tosa.pad"(%a0, %a1, %a2) : (tensor<4x3xf32>, !tosa.shape<4>, tensor<1xf32>) -> tensor<6x5xf32>
  return
}

func.func @to_the_end(%a0: tensor<5x9xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<2> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %a2 = "tosa.const_shape"() <{values = dense<[-1, 4]> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.slice"(%a0, %a1, %a2) : (tensor<5x9xf32>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<3x4xf32>
  return
}

func.func @tile(%a0: tensor<5x9xf32>) {
  %a1 = "tosa.const_shape"() <{values = dense<2> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.tile"(%a0, %a1) : (tensor<5x9xf32>, !tosa.shape<2>) -> tensor<10x18xf32>
  return
}

func.func @rows(%a0: tensor<1x1000x8xf32>, %a1: tensor<1x3xi32>) {
  %a2 = "tosa.const"() <{values = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
  %r = "tosa.row_gather"(%a0, %a1, %a2) : (tensor<1x1000x8xf32>, tensor<1x3xi32>, tensor<1xi32>) -> tensor<1x6x8xf32>
  return
}

func.func @gather(%a0: tensor<1x1000x8xf32>, %a1: tensor<1x3xi32>) {
  %r = "tosa.gather"(%a0, %a1) : (tensor<1x1000x8xf32>, tensor<1x3xi32>) -> tensor<1x3x8xf32>
  return
}

func.func @scatter(%a0: tensor<1x1000x8xf32>, %a1: tensor<1x3xi32>, %a2: tensor<1x3x8xf32>) {
  %r = "tosa.scatter"(%a0, %a1, %a2) : (tensor<1x1000x8xf32>, tensor<1x3xi32>, tensor<1x3x8xf32>) -> tensor<1x1000x8xf32>
  return
}

func.func @rescale(%a0: tensor<2x4xi32>, %a1: tensor<4xi32>, %a2: tensor<4xi8>) {
  %a3 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %a4 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.rescale"(%a0, %a1, %a2, %a3, %a4) {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>, scale32 = true} : (tensor<2x4xi32>, tensor<4xi32>, tensor<4xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<2x4xi8>
  return
}

func.func @table(%a0: tensor<2x4xi8>, %a1: tensor<256xi8>) {
  %r = "tosa.table"(%a0, %a1) : (tensor<2x4xi8>, tensor<256xi8>) -> tensor<2x4xi8>
  return
}

func.func @to_blocks(%a0: tensor<2x64xf32>) {
  %r:2 = "tosa.cast_to_block_scaled"(%a0) {block_size = #tosa.block_size<BLOCK_SIZE_32>} : (tensor<2x64xf32>) -> (tensor<2x64xf8E4M3FN>, tensor<2x2xf8E8M0FNU>)
  return
}

func.func @from_blocks(%a0: tensor<2x64xf8E4M3FN>, %a1: tensor<2x2xf8E8M0FNU>) {
  %r = "tosa.cast_from_block_scaled"(%a0, %a1) {block_size = #tosa.block_size<BLOCK_SIZE_32>} : (tensor<2x64xf8E4M3FN>, tensor<2x2xf8E8M0FNU>) -> tensor<2x64xf32>
  return
}

func.func @rfft(%a0: tensor<1x4x8xf32>) {
  %r:2 = "tosa.rfft2d"(%a0) : (tensor<1x4x8xf32>) -> (tensor<1x4x5xf32>, tensor<1x4x5xf32>)
  return
}

func.func @one_by_one(%a0: tensor<1x1xi32>) {
  %a1 = "tosa.const"() <{values = dense<1> : tensor<1x1xi32>}> : () -> tensor<1x1xi32>
  %r = "tosa.sub"(%a0, %a1) : (tensor<1x1xi32>, tensor<1x1xi32>) -> tensor<1x1xi32>
  return
}

func.func @shapes(%a: tensor<6x4xf32>) {
  %rows = "tosa.dim"(%a) {axis = 0 : i32} : (tensor<6x4xf32>) -> !tosa.shape<1>
  %twos = "tosa.const_shape"() <{values = dense<2> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %all = tosa.concat_shape %twos, %rows : (!tosa.shape<2>, !tosa.shape<1>) -> !tosa.shape<3>
  %one = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %two = "tosa.const"() <{values = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
  %last = tosa.slice_shape %all, %one, %two : (!tosa.shape<3>, tensor<1xi32>, tensor<1xi32>) -> !tosa.shape<2>
  %times = tosa.div_ceil_shape %last, %twos : (!tosa.shape<2>, !tosa.shape<2>) -> !tosa.shape<2>
  "tosa.assert_equal_shape"(%times, %times) {allow_broadcast = false} : (!tosa.shape<2>, !tosa.shape<2>) -> ()
  %r = "tosa.tile"(%a, %times) : (tensor<6x4xf32>, !tosa.shape<2>) -> tensor<6x12xf32>
  return
}
