"""A check that was asked for either runs or fails."""

import json
import shutil

import pytest

NOTHING_RAN = pytest.ExitCode.NO_TESTS_COLLECTED
OWN_TEST = "def test_own(op_census): assert op_census"


@pytest.mark.parametrize("flag", ["--benchmark-only", "--setup-only", "-ktest_own", "-kbenchmark"])
def test_a_run_in_which_no_check_ran_fails(guarded, flag):
    guarded.pytester.makepyfile(OWN_TEST)
    result = guarded.pytester.runpytest("--npucov", flag)
    assert result.ret == NOTHING_RAN
    result.stdout.fnmatch_lines(["ERROR: --npucov checked nothing*"])


def test_checks_that_a_conftest_skips_fail_the_run(guarded):
    guarded.pytester.makeconftest(
        "import pytest\n@pytest.fixture(autouse=True)\ndef board(): pytest.skip('no board')"
    )
    assert guarded.check().ret == NOTHING_RAN


def test_with_npucov_in_addopts_one_test_of_a_model_may_run_alone(guarded):
    guarded.pytester.makepyfile(OWN_TEST)
    guarded.configure("[tool.pytest.ini_options]\naddopts = '--npucov'")
    assert guarded.run("-ktest_own").ret == 0


def test_addopts_cannot_switch_off_the_checks_that_were_typed(guarded):
    guarded.configure("[tool.pytest.ini_options]\naddopts = '--no-npucov'")
    guarded.check().assert_outcomes(passed=5)
    guarded.configure("[tool.pytest.ini_options]\naddopts = '--collect-only'")
    assert guarded.check().ret == NOTHING_RAN
    assert guarded.check("--collect-only").ret == 0


def test_a_floor_that_was_typed_is_checked_or_fails_the_run_and_its_reports(guarded):
    result = guarded.check("--npucov-fail-under=90", "-kcensus", "--npucov-report=json")
    assert result.ret == NOTHING_RAN
    assert json.loads((guarded.path / "npucov.json").read_text())["verdict"] == "failed"


def test_a_folder_that_was_named_and_has_another_config_fails_the_run(guarded):
    guarded.configure("[tool.pytest.ini_options]")
    guarded.write("sub/npucov.toml", "[models.inner]\npath = '../build/net'")
    assert guarded.check("sub").ret == NOTHING_RAN


@pytest.mark.parametrize("flag", ["--benchmark-skip", "--benchmark-disable", "-knot benchmark"])
def test_benchmark_compare_fail_fails_where_it_compares_nothing(guarded, flag):
    assert guarded.pytester.runpytest("--npucov", "--benchmark-autosave").ret == 0
    compare = ("--npucov", "--benchmark-compare", "--benchmark-compare-fail=mean:1%")
    result = guarded.pytester.runpytest(*compare, flag)
    assert result.ret == NOTHING_RAN
    result.stdout.fnmatch_lines(["ERROR: --benchmark-compare-fail compared nothing*"])


@pytest.mark.parametrize("options", ["", "testpaths = ['tests']"])
def test_a_checkout_in_a_folder_with_brackets_is_checked(guarded, monkeypatch, tmp_path, options):
    guarded.configure(f"[tool.pytest.ini_options]\n{options}")
    guarded.write("tests/test_own.py", OWN_TEST)
    checkout = shutil.copytree(guarded.path, tmp_path / "job[1]")
    monkeypatch.chdir(checkout)
    guarded.check().assert_outcomes(passed=6)
    monkeypatch.chdir(tmp_path)
    result = guarded.check("--npucov-config=job[1]/pyproject.toml")
    result.stderr.fnmatch_lines(["*a path with a bracket*", "*from inside that folder."])
