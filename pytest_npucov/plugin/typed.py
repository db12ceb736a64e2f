"""Tells the options that were typed for this run from those that `addopts` gives every run."""

import pytest

CHECKING = (
    "--npucov",
    "--npucov-update",
    "--npucov-report",
    "--npucov-obtained",
    "--npucov-fail-under",
    "--npucov-compare-to",
)
"""The options that switch the checks on."""
_STORING = {
    "--npucov-update": "npucov_update",
    "--snapshot-update": "update_snapshots",
    "--snapshot-update-new-only": "update_new_snapshots_only",
}


def is_typed(config: pytest.Config, *flags: str) -> bool:
    """Return whether one of these options is on the command line itself."""
    return any(str(word).partition("=")[0] in flags for word in config.invocation_params.args)


def untyped_updates(config: pytest.Config) -> list[str]:
    """Return the options that would store baselines, had they been typed."""
    given = [flag for flag, name in _STORING.items() if getattr(config.option, name, False)]
    return [flag for flag in given if not is_typed(config, flag)]
