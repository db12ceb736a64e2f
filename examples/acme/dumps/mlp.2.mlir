func.func @main(%x: tensor<8x64xbf16>) -> tensor<8x64xbf16> {
  %up = "graph.weight"() : () -> tensor<64x256xbf16> loc("mlp.up.weight")
  %down = "graph.weight"() : () -> tensor<256x64xbf16> loc("mlp.down.weight")
  %hidden = "acme.task"() ({
    %0 = "acme.gemm"(%x, %up) {tile = [8, 64], address = 4096} : (tensor<8x64xbf16>, tensor<64x256xbf16>) -> tensor<8x256xbf16> loc("mlp.up")
    %1 = "acme.squared_relu"(%0) : (tensor<8x256xbf16>) -> tensor<8x256xbf16> loc("mlp.act")
    "acme.yield"(%1) : (tensor<8x256xbf16>) -> ()
  }) : () -> tensor<8x256xbf16>
  "acme.wait"() : () -> ()
  %y = "acme.task"() ({
    %2 = "acme.gemm"(%hidden, %down) {tile = [8, 64], address = 4096} : (tensor<8x256xbf16>, tensor<256x64xbf16>) -> tensor<8x64xbf16> loc("mlp.down")
    "acme.yield"(%2) : (tensor<8x64xbf16>) -> ()
  }) : () -> tensor<8x64xbf16>
  return %y : tensor<8x64xbf16>
}
