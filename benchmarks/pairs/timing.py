"""Times two compiled modules against each other, with IREE's runtime on the calling thread."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from iree import runtime

LOADS = 7
SERIES_PER_LOAD = 5
SERIES_SECONDS = 0.02


class Program(NamedTuple):
    module: Path
    source: Path
    """The weights and the input were exported next to it."""


class Timing(NamedTuple):
    before_ms: float
    after_ms: float
    """The CPU time of one call, in the fastest series."""
    median_ratio: float
    """The median of the ratios of neighbouring series, which a busy machine slows alike."""

    @property
    def ratio(self) -> float:
        return self.after_ms / self.before_ms


def load(program: Program) -> Callable[[], object]:
    """Return a function that calls the program once."""
    module, source = program
    config = runtime.Config("local-sync")
    weights = runtime.ParameterIndex()
    weights.load(str(source.with_suffix(".irpa")))
    modules = (
        runtime.create_io_parameters_module(config.vm_instance, weights.create_provider("model")),
        runtime.create_hal_module(config.vm_instance, config.device),
        runtime.VmModule.copy_buffer(config.vm_instance, module.read_bytes()),
    )
    main = runtime.load_vm_modules(*modules, config=config)[-1].main
    argument = runtime.asdevicearray(config.device, np.load(source.with_suffix(".npy")))
    return lambda: main(argument)


def series_ms(call: Callable[[], object]) -> float:
    """Return the mean CPU time of as many calls as fill a series."""
    start = time.process_time()
    calls, seconds = 0, 0.0
    while seconds < SERIES_SECONDS:
        call()
        calls += 1
        seconds = time.process_time() - start
    return 1000 * seconds / calls


def compare(before: Program, after: Program) -> Timing:
    """Time the two programs in alternating series."""
    times = []
    # One load can be slower than the next for as long as it lasts, so each side gets several.
    for _ in range(LOADS):
        old_call, new_call = load(before), load(after)
        for _ in range(SERIES_PER_LOAD):
            times.append((series_ms(old_call), series_ms(new_call)))
    return Timing(
        before_ms=min(old for old, _ in times),
        after_ms=min(new for _, new in times),
        median_ratio=statistics.median(new / old for old, new in times),
    )
