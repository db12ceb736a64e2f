import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.estimated.reading import read_estimates
from tests.fixtures.samples import SAMPLES

DATA = Path(__file__).parent / "data/vela"
HEADER = "Original Operator,NNG Operator,Target,Op Cycles,Name\n"


@pytest.fixture
def net(project, npucov):
    """A project that `npucov init` made of the TOSA and of the CSV for a chip that takes every op."""
    (project.path / "pyproject.toml").unlink()
    (project.path / "net").mkdir()
    shutil.copy(DATA / "net.tosa.mlir.xz", project.path / "net")
    compiled(project, "u85-256")
    assert "net: tosa (vela)" in npucov("init", "net")[1]
    return project


def compiled(project, chip):
    shutil.copy(DATA / f"{chip}_per-layer.csv", project.path / "net/net_per-layer.csv")


def allow(project, line):
    project.write("npucov.toml", f"{line}\n{(project.path / 'npucov.toml').read_text()}")


def test_with_the_real_vela_an_op_that_falls_back_fails_with_its_layer(net, npucov):
    vela = shutil.which("vela", path=Path(sys.executable).parent) or shutil.which("vela")
    if vela is None:
        pytest.skip("ethos-u-vela is not installed")

    def compile_for(chip):
        options = ["--accelerator-config", chip, "--verbose-performance", "--output-dir", "net"]
        subprocess.run([vela, DATA / "net.tflite", *options], check=True, capture_output=True)

    compile_for("ethos-u85-256")
    (summary,) = csv.DictReader(next(net.path.glob("net/*_summary_*.csv")).read_text().splitlines())
    manifest = json.loads(npucov("analyze", "net", "--config=npucov.toml", "--format=json")[1])
    assert manifest["estimates"]["vela"]["cycles"] == float(summary["cycles_total"])
    net.update()
    compile_for("ethos-u55-128")
    result = net.check()
    result.assert_outcomes(passed=1, failed=5)
    result.stdout.fnmatch_lines(
        [
            "*fell back to the host at tosa in net.block.depthwise*",
            "*DepthwiseConv2D on the CPU in net.block.depthwise: 0 -> 1",
        ]
    )


def test_every_row_is_joined_to_a_layer_of_the_tosa(net, npucov):
    manifest = json.loads(npucov("analyze", "net", "--config=npucov.toml", "--format=json")[1])
    layers = [
        "net.stem.Relu",
        "net.block.depthwise",
        "net.block.pointwise",
        "net.pool.Mean",
        "net.head.Softmax",
    ]
    assert list(manifest["estimates"]["vela"]["layers"]) == layers
    assert {kernel["layer"] for kernel in manifest["levels"]["tosa"]["kernels"]} == set(layers)
    assert (manifest["measured"], manifest["notes"]) == ({}, ["Vela estimates 14,696 NPU cycles."])


def test_a_fallback_is_no_improvement_although_it_saves_npu_cycles(net):
    net.update()
    allow(net, 'allow_improvements = true\ntolerance = "100%"')
    path = net.path / "net/net_per-layer.csv"
    rows = [row for row in path.read_text().splitlines() if "depthwise" not in row]
    path.write_text(
        "\n".join([*rows, "DepthwiseConv2D,Passthrough,CPU" + ",0" * 12 + ",net/block/depthwise"])
    )
    assert "fell back to the host" in net.check().stdout.str()
    allow(net, 'ignore_layers = ["net.block"]')
    assert net.check().ret == 0


@pytest.mark.parametrize(("cycles", "status"), [(3469, 1), (3467, 0)])
def test_one_cycle_more_fails_and_one_less_is_an_improvement(cycles, status, net):
    net.update()
    path = net.path / "net/net_per-layer.csv"
    path.write_text(path.read_text().replace(",3468,", f",{cycles},", 1))
    result = net.check()
    assert (
        result.ret,
        f"estimated cycles of net.stem.Relu: 3468 -> {cycles}" in result.stdout.str(),
    ) == (1, True)
    allow(net, "allow_improvements = true")
    assert net.check().ret == status


def test_a_file_that_was_cut_short_is_no_improvement(net):
    net.update()
    allow(net, "allow_improvements = true")
    path = net.path / "net/net_per-layer.csv"
    path.write_text("\n".join(path.read_text().splitlines()[:3]))
    assert net.check().ret == 1


def test_a_step_that_is_named_after_its_input_goes_to_its_own_op(tmp_path):
    rows = [
        "Add,Add,NPU,1,sum",
        "Softmax,Sub,NPU,10,sum_softmax_0",
        "Softmax,Mul,NPU,20,out,put",
        "Mean,Mul,NPU,5,other",
    ]
    (path := tmp_path / "a.csv").write_text(HEADER + "\n".join(rows))
    found = read_estimates(path, {"sum": "block", "out,put": "head"})
    assert {name: layer.cycles for name, layer in found.layers.items()} == {
        "block": 1,
        "head": 30,
        "other": 5,
    }
    assert found.unjoined == ["other"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs one column called original operator"),
        (HEADER, "lists no op"),
        (
            "TFLite_operator,NNG Operator,Op Cycles,Name\nA,A,1,a",
            "does not say which ops are on the CPU",
        ),
        (HEADER + "Add,Add,NPU", r"a\.csv:2: has 3 cells under 5 columns"),
        (HEADER + "Add,Add,GPU,1,a", "has the target 'GPU'"),
        (HEADER + "Add,Add,NPU,NaN,a", "has 'NaN' cycles"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(text, message, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(NpucovError, match=message):
        read_estimates(path)


def test_the_command_line_lists_a_csv_and_calls_it_an_estimate(npucov):
    status, out, _ = npucov("trace", DATA / "u55-128_per-layer.csv")
    assert (status, "Vela estimates 5,232 NPU cycles, and leaves net.block.depthwise" in out) == (
        0,
        True,
    )


def test_velas_placement_decides_the_floor_and_its_sram_is_guarded(net):
    file = net.path / "net/net_per-layer.csv"
    header, *rows = csv.reader(file.read_text().splitlines())
    used, target = header.index("Staging Usage"), header.index("Target")

    def write(rows):
        file.write_text("\n".join(map(",".join, [header, *rows])))

    allow(net, "fail_under = 100")
    net.update()
    peak = max(int(row[used]) for row in rows)
    write([[*row[:used], str(4 * int(row[used])), *row[used + 1 :]] for row in rows])
    net.check().stdout.fnmatch_lines([f"*reported peak SRAM (bytes)* {peak:,} * {4 * peak:,} *"])
    write([[*row[:target], "CPU", *row[target + 1 :]] for row in rows])
    net.check().stdout.fnmatch_lines(["*NPU coverage is 0.0% of FLOPs, under the floor of 100%*"])


def test_a_product_that_the_file_lacks_is_not_on_the_npu(net, npucov):
    file = net.path / "net/net_per-layer.csv"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if "depthwise" not in line))
    coverage = json.loads(npucov("analyze", "net", "--format=json")[1])["coverage"]
    assert 50 < coverage["percent"] < 100
    file.write_text(f"{HEADER}Conv2D,Conv2D,NPU,5,other\n")
    assert "of another network" in npucov("analyze", "net")[2]


def test_a_manifest_with_kernels_outside_a_targets_range_opens(npucov, tmp_path):
    file = tmp_path / "manifest.json"
    options = "--no-config", "--target=ethos-u55-128", "--format=json", "-o", file
    npucov("analyze", SAMPLES / "torq_kws", *options)
    assert json.loads(file.read_text())["targets"]["ethos-u55-128"]["unchecked_kernels"]
    assert npucov("diff", file, file, "--no-config")[0] == 0
