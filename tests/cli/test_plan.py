import csv
import json

import pytest

from pytest_npucov.cli import main

MODEL = """
func.func @main(%x: !torch.vtensor<[256,256],f32>, %w: !torch.vtensor<[256,256],f32>) -> !torch.vtensor<[256,256],f32> {
  %0 = torch.aten.mm %x, %w : !torch.vtensor<[256,256],f32>, !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
  %1 = torch.aten.silu %0 : !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
  %2 = torch.aten.mm %1, %w : !torch.vtensor<[256,256],f32>, !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
  return %2 : !torch.vtensor<[256,256],f32>
}
"""


@pytest.fixture
def plan(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(MODEL)
    (tmp_path / "gemm.toml").write_text('[[kernel]]\nkind = "matmul"')

    def run(words, status=0):
        assert main(["plan", *words.split()]) == status
        return "".join(capsys.readouterr())

    return run


def test_the_missing_kernel_saves_its_two_transfers(plan):
    (record,) = json.loads(plan("m.mlir --target gemm.toml --format json"))["targets"]
    (step,) = record["steps"]
    assert (record["partitions"], record["transfer_bytes"]) == (2, 2 * 256 * 256 * 4)
    assert (step["kind"], step["dtypes"], step["percent"], step["transfer_bytes"]) == (
        "silu",
        ["f32"],
        100,
        0,
    )
    assert step["saved_ms"] == pytest.approx(record["latency_ms"] - step["latency_ms"])


def test_csv_starts_with_today(plan):
    rows = csv.DictReader(plan("m.mlir --target gemm.toml --format csv").splitlines())
    assert [(row["step"], row["kind"], row["partitions"]) for row in rows] == [
        ("0", "", "2"),
        ("1", "silu", "1"),
    ]


def test_several_targets_are_compared(plan):
    text = plan("m.mlir --target default --target ee194")
    assert text.startswith("One call, simulated")
    assert "Every kernel is already on the NPU." in text
    assert "matmul needs f8E4M3FN inputs, not f32" in text


def test_a_model_with_nothing_costed_has_no_plan(plan, tmp_path):
    (tmp_path / "m.mlir").write_text(MODEL.replace("256,256", "?,?"))
    assert "has no kernel of known cost" in plan("m.mlir", status=2)


def test_a_dynamic_model_is_planned_at_the_shapes_that_are_given(plan, tmp_path):
    static = plan("m.mlir --target gemm.toml --format json")
    (tmp_path / "m.mlir").write_text(MODEL.replace("256,256", "?,?"))
    shapes = "--input-shape 256x256 --input-shape 256x256"
    assert plan(f"m.mlir --target gemm.toml --format json {shapes}") == static


def test_a_config_gives_the_target_and_the_patterns_whose_kinds_it_lists(plan, tmp_path):
    (tmp_path / "gemm.toml").write_text('[[kernel]]\nkind = ["matmul", "linear_silu"]')
    (tmp_path / "npucov.toml").write_text(
        '[[patterns]]\nkind = "linear_silu"\nformula = "silu(gemm(x, w))"\n'
        '[models.m]\npath = "m.mlir"\ntarget = "gemm.toml"\n'
    )
    report = plan("m.mlir --format json").removesuffix("npucov: using the model m of npucov.toml\n")
    (record,) = json.loads(report)["targets"]
    assert (record["target"], record["fallbacks"]) == ("gemm", 0)
    assert main(["targets", "gemm.toml", "--no-config"]) == 2
    assert main(["targets", "gemm.toml"]) == 0


@pytest.fixture
def three_models(plan, tmp_path):
    """Two small models lack silu in f32. One, which takes far longer than both, lacks it in f16."""
    (tmp_path / "large.mlir").write_text(MODEL.replace("256", "2048").replace("f32", "f16"))
    paths = {"a": "m.mlir", "b": "m.mlir", "large": "large.mlir"}
    tables = [f'[models.{name}]\npath = "{path}"' for name, path in paths.items()]
    (tmp_path / "npucov.toml").write_text("\n".join(['target = "gemm.toml"', *tables]))


def test_without_a_path_each_model_counts_alike_and_is_named(plan, three_models):
    def first(words):
        return json.JSONDecoder().raw_decode(plan(f"{words} --format json"))[0]["targets"][0]

    f32, f16 = first("")["steps"]
    assert (list(f32["models"]), list(f16["models"])) == (["a", "b"], ["large"])
    assert f16["models"]["large"]["saved_ms"] > 2 * f32["models"]["a"]["saved_ms"]
    alone = first("m.mlir")
    share = alone["steps"][0]["saved_ms"] / alone["latency_ms"]
    assert f32["saved_percent"] == pytest.approx(100 * share * 2 / 3)
    assert "helps a (" in plan("")
    assert "gemm,2,silu,f16," in plan("--format csv")


def test_without_a_path_an_option_for_one_model_is_refused(plan, three_models):
    assert "Give its PATH" in plan("--entry main", status=2)
