"""Records simulated times with pytest-benchmark, as history. The profile baseline is the gate."""

import inspect
import os
from collections.abc import Iterator
from typing import Any

import pytest
import pytest_benchmark.plugin
from pytest_benchmark.fixture import BenchmarkFixture

from pytest_npucov.api.model import Model
from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.npu.events import Throughput
from pytest_npucov.npu.profile import Profile, kernel_throughput
from pytest_npucov.npu.simulate import Timed
from pytest_npucov.plugin.project import project_of
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.sweep import TunedDispatch, dispatch_throughput

_RECORDED_BY_A_TEST = pytest.StashKey[bool]()


class SimulatedClock:
    """A timer that moves only when told to. Saved runs hold its repr, so that never changes."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self) -> float:
        return self.seconds

    def __repr__(self) -> str:
        return "npucov.simulated_clock"

    def advance(self, seconds: float) -> None:
        self.seconds += seconds


def clock_marker() -> pytest.MarkDecorator:
    return pytest.mark.benchmark(timer=SimulatedClock(), warmup=False, disable_gc=False)


def original_benchmark(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Run pytest-benchmark's own fixture, whichever one its name stands for in this project."""
    yield from inspect.unwrap(pytest_benchmark.plugin.benchmark)(request)


def record(request: pytest.FixtureRequest, group: str, figures: Throughput, name: str = "") -> None:
    """Record the figures under `name`, or else the test's. The test needs `clock_marker`."""
    marker = request.node.get_closest_marker("benchmark")
    benchmark: Any = request.getfixturevalue("benchmark")
    if not issubclass(type(benchmark), BenchmarkFixture):  # the project has a fixture of that name
        made = original_benchmark(request)
        benchmark = next(made)
        request.addfinalizer(lambda: next(made, None))
    benchmark.group = f"simulated: {group}"
    if name:
        benchmark.name, benchmark.fullname = name, f"{request.node.parent.nodeid}::{name}"
    benchmark.extra_info.update(
        simulated=True,
        cycles=figures.cycles,
        ops=figures.ops,
        gops=figures.gops,
        gops_per_watt=figures.gops_per_watt,
        utilisation=figures.utilisation,
    )
    # Plain `benchmark(...)` would calibrate, which never ends on a clock that does not tick.
    benchmark.pedantic(
        marker.kwargs["timer"].advance, (figures.latency_ms / 1e3,), rounds=1, iterations=1
    )


def compared_nothing(config: pytest.Config) -> bool:
    """Return whether --benchmark-compare-fail was given, and no benchmark met a saved one."""
    session = config.pluginmanager.get_plugin("pytest-benchmark")
    if session is None or not session.compare_fail:
        return False
    saved = {name for run in (session.compared_mapping or {}).values() for name in run}
    return not any(entry and entry.fullname in saved for entry in session.benchmarks)


def trim_tables(config: pytest.Config) -> None:
    """Keep pytest-benchmark's tables off the screen unless the user asked for benchmarks.

    Tables of simulated times alone get one column, since one exact round has no spread.
    """
    session = config.pluginmanager.get_plugin("pytest-benchmark")
    if session is None or not all(
        entry.extra_info.get("simulated") for entry in session.benchmarks
    ):
        return
    words = [*config.invocation_params.args, *config.getini("addopts")]
    words += os.environ.get("PYTEST_ADDOPTS", "").split()
    given = {str(word).lstrip("'\"").partition("=")[0] for word in words}
    if "--benchmark-columns" not in given:
        session.columns = ["mean"]
    asked = _RECORDED_BY_A_TEST in config.stash
    if not asked and not any(word.startswith("--benchmark-") for word in given):
        session.quiet = True


class SimulatedBenchmark:
    """The `npu_benchmark` fixture. Call it once, with a layer, profile, kernel or dispatch."""

    def __init__(self, request: pytest.FixtureRequest, model: Model, target: str | None) -> None:
        self._request, self._model, self._target = request, model, target

    def __call__(self, subject: Any = None) -> Throughput:
        """Record `subject`, by default the whole model, and return its simulated figures."""
        figures = self._figures(subject)
        if not figures.cycles:
            raise NpucovError(
                "npu_benchmark",
                f"{figures.name} has no kernel of known cost",
                "See npu_profile.uncosted.",
            )
        if self._request.config.pluginmanager.hasplugin("benchmark"):
            session = self._request.config.pluginmanager.get_plugin("pytest-benchmark")
            if session and session.compare_fail and (session.disabled or session.skip):
                cause = "can compare nothing, since benchmarks are off"
                remedy = "Run without xdist, --benchmark-skip and --benchmark-disable."
                raise NpucovError("--benchmark-compare-fail", cause, remedy)
            self._request.config.stash[_RECORDED_BY_A_TEST] = True
            self._request.node.add_marker(clock_marker(), append=False)
            record(
                self._request,
                f"{self._model.name} on {self._model.target(self._target).name}",
                figures,
            )
        return figures

    def _profile(self) -> Profile[Any]:
        return project_of(self._request.config).profile(self._model, self._target)

    def _figures(self, subject: Any) -> Throughput:
        target = self._model.target(self._target)
        match subject:
            case None:
                return self._profile().throughput
            case str():
                return self._profile().within(subject).throughput
            case Profile():
                return subject.throughput
            case Timed():
                return self._profile().throughput_of(subject)
            case Kernel():
                return kernel_throughput(subject, target)
            case TunedDispatch():
                return dispatch_throughput(subject, target)
            case Throughput():
                return subject
        remedy = "Give a layer's path or glob, a profile, a kernel or a dispatch."
        raise NpucovError("npu_benchmark", f"cannot record a {type(subject).__name__}", remedy)
