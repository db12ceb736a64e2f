"""Levels that are read side by side, by workers that are forked or spawned."""

import json
import os
import pickle
import re
import subprocess
import sys

import pytest

from pytest_npucov import load_model
from pytest_npucov.project.config import read_config

pytestmark = pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core starts no workers")

# The command line. It logs the name of the process that reads each dump, be it a spawned one.
SCRIPT = """
import multiprocessing, os, sys, threading
from pytest_npucov import cli
from pytest_npucov.project import analysing
from pytest_npucov.support import speed

real = analysing.read_source

def watched(path):
    who = multiprocessing.current_process().name.partition("-")[0]
    with open("reads", "a") as log:
        log.write(who + "\\n")
    if "dying" in sys.argv[1] and who != "MainProcess":
        os._exit(9)
    return real(path)

analysing.read_source = watched
speed._WORTH_A_PROCESS_BYTES = {"fork": 0, "spawn": 0}
if __name__ == "__main__":
    if "thread" in sys.argv[1]:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    sys.exit(cli.main(["analyze", sys.argv[2], "--no-cache", "--format", "json"]))
"""
FORKED = "ForkProcess" if sys.platform == "linux" else "SpawnProcess"


@pytest.fixture
def dumps(tmp_path, mlp):
    for layers, phase in enumerate(("1.input", "2.abi", "4.global-optimization"), 1):
        (tmp_path / f"m.{phase}.mlir").write_text(mlp(layers))
    return tmp_path


def analyze(dumps, how, script="npucov"):
    (dumps / "bin").mkdir()
    (dumps / "bin" / script).write_text(SCRIPT)
    command = [sys.executable, script, how, dumps]
    done = subprocess.run(command, cwd=dumps / "bin", capture_output=True, text=True, check=False)
    return done, sorted((dumps / "bin/reads").read_text().split())


@pytest.mark.parametrize(
    ("how", "script", "readers"),
    [
        ("alone", "npucov", [FORKED] * 3),
        ("thread", "npucov", ["SpawnProcess"] * 3),
        ("thread", "may_have_no_guard.py", ["MainProcess"] * 3),
        ("dying", "npucov", [FORKED, "MainProcess"] * 3),
    ],
)
def test_workers_give_the_manifest_that_one_process_gives(dumps, how, script, readers):
    done, reads = analyze(dumps, how, script)
    assert (done.stderr, reads) == ("", sorted(readers))
    assert json.loads(done.stdout) == load_model(dumps).manifest


@pytest.mark.parametrize("how", ["alone", "thread"])
def test_an_error_in_a_worker_is_told_once_and_without_a_traceback(dumps, how, mlp):
    (dumps / "m.1.input.mlir").write_text(mlp()[:-3])
    done, _ = analyze(dumps, how)
    assert (done.returncode, done.stderr.count("the file ends before")) == (2, 1)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("workers", ["0", "2"])
def test_under_pytest_levels_are_read_in_other_processes(project, monkeypatch, tmp_path, workers):
    monkeypatch.setenv("NPUCOV_CACHE_DIR", str(tmp_path))
    project.pytester.makeconftest(
        """
        from pytest_npucov.project import analysing
        from pytest_npucov.support import speed
        import os
        real, own = analysing.read_source, os.getpid()
        def watched(path):
            assert "input" not in path.name or os.getpid() != own
            return real(path)
        analysing.read_source = watched
        speed._WORTH_A_PROCESS_BYTES = {"fork": 0, "spawn": 0}
        """
    )
    project.pytester.makepyfile("def test_own(npu_model): assert npu_model.graph('input').kernels")
    result = project.pytester.runpytest_subprocess(
        "--npucov-update", "-pno:benchmark", "-n", workers
    )
    result.assert_outcomes(passed=6)


def test_all_that_a_config_can_say_can_be_sent_to_a_spawned_worker(project, repository):
    pages = "".join(page.read_text(encoding="utf-8") for page in repository.glob("docs/*.md"))
    examples = re.findall(r"^```toml\n(.*?)^```", pages, re.M | re.S)
    configs = [text for text in examples if re.search(r"^\[(models\.|\[patterns)", text, re.M)]
    assert len(configs) > 3
    configs = [text for text in configs if "dialects" not in text]  # those need their files
    for text in configs:
        file = project.write("ci/npucov.toml", f"{text}\n[models.own]\npath = 'own'")
        for settings in read_config(file).models.values():
            assert repr(pickle.loads(pickle.dumps(settings))) == repr(settings)
