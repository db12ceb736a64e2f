func.func @main(%x: tensor<8x64xbf16>) -> tensor<8x64xbf16> {
  %up = "graph.weight"() : () -> tensor<64x256xbf16> loc("mlp.up.weight")
  %down = "graph.weight"() : () -> tensor<256x64xbf16> loc("mlp.down.weight")
  %0 = "acme.gemm"(%x, %up) : (tensor<8x64xbf16>, tensor<64x256xbf16>) -> tensor<8x256xbf16> loc("mlp.up")
  %1 = "acme.squared_relu"(%0) : (tensor<8x256xbf16>) -> tensor<8x256xbf16> loc("mlp.act")
  %2 = "acme.gemm"(%1, %down) : (tensor<8x256xbf16>, tensor<256x64xbf16>) -> tensor<8x64xbf16> loc("mlp.down")
  return %2 : tensor<8x64xbf16>
}
