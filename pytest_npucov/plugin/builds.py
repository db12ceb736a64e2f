"""Gives all the processes of a pytest run one record of the commands that have run."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_npucov.project.building import Builds
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.files import read_text
from pytest_npucov.support.records import from_json, to_json

_HANDED_DOWN = "npucov_builds"


class SharedBuilds:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._worker: dict[str, Any] = getattr(config, "workerinput", {})
        self.record = from_json(self._worker.get(_HANDED_DOWN, "{}"), Builds)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell an xdist worker what has run here, unless it has another disk."""
        if node.gateway.spec.popen:
            node.workerinput[_HANDED_DOWN] = to_json(self.record)

    def run(self, wanted: Sequence[Settings], models: Collection[Settings]) -> None:
        """Run the commands that have not run. The first worker does so, and the others wait."""
        if not self._worker:
            self.record.run(wanted, models)
            return
        from filelock import FileLock

        # xdist gives each local worker a folder inside the run's own, and a remote one none.
        own = self._config.option.basetemp
        folder = Path(own).parent if own else Path(tempfile.gettempdir())
        file = folder / f"npucov-{self._worker['testrunuid']}.json"
        with FileLock(f"{file}.lock"):
            if file.exists():
                self.record = from_json(read_text(file), Builds)
            self.record.run(wanted, models)
            file.touch(0o600)
            file.write_text(to_json(self.record), encoding="ascii")
