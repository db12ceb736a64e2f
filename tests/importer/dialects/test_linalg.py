import math
import re
import subprocess

import pytest

from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.vocabulary import is_known_op
from pytest_npucov.mlir.reading.reader import parse_module

SIZES = dict(zip("bmnkMNKcfgDHW", (2, 3, 5, 7, 2, 3, 4, 3, 4, 2, 2, 3, 4), strict=True))
PRODUCTS = {
    "dot": "k k ",
    "matvec": "mk k m",
    "vecmat": "k kn n",
    "matmul": "mk kn mn",
    "quantized_matmul": "mk kn mn",
    "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn",
    "batch_matmul": "bmk bkn bmn",
    "quantized_batch_matmul": "bmk bkn bmn",
    "batch_reduce_matmul": "bmk bkn mn",
    "mmt4d": "MKmk NKnk MNmn",
    "batch_mmt4d": "bMKmk bNKnk bMNmn",
}
WINDOWED = """conv_1d conv_2d conv_3d conv_1d_ncw_fcw conv_1d_nwc_wcf conv_2d_nchw_fchw conv_2d_nchw_fchw_q
conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_2d_ngchw_gfchw_q conv_2d_nhwc_fhwc conv_2d_nhwc_fhwc_q
conv_2d_nhwc_hwcf conv_2d_nhwc_hwcf_q conv_2d_nhwgc_gfhwc conv_2d_nhwgc_gfhwc_q conv_3d_ncdhw_fcdhw
conv_3d_ndhwc_dhwcf conv_3d_ndhwc_dhwcf_q depthwise_conv_1d_ncw_cw depthwise_conv_1d_nwc_wc
depthwise_conv_1d_nwc_wcm depthwise_conv_2d_nchw_chw depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwc_q
depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nhwc_hwcm_q depthwise_conv_3d_ncdhw_cdhw
depthwise_conv_3d_ndhwc_dhwc depthwise_conv_3d_ndhwc_dhwcm pooling_nchw_max pooling_nchw_sum pooling_ncw_max
pooling_ncw_sum pooling_ndhwc_max pooling_ndhwc_min pooling_ndhwc_sum pooling_nhwc_max pooling_nhwc_min
pooling_nhwc_sum pooling_nwc_max pooling_nwc_min pooling_nwc_sum pooling_nhwc_max_unsigned
pooling_nhwc_min_unsigned pooling_nwc_max_unsigned pooling_nwc_min_unsigned""".split()


def named(name):
    """A function that holds the op, and the number of points in its iteration space."""
    if name in PRODUCTS:
        layouts = PRODUCTS[name].split(" ")
    else:
        words = [word for word in name.split("_") if re.fullmatch("[ngcdhwfm]{2,}", word)]
        image = words[0] if words else "dhw"[-int(name[5]) :]
        taps = words[1] if len(words) > 1 else re.sub("[nc]", "", image)
        result = image.replace("c", "f") if name.startswith("conv") else image + "m" * ("m" in taps)
        layouts = [
            re.sub("[dhw]", "_", image),
            re.sub("[dhw]", lambda x: x[0].upper(), taps),
            result,
        ]
    sizes = SIZES | {"_": 20, "d": 2, "h": 4, "w": 3}
    dtype = "i32" if re.search("quantized|_q$|unsigned", name) else "f32"
    a, b, c = (
        "tensor<" + "".join(f"{sizes[x]}x" for x in layout) + f"{dtype}>" for layout in layouts
    )
    zeros = (", %z, %z", ", i32, i32") if re.search("quantized|_q$", name) else ("", "")
    rank = layouts[0].count("_")
    stride = f"{{strides = dense<2> : tensor<{rank}xi64>}}" if rank and len(name) > 7 else ""
    text = f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}, %z: i32) -> {c} {{
      %r = linalg.{name} {stride} ins(%a, %b{zeros[0]} : {a}, {b}{zeros[1]}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    return text, math.prod(sizes[x] for x in set("".join(layouts)) - {"_"})


@pytest.mark.parametrize("name", [*PRODUCTS, *WINDOWED])
def test_a_named_op_does_one_step_at_each_point_of_its_loops(name):
    text, points = named(name)
    (kernel,) = build_graph(parse_module(text)).kernels
    assert kernel.uncosted is None
    assert kernel.work.flops == (points if name.startswith("pooling") else 2 * points)


def test_named_ops_equal_what_iree_generalises_them_to():
    tools = pytest.importorskip("iree.compiler.tools.binaries")
    text = "\n".join(named(name)[0] for name in [*PRODUCTS, *WINDOWED])
    command = [tools.find_tool("iree-opt"), "--linalg-generalize-named-ops"]
    general = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert general.count("linalg.generic") == len(PRODUCTS) + len(WINDOWED)

    def summary(source):
        kernels = build_graph(parse_module(source)).kernels
        return {
            k.entry: (w.kind, w.gemms, w.window, w.flops, w.traits)
            for k in kernels
            for w in [k.work]
        }

    assert summary(general) == summary(text)


@pytest.mark.parametrize("name", [name for name in WINDOWED if len(name) > 7])
def test_a_named_op_has_the_layout_in_its_name(name):
    (kernel,) = build_graph(parse_module(named(name)[0])).kernels
    assert kernel.work.traits.layout == "_".join(re.findall("(?<=_)[ngcdhwfm]{2,}(?![a-z])", name))


@pytest.mark.parametrize(
    ("name", "layout"), [("conv_2d_nhwc_hwcf", "nhwc_hwcf"), ("conv_2d_nchw_fchw", "nchw_fchw")]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_layout_and_dilations_outlive_the_dropping_of_unit_axes(name, layout, channels):
    tools = pytest.importorskip("iree.compiler.tools.binaries")
    image, taps = layout.split("_")
    sizes = {"n": 1, "c": channels, "f": 4}
    a, b, c = (
        "tensor<" + "".join(f"{(sizes | {'h': h, 'w': w})[x]}x" for x in axes) + "f32>"
        for axes, h, w in [(image, 9, 11), (taps, 3, 3), (image.replace("c", "f"), 5, 5)]
    )
    text = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.{name} {{dilations = dense<[2, 3]> : tensor<2xi64>}}
        ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    passes = ["--linalg-generalize-named-ops", "--linalg-fold-unit-extent-dims"]
    command = [tools.find_tool("iree-opt"), *passes]
    dropped = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert "collapse_shape" in dropped
    for source in (text, dropped):
        (kernel,) = build_graph(parse_module(source)).kernels
        assert kernel.work.traits == Traits(layout=layout, dilations=(2, 3))


@pytest.mark.parametrize(
    ("mask", "attribute", "traits"),
    [
        (False, "", Traits(mask=False, causal=False)),
        (True, "", Traits(mask=True, causal=False)),
        (False, "{is_causal = true}", Traits(mask=False, causal=True)),
    ],
)
def test_attention_tells_its_mask_and_whether_it_is_causal(graph_of, mask, attribute, traits):
    t, count = "tensor<2x8x8xf32>", 3 + mask
    ins = f"{', '.join(['%a'] * count)} : {', '.join([t] * count)}"
    body = f"%r = tm_tensor.attention {attribute} ins({ins}) outs(%a : {t}) -> {t}"
    (kernel,) = graph_of(f"%a: {t}", body).kernels
    assert kernel.work.traits == traits


def test_reduced_axes_are_counted_from_the_end_and_a_unit_axis_is_none(graph_of):
    t = "tensor<2x8x1x4xf32>"
    body = f"""%r = linalg.softmax dimension(1) ins(%a : {t}) outs(%a : {t}) -> {t}
      %s = linalg.reduce {{ arith.addf }} ins(%a : {t}) outs(%b : tensor<2x4xf32>) dimensions = [1, 2]"""
    kernels = graph_of(f"%a: {t}, %b: tensor<2x4xf32>", body).kernels
    assert [kernel.work.traits.axes for kernel in kernels] == [(-3,), (-3,)]


def test_dequantising_with_a_scalar_scale_and_zero_point_is_two_steps(graph_of):
    a, b = "tensor<6x7xi8>", "tensor<6x7xf32>"
    body = f"%r = iree_linalg_ext.dequantize_affine ins(%a, %s, %z : {a}, f32, i64) outs(%b : {b}) -> {b}"
    (kernel,) = graph_of(f"%a: {a}, %s: f32, %z: i64, %b: {b}", body).kernels
    assert (kernel.work.kind, kernel.work.flops) == ("dequantize", 2 * 42)


def test_every_op_that_iree_lists_has_a_rule():
    linalg = pytest.importorskip("iree.compiler.dialects.linalg")
    names = {getattr(op, "OPERATION_NAME", None) for op in vars(linalg).values()}
    unknown = {name for name in names if isinstance(name, str) and not is_known_op(name)}
    assert unknown == {"linalg.index", "linalg.yield"}  # these only stand in bodies


def test_a_size_that_one_operand_leaves_open_is_taken_from_another(graph_of, flops):
    a, b, c = "tensor<3x?xf32>", "tensor<7x5xf32>", "tensor<?x?xf32>"
    body = f"%r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}"
    assert flops(graph_of(f"%a: {a}, %b: {b}, %c: {c}", body)) == 2 * 3 * 7 * 5


def test_a_padded_pack_writes_its_whole_destination(graph_of):
    a, b = "tensor<7x15xf32>", "tensor<4x1x16x2xf32>"
    body = f"%r = linalg.pack %a padding_value(%p : f32) inner_dims_pos = [1, 0] inner_tiles = [16, 2] into %b : {a} -> {b}"
    (kernel,) = graph_of(f"%a: {a}, %b: {b}, %p: f32", body).kernels
    assert (kernel.work.kind, kernel.work.bytes) == ("pack", 4 * (105 + 128))


def test_a_scaled_contraction_is_a_quantized_matmul(graph_of):
    types = ["200x512xf8E5M2", "7x4xf8E8M0FNU", "128x512xf8E5M2", "128xf8E8M0FNU", "200x128xf32"]
    a, s, b, t, c = (f"tensor<{type_}>" for type_ in types)
    subscripts = ["m, k", "m floordiv 32, k floordiv 128", "n, k", "n", "m, n"]
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in subscripts)
    body = f"%r = linalg.scaled_contract indexing_maps = [{maps}] ins(%a, %s, %b, %t : {a}, {s}, {b}, {t}) outs(%c : {c}) -> {c}"
    (kernel,) = graph_of(f"%a: {a}, %s: {s}, %b: {b}, %t: {t}, %c: {c}", body).kernels
    assert (kernel.work.kind, kernel.work.gemm_flops) == ("quantized_matmul", 2 * 200 * 128 * 512)


@pytest.mark.parametrize(
    ("statement", "uncosted"),
    [('cf.assert %ok, "no"', 0), ("memref.store %ok, %m[] : memref<i1>", 1)],
)
def test_a_generic_without_results_is_free_if_it_only_asserts(graph_of, statement, uncosted):
    body = f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
      ins(%a : tensor<4xi64>) {{
      ^bb0(%v: i64):
        %ok = arith.cmpi slt, %v, %n : i64
        {statement}
        linalg.yield
      }}"""
    kernels = graph_of("%a: tensor<4xi64>, %n: i64, %m: memref<i1>", body).kernels
    assert [bool(kernel.uncosted) for kernel in kernels] == [True] * uncosted
