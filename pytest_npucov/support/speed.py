"""The tricks that exist for speed alone. docs/figures.md gives what each one gains.

Two stand elsewhere. pyproject.toml lists the imports inside functions, each with its reason. The
plugin's entry point, which may import nothing, keeps pytest from rewriting this package's modules.
"""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

_WORTH_A_PROCESS_BYTES = {"fork": 250_000, "spawn": 1_000_000}
_MANY_OBJECTS = 20_000
_SAFE_TO_IMPORT = ("pytest", "py.test", "npucov")
_ROOMY_STACK_SLOTS = 1 << 14

_Function = TypeVar("_Function", bound=Callable[..., Any])


class LateModule:
    """Stands for a module that many runs do not need, and imports it when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


_processes, _connections = LateModule("multiprocessing"), LateModule("multiprocessing.connection")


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


@contextmanager
def short_process(*, keeps_all: bool) -> Iterator[None]:
    """Run all that a process does, and spare it the search for garbage on its way out.

    `keeps_all` says that it only analyses: it needs all that it builds, and multiplies no matrices.
    """
    if keeps_all:
        gc.disable()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads would spin on the cores
    yield
    leave_to_exit()


def with_roomy_stack(function: _Function) -> _Function:
    """Make the calls below a function fit into one block of Python's stack.

    CPython gets that stack from the system in blocks of 16 KiB, and gives each back once it is
    empty. So a call in a hot loop that lies on the edge of one costs two system calls and a page
    fault each time. For a frame this large, it gets a block with as much room again.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_ROOMY_STACK_SLOTS)
    return function


def leave_to_exit() -> None:
    """Keep the collector away from all that exists now. Call it only as the process ends."""
    gc.freeze()


def is_whole_process(arguments: Sequence[object]) -> bool:
    """Return whether the process is this one pytest run, and will end with it."""
    program = Path(sys.argv[0]) if sys.argv else Path()
    is_pytest = "pytest" in (program.stem, program.parent.name)
    return is_pytest and list(arguments) == sys.argv[1:]


def worth_a_process(sizes: Mapping[str, int]) -> list[str]:
    """Return the names, of files of these sizes, that are better read by workers.

    A fork pays even for one file, since the worker need not free its million objects.
    """
    method = _start_method()
    large = [name for name in sizes if method and sizes[name] > _WORTH_A_PROCESS_BYTES[method]]
    return large if method == "fork" or len(large) > 1 else []


@contextmanager
def side_by_side(
    job: Callable[[str], bytes], names: Sequence[str]
) -> Iterator[Iterator[tuple[str, bytes | None]]]:
    """Start workers that do the job for each name, and give the results as they come.

    A worker that is done takes another name, and keeps what it has memoised. Neighbouring names
    have the most in common, so half of the workers start from each end of the list. The result is
    None if the job raised, or no worker was left for it. The caller then does the job itself, so
    an error is raised as usual.
    """
    waiting = list(names)
    processes: dict[Any, Any] = {}
    busy: dict[Any, str] = {}

    def hand_out(connection: Any) -> None:
        end = -1 if list(processes).index(connection) % 2 else 0
        with suppress(OSError):
            connection.send(waiting[end] if waiting else None)
            if waiting:
                busy[connection] = waiting.pop(end)

    def results() -> Iterator[tuple[str, bytes | None]]:
        while busy:
            connection = _connections.wait(list(busy))[0]
            name, data = busy.pop(connection), None
            with suppress(EOFError, OSError):
                data = connection.recv_bytes()
                hand_out(connection)
            yield name, data
        yield from ((name, None) for name in waiting)

    try:
        # Each costs memory, so there is one for each core, unless that leaves a single name over.
        for _ in names if len(names) == _cores() + 1 else names[: _cores()]:
            with suppress(OSError):
                connection, process = _start(job)
                processes[connection] = process
                hand_out(connection)
        yield results()
    finally:
        for connection, process in processes.items():
            process.kill()
            process.join()
            connection.close()


def _start(job: Callable[[str], bytes]) -> tuple[Any, Any]:
    context = _processes.get_context(_start_method() or "spawn")
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_work, args=(job, ours, theirs))
        process.start()
    return ours, process


def _work(job: Callable[[str], bytes], unused: Any, connection: Any) -> None:
    """Do jobs in a worker. It leaves errors and progress for its parent to tell."""
    unused.close()  # or it would wait for ever if the parent were killed
    sys.stderr = io.StringIO()
    with suppress(BaseException), short_process(keeps_all=True):
        for name in iter(connection.recv, None):
            connection.send_bytes(job(name))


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
    main = vars(sys.modules["__main__"])
    # multiprocessing does not import a package's `__main__`, nor a main module without a file.
    is_package = getattr(main.get("__spec__"), "name", "").endswith("__main__")
    is_safe = is_package or "__file__" not in main or Path(main["__file__"]).name in _SAFE_TO_IMPORT
    return "spawn" if is_safe else None
