"""Files that earlier releases stored still open, whole. Each archive is a project as it was."""

import gzip
import json
import tarfile
from pathlib import Path

import pytest
from msgspec import to_builtins

from pytest_npucov.guard.baselines.records import KernelsBaseline, LayersBaseline
from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.manifest.storage import parse_manifest
from pytest_npucov.manifest.versions import FORMAT

FOLDER = Path(__file__).parent.parent / "data" / "formats"
FORMAT_1 = ["1", "1-analysis-2"]
LENIENT = "allow_improvements = true\nallow_respelling = true\n"
every_release = pytest.mark.parametrize("name", [*FORMAT_1, *map(str, range(2, FORMAT + 1))])
of_format_1 = pytest.mark.parametrize("name", FORMAT_1)


@pytest.fixture
def released(name, project):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(project.path, filter="data")
    return project


def said(result):
    return " ".join(result.stdout.str().split())


def edit_dumps(project, old, new):
    for path in (project.path / "dumps").glob("module.*.gz"):
        text = gzip.decompress(path.read_bytes()).decode()
        assert old in text
        path.write_bytes(gzip.compress(text.replace(old, new).encode()))


def make_lenient(project):
    config = project.path / "pyproject.toml"
    config.write_text(config.read_text() + LENIENT)


@every_release
def test_every_baseline_opens(released):
    stored = Stored.read(released.path / "baselines/net", "")
    assert (len(stored.documents), stored.damaged) == (6, {})


@of_format_1
def test_the_kernels_and_totals_of_format_1_are_all_there(released):
    folder = released.path / "baselines/net"
    written = json.loads((folder / "kernels.json").read_text())["levels"]
    documents = Stored.read(folder, "").documents
    for level, held in written.items():
        for load_time, phase in ((False, "per_call"), (True, "load_time")):
            counts = dict.fromkeys(held[phase], 0)
            for node in documents.of(KernelsBaseline).nodes(level):
                if node.load_time == load_time and node.work.kind not in ("weight", "kernels"):
                    counts[node.name] += node.trips
            assert counts == {name: total["count"] for name, total in held[phase].items()}
    totals = documents.of(LayersBaseline).figures.totals
    assert written[documents.levels[-1]]["totals"].items() <= totals.items()


def as_far_as(read, written):
    """Return what was read, without the keys that later releases added with a default."""
    if isinstance(written, dict):
        return {key: as_far_as(read[key], value) for key, value in written.items()}
    if isinstance(written, list):
        return [as_far_as(*pair) for pair in zip(read, written, strict=True)]
    return read


@every_release
def test_a_manifest_opens_and_agrees_with_its_baselines_and_dumps(released, npucov):
    text = (released.path / "manifest.json").read_text()
    written = json.loads(text)
    read = json.loads(json.dumps(to_builtins(parse_manifest(text, "manifest.json"))))
    assert as_far_as(read, written) == written
    assert npucov("diff", "baselines/net", "manifest.json")[:2] == (0, "manifest.json: no drift\n")
    assert npucov("diff", "manifest.json", "dumps")[0] == 0


@every_release
def test_the_same_dumps_pass_and_no_file_is_touched(released):
    stored = released.baselines()
    assert released.check().ret == 0
    assert released.baselines() == stored


@of_format_1
def test_the_summary_says_that_an_update_gives_the_full_check_until_there_is_one(released):
    assert "An update gives the full check" in said(released.check())
    released.update()
    assert {json.loads(text)["format"] for text in released.baselines().values()} == {FORMAT}
    assert "An update gives the full check" not in said(released.check())


@every_release
def test_arithmetic_that_is_gone_is_no_improvement_against_any(released):
    make_lenient(released)
    edit_dumps(released, "math.exp", "math.absf")
    result = released.check()
    assert result.ret == 1
    assert "arithmetic gone" in said(result)


@pytest.mark.parametrize("name", ["1"])
def test_a_transpose_more_is_no_respelling_against_a_release_without_traffic(released):
    make_lenient(released)
    path = released.path / "baselines/net/layers.json"
    path.write_text(path.read_text().replace('"transpose f32 24x4x16": 1,', ""))
    result = released.check()
    assert (result.ret, "transpose kernels 4 6" in said(result)) == (1, True)


@pytest.mark.parametrize("name", ["1-analysis-2", "2"])
def test_less_memory_is_an_improvement_against_any_that_holds_it(released):
    make_lenient(released)
    for file in ("kernels.json", "layers.json"):
        path = released.path / "baselines/net" / file
        path.write_text(
            path.read_text().replace('"transient_bytes": 76160', '"transient_bytes": 80000')
        )
    result = released.check()
    assert (result.ret, "transient memory 80 kB -> 76.2 kB" in said(result)) == (0, True)


@of_format_1
def test_history_and_reviews_go_across_the_change_of_format(released, git_in, npucov):
    git = git_in(released)
    first = git.commit("Guard the net")
    released.update()
    git.commit("Upgrade npucov")
    status, out, _ = npucov("history", "--format", "json")
    before, after = json.loads(out)
    assert (status, before["cause"]) == (0, "first stored")
    assert "changed" not in after["cause"]
    assert before["flops"] == pytest.approx(after["flops"], rel=0.01)
    assert npucov("diff", "--git", first)[0] == 0
    edit_dumps(released, "math.exp", "math.absf")
    released.update()
    status, out, _ = npucov("diff", "--git", first)
    assert (status, "arithmetic gone" in out) == (1, True)


def test_a_graph_that_a_merge_has_broken_fails_its_check_and_an_update_repairs_it(guarded):
    path = guarded.path / "baselines/net/kernels.json"
    whole = path.read_text()
    path.write_text(whole.replace("#-1.proj:matmul", "#-7.proj:matmul"))
    result = guarded.check()
    assert result.ret == 1
    assert "baselines/net/kernels.json: has no whole graph of input: a row names" in said(result)
    guarded.update()
    assert path.read_text() == whole
