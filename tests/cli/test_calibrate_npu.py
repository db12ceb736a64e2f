import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_npucov.cli import main
from pytest_npucov.cli.calibrate_npu import _text
from pytest_npucov.npu.fitting.fit import FittedRow
from pytest_npucov.npu.target.loading import load_target

VELA = Path(__file__).parents[1] / "npu/data/vela"
SHAPES = [(8, 8, 8), (16, 8, 8), (8, 512, 512), (8, 1024, 256), (16, 256, 256), (512, 512, 512)]
SHAPES += [(256, 256, 512), (1024, 256, 256)]
SHEET = """
launch_cycles = 50
matrix = { count = 1, rows = 8, cols = 8, dataflow = "block", rate = { f32 = 1 } }
memory = { dram_bytes_per_cycle = 16, on_chip_bytes = 1_000_000_000 }
dma = { setup_cycles = 1, prefetch = true }
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Matmuls on a chip with a launch of 400 cycles, 32 MACs a cycle and 2 bytes a cycle."""
    monkeypatch.chdir(tmp_path)
    functions, rows = [], ["kernel,cycles"]
    for m, n, k in SHAPES:
        a, b, c = (f"tensor<{x}x{y}xf32>" for x, y in ((m, k), (k, n), (m, n)))
        functions.append(
            f"func.func @f{len(rows)}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{\n"
            f"  %e = tensor.empty() : {c}\n"
            f"  %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%e : {c}) -> {c}\n"
            f"  return %0 : {c}\n}}\n"
        )
        cycles = 400 + max(m * n * k // 32, 4 * (m * k + k * n + m * n) // 2)
        rows.append(f"matmul f32 {m}x{n}x{k},{cycles}")
    Path("model.mlir").write_text("".join(functions))
    Path("cycles.csv").write_text("\n".join([*rows, "relu f32 8,5"]))
    Path("sheet.toml").write_text(SHEET)


def calibrate(capsys, *arguments):
    status = main(["calibrate", *map(str, arguments), "-o", "fitted.toml", "--format", "json"])
    output = capsys.readouterr()
    return json.loads(output.out) if status == 0 else output.err


def test_the_figures_behind_a_table_are_found_and_marked(capsys):
    report = calibrate(capsys, "cycles.csv", "--model", "model.mlir", "--target", "sheet.toml")
    target = load_target("fitted.toml")
    found = target.launch_cycles, target.efficiency["matmul"], target.memory.dram_bytes_per_cycle
    assert found == pytest.approx((400, 0.5, 2), rel=0.05)
    assert sum(figure.origin == "fitted" for figure in target.figures) == 3
    errors = report["errors"]["held_out"]
    assert errors["after"]["worst"] < 0.05 < errors["before"]["median"]
    assert (sum(row["held_out"] for row in report["rows"]), report["unused_rows"]) == (2, 1)


def test_a_row_that_is_held_out_has_no_say_in_the_fit(capsys):
    arguments = "cycles.csv", "--model", "model.mlir", "--target", "sheet.toml", "--force"
    first = calibrate(capsys, *arguments)
    cycles = next(row["cycles"] for row in first["rows"] if row["held_out"])
    table = Path("cycles.csv")
    table.write_text(table.read_text().replace(f",{cycles}\n", f",{cycles * 1.3}\n"))
    second = calibrate(capsys, *arguments)
    assert second["figures"] == first["figures"]
    assert second["errors"]["held_out"]["after"]["worst"] > 0.2


def test_velas_report_is_joined_by_the_names_in_locations(capsys):
    model, csv = VELA / "resnet8.tosa.mlir.xz", VELA / "resnet8_per-layer.csv"
    report = calibrate(capsys, csv, "--model", model, "--target", "ethos-u55-128")
    assert (len(report["rows"]), sum(row["cycles"] for row in report["rows"])) == (15, 199_811)
    assert report["rows"][0]["name"] == "quantized_conv i8->i32 1024x16x27 window 3x3"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cycles.csv"], "Give --model PATH once for each CSV"),
        (["cycles.csv", "--model", "model.mlir", "--target", "ee194"], "has no row for a kernel"),
        ([VELA / "resnet8_per-layer.csv", "--model", "model.mlir"], "--emit-debug-info"),
        (["few.csv", "--model", "model.mlir"], "too few rows"),
    ],
)
def test_what_cannot_be_fitted_is_refused_and_writes_nothing(capsys, arguments, message):
    Path("few.csv").write_text("kernel,cycles\nmatmul f32 8x8x8,100")
    assert message in calibrate(capsys, *arguments)
    assert not Path("fitted.toml").exists()


def test_velas_report_on_another_network_is_refused_although_names_agree(capsys):
    model, csv = VELA / "unet_transposed.tosa.mlir.xz", VELA / "resnet8_per-layer.csv"
    error = calibrate(capsys, csv, "--model", model, "--target", "ethos-u55-128")
    assert "is not of the network in" in error


@pytest.mark.parametrize(("after", "is_worse"), [(101, False), (150, True)])
def test_a_fit_that_is_worse_on_the_rows_held_out_says_so(after, is_worse):
    row = FittedRow(name="relu f32 8", cycles=100, before=110, after=after, held_out=True)
    text = _text(SimpleNamespace(new={}), {"held_out": [row]}, 0)
    assert ("the fit is worse" in text) == is_worse


def test_products_that_vela_splits_do_not_pass_for_another_network(capsys):
    rows = (VELA / "resnet8_per-layer.csv").read_text().splitlines()
    Path("split.csv").write_text("\n".join([rows[0], *(row for row in rows[1:] for _ in "ab")]))
    model = VELA / "resnet8.tosa.mlir.xz"
    report = calibrate(capsys, "split.csv", "--model", model, "--target", "ethos-u55-128")
    assert sum(row["cycles"] for row in report["rows"]) == 2 * 199_811
