// Written after the op definitions of tt-mlir; not the compiler's output.
func.func @main(%x: tensor<32x64xbf16> {ttcore.argument_type = #ttcore.argument_type<input>, ttir.name = "x"}, %up: tensor<64x128xbf16> {ttcore.argument_type = #ttcore.argument_type<parameter>, ttir.name = "mlp.up.weight"}, %down: tensor<128x64xbf16> {ttcore.argument_type = #ttcore.argument_type<parameter>, ttir.name = "mlp.down.weight"}) -> tensor<32x64xbf16> {
  %0 = "ttir.matmul"(%x, %up) : (tensor<32x64xbf16>, tensor<64x128xbf16>) -> tensor<32x128xbf16>
  %1 = "ttir.gelu"(%0) : (tensor<32x128xbf16>) -> tensor<32x128xbf16>
  %2 = "ttir.matmul"(%1, %down) : (tensor<32x128xbf16>, tensor<128x64xbf16>) -> tensor<32x64xbf16>
  return %2 : tensor<32x64xbf16>
}
