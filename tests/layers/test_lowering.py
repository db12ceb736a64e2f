import json
import pickle
from pathlib import Path

import pytest
from msgspec import to_builtins

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.layers.lowering import lost_gemm_notes, outline, trace_levels
from pytest_npucov.mlir.reading.reader import read_module

LEVELS = ("torch", "input", "global-opt")


@pytest.fixture
def lowering(sample):
    def trace(model):
        outlines = {level: outline(sample(model, level).graph) for level in LEVELS}
        return json.loads(
            json.dumps(to_builtins(trace_levels(pickle.loads(pickle.dumps(outlines)))))
        )

    return trace


def test_text_layer_15_of_smolvla_is_dead(lowering):
    changes = lowering("smolvla_fp8")["gemm_changes"]
    assert sum(change["before"] - change["after"] for change in changes) == 4_665_143_040
    assert {(*change["levels"], change["cause"]) for change in changes} == {
        ("torch", "input", "dead")
    }
    paths = [path for change in changes for text in change["layers"] for path in unfold_path(text)]
    assert all(".text_model.layers.15." in path for path in paths)


def test_transposed_convolutions_with_stride_2_grow_fourfold():
    files = sorted((Path(__file__).parent / "data/unet_small").iterdir())
    outlines = [outline(analyse(build_graph(read_module(file)))) for file in files]
    changes = to_builtins(trace_levels(dict(zip(LEVELS, outlines, strict=False))))["gemm_changes"]
    assert [(c["layers"], c["before"], c["after"], c["cause"]) for c in changes] == [
        (["upsample.2"], 16_777_216, 4 * 16_777_216, "grew"),
        (["upsample.0"], 4_194_304, 4 * 4_194_304, "grew"),
    ]


def test_a_product_of_weights_that_moves_to_load_time_is_hoisted(analysed):
    lines = "w mm lora.a lora.b; r mm x w"
    before, after = analysed(lines), analysed(lines)
    after.kernels[0].load_time = True
    (change,) = to_builtins(trace_levels({"a": outline(before), "b": outline(after)}))[
        "gemm_changes"
    ]
    assert (change["layers"], change["before"], change["after"]) == (["lora"], 2048, 1024)
    assert change["cause"] == "hoisted"


@pytest.mark.parametrize(
    ("lines", "cause", "noted"),
    [
        ("a mm x one.weight", "dead", False),
        ("a mm x one.weight; b mul.Tensor a two.weight", "shrank", True),
    ],
)
def test_gemm_flops_that_vanish_from_a_living_layer_get_a_note(analysed, lines, cause, noted):
    before, after = analysed("a mm x one.weight; b mm a two.weight"), analysed(lines)
    lowering = trace_levels({"early": outline(before), "late": outline(after)})
    assert [(change.layers, change.cause) for change in lowering.gemm_changes] == [(["two"], cause)]
    start = (
        "1.02 kFLOP of GEMM work at early is gone at late, such as in two, and no layer is dead."
    )
    assert [note.startswith(start) for note in lost_gemm_notes(lowering)] == [True] * noted


def test_a_linear_op_becomes_a_matmul_and_a_hoisted_transpose(lowering):
    links = lowering("tiny_decoder")["links"]
    found = {
        (k["kind"], k["fate"], k["count"]) for k in links if k["source"] == "torch.aten.linear"
    }
    assert found == {("matmul", "to implement", 15), ("transpose", "hoisted", 15)}


@pytest.mark.parametrize("model", ["smolvla_fp8", "tiny_decoder", "small_cnn"])
def test_the_links_carry_every_flop_of_the_last_level(lowering, sample, model):
    kernels = sample(model, "global-opt").plain.kernels
    carried = sum(link["flops"] for link in lowering(model)["links"] if link["kind"])
    assert carried == sum(kernel.work.flops * kernel.trips for kernel in kernels)


def test_each_kind_has_a_fate(analysed):
    before = analysed("t t a.weight; m mm x t; c t m; r relu c")
    after = analysed("t t a.weight; m mm x t")
    after.kernels[0].load_time = True
    kinds = to_builtins(trace_levels({"a": outline(before), "b": outline(after)}))["kinds"]
    assert {kind: data["fate"] for kind, data in kinds.items()} == {
        "matmul": "to implement",
        "transpose": "hoisted",
        "relu": "eliminated",
    }


def test_a_location_settles_which_op_a_kernel_came_from(analysed):
    before, after = analysed("a exp x; b sin a"), analysed("a cos x")
    after.kernels[0].origin = ("model.torch.mlir", before.kernels[1].line)
    links = to_builtins(trace_levels({"a": outline(before), "b": outline(after)}))["links"]
    assert [(link["source"], link["kind"]) for link in links] == [
        ("torch.aten.exp", None),
        ("torch.aten.sin", "elementwise"),
    ]


def test_the_summary_tells_of_gemm_flops_that_vanished(project, mlp):

    fewer = mlp().replace("linalg.matmul ins(%x1", "linalg.mul ins(%x1")
    project.write("build/net/module.4.global-optimization.mlir", fewer)
    summary = " ".join(project.update().stdout.str().split())
    assert (
        "65.5 kFLOP of GEMM work at input is gone at global-opt, such as in layers.1.proj"
        in summary
    )
