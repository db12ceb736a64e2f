"""A dump that lies in a log of passes, since some compilers write no other."""

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_npucov.support.tables import Table

if TYPE_CHECKING:
    _LocalPath = Path
else:
    _LocalPath = type(Path())  # before Python 3.12, Path itself takes no subclass

WHEN = ("after", "before")


class Moment(NamedTuple):
    """The IR just before or just after a pass."""

    when: str
    name: str
    """A glob of the pass's name."""


class LoggedDump(_LocalPath):
    """The path of a log, which is read as if it held only the IR of one moment.

    Its time, its size and its lines are those of the log.
    """

    moment: Moment | None = None
    """A path that is made from this one, such as its parent, has none."""

    def open(self, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if self.moment is None:
            return super().open(mode, *arguments, **options)
        status = self.stat()
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        stream = io.BufferedReader(io.BytesIO(_text(Path(self).absolute(), stamp, self.moment)))
        return stream if "b" in mode else io.TextIOWrapper(stream, "utf-8", "replace")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Path)
            and moment_of(other) == self.moment
            and Path(self) == Path(other)
        )

    def __hash__(self) -> int:
        return hash(Path(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return logged, (os.fspath(self), self.moment)


@lru_cache(maxsize=4)  # a dump is read for its key in the cache, for its ops, and for excerpts
def _text(log: Path, stamp: tuple[int, ...], moment: Moment) -> bytes:
    # Imported late, because most runs read no log.
    from pytest_npucov.mlir.pass_logs import text_at

    return text_at(log, *moment)


def logged(log: Path | str, moment: Moment | None) -> Path:
    dump = LoggedDump(log)
    dump.moment = moment
    return dump


def moment_of(file: Path) -> Moment | None:
    return file.moment if isinstance(file, LoggedDump) else None


def dump_path(text: str) -> Path:
    """Return a path from the command line, which may be `LOG@PASS` or `LOG@before:PASS`."""
    log, _, name = text.rpartition("@")
    if not (log and name) or Path(text).exists() or not Path(log).is_file():
        return Path(text)
    when, _, rest = name.partition(":")
    return logged(log, Moment(when, rest) if when in WHEN else Moment("after", name))


def read_moment(table: Table) -> Moment:
    """Read the key `after` or `before`."""
    given = [Moment(when, table.text(when) or "") for when in WHEN if when in table]
    if len(given) != 1 or not given[0].name:
        remedy = 'Give either after = "PASS" or before = "PASS". `npucov passes LOG` lists them.'
        raise table.error("", "must name one pass", remedy)
    return given[0]
