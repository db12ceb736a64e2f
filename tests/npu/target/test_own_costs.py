import csv
from pathlib import Path

import pytest

from pytest_npucov.cli import main
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.support.errors import NpucovError

NAME = "matmul bf16->f32 8x8x8"


@pytest.fixture
def target_with(tmp_path):
    def load(table=None, model=None):
        text = "[costs]\n"
        if table is not None:
            (tmp_path / "cycles.csv").write_text(table)
            text += 'table = "cycles.csv"\n'
        if model:
            (tmp_path / "costs.py").write_text(f"def cycles(kernel):\n    return {model}\n")
            text += 'model = "costs.py:cycles"\n'
        (tmp_path / "npu.toml").write_text(text)
        return load_target("npu.toml", tmp_path)

    return load


def test_the_table_beats_the_python_model_which_beats_the_analytical_one(
    net, target_with, built_in
):
    net.matmul(net.input(8, 8), 8, trips=3)
    net.matmul(net.input(8, 8), 16)
    net.matmul(net.input(8, 8), 32)
    rest = simulate(net.graph, built_in("default")).kernels[2].cycles
    target = target_with(
        f"kernel,cycles\n{NAME},70\n", "5 if kernel.work.gemms[0].n < 32 else None"
    )
    profile = Profile(simulate(net.graph, target))
    assert profile.cycles_by_source() == {"table": 210, "python": 5, "analytical": rest}
    assert profile.cycles == 215 + rest


def test_a_row_for_a_layer_beats_the_row_for_all_and_the_host_takes_none(net, target_with):
    for layer in ("blocks.0", "head"):
        net.matmul(net.input(8, 8), 8, layer=layer)
    net.map("sort", "cmp", net.input(8, 8))
    rows = f"Kernel,note,layer,cycles\n{NAME},,,70\n{NAME},x,blocks.*,9\nsort bf16 8x8,,,1\nrelu f32 4,,,\n"
    first, second, sort = simulate(net.graph, target_with(rows)).kernels
    assert (first.cycles, second.cycles, sort.source) == (9, 70, "analytical")


def test_a_table_is_filled_from_the_csv_report_and_its_share_is_told(tmp_path, target_with, capsys):
    model = str(Path(__file__).parents[1] / "data/vela/autoencoder.tosa.mlir.xz")
    main(["analyze", model, "--format", "csv"])
    names = {row["kernel"] for row in csv.DictReader(capsys.readouterr().out.splitlines())}
    target_with("kernel,cycles\n" + "".join(f"{name},100\n" for name in names))
    main(["analyze", model, "--target", str(tmp_path / "npu.toml")])
    assert "100.0% is from its table" in " ".join(capsys.readouterr().out.split())


def test_the_fingerprint_follows_the_numbers_and_not_their_order(target_with):
    one, two = f"{NAME},70\n", "relu f32 4,2\n"
    tables = (one + two, two + one, one)
    first, reordered, fewer = (target_with(f"kernel,cycles\n{t}").fingerprint for t in tables)
    assert first == reordered != fewer
    assert target_with(model="1").fingerprint != target_with(model="2").fingerprint


def test_a_cost_model_is_found_by_its_entry_point(net, tmp_path, monkeypatch):
    (tmp_path / "acme_costs.py").write_text("def cycles(kernel):\n    return 42\n")
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    points = "[npucov.cost_models]\nacme = acme_costs:cycles\n"
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "npu.toml").write_text('costs.model = "acme"')
    net.matmul(net.input(8, 8), 8)
    assert simulate(net.graph, load_target("npu.toml", tmp_path)).cycles == 42


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "needs one column called kernel"),
        (f"kernel;cycles\n{NAME};1.250", "may mark thousands"),
        ("kernel,cycles\n", "has no row with cycles"),
        (f"kernel,cycles\n{NAME},1,000", r":2: has 3 cells under 2 columns"),
        (f"kernel,cycles\n\n{NAME},-1", r":3: has '-1' cycles"),
        (f"kernel,cycles\n{NAME},nan", "has 'nan' cycles"),
        (f"kernel,cycles\n{NAME},1\n{NAME},2", "an earlier row gives 1"),
        ("kernel,cycles\nmatmull f32 8x8x8,1", "Did you mean 'matmul'"),
        ("kernel,cycles\nmatmul,1", "as the CSV report does"),
        ('kernel,cycles\n"matmul,1', "is not valid CSV"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(target_with, table, message):
    with pytest.raises(NpucovError, match=message):
        target_with(table)


@pytest.mark.parametrize("answer", ["-1", "'many'", "True", "float('nan')"])
def test_an_answer_that_is_no_number_of_cycles_is_refused(net, target_with, answer):
    net.matmul(net.input(8, 8), 8)
    with pytest.raises(NpucovError, match=f"the answer of costs.py:cycles for {NAME}"):
        simulate(net.graph, target_with(model=answer))
