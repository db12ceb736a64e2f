"""Beside what a project already has: its own fixtures, its formatter, and a small terminal."""

import json
import shutil

import pytest

OWN_TEST = "def test_own(npu_snapshot, npu_benchmark): assert {'b': npu_benchmark().ops, 'a': [1]} == npu_snapshot"


@pytest.mark.parametrize("name", ["snapshot", "benchmark"])
def test_a_projects_own_fixture_of_the_same_name_breaks_nothing(project, name):
    project.pytester.makeconftest(f"import pytest\n@pytest.fixture\ndef {name}(): return 'own'")
    project.pytester.makepyfile(OWN_TEST)
    run = project.pytester.runpytest
    run("--npucov-update", "-Werror").assert_outcomes(passed=8, skipped=2)
    run("--npucov", "--benchmark-json=b.json").assert_outcomes(passed=8, skipped=2)
    assert len(json.loads((project.path / "b.json").read_text())["benchmarks"]) == 3
    project.compile(layers=3)
    result = run("--npucov", "--benchmark-skip")
    assert (result.ret, result.parseoutcomes()["skipped"]) == (pytest.ExitCode.TESTS_FAILED, 5)


def test_the_options_of_a_projects_syrupy_fixture_apply_to_npu_snapshot(project):
    project.pytester.makeconftest(
        "import pytest\nfrom syrupy.filters import props\n@pytest.fixture\n"
        "def snapshot(snapshot): return snapshot.with_defaults(exclude=props('b'))"
    )
    project.pytester.makepyfile(test_own=OWN_TEST)
    project.update()
    stored = project.baselines()["baselines/net/snapshots/test_own.test_own.json"]
    assert json.loads(stored) == {"a": [1]}


def test_a_reformatted_snapshot_still_matches_and_is_not_rewritten(project):
    project.pytester.makepyfile(test_own=OWN_TEST)
    project.update()
    file = project.path / "baselines/net/snapshots/test_own.test_own.json"
    file.write_text(text := '{"b":131072,\r\n\t"a": [\n1\n]}', newline="")
    project.run().assert_outcomes(passed=1)
    project.update()
    assert file.read_bytes() == text.encode()
    for other in ('{"b":131072,"a":[true]}', '{"b":131072,"a":[2]}', "{"):
        file.write_text(other)
        project.run().assert_outcomes(failed=1)


def test_a_passing_run_of_one_model_fits_a_screen(project, repository, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shutil.rmtree(project.path / "build/net")
    shutil.copytree(repository / "sample_models/tiny_decoder", project.path / "build/net")
    project.update()
    result = project.pytester.runpytest("--npucov")
    assert result.ret == 0
    assert len(result.outlines) <= 25


@pytest.mark.parametrize("models", [1, 10])
def test_the_last_screen_has_the_main_cause_and_a_command_that_accepts_it(project, models):
    project.write("pyproject.toml", '[tool.npucov.models.zoo]\npath = "build/zoo/*"')
    for number in range(models):
        project.compile(f"zoo/m{number}")
    project.update()
    for number in range(models):
        project.compile(f"zoo/m{number}", layers=3 + (number == models - 1))
    screen = project.pytester.runpytest("--npucov").outlines[-24:]
    assert any(line.startswith(f"zoo-m{models - 1}: ") for line in screen)
    assert any("layer added" in line for line in screen)
    (command,) = [line for line in screen if line.startswith("Intended? pytest")]
    assert project.run(*command.split()[2:]).ret == project.check().ret == 0


def test_the_last_screen_tells_a_problem_that_an_update_would_not_mend(guarded):
    shutil.rmtree(guarded.path / "build/net")
    screen = "\n".join(guarded.check().outlines[-5:])
    assert "build/net: is not there" in screen
    assert "--npucov-update" not in screen
