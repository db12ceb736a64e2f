"""`npucov prune` removes only what npucov wrote and what is surely unused."""

import shutil

import pytest

ZOO = '[tool.npucov.models.zoo]\npath = "build/zoo/*"\n'


@pytest.fixture
def copy(guarded):
    def run(source, destination):
        path = guarded.path / "baselines" / destination
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(guarded.path / "baselines/net" / source, path)

    return run


def test_unused_baselines_are_reported_and_only_pruning_removes_them(guarded, copy, npucov):
    kept = guarded.baselines()
    copy("census.json", "old/census.json")
    copy("coverage.npu.json", "net/coverage.gone.json")
    guarded.update().stdout.fnmatch_lines(["2 baseline files of net, old*`npucov prune`*"])
    assert npucov("prune", "--dry-run")[1].count("would remove") == 2
    assert len(guarded.baselines()) == len(kept) + 2
    assert npucov("prune")[0] == 0
    assert guarded.baselines() == kept


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("resnet/profile.a100.json", '{"our own measurement": 1.5}'),
        ("net/profile.a100.json", "[1, 2]"),
        ("old/kernels.json", "<<<<<<< HEAD"),
        ("old/layers.json", '{"format": 999, "analysis": 1, "checks": [], "levels": {}}'),
        ("old/README.md", "mine"),
        ("old/snapshots/run.1.json", '{"mine":1}'),
    ],
)
def test_a_file_that_npucov_did_not_write_stays(guarded, copy, npucov, name, text):
    guarded.write(f"baselines/{name}", text)
    kept = guarded.baselines()
    copy("census.json", "old/census.json")
    guarded.write("baselines/old/snapshots/test_a.test_b.json", '{\n  "ours": 1\n}\n')
    assert npucov("prune")[0] == 0
    assert guarded.baselines() == kept


def test_what_may_be_the_same_file_or_another_configs_stays(guarded, copy, npucov):
    copy("coverage.npu.json", "net/coverage.NPU.json")
    copy("census.json", "nightly/census.json")
    guarded.write("nightly.toml", "[models.nightly]\npath = 'build/net'")
    (guarded.path / "baselines/latest").symlink_to("net")
    kept = guarded.baselines()
    assert npucov("prune")[1] == "Every baseline is in use.\n"
    assert guarded.baselines() == kept


def test_a_model_of_a_glob_without_dumps_fails_and_goes_only_when_named(project, npucov):
    project.compile("zoo/a")
    project.compile("zoo/b")
    project.write("pyproject.toml", ZOO)
    project.update()
    kept = project.baselines()
    shutil.rmtree(project.path / "build/zoo/b")
    assert "prune" not in project.check("--npucov-model=zoo-a").stdout.str()
    assert "Kept zoo-b, whose dumps are not there" in npucov("prune")[1]
    assert npucov("prune", "zoo-a")[0] == npucov("prune", "zoo-c")[0] == 2
    assert project.baselines() == kept
    project.check().stdout.fnmatch_lines(["build/zoo/b: is not*", "*`npucov prune zoo-b`*"])
    assert npucov("prune", "zoo-b")[0] == 0
    assert project.baselines() == {name: kept[name] for name in kept if "zoo-a" in name}
    project.check().assert_outcomes(passed=5)
