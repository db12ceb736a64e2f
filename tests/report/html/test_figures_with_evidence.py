import csv
import shutil

import pytest

from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.project.config import read_config
from pytest_npucov.report.html.figures import figures_table, time_tiles
from pytest_npucov.report.totals import columns_of, manifest_totals


@pytest.fixture(scope="module")
def torq(repository, tmp_path_factory):
    """The manifest of a build whose compiler reports cycles, and which was timed on a board."""
    folder = tmp_path_factory.mktemp("torq")
    shutil.copytree(repository / "sample_models" / "torq_kws", folder / "kws")
    (folder / "run.json").write_text('{"mean": 1.5}')
    (folder / "npucov.toml").write_text(
        '[models.kws]\npath = "kws"\n'
        'figures.latency = { file = "run.json", key = "mean", unit = "ms" }'
    )
    return manifest_of(Model(read_config(folder / "npucov.toml").models["kws"]))


def test_each_figure_has_its_evidence_and_the_best_comes_first(torq, repository):
    _, *tasks = csv.reader(
        (repository / "sample_models/torq_kws/timeline.csv").read_text().splitlines()
    )
    cycles = max(int(length) + int(start) for _, length, start, *_ in tasks)
    (totals,) = manifest_totals(torq).values()
    rows = figures_table(torq, totals).rows
    assert rows[0] == ("latency", "1.5 ms", "measured", "run.json")
    by_name = {name: (value, evidence) for name, value, evidence, _ in rows}
    assert by_name["reported NPU cycles"] == (f"{cycles:,}", "reported")
    assert by_name["NPU coverage"] == ("100.0%", "reported")
    assert (by_name["dispatches"], rows[-1][2]) == (("1", "dump"), "simulated")
    assert [title for title, *_ in time_tiles(torq)] == ["Measured latency", "Reported NPU cycles"]

    columns = columns_of([totals])  # the history has only these to go by
    headers = ("figures.latency", "reported NPU cycles", "transient")
    assert [columns[h].evidence(totals) for h in headers] == ["measured", "reported", "dump"]


def test_placement_by_a_targets_rules_is_called_assumed(drifted):
    manifest = drifted.load()
    rows = figures_table(manifest, manifest_totals(manifest)["npu"]).rows
    assert ("NPU coverage", "75.0%", "assumed") in rows
