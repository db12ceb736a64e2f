"""The levels after `stream`, on IREE 3.14's builds of two blocks with two products each.

`narrow` has vectors of 16 bytes instead of 32, and `small` workgroups of 16 instead of 64.
"""

import json
import shutil

import pytest

from tests.fixtures.archives import unpacked

LATE = ["executable-configurations", "executable-targets"]
LENIENT = "allow_improvements = true\nallow_respelling = true\n"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return unpacked("late", tmp_path_factory)


@pytest.fixture
def diff(builds, npucov, tmp_path):
    def run(before, after, settings=LENIENT, without=None):
        for side, name in (("before", before), ("after", after)):
            ignore = without and shutil.ignore_patterns(without)
            shutil.copytree(builds / name, tmp_path / side, ignore=ignore, dirs_exist_ok=True)
        config = tmp_path / "npucov.toml"
        config.write_text(f'{settings}\n[models.m]\npath = "after"\n')
        paths = tmp_path / "before", tmp_path / "after"
        status, out, _ = npucov("diff", *paths, "--config", config, "--format", "json")
        found = json.loads(out)["findings"]
        return status, {each["level"]: each for each in found if each["kind"] == "code generation"}

    return run


@pytest.mark.parametrize("other", ["generic", "located"])
def test_the_printed_form_is_no_drift(other, diff):
    assert diff("plain", other, "") == (0, {})


def test_smaller_tiles_are_one_finding_for_each_level_at_the_layers_of_the_dispatches(diff):
    status, found = diff("plain", "small")
    assert (status, list(found)) == (1, LATE)
    tiles, workgroups = found.values()
    assert tiles["layers"] == workgroups["layers"] == ["layers.{0,1}.down", "layers.{0,1}.up"]
    told = "lowering_config.distribution [8, 64, 0] -> [8, 16, 0] in matmul f32 32x64x96 and 3 more"
    assert told in tiles["details"]
    # A result of 32 x 64 has 4 tiles of 8 x 64, and 16 of 8 x 16.
    assert workgroups["details"][0].startswith("workgroup_count [4, 1, 1] -> [16, 1, 1] in ")


def test_the_names_that_the_findings_give_pass_the_change(diff):
    lines = [each["details"][-1] for each in diff("plain", "small")[1].values()]
    globs = [glob for line in lines for glob in json.loads(line.partition(" = ")[2])]
    assert globs == ["lowering_config.*", "workgroup_count"]
    assert diff("plain", "small", f"{LENIENT}ignore_attributes = {json.dumps(globs)}")[0] == 0


def test_an_ignored_layer_is_left_out(diff):
    found = diff("plain", "small", 'ignore_layers = ["layers.0"]')[1]
    assert found[LATE[0]]["layers"] == ["layers.1.down", "layers.1.up"]


def test_narrower_vectors_show_in_the_code(diff):
    details = diff("plain", "narrow")[1]["executable-targets"]["details"]
    assert details[0].startswith(f"code.vector_lanes {32 // 4} -> {16 // 4} in ")


def test_work_that_leaves_the_npus_dialect_fails(diff):
    status, found = diff("npu", "host")
    assert status == 1
    assert "code.dialects torq_hl, torq_hw -> torq_hl" in " ".join(found[LATE[1]]["details"])


def test_without_a_stream_dump_dispatches_go_by_their_names(diff):
    status, found = diff("plain", "small", without="*.stream.mlir")
    assert (status, list(found)) == (1, LATE)
    assert "in matmul_32x" in found[LATE[1]]["details"][0]


def test_the_levels_are_not_costed(builds, npucov):
    _, out, _ = npucov("analyze", builds / "plain", "--no-config", "--format", "json")
    manifest = json.loads(out)
    assert (list(manifest["levels"]), list(manifest["written_levels"])) == (["stream"], LATE)
    # The four dispatches share two executables.
    assert [len(level["exports"]) for level in manifest["written_levels"].values()] == [2, 2]
    status, _, error = npucov("analyze", builds / "plain", "--coverage-level", LATE[1])
    assert (status, "has no costs" in error) == (2, True)


def test_a_dump_that_is_cut_off_in_the_hosts_code_is_refused(builds, npucov, tmp_path):
    shutil.copytree(builds / "plain", tmp_path / "cut")
    (file,) = (tmp_path / "cut").glob("*.executable-targets.mlir")
    file.write_text(file.read_text().rpartition("stream.cmd.dispatch")[0])
    status, _, error = npucov("analyze", tmp_path / "cut", "--no-config")
    assert (status, file.name in error) == (2, True)
