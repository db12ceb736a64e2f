"""`npucov diff --git`, `diff` on folders of baselines, and `--npucov-compare-to`."""

import csv
import json
import shutil
import tarfile

import pytest


@pytest.fixture
def bumped(git):
    """On the branch `bump`, one of the two layers has gone to the host, and that was accepted."""
    git("checkout", "-qb", "bump")
    git.accept("Bump the compiler", other={1: "f32"})
    return git


def test_a_branch_is_compared_at_the_merge_base_and_a_commit_as_it_is(bumped, guarded, npucov):
    base = bumped("rev-parse", "main")
    bumped("checkout", "-q", "main")
    tip = bumped.accept("Grow", layers=4)
    bumped("checkout", "-q", "bump")
    shutil.rmtree(guarded.path / "build")
    for ref, commit, flops in (("main", base, 2 * 65_536), (tip[:10], tip, 4 * 65_536)):
        status, out, _ = npucov("diff", "--git", ref, "--format", "json")
        review = json.loads(out)
        (net,) = review["models"]
        assert (status, review["commit"], net["before"]["npu"]["flops"]) == (1, commit, flops)
        assert net["after"]["npu"]["coverage_percent"] == 50
    out = npucov("diff", "--git", "main")[1]
    assert f"Since main (merge base {base[:8]}): 1 model changed." in out
    assert "layers.1.proj" in out
    assert npucov("diff", "--git", "HEAD")[0] == 0


def test_an_accepted_change_is_in_every_report_and_the_run_passes(bumped, guarded):
    pytest.importorskip("plotly")
    reports = [
        f"--npucov-report={kind}:reports/{kind}" for kind in ("markdown", "html", "json", "csv")
    ]
    result = guarded.run("--npucov-compare-to", "main", *reports)
    assert result.ret == 0
    texts = {path.name: path.read_text("utf-8") for path in (guarded.path / "reports").iterdir()}
    for text in (result.stdout.str(), texts["markdown"], texts["html"]):
        assert "1 model changed" in text
        assert "layers.1.proj" in text
        assert "Intended?" not in text
    assert "100.0% → 50.0%" in texts["markdown"]
    report = json.loads(texts["json"])
    assert (report["verdict"], report["compared_to"]["models"][0]["status"]) == (
        "passed",
        "changed",
    )
    rows = csv.DictReader(texts["csv"].splitlines())
    assert {row["layer"] for row in rows if "dtype" in row["change"]} == {"layers.1.proj"}


def test_drift_still_fails_and_is_told_once(git, guarded):
    guarded.compile(other={1: "f32"})
    assert guarded.check("--npucov-compare-to=main", "--npucov-report=markdown").ret == 1
    text = (guarded.path / "npucov.md").read_text("utf-8")
    assert (text.count("<b>dtype changed"), text.count("Intended?")) == (1, 1)


def test_a_ref_that_cannot_be_read_is_an_error_beside_the_verdict(git, guarded):
    result = guarded.check("--npucov-compare-to=nowhere", "--npucov-report=markdown")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["ERROR: --npucov-compare-to nowhere: is no commit*"])
    text = (guarded.path / "npucov.md").read_text("utf-8")
    assert "npucov passed" in text
    assert "Nothing was compared with nowhere" in text


def test_models_and_baselines_that_came_or_went_are_told(git, guarded, npucov):
    shutil.copytree("baselines/net", "baselines/old")
    git.commit("Another")
    shutil.move("baselines/old", "baselines/new")
    guarded.configure('[tool.npucov.models.new]\npath = "build/new"')
    (guarded.path / "baselines/net/layers.json").unlink()
    status, out, _ = npucov("diff", "--git", "HEAD")
    assert status == 1
    for words in ("new: added", "old: removed", "Baselines that are gone: layers."):
        assert words in out


def test_a_target_that_the_run_leaves_out_is_not_gone(git, guarded):
    guarded.configure(top='targets = ["npu.toml", "default"]')
    git.accept("Add a target")
    result = guarded.check("--npucov-compare-to=HEAD", "--npucov-target=default")
    result.stdout.fnmatch_lines(["Since HEAD (*): no model changed."])


def test_a_damaged_baseline_at_the_commit_is_not_taken_for_no_change(git, guarded, npucov):
    guarded.write("baselines/net/kernels.json", "<<<<<<< ours\n")
    commit = git.commit("Merge badly")
    git("revert", "--no-edit", "HEAD")
    status, _, err = npucov("diff", "--git", "HEAD~")
    assert status == 2
    assert f"{commit[:8]}:net/kernels.json:1: has a merge conflict" in err


def test_each_way_that_git_cannot_answer_has_its_remedy(bumped, guarded, npucov, monkeypatch):
    def refusal(ref):
        status, _, err = npucov("diff", f"--git={ref}")
        assert status == 2
        return err

    assert "is no commit of this repository" in refusal("mian")
    assert "is no commit" in refusal("--all")
    bumped("clone", "-q", "--depth=1", "--no-single-branch", guarded.path.as_uri(), "build/clone")
    monkeypatch.chdir("build/clone")
    assert "Give origin/main." in refusal("main")
    assert "git fetch --unshallow" in refusal("origin/main")
    assert "git fetch --unshallow" in refusal("HEAD~")
    monkeypatch.chdir(guarded.path)
    shutil.move(".git", "build/git")
    assert "is in no git repository" in refusal("main")
    monkeypatch.setenv("PATH", "")
    assert "Install git" in refusal("main")


def test_a_project_below_the_top_is_found_from_inside_a_hook(bumped, guarded, npucov, monkeypatch):
    (guarded.path / "sub dir").mkdir()
    bumped("mv", "baselines", "pyproject.toml", "sub dir")
    bumped.commit("Move")
    monkeypatch.setenv("GIT_DIR", ".git")
    status, out, _ = npucov("diff", "--git", "HEAD", "--config", "sub dir/pyproject.toml")
    assert (status, "no model changed" in out) == (0, True)


def test_baselines_of_the_first_release_are_compared_on_what_they_hold(
    git, guarded, npucov, repository
):
    shutil.rmtree("baselines")
    with tarfile.open(repository / "tests/data/formats/1.tar.xz") as archive:
        archive.extractall(guarded.path, filter="data")
    git.commit("The first release")
    result = guarded.check("--npucov-compare-to=HEAD")
    assert (result.ret, "no model changed" in result.stdout.str()) == (0, True)
    shutil.copytree("baselines", "build/released")
    guarded.update()
    for sides in (("--git", "HEAD"), ("build/released", "baselines")):
        status, out, _ = npucov("diff", *sides, "--format", "markdown")
        assert (status, "analysis went from version 1" in out, "→" in out) == (0, True, False)
    git.commit("Upgrade")
    released, upgraded = json.loads(npucov("history", "--format", "json")[1])[-2:]
    assert (released["analysis"], released["fusion"]) == (1, "assumed")
    assert released["simulated_latency_ms"] > 0
    assert "analysis went from version 1" in upgraded["cause"]


def test_two_folders_of_baselines_need_no_dumps(guarded, npucov):
    shutil.copytree("baselines", "earlier")
    guarded.compile(layers=3)
    guarded.update()
    shutil.rmtree("build")
    for sides in (("earlier", "baselines"), ("earlier/net", "baselines/net")):
        for kind in ("term", "json", "markdown"):
            status, out, _ = npucov("diff", *sides, "--format", kind)
            assert (status, "layers.2.proj" in out) == (1, True)
    assert npucov("diff", "baselines", "baselines")[0] == 0
    assert npucov("diff", "earlier", "baselines/net")[0] == 2
    assert npucov("diff", "earlier", "baselines", "--target", "default")[0] == 2
