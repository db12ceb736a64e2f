import copy
import pickle

import pytest

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module


def read(type_, aliases=""):
    """The tensor that a kernel reads, given its type."""
    body = f"%r = acme.op %a : {type_}\nreturn"
    graph = build_graph(parse_module(f"{aliases}\nfunc.func @f(%a: {type_}) {{\n{body}\n}}"))
    return graph.kernels[0].work.inputs[0]


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        ("i8:f32, 0.5", ("per-tensor", None, True)),
        ("i8<-127:127>:f32, 5.0e-01:0", ("per-tensor", None, True)),
        ("u8:f32, 0.5:128", ("per-tensor", None, False)),
        ("i8:f32, 0.5:-128", ("per-tensor", None, False)),
        ("i8<-127:127>:f32:0, {0.5,0.25}", ("per-channel", None, True)),
        ("i8:f32:1, {0.5:0, 0.25:3}", ("per-channel", None, False)),
        ("i4:f32:{0:1, 1:32}, {{0.5, 0.5}, {0.5, 0.5}}", ("per-group", 32, True)),
        ("i4:f32:{0:1, 1:32}, {{0.5, 0.5}, {0.5:1, 0.5}}", ("per-group", 32, False)),
        ("i4:f32:{0:1}, {{0.5}, {0.5}}", ("per-channel", None, True)),
    ],
)
def test_a_quantised_type_gives_its_granularity_and_symmetry(element, expected):
    assert read(f"tensor<2x64x!quant.uniform<{element}>>").quantisation == expected


def test_a_calibrated_type_is_its_float():
    assert read("tensor<4x!quant.calibrated<f32<-4.0:4.0>>>") == Tensor((4,), "f32")


def test_the_values_of_scales_are_no_part_of_a_tensor():
    one, other = (read(f"tensor<4x!quant.uniform<i8:f32, {scale}:3>>") for scale in (0.5, 0.7))
    assert one == other != read("tensor<4xi8>")


def test_an_encoding_is_the_same_however_it_is_printed():
    aliases = "#l1 = #npu.space<l1>\n#e = #npu.layout<(d0) -> (d0), <8x8>, memref<1x1xf32, #l1>>"
    inline = "#npu.layout< (d0)->(d0),<8x8>,memref<1x1xf32,#npu.space<l1>> >"
    expected = "#npu.layout<(d0) -> (d0), <8x8>, memref<1x1xf32, #npu.space<l1>>>"
    assert read("tensor<4xf32, #e>", aliases).encoding == expected
    assert read(f"tensor<4xf32, {inline}>").encoding == expected


@pytest.mark.parametrize(
    ("type_", "expected"),
    [
        ("tensor<4xf32>", ""),
        ('tensor<4xf32, {b = "x", a = 1}>', '{a = 1, b = "x"}'),
        ("tensor<4xf32, affine_map<(i)[n] -> (i * 2 + n)>>", "affine_map<(d0) -> ((d0 * 2) + s0)>"),
        ("memref<4xf32, strided<[1], offset: 64>>", ""),
        ("memref<4xf32, strided<[1], offset: 64>, 3 : i32>", "3"),
        ("memref<4xf32, #gpu.address_space<workgroup>>", "#gpu.address_space<workgroup>"),
        ("!torch.vtensor<[4],f32,#acme.sparse<csr>>", "#acme.sparse<csr>"),
    ],
)
def test_an_encoding_is_that_of_a_tensor_or_the_space_of_a_memref(type_, expected):
    assert read(type_).encoding == expected


def test_ops_that_differ_only_in_what_they_are_given_keep_their_own_encodings(graph_of):
    body = "%r = acme.op %a : tensor<4xf32>\n%s = acme.op %b : tensor<4xf32>"
    kernels = graph_of("%a: tensor<4xf32, 1>, %b: tensor<4xf32>", body).kernels
    assert [kernel.work.inputs[0].encoding for kernel in kernels] == ["1", ""]


def test_they_last_through_given_sizes_and_views(graph_of):
    wide, flat = "tensor<?x4x!quant.uniform<i8:f32, 0.5>, 1>", "tensor<?xi8, 2>"
    body = f"%v = stablehlo.reshape %a : ({wide}) -> {flat}\n%r = acme.op %a, %v"
    (kernel,) = graph_of(f"%a: {wide}", body, input_shapes=[(3, 4)]).kernels
    scaled = Quantisation("per-tensor", None, True)
    assert [(t.shape, t.encoding, t.quantisation) for t in kernel.work.inputs] == [
        ((3, 4), "1", scaled),
        ((12,), "2", scaled),
    ]


def test_an_annotated_tensor_is_still_a_pair_and_survives_copying():
    tensor = read("tensor<4x2xf32, 1>")
    shape, dtype = tensor
    assert (shape, dtype, str(tensor)) == ((4, 2), "f32", "4x2xf32")
    assert tensor == copy.deepcopy(tensor) == pickle.loads(pickle.dumps(tensor))
    given = tensor.for_hook()
    assert (given.encoding, {Tensor((4, 2), "f32"): "found"}[given]) == ("1", "found")
