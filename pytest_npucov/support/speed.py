"""The tricks that exist for speed alone. docs/figures.md gives what each one gains."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_npucov.support.records import to_json

__all__ = [
    "LateModule",
    "batches",
    "cached_property",
    "collector_paused",
    "leave_to_collector",
    "side_by_side",
    "spliced",
]

_WORTH_A_PROCESS_BYTES = {"fork": 50_000, "spawn": 1_000_000}
_MANY_OBJECTS = 20_000
_SAFE_TO_IMPORT = ("__main__", "pytest", "py.test", "npucov")

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:
    import functools

    class cached_property(functools.cached_property):
        """This leaves out the lock that makes it several times slower before Python 3.12."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value


class LateModule:
    """Stands for a module, and imports it when it is first used.

    It is for numpy, which a cached run does not need, and whose threads rule out a fork.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


@contextmanager
def collector_paused(*, lasting: bool = False) -> Iterator[None]:
    """Pause the garbage collector, which would search a million live objects in vain.

    With `lasting`, what was made goes straight to the oldest generation, and is not searched on
    its way there. Only a full collection frees it then, so the caller must see to one.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on and lasting and gc.get_count()[0] > _MANY_OBJECTS > gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


def leave_to_collector(large: object) -> None:
    """Put off freeing something, in case the process ends first and need not free it at all."""
    cycle = [large]
    cycle.append(cycle)


def spliced(record: object, key: str, parts: Iterable[tuple[str, str]]) -> str:
    """Return a record as JSON, with texts that are JSON already in the empty table at `key`."""
    before, _, after = to_json(record).partition(f'"{key}":{{}}')
    inside = ",".join(f"{to_json(name)}:{text}" for name, text in parts)
    return f'{before}"{key}":{{{inside}}}{after}'


def batches(sizes: Mapping[str, int]) -> list[list[str]]:
    """Share out the files, by name, that are worth a process: a batch for each core, or none."""
    method = _start_method()
    if method is None:
        return []
    large = [name for name, size in sizes.items() if size > _WORTH_A_PROCESS_BYTES[method]]
    large.sort(key=sizes.__getitem__, reverse=True)
    count = min(len(large), _cores())
    return [large[start::count] for start in range(count)]


@contextmanager
def side_by_side(
    job: Callable[[str], bytes], batches: Sequence[Sequence[str]]
) -> Iterator[Callable[[], dict[str, bytes]]]:
    """Start a process for each batch, and give a function that waits for the result of each name.

    What a process did not finish is done here, so its error is raised as usual, and a system that
    refuses processes only takes longer.
    """
    workers: list[tuple[Any, Any]] = []

    def results() -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for _, connection in workers:
            with suppress(EOFError, OSError):
                found |= connection.recv()
        return {name: found.get(name) or job(name) for batch in batches for name in batch}

    try:
        for batch in batches:
            with suppress(OSError):
                workers.append(_start(job, batch))
        yield results
    finally:
        for process, connection in workers:
            process.kill()
            process.join()
            connection.close()


def _start(job: Callable[[str], bytes], batch: Sequence[str]) -> tuple[Any, Any]:
    import multiprocessing

    context: Any = multiprocessing.get_context(_start_method() or "spawn")
    ours, theirs = context.Pipe(duplex=False)
    with theirs:
        process = context.Process(target=_work, args=(job, batch, ours, theirs), daemon=True)
        process.start()
    return process, ours


def _work(job: Callable[[str], bytes], batch: Sequence[str], unused: Any, connection: Any) -> None:
    """Do a batch in a worker. It leaves errors and progress for its parent to tell."""
    unused.close()  # or sending would wait for ever if the parent were killed
    gc.freeze()
    sys.stderr = io.StringIO()
    with suppress(BaseException):
        connection.send({name: job(name) for name in batch})


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _start_method() -> str | None:
    """Return how `multiprocessing` can safely start a worker here, or None if it should not.

    A fork saves the worker's imports, but it is safe only on Linux with a single thread: it copies
    no other, so a lock that one held would be held for ever. A spawned worker is safe beside
    threads and on every system, but it imports the main module, which must not start a run again.
    """
    processes = sys.modules.get("multiprocessing")
    if _cores() < 2 or (processes and processes.current_process().daemon):
        return None
    if sys.platform == "linux" and len(list(Path("/proc/self").glob("task/*"))) == 1:
        return "fork"
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or "__main__")
    return "spawn" if main.name.removesuffix(".py") in _SAFE_TO_IMPORT else None
