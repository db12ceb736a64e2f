"""The dumps that are checked are this build's."""

import os
import shutil
import time

import pytest

INPUT, LAST = "build/net/module.1.input.mlir", "build/net/module.4.global-optimization.mlir"
REWRITE = "touch build/net/*"


def make_old(project, name, seconds):
    then = time.time() - seconds
    os.utime(project.path / name, (then, then))


@pytest.mark.parametrize("failing", ["exit 3", "(exit 3) | cat", "(exit 3) | cat; true"])
def test_a_failure_anywhere_in_a_command_fails_the_model(guarded, failing):
    guarded.configure(f"command = '{REWRITE}; {failing}'")
    result = guarded.check()
    result.assert_outcomes(failed=5)
    result.stdout.fnmatch_lines(["pyproject.toml:4: `*` failed with status 3"])


def test_a_commands_output_is_on_the_terminal_once_and_in_no_report(guarded, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-secret")
    guarded.configure("command = 'echo $TOKEN; exit 3'")
    reports = [f"--npucov-report={each}:out/r.{each}" for each in ("json", "markdown")]
    result = guarded.check(*reports, "--junitxml=out/junit.xml", "-o", "junit_logging=all")
    assert result.stdout.str().count("| made-up-secret") == 1
    texts = [file.read_text() for file in (guarded.path / "out").iterdir()]
    assert len(texts) == 3
    assert all("failed with status 3" in text and "made-up-secret" not in text for text in texts)


def test_a_command_that_leaves_a_dump_as_it_was_fails_unless_it_is_incremental(guarded):
    guarded.configure(f"command = 'touch {INPUT}'")
    result = guarded.check()
    result.assert_outcomes(failed=5)
    result.stdout.fnmatch_lines(["*did not rewrite module.4.global-opt*", "*incremental = true*"])
    guarded.configure(f"command = 'touch {INPUT}'\nincremental = true")
    guarded.check().assert_outcomes(passed=5)


def test_a_command_need_not_rewrite_the_model_that_it_compiles_unless_that_is_all(project):
    (project.path / INPUT).rename(project.path / "build/net/model.mlir")
    project.configure(f"command = 'touch {LAST}'")
    project.update()
    (project.path / LAST).unlink()
    project.configure("command = 'true'")
    project.check().stdout.fnmatch_lines(["*did not rewrite model.mlir"])


@pytest.mark.parametrize("flags", [(), ("--npucov-model=net",), ("-k", "net")])
def test_no_model_is_read_before_a_command_that_writes_its_dumps(guarded, flags):
    guarded.compile("next", layers=3)
    guarded.configure(
        "[tool.npucov.models.later]\npath = 'build/net'\ncommand = 'cp build/next/* build/net'"
    )
    guarded.check(*flags).stdout.fnmatch_lines(["*layer added*", "net * failed"])


def test_models_with_one_command_run_it_once_and_others_do_not_run_theirs(project):
    project.compile("twin")
    both = "command = 'echo run >> runs; touch build/net/* build/twin/*'"
    project.configure(
        f"{both}\n[tool.npucov.models.twin]\npath = 'build/twin'\n{both}\n"
        "[tool.npucov.models.other]\npath = 'build/other'\ncommand = 'echo other >> runs'"
    )
    project.update("-k", "net or twin").assert_outcomes(passed=10, deselected=5)
    assert (project.path / "runs").read_text() == "run\n"


@pytest.fixture
def zoo(project):
    project.write("names", "a")
    project.write(
        "make.sh",
        "echo run >> runs\nfor n in $(cat names); do mkdir -p zoo/$n; cp build/net/* zoo/$n; done",
    )
    project.write(
        "pyproject.toml", "[tool.npucov.models.zoo]\npath = 'zoo/*'\ncommand = 'sh make.sh'"
    )
    return project


def test_a_zoo_is_listed_after_its_command_has_run(zoo):
    zoo.update().assert_outcomes(passed=5)
    zoo.write("names", "a b")
    zoo.check().stdout.fnmatch_lines(["zoo-a * passed", "zoo-b * failed"])
    shutil.rmtree(zoo.path / "zoo")
    zoo.update("--npucov-model=zoo-b").assert_outcomes(passed=5)
    zoo.check("--collect-only")
    assert (zoo.path / "runs").read_text() == "run\n" * 3


def test_workers_do_not_run_a_zoos_command_again(zoo):
    zoo.write("names", "a b")
    result = zoo.pytester.runpytest_subprocess("--npucov-update", "-pno:benchmark", "-n", "2")
    result.assert_outcomes(passed=10)
    assert (zoo.path / "runs").read_text() == "run\n"


def test_a_later_level_over_a_minute_older_than_its_source_is_stale(guarded):
    make_old(guarded, LAST, 20)
    guarded.check().assert_outcomes(passed=5)
    make_old(guarded, LAST, 3600)
    guarded.check().stdout.fnmatch_lines([f"{LAST}: is stale: *than its source, {INPUT}"])
    make_old(guarded, INPUT, 7200)
    guarded.check().assert_outcomes(passed=5)


def test_the_times_of_files_that_git_tracks_mean_nothing(git, guarded):
    make_old(guarded, LAST, 3600)
    guarded.check().assert_outcomes(failed=5)
    git("add", "--force", LAST)
    guarded.check().assert_outcomes(passed=5)


HOOKS = {
    "cost model": (
        '[costs]\nmodel = "hook.py:ask"\n[[kernel]]\nkind = "matmul"\n',
        ("900", "90000"),
    ),
    "predicate": ('[[kernel]]\nkind = "matmul"\npredicate = "hook.py:ask"\n', ("null", '"no"')),
    "description": (
        '[[dialect]]\nop = "linalg.matmul"\nhook = "hook.py:ask"\n',
        ("null", '{"kind": "elementwise", "formula": "a + b"}'),
    ),
}


@pytest.mark.parametrize(("target", "answers"), HOOKS.values(), ids=HOOKS)
def test_a_warm_cache_does_not_hide_a_change_to_what_a_hook_reads(project, target, answers):
    project.write("npu.toml", target)
    project.write(
        "hook.py",
        "import json, pathlib\ndef ask(_): return json.loads(pathlib.Path('answer').read_text())",
    )
    project.write("answer", answers[0])
    project.update()
    project.write("answer", answers[1])
    assert project.check().ret == pytest.ExitCode.TESTS_FAILED
    project.write("answer", answers[0])
    project.check().assert_outcomes(passed=5)
