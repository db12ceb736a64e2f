"""The pytest entry point. Every pytest run imports it, so it only declares options and fixtures."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from syrupy.assertion import SnapshotAssertion

    from pytest_npucov.api.census import Census
    from pytest_npucov.api.layers import LayerDecomposition
    from pytest_npucov.api.measured import Measured
    from pytest_npucov.api.model import Model
    from pytest_npucov.api.query.selection import GraphQuery
    from pytest_npucov.npu.coverage import Coverage
    from pytest_npucov.npu.profile import Profile
    from pytest_npucov.plugin.benchmarks import SimulatedBenchmark
    from pytest_npucov.plugin.project import Project


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("npucov", "NPU coverage and drift of compiled models").addoption
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--npucov", action="store_true", help="check every model against its baselines")
    add("--no-npucov", action="store_true", help="run no checks, whatever else is given")
    add("--npucov-update", action="store_true", help="store the baselines, and say what changed")
    add("--npucov-config", metavar="FILE", help="by default npucov.toml or pyproject.toml")
    add("--npucov-model", metavar="NAME", help="only this model or glob; may be repeated", **many)
    add("--npucov-target", metavar="TARGET", help="instead of the config's targets", **many)
    add("--npucov-fail-under", metavar="PERCENT", type=float, help="the least NPU coverage")
    add("--npucov-compare-to", metavar="REF", help="also report what changed since this commit")
    add("--npucov-obtained", metavar="DIR", help="leave the manifests of failed models here")
    add(
        "--npucov-report",
        metavar="TYPE[:PATH]",
        help="term, term-missing, json, csv, markdown, markdown-append or html; may be repeated",
        **many,
    )


class _Unrewritten:
    """Finds this package's modules ahead of pytest's hook that rewrites `assert` statements.

    That hook takes every module of a plugin. It cannot use the bytecode that pip compiled, so it
    would compile them all again on each fresh install, and in each run where it cannot write.
    """

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_npucov.") else None


def pytest_configure(config: pytest.Config) -> None:
    finder = _Unrewritten()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)
    config.addinivalue_line(
        "markers", "npucov(*models, target=None): the models that the npucov fixtures give"
    )
    option = config.option
    # A floor or a report that silently did nothing would pass without checking anything.
    implied = option.npucov_update or option.npucov_report or option.npucov_obtained
    asked = (
        option.npucov
        or implied
        or (option.npucov_fail_under, option.npucov_compare_to) != (None, None)
    )
    if asked and not (option.help or option.version or _is_switched_off(config)):
        from pytest_npucov.support.speed import collector_paused

        with collector_paused(lasting=True):
            from pytest_npucov.plugin.activation import activate

        activate(config)


def _is_switched_off(config: pytest.Config) -> bool:
    """Return whether --no-npucov holds. One in `addopts` gives way to checks that were typed."""
    if not config.option.no_npucov:
        return False
    from pytest_npucov.plugin.typed import CHECKING, is_typed

    return is_typed(config, "--no-npucov") or not is_typed(config, *CHECKING)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "npu_model" in metafunc.fixturenames:
        _project(metafunc.config).parametrize(metafunc)


def _project(config: pytest.Config) -> Project:
    from pytest_npucov.plugin.project import project_of

    return project_of(config)


def _target(request: pytest.FixtureRequest) -> str | None:
    marker = request.node.get_closest_marker("npucov")
    target: str | None = marker and marker.kwargs.get("target")
    return target


@pytest.fixture
def npu_model(request: pytest.FixtureRequest) -> Model:
    """The model that `@pytest.mark.npucov("name")` chooses; without it, each model in turn."""
    return _project(request.config).model_for(request, _target(request))


@pytest.fixture
def op_census(npu_model: Model) -> Census:
    """Op counts by level: `op_census["input"]["linalg.matmul"]`."""
    return npu_model.census


@pytest.fixture
def layer_decomposition(request: pytest.FixtureRequest, npu_model: Model) -> LayerDecomposition:
    """What each layer becomes at each level, by path, glob, class or family."""
    from pytest_npucov.api.layers import LayerDecomposition

    return LayerDecomposition(npu_model, _target(request))


@pytest.fixture
def npu_graph(request: pytest.FixtureRequest, npu_model: Model) -> GraphQuery:
    """Kernels, dispatches and transfers at any level: `.kernels(dtype="f32").assert_none()`."""
    from pytest_npucov.api.query.selection import GraphQuery

    return GraphQuery(npu_model, _target(request))


@pytest.fixture
def npu_coverage(request: pytest.FixtureRequest, npu_model: Model) -> Coverage:
    """What is on the NPU, and why the rest is not."""
    return npu_model.coverage(_target(request))


@pytest.fixture
def npu_profile(request: pytest.FixtureRequest, npu_model: Model) -> Profile[Measured]:
    """Simulated time, energy and throughput; `.measured` has the model's traces."""
    return _project(request.config).profile(npu_model, _target(request))


@pytest.fixture
def npu_snapshot(request: pytest.FixtureRequest, npu_model: Model) -> SnapshotAssertion:
    """A syrupy snapshot kept among the model's baselines: `assert value == npu_snapshot`."""
    from pytest_npucov.plugin.snapshots import snapshot_for_test

    return snapshot_for_test(request, npu_model.name)


@pytest.fixture
def npu_benchmark(request: pytest.FixtureRequest, npu_model: Model) -> SimulatedBenchmark:
    """Records a layer, kernel or dispatch with pytest-benchmark, on the simulated clock."""
    from pytest_npucov.plugin.benchmarks import SimulatedBenchmark

    return SimulatedBenchmark(request, npu_model, _target(request))
