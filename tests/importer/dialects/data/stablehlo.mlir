// One op a function. iree-opt verifies this file, so the shapes of the results are right.

func.func @dilated(%a0: tensor<1x4x9x9xf32>, %a1: tensor<6x4x3x3xf32>) {
  %r = "stablehlo.convolution"(%a0, %a1) {batch_group_count = 1 : i64, feature_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]>, padding = dense<[[1, 1], [0, 0]]> : tensor<2x2xi64>, rhs_dilation = array<i64: 2, 1>} : (tensor<1x4x9x9xf32>, tensor<6x4x3x3xf32>) -> tensor<1x6x7x7xf32>
  return
}

func.func @transposed(%a0: tensor<1x5x4xi8>, %a1: tensor<2x4x6xi8>) {
  %r = "stablehlo.convolution"(%a0, %a1) {batch_group_count = 1 : i64, feature_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, lhs_dilation = array<i64: 2>} : (tensor<1x5x4xi8>, tensor<2x4x6xi8>) -> tensor<1x8x6xi32>
  return
}

func.func @dynamic_conv(%a0: tensor<1x5x4xf32>, %a1: tensor<3x4x6xf32>) {
  %a2 = stablehlo.constant dense<[[2,1]]> : tensor<1x2xi64>
  %r = "stablehlo.dynamic_conv"(%a0, %a1, %a2) {batch_group_count = 1 : i64, feature_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>} : (tensor<1x5x4xf32>, tensor<3x4x6xf32>, tensor<1x2xi64>) -> tensor<1x6x6xf32>
  return
}

func.func @experts(%a0: tensor<2x16xf32>, %a1: tensor<8x16x5xf32>, %a2: tensor<8xi32>) {
  %r = "chlo.ragged_dot"(%a0, %a1, %a2) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>} : (tensor<2x16xf32>, tensor<8x16x5xf32>, tensor<8xi32>) -> tensor<2x5xf32>
  return
}

func.func @pool(%a0: tensor<1x8x8x3xf32>) {
  %a1 = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%a0, %a1) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = stablehlo.maximum %x, %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }) {padding = dense<[[0, 0], [0, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>, window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>} : (tensor<1x8x8x3xf32>, tensor<f32>) -> tensor<1x4x4x3xf32>
  return
}

func.func @sum(%a0: tensor<2x3x5xf32>) {
  %a1 = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce"(%a0, %a1) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = stablehlo.add %x, %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }) {dimensions = array<i64: 0, 2>} : (tensor<2x3x5xf32>, tensor<f32>) -> tensor<3xf32>
  return
}

func.func @argmax(%a0: tensor<2x5xf32>, %a1: tensor<2x5xi32>) {
  %a2 = stablehlo.constant dense<0.0> : tensor<f32>
  %a3 = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = "stablehlo.reduce"(%a0, %a1, %a2, %a3) ({
  ^bb0(%x: tensor<f32>, %i: tensor<i32>, %y: tensor<f32>, %j: tensor<i32>):
    %c = stablehlo.compare GT, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %z = stablehlo.select %c, %x, %y : tensor<i1>, tensor<f32>
    %k = stablehlo.select %c, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %z, %k : tensor<f32>, tensor<i32>
  }) {dimensions = array<i64: 1>} : (tensor<2x5xf32>, tensor<2x5xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  return
}

func.func @map(%a0: tensor<2x5xf32>, %a1: tensor<2x5xf32>) {
  %r = "stablehlo.map"(%a0, %a1) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %e = stablehlo.exponential %y : tensor<f32>
    %z = stablehlo.subtract %e, %x : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }) {dimensions = array<i64: 0, 1>} : (tensor<2x5xf32>, tensor<2x5xf32>) -> tensor<2x5xf32>
  return
}

func.func @rows_normalised(%a0: tensor<1x3x8xf32>, %a1: tensor<3xf32>, %a2: tensor<3xf32>) {
  %r:3 = "stablehlo.batch_norm_training"(%a0, %a1, %a2) {epsilon = 1.0e-05 : f32, feature_index = 1 : i64} : (tensor<1x3x8xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<1x3x8xf32>, tensor<3xf32>, tensor<3xf32>)
  return
}

func.func @pad(%a0: tensor<1x4x3xf32>) {
  %a1 = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.pad"(%a0, %a1) {edge_padding_low = array<i64: 0, 1, 0>, edge_padding_high = array<i64: 0, 2, 0>, interior_padding = array<i64: 0, 1, 0>} : (tensor<1x4x3xf32>, tensor<f32>) -> tensor<1x10x3xf32>
  return
}

func.func @dynamic_pad(%a0: tensor<4x3xf32>) {
  %a1 = stablehlo.constant dense<0.0> : tensor<f32>
  %a2 = stablehlo.constant dense<[1,0]> : tensor<2xi32>
  %a3 = stablehlo.constant dense<[0,2]> : tensor<2xi32>
  %a4 = stablehlo.constant dense<0> : tensor<2xi32>
  %r = "stablehlo.dynamic_pad"(%a0, %a1, %a2, %a3, %a4) : (tensor<4x3xf32>, tensor<f32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<5x5xf32>
  return
}

func.func @slice(%a0: tensor<9x8xf32>) {
  %r = "stablehlo.slice"(%a0) {start_indices = array<i64: 2, 0>, limit_indices = array<i64: 7, 8>, strides = array<i64: 2, 1>} : (tensor<9x8xf32>) -> tensor<3x8xf32>
  return
}

func.func @dynamic_slice(%a0: tensor<9x8xf32>) {
  %a1 = stablehlo.constant dense<[2,0]> : tensor<2xi32>
  %a2 = stablehlo.constant dense<[7,8]> : tensor<2xi32>
  %a3 = stablehlo.constant dense<1> : tensor<2xi32>
  %r = "stablehlo.real_dynamic_slice"(%a0, %a1, %a2, %a3) : (tensor<9x8xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<5x8xf32>
  return
}

func.func @lookup(%a0: tensor<1000x8xf32>, %a1: tensor<2x3x1xi32>) {
  %a2 = stablehlo.constant dense<[1,8]> : tensor<2xi32>
  %r = "stablehlo.dynamic_gather"(%a0, %a1, %a2) {dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>} : (tensor<1000x8xf32>, tensor<2x3x1xi32>, tensor<2xi32>) -> tensor<2x3x8xf32>
  return
}

func.func @scatter(%a0: tensor<1000x8xf32>, %a1: tensor<3x1xi32>, %a2: tensor<3x8xf32>) {
  %r = "stablehlo.scatter"(%a0, %a1, %a2) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = stablehlo.add %x, %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<1000x8xf32>, tensor<3x1xi32>, tensor<3x8xf32>) -> tensor<1000x8xf32>
  return
}

func.func @update(%a0: tensor<1000x8xf32>, %a1: tensor<1x8xf32>, %a2: tensor<i32>, %a3: tensor<i32>) {
  %r = "stablehlo.dynamic_update_slice"(%a0, %a1, %a2, %a3) : (tensor<1000x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1000x8xf32>
  return
}

func.func @all_reduce(%a0: tensor<2x5xf32>) {
  %r = "stablehlo.all_reduce"(%a0) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = stablehlo.add %x, %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2x5xf32>) -> tensor<2x5xf32>
  return
}

func.func @all_gather(%a0: tensor<2x5xf32>) {
  %r = "stablehlo.all_gather"(%a0) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, all_gather_dim = 0 : i64} : (tensor<2x5xf32>) -> tensor<4x5xf32>
  return
}

func.func @random(%a0: tensor<2xui64>) {
  %r:2 = "stablehlo.rng_bit_generator"(%a0) {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>} : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2x5xui32>)
  return
}

func.func @qcast(%a0: tensor<2x5xf32>) {
  %r = "quant.qcast"(%a0) : (tensor<2x5xf32>) -> tensor<2x5x!quant.uniform<i8:f32,0.5>>
  return
}

func.func @dcast(%a0: tensor<2x5x!quant.uniform<i8:f32,0.5>>) {
  %r = "quant.dcast"(%a0) : (tensor<2x5x!quant.uniform<i8:f32,0.5>>) -> tensor<2x5xf32>
  return
}
