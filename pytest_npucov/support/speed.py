"""The tricks that exist for speed alone. docs/figures.md gives what each one gains."""

import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

__all__ = ["cached_property", "can_fork", "collector_paused", "leave_to_collector", "started"]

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


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would search a million live objects in vain."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def leave_to_collector(large: object) -> None:
    """Put off freeing something, in case the process ends first and need not free it at all."""
    cycle = [large]
    cycle.append(cycle)


Result = TypeVar("Result")


def can_fork() -> bool:
    """A fork copies no other thread, so one that holds a lock would hold it for ever."""
    alone = threading.active_count() == 1 and "numpy" not in sys.modules
    return sys.platform == "linux" and alone and len(os.sched_getaffinity(0)) > 1


@contextmanager
def started(jobs: Sequence[Callable[[], Result]]) -> Iterator[Callable[[], list[Result]]]:
    """Start the jobs, and give a function that waits for their results.

    A job that fails in its process is run again here, so that its error is raised as usual.
    """
    children = [_fork(job) for job in jobs]

    def results() -> list[Result]:
        found = []
        for job, (_, pipe) in zip(jobs, children, strict=True):
            try:
                with os.fdopen(pipe, "rb", closefd=False) as stream:
                    found.append(pickle.load(stream))
            except (EOFError, pickle.UnpicklingError):
                found.append(job())
        return found

    try:
        yield results
    finally:
        for child, pipe in children:
            os.close(pipe)
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _fork(job: Callable[[], object]) -> tuple[int | None, int]:
    reading, writing = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = None
    if child == 0:
        try:
            os.close(reading)
            with os.fdopen(writing, "wb") as stream:
                stream.write(pickle.dumps(job()))
        finally:
            os._exit(0)
    os.close(writing)
    return child, reading
