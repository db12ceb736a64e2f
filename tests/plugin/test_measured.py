"""Traces in a model's config."""

import json

import pytest


def trace(matmul_us=300, provider="CUDAExecutionProvider"):
    """One ONNX Runtime run: a MatMul, then a Softmax of 100 us on the CPU."""

    def node(op, start, duration, on):
        return {
            "cat": "Node",
            "name": f"{op}_kernel_time",
            "ph": "X",
            "ts": start,
            "dur": duration,
            "pid": 1,
            "tid": 1,
            "args": {"op_name": op, "provider": on},
        }

    run = {
        "cat": "Session",
        "name": "model_run",
        "ph": "X",
        "ts": 0,
        "dur": matmul_us + 100,
        "pid": 1,
        "tid": 1,
    }
    return json.dumps(
        [
            node("MatMul", 0, matmul_us, provider),
            node("Softmax", matmul_us, 100, "CPUExecutionProvider"),
            run,
        ]
    )


@pytest.fixture
def traced(project):
    project.write("run.json", trace())
    project.configure('traces.gpu = "run.json"')
    project.update()
    return project


def test_time_is_not_stored_and_not_guarded_unless_asked(traced):
    stored = traced.baselines()
    traced.write("run.json", trace(matmul_us=900))
    traced.check().assert_outcomes(passed=6)
    traced.update()
    assert traced.baselines() == stored


def test_placement_is_guarded_exactly(traced):
    traced.configure('traces.gpu = "run.json"\ntolerance = "100%"')
    traced.write("run.json", trace(provider="CPUExecutionProvider"))
    result = traced.check()
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["gpu * MatMul on CPUExecutionProvider * 0 * 1 * +1"])


def test_time_is_guarded_against_a_tolerance_or_a_budget(traced):
    traced.configure(
        'traces.gpu = "run.json"\ntolerance.measured_latency = "10%"\nbudget.measured_latency_ms = 0.45'
    )
    traced.check().assert_outcomes(passed=6, failed=1)  # the baseline has no time to compare with
    traced.update()
    traced.write("run.json", trace(matmul_us=340))
    traced.check().assert_outcomes(passed=7)
    traced.write("run.json", trace(matmul_us=400))
    traced.check().stdout.fnmatch_lines(
        [
            "net: measured latency 0.4 -> 0.5 ms",
            "net: measured latency of gpu is 0.5 ms, over the budget of 0.45 ms",
        ]
    )


def test_the_fixture_gives_the_traces_by_name(traced):
    traced.pytester.makepyfile(
        """
        def test_it(npu_profile):
            measured = npu_profile.measured["gpu"]
            assert (measured.gemm_share, measured.cpu_fallback_share) == (0.75, 0.25)
        """
    )
    traced.run().assert_outcomes(passed=1)


def test_a_group_rule_that_matches_nothing_is_an_error(traced):
    traced.configure('traces.gpu = { path = "run.json", groups = { Sofmax = "other" } }')
    traced.check().stdout.fnmatch_lines(["*'Sofmax' matches no op*", "*Did you mean 'Softmax'?"])


def test_the_command_line_sets_a_trace_beside_the_simulation(traced, npucov):
    status, out, _ = npucov("analyze", "build/net", "--measured", "run.json")
    assert status == 0
    pytest.LineMatcher(out.splitlines()).fnmatch_lines(
        ["*simulated*measured*", "gemm *", "softmax *"]
    )
