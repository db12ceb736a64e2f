"""A target that states only what a data sheet does."""

import pytest

from pytest_npucov.npu.fitting.assumptions import weigh_assumptions
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.support.errors import NpucovError

SHEET = {
    "tops": "{ i8 = 8, bf16 = 3 }",
    "mhz": 1200,
    "cores": 2,
    "sram_mb": 0.5,
    "dram_gb_per_s": 30,
    "watts": 3.5,
}


def sheet(before="", **changes):
    keys = "".join(f"{key} = {value}\n" for key, value in (SHEET | changes).items() if value)
    return f"{before}\n[data_sheet]\n{keys}"


def tops_of(target, dtype):
    return 2 * target.matrix.macs_per_cycle * target.matrix.rate[dtype] * target.state().mhz / 1e6


@pytest.mark.parametrize("parent", ["", "default", "ee194", "edge-20tops", "ethos-u65-256"])
def test_the_target_has_the_stated_figures_whatever_it_extends(target_of, parent):
    target = target_of(sheet(f'extends = "{parent}"' if parent else ""))
    assert [tops_of(target, d) for d in ("i8", "ui8", "bf16")] == pytest.approx([8, 8, 3], 1e-5)
    assert [(state.mhz, state.watts) for state in target.power_states] == [(1200, 3.5)]
    assert (target.matrix.count, target.memory.on_chip_bytes) == (2, 512 * 1024)
    assert target.dram_bytes_per_cycle(target.state()) == 25


def test_what_the_sheet_leaves_out_is_marked_as_assumed(target_of):
    figures = {f.key: f for f in target_of(sheet(watts=None, cores=None)).figures}
    assert figures["matrix.rate.i8"].origin == "derived"
    assert figures["power.nominal.mhz"].origin == "published"
    for key in "power.nominal.watts", "matrix.count", "matrix.rows", "launch_cycles":
        assert figures[key].is_assumed


def test_a_large_product_runs_near_the_stated_tops_and_no_faster(net, target_of):
    net.matmul(net.input(8192, 4096), 4096)
    simulation = simulate(net.graph, target_of(sheet(sram_mb=16)))
    assert 2.7 < 2 * 8192 * 4096 * 4096 / simulation.latency_ms / 1e9 <= 3


def test_a_product_in_a_dtype_without_tops_falls_back(net, target_of):
    net.matmul(net.input(64, 64), 64)
    (placed,) = simulate(net.graph, target_of(sheet(tops="{ i8 = 8 }"))).placed
    assert placed.reason == "matmul needs i8 or ui8 inputs, not bf16"


def test_arrays_that_agree_with_the_tops_are_kept(target_of):
    target = target_of(sheet("matrix = { rows = 26, cols = 64 }"))
    assert (target.matrix.rows, target.matrix.cols) == (26, 64)
    assert tops_of(target, "i8") == pytest.approx(8, 1e-5)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (sheet(mhz=1.2), 4, "1.2 GHz is 1200"),
        (sheet(sram_mb=4_194_304), 6, "Give it in MB"),
        (sheet(tops=8), 3, "tops = { i8 = 8"),
        (sheet(tops="{ int8 = 8 }"), 3, "Did you mean 'i8'"),
        (sheet(tops="{ i8 = 0 }"), 3, "above zero"),
        (sheet(mhz=None), 2, "mhz is missing"),
        (sheet(tops="{ i8 = 4, i16 = 8 }"), 3, "more than the 4 of i8"),
        (sheet(tops="{ i8 = 512 }", watts=0.1), 3, "512 GOPS is 0.512"),
        (sheet(cores=100_000), 3, "in each cycle of each core"),
        (sheet(sram_mb=0.001), 6, "under a byte for each"),
        (sheet("matrix = { rows = 128, cols = 128 }"), 3, "which together give 78.6 TOPS"),
        (sheet("matrix.count = 4"), 5, "cores already decides matrix.count"),
        (sheet("memory.dram_bytes_per_cycle = 4"), 7, "already decides memory.dram_bytes_per"),
        (sheet("power.low = { mhz = 1, watts = 1 }"), 4, "mhz already decides power.low"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_figures_that_cannot_be_true_are_refused_with_their_line(target_of, text, line, words):
    with pytest.raises(NpucovError) as error:
        target_of(text)
    assert f".toml:{line}" in str(error.value)
    assert words in str(error.value)


def test_the_assumed_figure_that_matters_most_comes_first(net, target_of):
    net.matmul(net.input(1, 8), 8)
    simulation = simulate(net.graph, target_of(sheet()))
    first, *others = weigh_assumptions(simulation)
    assert (first.key, first.value) == ("launch_cycles", 1000)
    changes = [(trial.latency_ms - simulation.latency_ms) * 1200e3 for trial in first.trials]
    assert changes == pytest.approx([-500, 1000])
    assert not [each for each in others if each.key.startswith(("host", "link", "power"))]


def test_a_figure_that_the_file_gives_is_not_weighed(net, target_of):
    net.matmul(net.input(1, 8), 8)
    found = weigh_assumptions(simulate(net.graph, target_of(sheet("launch_cycles = 1000"))))
    assert found
    assert "launch_cycles" not in [each.key for each in found]


def test_other_arrays_are_tried_at_the_same_tops(net, target_of):
    net.matmul(net.input(8192, 4096), 4096)
    found = weigh_assumptions(simulate(net.graph, target_of(sheet(sram_mb=16))))
    assert max(each.swing for each in found if each.key.startswith("matrix")) < 0.1
