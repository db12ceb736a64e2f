"""Sends all tests of one model to the same xdist worker, so that the model is analysed once."""

import re
from typing import Any

import pytest
from xdist.scheduler import LoadFileScheduling, LoadGroupScheduling, LoadScopeScheduling

from pytest_npucov.plugin.project import Project

_SCOPED = {
    "loadscope": LoadScopeScheduling,
    "loadfile": LoadFileScheduling,
    "loadgroup": LoadGroupScheduling,
}


class Scheduling:
    def __init__(self, project: Project) -> None:
        # A test's id has the name with anything but ASCII escaped.
        self._models = {
            spelling: name
            for name in project.selected
            for spelling in (name, name.encode("unicode_escape").decode())
        }
        names = "|".join(map(re.escape, sorted(self._models, key=len, reverse=True)))
        file = re.escape(project.config.file.name)
        self._in_id = re.compile(rf"(?:^|{file})::({names})::|\[(?:.*?-)??({names})(?:-.*)?\]$")

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        mode, in_id, models = config.option.dist, self._in_id, self._models
        if mode == "each":
            return None
        base: Any = _SCOPED.get(mode, LoadScopeScheduling)

        def split_scope(scheduler: Any, nodeid: str) -> str:
            if found := in_id.search(nodeid):
                return f"npucov model {models[found[1] or found[2]]}"
            return str(base._split_scope(scheduler, nodeid)) if mode in _SCOPED else nodeid

        return type("ByModel", (base,), {"_split_scope": split_scope})(config, log)
