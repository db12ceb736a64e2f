from pathlib import Path

import pytest

from pytest_npucov.api.layers import LayerDecomposition
from pytest_npucov.api.model import Model
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError

SAMPLES = Path(__file__).parents[2] / "sample_models"
MLP_FLOPS = 3 * 2 * 24 * 64 * 176
DYNAMIC = """
func.func @main(%x: !torch.vtensor<[?,8],f32>, %y: !torch.vtensor<[8,8],f32>) -> !torch.vtensor<[?,8],f32> {
  %0 = torch.aten.mm %x, %y : !torch.vtensor<[?,8],f32>, !torch.vtensor<[8,8],f32> -> !torch.vtensor<[?,8],f32>
  return %0 : !torch.vtensor<[?,8],f32>
}
"""


def layers_at(path):
    return LayerDecomposition(Model(Settings("net", Path(), path=path), cached=False))


@pytest.fixture(scope="module")
def layers():
    return layers_at(SAMPLES / "tiny_decoder")


def test_a_path_a_glob_a_class_and_a_family_choose_the_same_layers(layers):
    chosen = [
        layers["model.model.layers.{0,1}.mlp"],
        layers["*.mlp"],
        layers["*.mlp*"],
        layers.of_class("LlamaMLP"),
        layers.of_class("*MLP"),
        layers.of_family("mlp"),
    ]
    for mlps in chosen:
        assert mlps.paths == ("model.model.layers.0.mlp", "model.model.layers.1.mlp")
        assert mlps.kernels == {"elementwise": 2, "matmul": 6, "silu": 2}
        assert [mlp.gemm_flops for mlp in mlps] == [MLP_FLOPS] * 2
        assert mlps.weight_bytes == 2 * 3 * 64 * 176 * 4


@pytest.mark.parametrize(
    ("choose", "said"),
    [
        (lambda layers: layers["layers.0.mlp"], "Did you mean '*.layers.0.mlp'"),
        (lambda layers: layers["*.layers.{0..2}.mlp"], "'*.layers.2.mlp' matches no module"),
        (lambda layers: layers[0], "not a module path"),
        (lambda layers: layers.of_class("LlamaMlp"), "'LlamaMLP'"),
        (lambda layers: layers.of_class("SiLUActivation"), "without parameters"),
        (lambda layers: layers.of_family("convolution"), "matches no block"),
        (lambda layers: layers[""].at("global_opt"), "Did you mean 'global-opt'"),
        (lambda layers: layers[""].kernels["geul"], "'gelu'"),
        (lambda layers: "geul" not in layers[""].kernels, "'gelu'"),
    ],
)
def test_choosing_nothing_is_an_error_with_near_matches(layers, choose, said):
    with pytest.raises(NpucovError) as caught:
        choose(layers)
    assert said in str(caught.value)


def test_a_real_kind_that_is_absent_counts_zero(layers):
    assert layers[""].kernels["gelu"] == 0
    assert "gelu" not in layers[""].kernels
    assert "silu" in layers[""].kernels


def test_load_time_work_is_kept_apart(layers):
    mlp = layers["*.0.mlp"]
    assert (mlp.at("input").kernels["transpose"], mlp.at("input").load_time_kernels) == (3, {})
    assert (mlp.kernels["transpose"], mlp.load_time_kernels) == (0, {"transpose": 3})


def test_rows_and_coverage_are_of_the_chosen_layers_alone(layers):
    head = layers.of_family("head")
    row = head.rows()[0]
    assert (row.kind, row.shape, row.dtype, row.count) == ("matmul", "24x100x64", "f32", 1)
    assert row.flops == head.coverage().total_flops == 2 * 24 * 100 * 64


def test_an_unknown_cost_is_an_error_and_not_zero(tmp_path):
    (tmp_path / "model.torch.mlir").write_text(DYNAMIC)
    whole = layers_at(tmp_path)[""]
    assert [row.flops for row in whole.rows()] == [None]
    with pytest.raises(NpucovError, match=r"1 uncosted, such as .* on line 3: a size is dynamic"):
        _ = whole.gemm_flops
    with pytest.raises(NpucovError, match="needs class names"):
        layers_at(tmp_path).of_class("Linear")
