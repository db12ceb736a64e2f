"""The `npu_graph` fixture, on one small model that is compiled well and badly."""

import lzma
import re
from pathlib import Path

import pytest

from pytest_npucov import NpucovError
from pytest_npucov.api.model import Model
from pytest_npucov.api.query.selection import GraphQuery
from pytest_npucov.project.config import read_config

DATA = Path(__file__).parent / "data"
MANUAL = Path(__file__).parents[3] / "docs/writing-tests.md"
EXAMPLES = dict(
    re.findall(r"^def test_(\w+)\(npu_graph\):\n    (.*)\n(?:\n|```)", MANUAL.read_text(), re.M)
)
# For each example: the rows that offend in the bad model, and what stands on each one's line.
OFFENDING = {
    "no_matmul_is_f32": [("matmul f32 32x64x32 in mlp.fc2", "linalg.matmul")],
    "every_matmul_accumulates_in_f32": [
        ("batch_matmul f16 4x8x128x64", "linalg."),
        ("batch_matmul f16 4x8x64x128", "linalg.batch_matmul"),
    ],
    "convolutions_stay_nhwc": [("in stem (layout: nchw_fchw)", "linalg.")],
    "linear_layers_are_fused_with_bias_and_activation": [
        ("in mlp.fc1 (fused_with: nothing)", "linalg.matmul")
    ],
    "attention_is_one_dispatch": [("(dispatches: 3, on lines", "linalg.batch_matmul")],
    "the_mlp_has_at_most_two_dispatches": [
        (f"dispatch of {kinds} in mlp", "stream.cmd.dispatch")
        for kinds in ("matmul", "elementwise, relu", "transpose", "matmul")
    ],
    "dequantisation_is_fused_with_its_matmul": [("xi4 is read as 1024x32xf16", "linalg.generic")],
    "the_kv_cache_is_updated_in_place": [("select f16 16384x512", "linalg.generic")],
    "no_transpose_is_between_two_layers": [("transpose f32 32x32", "linalg.generic")],
    "no_tensor_over_8_mb_crosses_to_the_host": [("(16.8 MB) from npu to cpu", "stream.cmd.copy")],
}


def query(folder, name, settings='npu_devices = ["npu"]'):
    (folder / "build").mkdir()
    (folder / "build/module.1.input.mlir").write_text((DATA / f"{name}.mlir").read_text())
    dump = lzma.decompress((DATA / f"{name}.stream.mlir.xz").read_bytes())
    (folder / "build/module.7.stream.mlir").write_bytes(dump)
    return configured(folder, settings)


def configured(folder, settings=""):
    (folder / "npucov.toml").write_text(f'{settings}\n[models.assistant]\npath = "build"\n')
    return GraphQuery(Model(read_config(folder / "npucov.toml").models["assistant"]))


def of_text(folder, text, settings=""):
    (folder / "build").mkdir(exist_ok=True)
    (folder / "build/module.1.input.mlir").write_text(text)
    return configured(folder, settings)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return query(tmp_path_factory.mktemp("good"), "good")


@pytest.fixture(scope="module")
def bad(tmp_path_factory):
    return query(tmp_path_factory.mktemp("bad"), "bad")


def test_the_manual_has_each_example_in_three_lines():
    assert list(EXAMPLES) == list(OFFENDING)


@pytest.mark.parametrize("name", OFFENDING)
def test_an_example_passes_or_fails_with_its_rows_and_lines(name, good, bad):
    exec(EXAMPLES[name], {"npu_graph": good})
    with pytest.raises(AssertionError) as failure:
        exec(EXAMPLES[name], {"npu_graph": bad})
    rows = str(failure.value).splitlines()[1:]
    assert len(rows) == len(OFFENDING[name])
    for row, (told, written) in zip(rows, OFFENDING[name], strict=True):
        file, line = re.match(r"  (.*?):(\d+): ", row).groups()
        assert told in row
        assert written in Path(file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("rows", "given", "told"),
    [
        ("kernels", {"knd": "matmul"}, "Did you mean 'kind'"),
        ("kernels", {"kind": "matmull"}, "Did you mean 'matmul'"),
        ("kernels", {"kind": ["conv", "elementwise:ad"]}, "'elementwise:ad' matches no name"),
        ("kernels", {"kind": []}, "is no name"),
        ("kernels", {"kind": None}, "is no name"),
        ("kernels", {"group": "gem"}, "Did you mean 'gemm'"),
        ("kernels", {"dtype": "float32"}, "matches no name"),
        ("kernels", {"dtype": "f23"}, "matches no name"),
        ("kernels", {"layer": "mlp.fc3"}, "matches no module"),
        ("kernels", {"layout": "NHWC"}, "is no layout"),
        ("kernels", {"device": "gpu"}, "matches no name"),
        ("kernels", {"on_npu": "no"}, "Give True or False"),
        ("kernels", {"load_time": "no"}, "Give True or False"),
        ("kernels", {"fused_with": "rellu"}, "Did you mean 'relu'"),
        ("kernels", {"updates": "kv"}, "kv_cache"),
        ("kernels", {"between": ("mlp.fc2", "mlp.fc1")}, "the first feeds the second"),
        ("kernels", {"between": "mlp"}, "is no pair"),
        ("dispatches", {"dtype": "f32"}, "has no filter 'dtype'"),
        ("transfers", {"bytes_over": "8 MB"}, "is no count"),
        ("transfers", {"destination": "hots"}, "Did you mean 'host'"),
    ],
)
def test_a_misspelt_filter_is_an_error(good, rows, given, told):
    with pytest.raises(NpucovError, match=told):
        getattr(good, rows)(**given)


def test_a_misspelt_filter_is_an_error_in_an_assertion_too(good):
    with pytest.raises(NpucovError, match="Did you mean 'accumulator'"):
        good.kernels().assert_all(acumulator="f32")
    with pytest.raises(NpucovError, match="nothing to check"):
        good.kernels().assert_all()
    with pytest.raises(NpucovError, match="Did you mean 'stream'"):
        good.at("steam")


@pytest.mark.parametrize(
    "claim",
    [
        lambda none: none.assert_all(dtype="f16"),
        lambda none: none.assert_all(lambda row: True),
        lambda none: none.assert_at_most(3),
        lambda none: all(row.on_npu for row in none),
    ],
)
def test_a_claim_about_all_of_nothing_fails(good, claim):
    none = good.kernels(kind="layer_norm")
    assert (len(none), none.rows, none.count) == (0, [], 0)
    with pytest.raises(AssertionError, match="matches nothing, so nothing was checked"):
        claim(none)


def test_a_real_name_that_is_absent_selects_nothing(good):
    good.kernels(kind="elementwise:tanh").assert_none()
    good.kernels(dtype="bf16").assert_none()
    good.dispatches(device="cpu").assert_none()


def test_a_function_is_asked_about_each_row(good):
    linear = good.kernels(kind="matmul", layer="mlp")
    assert [row.flops for row in linear] == [2 * 32 * 64 * 32] * 2
    with pytest.raises(AssertionError, match=r"(?s)1 of 2 do not meet the function.*mlp\.fc2"):
        linear.assert_all(lambda row: row.layer.endswith("1"))


def test_a_level_without_dispatches_refuses_questions_about_them(good):
    early = good.at("input")
    early.kernels(kind="conv").assert_all(layout="nhwc_hwcf")
    early.kernels(updates="kv_cache").assert_all(in_place=True)
    for ask in (early.dispatches, lambda: early.kernels(fused_with="relu")):
        with pytest.raises(NpucovError, match="has no dispatches"):
            ask()


def test_commands_and_load_time_work_are_selected_only_when_asked_for(good):
    assert len(good.dispatches(load_time=True)) == 0
    (fill,) = good.dispatches(load_time=True, commands=True)
    assert (fill.kinds, fill.bytes) == (("fill",), 16384 * 512 * 2)


def test_without_devices_the_transfers_are_the_simulated_ones(tmp_path):
    (tmp_path / "npu.toml").write_text('[[kernel]]\nkind = "matmul"\ndtypes = ["f16"]\n')
    early = query(tmp_path, "good", 'target = "npu.toml"').at("input")
    (crossing,) = early.transfers(to_host=True, layer="mlp.fc1")
    assert (crossing.source, crossing.destination, crossing.bytes) == ("NPU", "host", 32 * 32 * 4)


def test_what_is_unknown_passes_no_assertion(tmp_path):
    text = """func.func @main(%x: tensor<?x8xf32>, %y: tensor<8xf32>) {
      %a = math.exp %x : tensor<?x8xf32>
      %b = "acme.mystery"(%y) : (tensor<8xf32>) -> tensor<8xf32>
      return
    }"""
    with pytest.raises(NpucovError, match=r"cannot tell what acme\.mystery on line 3 does"):
        of_text(tmp_path, text).kernels(kind="matmul")
    allowed = of_text(tmp_path, text, "allow_uncosted = true")
    allowed.kernels(kind="matmul").assert_none()
    with pytest.raises(NpucovError, match="on line 2, whose size is unknown"):
        allowed.kernels(bytes_over=100)


def test_a_mixed_gemm_is_selected_by_one_operand_but_must_meet_a_dtype_with_both(tmp_path):
    text = """func.func @main(%x: tensor<8x8xf16>, %w: tensor<8x8xf32>, %y: tensor<8x8xf32>) {
      %a = linalg.matmul ins(%x, %w : tensor<8x8xf16>, tensor<8x8xf32>) outs(%y : tensor<8x8xf32>) -> tensor<8x8xf32>
      return
    }"""
    mixed = of_text(tmp_path, text).kernels(dtype="f32")
    mixed.assert_all(dtype=["f16", "f32"])
    with pytest.raises(AssertionError, match="dtype: f16, f32"):
        mixed.assert_all(dtype="f16")
