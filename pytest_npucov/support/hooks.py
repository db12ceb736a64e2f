"""Hooks: functions of the user's that a settings file names."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_npucov.support.entry_points import entry_points, loaded
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.tables import Table


@dataclass(frozen=True)
class Hook:
    name: str
    """As the settings file writes it."""
    function: Callable[..., Any]
    file: Path | None
    """Its source. It may read any other file too, so nothing that it decides is cached."""

    def call(self, argument: object, about: str, remedy: str = "Mend the hook.") -> Any:
        """Return the function's answer. If it raises, the error says where, and `about` what."""
        try:
            return self.function(argument)
        except (Exception, SystemExit) as error:
            cause = f"the hook {self.name} raised {error!r} on {about}"
            raise NpucovError(_raised_at(error, self.file, self.name), cause, remedy) from error


def load_hook(table: Table, key: str, base: Path = Path(), group: str = "") -> Hook:
    """Load `file.py:function`, `module:function`, or the name of an entry point of `group`.

    A file is beside the table's own file. A module is also looked for there and in `base`.
    """
    written = table.text(key) or ""
    if group and written in entry_points(group):
        function = loaded(entry_points(group)[written])
        if not callable(function):
            raise table.error(key, f"names {written}, which cannot be called", "Mend its package.")
        module = sys.modules.get(getattr(function, "__module__", ""))
        return Hook(written, function, _file_of(module))
    source, _, name = written.rpartition(":")
    if not source or not name.isidentifier():
        installed = list(entry_points(group)) if group else []
        remedy = 'Write it as "file.py:function" or "module:function".'
        remedy += f" {suggest(written, installed)}" if installed else ""
        raise table.error(key, f"cannot be {written!r}", remedy)
    module = _load_module(table, key, source, base)
    function = getattr(module, name, None)
    if not callable(function):
        known = [known for known, value in vars(module).items() if callable(value)]
        raise table.error(key, f"names {name}, which {source} lacks", suggest(name, known))
    return Hook(written, function, _file_of(module))


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file else None


def _load_module(table: Table, key: str, source: str, base: Path) -> ModuleType:
    folder = Path(table.file).absolute().parent
    path = folder / source if source.endswith(".py") else None
    if path and not path.is_file():
        remedy = "Give its path from the folder of this file."
        raise table.error(key, f"names {shown(path)}, which is not a file", remedy)
    before = sys.path.copy()
    sys.path += [str(folder), str(base)]
    try:
        return _run_file(path) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        cause = f"cannot be loaded: {_raised_at(error, path, source)} raised {error!r}"
        raise table.error(key, cause, "Mend the hook's file, or its name here.") from error
    finally:
        sys.path[:] = before


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module. An import could use bytecode that misses an edit just made."""
    module = ModuleType(f"npucov_hook_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(read_text(path), path, "exec"), vars(module))
    return module


def _raised_at(error: BaseException, file: Path | None, otherwise: str) -> str:
    """Return the last line of the hook's own file that the error passed through."""
    place, step = otherwise, error.__traceback__
    while step:
        if file and step.tb_frame.f_code.co_filename == str(file):
            place = f"{shown(file)}:{step.tb_lineno}"
        step = step.tb_next
    return place
