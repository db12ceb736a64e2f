"""One op at a time, against the specifications and hand arithmetic."""

import re
from functools import cache
from pathlib import Path

import pytest

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module

SYMMETRIC = Quantisation("per-tensor", None, True)
BLOCKS = Traits(quantisation=Quantisation("per-group", 32, True))
# By function: the kind, the GEMM FLOPs and the traits.
TOSA = {
    "dilated": (
        "quantized_conv",
        2 * 28 * 6 * 36,
        Traits("nhwc_fhwc", (2, 1), ((1, 1), (0, 0)), quantisation=SYMMETRIC),
    ),
    "lopsided": (
        "quantized_conv",
        2 * 4 * 6 * 4,
        Traits("nhwc_fhwc", quantisation=Quantisation("per-tensor", None, False)),
    ),
    "dense": ("quantized_matmul", 2 * 3 * 5 * 7, Traits(quantisation=SYMMETRIC)),
    "depthwise": (
        "quantized_conv",
        2 * 9 * 8 * 9,
        Traits("nhwc_hwcm", variant="depthwise", quantisation=SYMMETRIC),
    ),
    "transposed": (
        "quantized_conv",
        2 * 25 * 4 * 54,
        Traits("nhwc_fhwc", (), ((0, -1), (0, -1)), variant="transposed", quantisation=SYMMETRIC),
    ),
    "conv_blocks": ("conv", 2 * 4 * 6 * 9 * 32, Traits("nhwc_fhwc")),
    "average": ("pool", 0, Traits("nhwc", padding=((1, 1), (1, 1)), variant="average")),
    "adaptive": ("pool", 0, Traits("nhwc", variant="max")),
    "half_pixel": (
        "interpolate",
        0,
        Traits("nhwc", variant="half_pixel", scale=(4, 4), mode="linear"),
    ),
    "corners": (
        "interpolate",
        0,
        Traits("nhwc", variant="align_corners", scale=(2, 2), mode="linear"),
    ),
    "nearest": ("interpolate", 0, Traits("nhwc", scale=(3, 2), mode="nearest")),
    "argmin": ("reduction", 0, Traits(variant="argmin", axes=(-2,))),
    "sum": ("reduction", 0, Traits(axes=(-1,))),
    "pad": ("pad", 0, Traits(padding=((1, 2), (0, 1)), padding_mode="constant")),
    "pad_all": ("pad", 0, Traits(padding=((1, 1), (1, 1)), padding_mode="constant")),
    "to_the_end": ("slice", 0, Traits()),
    "tile": ("broadcast", 0, Traits()),
    "shapes": ("broadcast", 0, Traits()),
    "rows": ("gather", 0, Traits()),
    "gather": ("gather", 0, Traits()),
    "scatter": ("scatter", 0, Traits()),
    "rescale": ("quantize", 0, Traits(variant="rescale", quantisation=Quantisation("per-channel"))),
    "table": ("activation", 0, Traits(variant="table")),
    "to_blocks": ("quantize", 0, BLOCKS),
    "from_blocks": ("dequantize", 0, BLOCKS),
    "rfft": ("fft", 0, Traits()),
    "one_by_one": ("elementwise", 0, Traits()),
}
STABLEHLO = {
    "dilated": ("conv", 2 * 49 * 6 * 36, Traits("nchw_fchw", (2, 1), ((1, 1), (0, 0)))),
    "transposed": ("quantized_conv", 2 * 5 * 4 * 12, Traits("nwc_wcf", variant="transposed")),
    "dynamic_conv": ("conv", 2 * 6 * 6 * 12, Traits("nwc_wcf", padding=((2, 1),))),
    "experts": ("matmul", 2 * 2 * 5 * 16, Traits()),
    "pool": ("pool", 0, Traits("nhwc", padding=((0, 1), (0, 1)), variant="max")),
    "sum": ("reduction", 0, Traits(axes=(-3, -1))),
    "argmax": ("reduction", 0, Traits(variant="argmax", axes=(-1,))),
    "map": ("elementwise", 0, Traits()),
    "rows_normalised": ("layer_norm", 0, Traits(axes=(-1,))),
    "pad": ("pad", 0, Traits(padding=((1, 2),), padding_mode="constant")),
    "dynamic_pad": ("pad", 0, Traits(padding=((1, 0), (0, 2)), padding_mode="constant")),
    "slice": ("slice", 0, Traits()),
    "dynamic_slice": ("slice", 0, Traits()),
    "lookup": ("embedding", 0, Traits()),
    "scatter": ("scatter", 0, Traits()),
    "update": ("insert", 0, Traits()),
    "all_reduce": ("collective", 0, Traits(variant="all_reduce")),
    "all_gather": ("collective", 0, Traits(variant="all_gather")),
    "random": ("elementwise", 0, Traits()),
    "qcast": ("quantize", 0, Traits()),
    "dcast": ("dequantize", 0, Traits()),
}
CASES = {"tosa": TOSA, "stablehlo": STABLEHLO}
ALL = [(dialect, name) for dialect, cases in CASES.items() for name in cases]
NOT_INFERRED = {"all_reduce", "all_gather", "random", "rows_normalised"}


@cache
def functions(dialect):
    text = (Path(__file__).parent / f"data/{dialect}.mlir").read_text()
    return {found[1]: found[0] for found in re.finditer(r"func.func @(\w+).*?\n}\n", text, re.S)}


def work_of(text):
    (kernel,) = build_graph(parse_module(text)).kernels
    return kernel.work


@pytest.mark.parametrize(("dialect", "name"), ALL)
def test_an_op_has_its_kind_flops_and_traits(dialect, name):
    work = work_of(functions(dialect)[name])
    assert (work.uncosted, work.kind, work.gemm_flops, work.traits) == (None, *CASES[dialect][name])


@pytest.mark.parametrize(("dialect", "name"), [c for c in ALL if c[1] not in NOT_INFERRED])
def test_the_sizes_of_its_results_are_worked_out_when_they_are_dynamic(dialect, name):
    text = functions(dialect)[name]
    head, arrow, results = text.rpartition(") -> ")
    dynamic = head + arrow + re.sub(r"(?<=[<x])\d+(?=x)", "?", results)
    assert "?" in dynamic
    assert work_of(dynamic).outputs == work_of(text).outputs


@pytest.mark.parametrize(("dialect", "name"), ALL)
def test_a_malformed_op_is_no_bug_in_its_rule(dialect, name):
    text = functions(dialect)[name]
    damage = (
        r", %a\d(?=[,)])",
        r"\w+ = (array|#[\w.]+)<(->|[^<>])*>,?",
        r"(?<=[<x])\d+x",
        r", \d+",
    )
    spans = [found.span() for pattern in damage for found in re.finditer(pattern, text)]
    texts = [text[:start] + text[end:] for start, end in spans]
    numbers = re.finditer(r"(?<=[ <\[x])\d+", text)
    texts += [text[: n.start()] + new + text[n.end() :] for n in numbers for new in ("0", "9")]
    # A rule's bug raises in the tests, so each graph that is built is a pass.
    assert len([build_graph(parse_module(each)) for each in texts]) > 3


@pytest.mark.parametrize(
    ("dialect", "name", "expected"),
    [
        ("tosa", "gather", 96 + 12 + 96),
        ("tosa", "rows", 192 + 12 + 192),
        ("tosa", "scatter", 12 + 96 + 96),
        ("stablehlo", "lookup", 192 + 24 + 192),
        ("stablehlo", "scatter", 12 + 96 + 96 + 96),  # it adds, so it reads the old rows too
        ("stablehlo", "update", 32 + 32),
        ("stablehlo", "experts", 128 + 2 * 320 + 40),  # two rows meet two of the eight experts
    ],
)
def test_only_the_rows_that_are_used_are_moved(dialect, name, expected):
    assert work_of(functions(dialect)[name]).bytes == expected


def test_a_map_does_the_steps_of_its_body():
    work = work_of(functions("stablehlo")["map"])
    assert (work.detail, work.flops) == ("exp+sub", 20)


@pytest.mark.parametrize(
    ("dtype", "bounds", "kind"),
    [
        ("f16", "min_val = 0.0 : f16, max_val = 0x7C00 : f16", "relu"),
        ("f16", "min_val = 0.0 : f16, max_val = 6.550400e+04 : f16", "relu"),
        ("f16", "min_fp = 0.0 : f32, max_fp = 0x7F800000 : f32", "relu"),
        ("bf16", "min_val = 0.0 : bf16, max_val = 0x7F80 : bf16", "relu"),
        ("bf16", "min_val = 0.0 : bf16, max_val = 3.389530e+38 : bf16", "relu"),
        ("f16", "min_val = 0.0 : f16, max_val = 6.0 : f16", "activation"),
        ("f32", "min_val = 0.0 : f32, max_val = 6.550400e+04 : f32", "activation"),
        ("f32", "min_val = -1.0 : f32, max_val = 1.0 : f32", "elementwise"),
        ("i8", "min_val = -3 : i8, max_val = 127 : i8", "activation"),
        ("i8", "min_val = 0 : i8, max_val = 127 : i8", "activation"),
    ],
)
def test_a_clamp_is_a_relu_if_nothing_is_above_its_bound(dtype, bounds, kind, graph_of):
    t = f"tensor<4x{dtype}>"
    (kernel,) = graph_of(f"%a: {t}", f"%r = tosa.clamp %a {{{bounds}}} : ({t}) -> {t}").kernels
    assert kernel.work.kind == kind


def test_custom_calls_that_look_alike_are_told_apart_by_their_targets(graph_of):
    t = "tensor<4xf32>"
    calls = [
        f"%{n} = stablehlo.custom_call @{target}(%a) : ({t}) -> {t}"
        for n, target in enumerate(["Sharding", "mhlo.erf", "acme_secret"])
    ]
    kernels = graph_of(f"%a: {t}", "\n".join(calls)).kernels
    assert [(k.work.kind, bool(k.uncosted)) for k in kernels] == [
        ("elementwise", False),
        ("unknown", True),
    ]


SHARDED = """%c = sdy.sharding_constraint %x <@grid, [{"a"}, {}]> : tensor<8x48xf32>
%y = sdy.manual_computation(%c, %w) in_shardings=[<@grid, [{"a"}, {}]>, <@grid, [{}, {}]>] out_shardings=[<@grid, [{"a"}, {}]>] manual_axes={"a"} (%lx: tensor<2x48xf32>, %lw: tensor<48x20xf32>) {
  %p = stablehlo.dot_general %lx, %lw, contracting_dims = [1] x [0] : (tensor<2x48xf32>, tensor<48x20xf32>) -> tensor<2x20xf32>
  sdy.return %p : tensor<2x20xf32>
} : (tensor<8x48xf32>, tensor<48x20xf32>) -> tensor<8x20xf32>
%z = stablehlo.dot_general %y, %y, contracting_dims = [1] x [1] : (tensor<8x20xf32>, tensor<8x20xf32>) -> tensor<8x8xf32>"""


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [('sdy.mesh @grid = <["a"=4, "b"=3]>', 2 * 8 * 48 * 20 + 2 * 8 * 8 * 20), ("", None)],
)
def test_a_sharded_program_does_the_work_of_the_whole_one(mesh, expected, graph_of, flops):
    graph = graph_of("%x: tensor<8x48xf32>, %w: tensor<48x20xf32>", SHARDED, beside=mesh)
    assert flops(graph) == expected
