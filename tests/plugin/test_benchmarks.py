"""pytest-benchmark on the simulated clock."""

import json
import shutil

import pytest


def run(project, *arguments):
    return project.pytester.runpytest("--npucov", *arguments)


def recorded(project):
    assert run(project, "--benchmark-json=b.json").ret == 0
    return {
        entry["name"]: entry
        for entry in json.loads((project.path / "b.json").read_text())["benchmarks"]
    }


def test_the_model_and_its_heaviest_kernels_are_recorded_the_same_each_time(guarded):
    first, second = recorded(guarded), recorded(guarded)
    assert list(first) == ["model", "matmul bf16 8x64x64"]
    assert [entry["stats"] for entry in first.values()] == [
        entry["stats"] for entry in second.values()
    ]
    profile = json.loads(guarded.baselines()["baselines/net/profile.npu.json"])
    seconds = profile["figures"]["totals"]["simulated_latency_ms"] / 1e3
    model = first["model"]
    assert (model["group"], model["stats"]["mean"]) == (
        "simulated: net on npu",
        pytest.approx(seconds),
    )
    assert model["extra_info"]["gops"] == pytest.approx(131_072 / seconds / 1e9)
    assert 0 < model["extra_info"]["utilisation"] <= 1
    assert model["extra_info"]["gops_per_watt"] == pytest.approx(
        131_072 / profile["figures"]["totals"]["simulated_energy_mj"] / 1e6, rel=1e-3
    )


def test_tables_are_printed_only_for_a_user_who_wants_benchmarks(guarded, monkeypatch):
    result = run(guarded)
    result.assert_outcomes(passed=7, skipped=2)
    assert "simulated: net" not in result.stdout.str()
    monkeypatch.setenv("PYTEST_ADDOPTS", "--benchmark-sort=name")
    assert "simulated: net" in run(guarded).stdout.str()
    monkeypatch.delenv("PYTEST_ADDOPTS")
    for test in ("(npu_benchmark): npu_benchmark()", "(benchmark): benchmark.pedantic(int)"):
        guarded.pytester.makepyfile(f"def test_own{test}")
        assert "simulated: net" in run(guarded).stdout.str()


def test_the_tables_are_narrow_and_the_summary_comes_last(guarded):
    result = run(guarded, "--benchmark-sort=name")
    result.stdout.fnmatch_lines(["*simulated: net on npu*", "*= npucov =*"])
    assert "StdDev" not in result.stdout.str()
    assert "StdDev" in run(guarded, "--benchmark-columns=mean,stddev").stdout.str()


def test_a_saved_run_is_compared_and_a_slowdown_fails(guarded):
    assert run(guarded, "--benchmark-autosave").ret == 0
    compare = (
        "--npucov",
        "--benchmark-compare",
        "--benchmark-compare-fail=mean:1%",
    )
    assert guarded.pytester.runpytest_subprocess(*compare).ret == 0
    guarded.compile(layers=3)
    guarded.update()
    result = guarded.pytester.runpytest_subprocess(*compare)
    assert result.ret != 0
    assert "Performance has regressed" in result.stdout.str() + result.stderr.str()


def test_a_slowdown_fails_with_benchmarks_disabled(guarded):
    guarded.write(
        "npu.toml", (guarded.path / "npu.toml").read_text() + "[memory]\ndram_gb_per_s = 0.1\n"
    )
    result = run(guarded, "--benchmark-disable")
    result.stdout.fnmatch_lines(["FAILED pyproject.toml::net::npu::profile*"])


@pytest.mark.parametrize(
    ("subject", "ops"),
    [
        ("", 131_072),
        ("'layers.0'", 65_536),
        ("npu_profile.within('layers.1')", 65_536),
        ("npu_profile.kernels[0]", 65_536),
        ("npu_model.graph().kernels[0]", 65_536),
        ("Dispatch(Operation.matmul(32, 32, 32, 'bf16'), Schedule(32, 32, 32, 1, 1))", 65_536),
    ],
)
def test_the_fixture_records_a_layer_a_kernel_or_a_dispatch(guarded, subject, ops):
    guarded.pytester.makepyfile(
        f"""
        from pytest_npucov import Dispatch, Operation, Schedule
        def test_it(npu_benchmark, npu_profile, npu_model):
            assert npu_benchmark({subject}).ops == {ops}
        """
    )
    entry = recorded(guarded)["test_it[net]"]
    assert entry["stats"]["mean"] == pytest.approx(entry["extra_info"]["cycles"] / 1e9)  # at 1 GHz


def test_a_model_that_cannot_be_read_warns_of_no_unused_benchmark(guarded):
    shutil.rmtree(guarded.path / "build")
    result = run(guarded)
    assert result.ret == 1
    assert "benchmark_model" in result.stdout.str()
    assert "was not used" not in result.stdout.str()
