"""Finds the config that a command works with, as pytest does, and says which it is."""

import argparse
import sys
from pathlib import Path

from pytest_npucov.project.config import Config, configured_in, find_config, read_config
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import printable
from pytest_npucov.support.files import shown

_HELP = "by default the nearest npucov.toml or pyproject.toml"


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    """Add the option of a command that needs a config."""
    parser.add_argument("--config", type=Path, metavar="FILE", help=_HELP)


def add_config_choice(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that also works outside a project."""
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--config", type=Path, metavar="FILE", help=_HELP)
    choice.add_argument("--no-config", action="store_true", help="take no settings from a config")


def config_from(arguments: argparse.Namespace) -> Config:
    """Return the config of a command that needs one."""
    config = read_config(arguments.config or find_config(_upwards()))
    tell_config(arguments, config)
    return config


def project_config(arguments: argparse.Namespace) -> Config | None:
    """Return the config, or None outside a project and with `--no-config`."""
    if arguments.no_config:
        return None
    file = arguments.config or next(filter(None, map(configured_in, _upwards())), None)
    return read_config(file) if file else None


def tell_config(
    arguments: argparse.Namespace, config: Config, model: Settings | None = None
) -> None:
    """Say once where settings come from. Standard output is left to the report."""
    what = f"the model {model.name} of {shown(config.file)}" if model else shown(config.file)
    told: set[str] = vars(arguments).setdefault("told_configs", set())
    if what not in told:
        told.add(what)
        print(printable(f"npucov: using {what}"), file=sys.stderr)


def _upwards() -> list[Path]:
    return [Path.cwd(), *Path.cwd().parents]
