// Four ways to reach a kernel that the compiler did not generate. Each is a matrix product.
// external.tar.xz has its dumps from IREE 3.14.
#target = #hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {}>
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
#id = affine_map<(d0, d1) -> (d0, d1)>
hal.executable.source private @library <objects = #hal.executable.objects<{#target = [#hal.executable.object<{path = "library.o"}>]}>> {
  hal.executable.export public @acme_source ordinal(0) layout(#layout) count(%device: !hal.device) -> (index, index, index) {
    %one = arith.constant 1 : index
    hal.return %one, %one, %one : index, index, index
  }
}
util.global private @w0 = #flow.parameter.named<"model"::"fc0.weight"> : tensor<64x32xf16>
util.global private @w1 = #flow.parameter.named<"model"::"fc1.weight"> : tensor<32x16xf16>
util.global private @w2 = #flow.parameter.named<"model"::"fc2.weight"> : tensor<16x48xf16>
util.global private @w3 = #flow.parameter.named<"model"::"fc3.weight"> : tensor<48x24xf16>
flow.func private @acme_streamed(%a: tensor<8x16xf16>, %b: tensor<16x48xf16>) -> tensor<8x48xf16>
func.func private @acme_called(tensor<8x48xf16>, tensor<48x24xf16>) -> tensor<8x24xf32>
func.func @main(%x: tensor<8x64xf16>) -> tensor<8x24xf32> {
  %w0 = util.global.load @w0 : tensor<64x32xf16>
  %w1 = util.global.load @w1 : tensor<32x16xf16>
  %w2 = util.global.load @w2 : tensor<16x48xf16>
  %w3 = util.global.load @w3 : tensor<48x24xf16>
  %empty = tensor.empty() : tensor<8x64xf16>
  %a = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]} ins(%x : tensor<8x64xf16>) outs(%empty : tensor<8x64xf16>) {
  ^bb0(%in: f16, %out: f16):
    %value = math.exp %in : f16
    linalg.yield %value : f16
  } -> tensor<8x64xf16>
  %b = flow.dispatch @library::@acme_source(%a, %w0) : (tensor<8x64xf16>, tensor<64x32xf16>) -> tensor<8x32xf16>
  %c = hal.dispatch.extern "acme_extern"(%b, %w1) : (tensor<8x32xf16>, tensor<32x16xf16>) -> tensor<8x16xf16>
    count(%device: !hal.device) -> (index, index, index) {
      %one = arith.constant 1 : index
      hal.return %one, %one, %one : index, index, index
    }
    layout(#layout)
    objects({#target ordinal(0) = [#hal.executable.object<{path = "library.o"}>]})
  %d = flow.call @acme_streamed(%c, %w2) : (tensor<8x16xf16>, tensor<16x48xf16>) -> tensor<8x48xf16>
  %e = func.call @acme_called(%d, %w3) : (tensor<8x48xf16>, tensor<48x24xf16>) -> tensor<8x24xf32>
  return %e : tensor<8x24xf32>
}
