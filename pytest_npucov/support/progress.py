"""One line of progress on a terminal, and silence everywhere else."""

import sys
import time
from types import TracebackType

from pytest_npucov.support.errors import printable

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


class Progress:
    """Shows `label` and how far the work is, once it has taken long enough to wonder."""

    def __init__(self, label: str) -> None:
        self._label = printable(label)[-60:]
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def __enter__(self) -> "Progress":
        return self

    def update(self, done: int, total: int) -> None:
        if self._on_terminal and total and time.monotonic() >= self._due:
            self._due, self._drawn = time.monotonic() + _REDRAW_SECONDS, True
            print(f"\r{self._label} {done / total:.0%}\x1b[K", end="", file=sys.stderr, flush=True)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
