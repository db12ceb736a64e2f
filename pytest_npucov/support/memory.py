"""Keeps the garbage collector out of work that only builds."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A dump makes a million objects that all stay alive; looking for cycles doubles the time."""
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
