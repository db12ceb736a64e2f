// Written after the op definitions of tt-mlir; not the compiler's output.
#dram = #ttnn.buffer_type<dram>
#l1 = #ttnn.buffer_type<l1>
#data = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<1x2x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>
#up = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<2x4x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>
#packed = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<2x4x!ttcore.tile<32x32, bfp_bf8>, #dram>, <interleaved>>
#hidden = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<1x4x!ttcore.tile<32x32, bf16>, #l1>, <interleaved>>
#down = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<4x2x!ttcore.tile<32x32, bf16>, #dram>, <interleaved>>
module {
  ttcore.device_module {
    builtin.module {
      func.func private @main_const_eval_0(%arg0: tensor<64x128xbf16, #up>) -> tensor<64x128x!ttcore.tile<32x32, bfp_bf8>, #packed> {
        %0 = "ttnn.typecast"(%arg0) : (tensor<64x128xbf16, #up>) -> tensor<64x128x!ttcore.tile<32x32, bfp_bf8>, #packed>
        return %0 : tensor<64x128x!ttcore.tile<32x32, bfp_bf8>, #packed>
      }
      func.func @main(%x: tensor<32x64xbf16, #data> {ttcore.argument_type = #ttcore.argument_type<input>, ttir.name = "x"}, %up: tensor<64x128xbf16, #up> {ttcore.argument_type = #ttcore.argument_type<parameter>, ttir.name = "mlp.up.weight"}, %down: tensor<128x64xbf16, #down> {ttcore.argument_type = #ttcore.argument_type<parameter>, ttir.name = "mlp.down.weight"}) -> tensor<32x64xbf16, #data> {
        %0 = ttcore.load_cached(@main_const_eval_0, [%up]) : (tensor<64x128xbf16, #up>) -> tensor<64x128x!ttcore.tile<32x32, bfp_bf8>, #packed>
        %1 = "ttnn.matmul"(%x, %0) <{transpose_a = false, transpose_b = false}> : (tensor<32x64xbf16, #data>, tensor<64x128x!ttcore.tile<32x32, bfp_bf8>, #packed>) -> tensor<32x128xbf16, #hidden>
        %2 = "ttnn.gelu"(%1) : (tensor<32x128xbf16, #hidden>) -> tensor<32x128xbf16, #hidden>
        "ttnn.deallocate"(%1) <{force = false}> : (tensor<32x128xbf16, #hidden>) -> ()
        %3 = "ttnn.matmul"(%2, %down) <{transpose_a = false, transpose_b = false}> : (tensor<32x128xbf16, #hidden>, tensor<128x64xbf16, #down>) -> tensor<32x64xbf16, #data>
        return %3 : tensor<32x64xbf16, #data>
      }
    }
  }
}
