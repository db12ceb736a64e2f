import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def history(npucov):
    def run(*words):
        status, out, err = npucov("history", "--format", "json", *words)
        assert status == 0, err
        return json.loads(out)

    return run


def test_each_commit_that_changed_a_baseline_has_its_figures_and_cause(
    git, guarded, history, npucov
):
    guarded.write("baselines/net/README", "No baseline.")
    git.commit("Explain")
    git.accept("=Grow <b>", layers=4)
    last = git.accept("Bump the compiler", layers=4, other={2: "f32"})
    shutil.rmtree("build")
    rows = history()
    assert [(row["subject"], row["flops"], row["coverage_percent"]) for row in rows] == [
        ("Guard the net", 2 * 65_536, 100),
        ("=Grow <b>", 4 * 65_536, 100),
        ("Bump the compiler", 4 * 65_536, 75),
    ]
    assert re.match(r"dtype changed.* in layers.2.proj", rows[2]["cause"])
    assert rows[2]["dispatches"] is None  # the dumps stop before there are any
    assert history("-n", "1") == history("HEAD~..") == rows[2:]
    row = rf"^{last[:8]} .* 1 +75.0% .*\n +\+1 +-25 .*\n.* Bump the compiler\n +dtype"
    assert re.search(row, npucov("history")[1], re.M)
    table = list(csv.DictReader(npucov("history", "--format", "csv")[1].splitlines()))
    assert [row["subject"] for row in table][1] == "'=Grow <b>"
    assert npucov("history", "--model", "nte")[0] == npucov("history", "HEAD..")[0] == 2


def test_all_the_causes_of_a_commit_are_told(git, guarded, history, npucov):
    git.accept("Two at once", other={0: "f32"}, tail='  %y = "acme.magic"($X) : ($T) -> $T')
    for told in (history()[-1]["cause"], npucov("history")[1]):
        assert re.search(r"newly uncosted.*dtype changed[^;]* in layers.0.proj", told, re.DOTALL)


def test_a_merge_is_a_step_only_if_it_made_something_new(git, guarded, history):
    git("checkout", "-qb", "side")
    git.accept("Grow", layers=3)
    git("checkout", "-q", "main")
    shutil.copytree("baselines/net", "baselines/other")
    git.commit("Add another")
    git("merge", "-qm", "Merge side", "side")
    assert [row["subject"] for row in history("--model", "net")] == ["Guard the net", "Grow"]
    assert [(row["subject"], row["model"]) for row in history("--first-parent")][1:] == [
        ("Add another", "other"),
        ("Merge side", "net"),
    ]


def test_damage_and_removal_are_steps_without_figures(git, guarded, history):
    guarded.write("baselines/net/kernels.json", "{")
    git.commit("Break")
    git("revert", "--no-edit", "HEAD")
    git("rm", "-rq", "baselines")
    git.commit("Give up")
    rows = history()
    assert [row["coverage_percent"] for row in rows] == [100, None, 100, None]
    assert "is not valid JSON" in rows[1]["cause"]
    assert rows[3]["cause"] == "removed"


def test_a_shallow_clone_says_that_its_history_is_cut_off(git, guarded, npucov, monkeypatch):
    git.accept("Grow", layers=3)
    git("clone", "-q", "--depth=1", guarded.path.as_uri(), "build/clone")
    monkeypatch.chdir("build/clone")
    _, out, err = npucov("history")
    assert "git fetch --unshallow" in err
    assert "first stored" not in out


MAKE_DUMPS = """#!/bin/sh
for phase in 1.input 4.global-optimization; do cp output build/net/module.$phase.mlir || exit; done
[ -z "$1" ] || for pass in input:CSE output:Widen; do
  echo "// -----// IR Dump After ${pass#*:} (${pass#*:}) //----- //"
  sed -e '1b' -e '$b' -e 's/^/  /' "${pass%:*}"
done >&2
"""


def test_the_manual_finds_the_commit_and_the_pass(git, guarded, repository, mlp, monkeypatch):
    """The compiler's output is a committed file here, and one commit cannot be built."""
    page = (repository / "docs" / "history.md").read_text()
    script, commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    guarded.write("build/bisect.sh", script)
    guarded.write("make-dumps.sh", MAKE_DUMPS).chmod(0o755)
    guarded.write("input", mlp())
    for subject in ("good", "fine", "broken", "mended", "culprit", "accepted"):
        other = {1: "f32"} if subject in ("culprit", "accepted") else None
        guarded.write("subject", subject)
        output = guarded.write("output", mlp(other=other))
        if subject == "broken":
            output.unlink()
        git(
            "tag",
            subject,
            git.accept(subject, other=other) if subject == "accepted" else git.commit(subject),
        )
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    done = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True, check=False)
    assert f"{git('rev-parse', 'culprit')} is the first bad commit" in done.stdout
    assert done.returncode == 1
    assert "Widen" in done.stdout.partition("is the first bad commit")[2]
