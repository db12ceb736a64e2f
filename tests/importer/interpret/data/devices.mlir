// Three layers, of which the second is on the CPU. devices.tar.xz has its dumps from IREE 3.14.
util.global private @w1 = #flow.parameter.named<"m"::"fc1.weight"> : tensor<64x64xf32>
util.global private @w2 = #flow.parameter.named<"m"::"fc2.weight"> : tensor<64x64xf32>
util.global private @w3 = #flow.parameter.named<"m"::"fc3.weight"> : tensor<64x64xf32>
util.func public @main(%x: tensor<64x64xf32> {iree.abi.affinity = #hal.device.promise<@npu>}) -> (tensor<64x64xf32> {iree.abi.affinity = #hal.device.promise<@npu>}) {
  %c = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<64x64xf32>
  %z = linalg.fill ins(%c : f32) outs(%e : tensor<64x64xf32>) -> tensor<64x64xf32>
  %wa = util.global.load @w1 : tensor<64x64xf32>
  %a = linalg.matmul ins(%x, %wa : tensor<64x64xf32>, tensor<64x64xf32>) outs(%z : tensor<64x64xf32>) -> tensor<64x64xf32>
  %t = flow.tensor.transfer %a : tensor<64x64xf32> to #hal.device.promise<@cpu>
  %wb = util.global.load @w2 : tensor<64x64xf32>
  %b = linalg.matmul ins(%t, %wb : tensor<64x64xf32>, tensor<64x64xf32>) outs(%z : tensor<64x64xf32>) -> tensor<64x64xf32>
  %u = flow.tensor.transfer %b : tensor<64x64xf32> to #hal.device.promise<@npu>
  %wd = util.global.load @w3 : tensor<64x64xf32>
  %d = linalg.matmul ins(%u, %wd : tensor<64x64xf32>, tensor<64x64xf32>) outs(%z : tensor<64x64xf32>) -> tensor<64x64xf32>
  util.return %d : tensor<64x64xf32>
}
