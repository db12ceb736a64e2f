"""Traces, and a compiler's own estimates, against their baselines."""

import pytest

from pytest_npucov.guard.baselines.records import Baselines, Key, MeasuredBaseline, TraceBaseline
from pytest_npucov.guard.verdict.measured import measured_figures, measured_findings
from pytest_npucov.manifest.versions import ANALYSIS, FORMAT
from pytest_npucov.traces.estimated.records import LayerEstimate
from tests.fixtures.manifests import policy_of
from tests.fixtures.programs import ANYTHING, IMPROVE

TIMED = 'tolerance.measured_latency = "10%"\n'
CONV = LayerEstimate(100, ["Conv2D"])


def sides(*traces):
    made = (MeasuredBaseline(FORMAT, ANALYSIS, [], {"run": trace}) for trace in traces)
    return [Baselines({Key("measured"): baseline}) for baseline in made]


def judged(old, new, settings=""):
    figures = measured_figures(*sides(old, new), policy_of(settings))
    return [(figure.subject, figure.old, figure.new, figure.status) for figure in figures]


def estimated(**layers):
    return TraceBaseline({}, estimates=layers)


@pytest.mark.parametrize(
    ("old", "new", "settings", "status"),
    [
        (10.0, 10.9, TIMED, "tolerated"),
        (10.0, 11.1, TIMED + IMPROVE, "failed"),
        (10.0, 8.0, TIMED, "failed"),
        (10.0, 8.0, TIMED + IMPROVE, "improved"),
        (None, 8.0, TIMED + IMPROVE, "failed"),
    ],
)
def test_a_measured_time(old, new, settings, status):
    traces = TraceBaseline({}, old), TraceBaseline({}, new)
    assert judged(*traces, settings) == [("measured latency", old, new, status)]


@pytest.mark.parametrize(
    ("settings", "status"), [(ANYTHING, "failed"), ('ignore_ops = ["Conv"]', "ignored")]
)
def test_a_traced_op_on_another_device(settings, status):
    old, new = (TraceBaseline({device: {"Conv": 2}}) for device in ("npu", "cpu"))
    expected = [("Conv on cpu", 0, 2, status), ("Conv on npu", 2, 0, status)]
    assert judged(old, new, settings) == expected


@pytest.mark.parametrize(
    ("cycles", "settings", "status"),
    [
        (120, IMPROVE, "failed"),
        (120, 'tolerance.latency = "20%"', "tolerated"),
        (80, "", "failed"),
        (80, IMPROVE, "improved"),
        (120, 'ignore_layers = ["stem"]', "ignored"),
        (120, 'ignore_ops = ["Conv2D"]', "ignored"),
    ],
)
def test_estimated_cycles(cycles, settings, status):
    new = estimated(stem=LayerEstimate(cycles, ["Conv2D"]))
    expected = [("estimated cycles of stem", 100, cycles, status)]
    assert judged(estimated(stem=CONV), new, settings) == expected


def test_a_layer_that_the_estimates_lack_is_no_gain():
    found = judged(estimated(stem=CONV), estimated(), ANYTHING)
    assert found == [("estimated cycles of stem", 100, 0, "failed")]


def test_a_fallback_fails_although_it_saves_cycles_and_its_return_is_a_gain():
    pair = estimated(stem=CONV), estimated(stem=LayerEstimate(0, [], ["Conv2D"]))
    assert judged(*pair, ANYTHING)[0] == ("Conv2D on the CPU in stem", 0, 1, "failed")
    assert {row[-1] for row in judged(*pair[::-1], IMPROVE)} == {"improved"}
    fallback, cycles = measured_findings(*sides(*pair), policy_of())
    assert (fallback.kind, fallback.layers) == ("fell back to the host", ["stem"])
    assert cycles.details[0].startswith("-100 NPU cycles")


@pytest.mark.parametrize(("most", "status"), [(39, "failed"), (40, "tolerated")])
def test_a_tolerance_on_cycles_is_for_all_layers_together(most, status):
    slower = LayerEstimate(120, ["Conv2D"])
    pair = estimated(a=CONV, b=CONV), estimated(a=slower, b=slower)
    assert {row[-1] for row in judged(*pair, f"figures.cycles.tolerance = {most}")} == {status}


def test_a_latency_outranks_the_cycles_but_not_a_fallback():
    new = estimated(a=LayerEstimate(120, ["Conv2D"], ["Add"]))
    figures = measured_figures(*sides(estimated(a=CONV), new), policy_of(), "latency")
    assert [figure.status for figure in figures] == ["failed", "noted"]
