"""Whether a run did what it was asked to do. One that did less must not be green."""

from collections.abc import Collection, Iterator

import pytest

from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.plugin.benchmarks import compared_nothing
from pytest_npucov.plugin.project import Project
from pytest_npucov.plugin.tally import Tally
from pytest_npucov.plugin.typed import CHECKING, is_typed
from pytest_npucov.support.files import shown


def shortfalls(project: Project, tallies: Collection[Tally]) -> Iterator[str]:
    """Yield a sentence for each thing that the run was asked for and did not do."""
    config = project.pytest_config
    checks = {Key.parse(name).check for tally in tallies for name in tally.ran}
    has_checked_limits = "limits" in checks or project.updating
    if not _is_enough(project, tallies):
        yield "--npucov checked nothing. Select a check, or add --no-npucov."
    elif is_typed(config, "--npucov-fail-under") and not has_checked_limits:
        yield "--npucov-fail-under checked no floor. Select a `limits` check, or leave it out."
    if compared_nothing(config):
        yield (
            "--benchmark-compare-fail compared nothing. It needs a saved run of these benchmarks, "
            "and neither xdist, --benchmark-skip nor --benchmark-disable."
        )
    if config.args_source == pytest.Config.ArgsSource.ARGS:
        for other in project.other_configs(project.named_paths):
            yield (
                f"{shown(other)} was not checked, since this run uses "
                f"{shown(project.config.file)}. Choose one with --npucov-config."
            )


def _is_enough(project: Project, tallies: Collection[Tally]) -> bool:
    config = project.pytest_config
    if any(tally.ran for tally in tallies):
        return True
    has_seen_a_model = any(tally.seen for tally in tallies)
    if project.updating:  # it may be meant for the snapshots of a user's test alone
        return has_seen_a_model
    # A marker is how CI chooses its tests, and one that leaves out every check guards nothing.
    if is_typed(config, *CHECKING) or config.option.markexpr or config.option.collectonly:
        return False
    # With --npucov in addopts, a developer may still run one test, or what failed last time.
    return has_seen_a_model or config.getoption("lf", False) or config.option.setuponly
