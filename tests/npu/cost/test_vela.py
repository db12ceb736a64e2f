"""The Ethos-U targets against Arm's Vela, on some of the networks that they were fitted to."""

import csv
from functools import cache
from pathlib import Path

import pytest

from pytest_npucov import load_model
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.simulate import simulate

FOLDER = Path(__file__).parents[1] / "data/vela"
ROWS = list(csv.DictReader((FOLDER / "vela-5.2.0.csv").read_text().splitlines()))


@cache
def graph_of(network):
    return load_model(FOLDER / f"{network}.tosa.mlir.xz").graph()


@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if not row["ops_on_cpu"]],
    ids=lambda row: f"{row['network']}-{row['target']}",
)
def test_a_network_takes_about_the_cycles_that_vela_gives(row, built_in):
    simulation = simulate(graph_of(row["network"]), built_in(row["target"]))
    assert Coverage(simulation.placed).fallbacks == []
    assert simulation.cycles == pytest.approx(int(row["cycles"]), rel=0.15)


def test_what_vela_leaves_on_the_cpu_falls_back_with_its_reason(built_in):
    placed = simulate(graph_of("with_fallbacks"), built_in("ethos-u55-128")).placed
    assert [entry.reason.partition(";")[0] for entry in placed if not entry.on_npu] == [
        "quantized_conv needs a stride of at most 3, not 4",
        "it finishes a quantized_conv on the host",
        "it finishes a quantized_conv on the host",
        "pool needs a window of at most 8, not 9",
        "interpolate needs a scale of 1x1, 2x2, 4x4 or 8x8, not 3x3",
    ]
