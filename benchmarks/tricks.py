"""What each speed trick gains: `python benchmarks/tricks.py [--cpu]`.

Each row sets a run with one trick turned off against the same run with it. `--cpu` adds up CPU time
in place of wall time, which suits a busy machine but hides what a second core gains.
"""

import resource
import statistics
import sys
import tempfile
from pathlib import Path

from speed import empty_cache, make_project, seconds
from tabulate import tabulate

PAIRS = 7
PRELUDE = "import gc, sys; from pytest_npucov.support import speed"
PYTEST = "import pytest; sys.argv = 'pytest --npucov npucov.toml'.split(); sys.exit(pytest.main())"
ANALYZE = (
    "from pytest_npucov.cli import script; "
    "sys.argv[1:] = 'analyze three --no-config --no-cache --format json'.split(); "
    "sys.exit(script())"
)
RUNS = {
    "cold pytest": (PYTEST, empty_cache),
    "cached pytest": (PYTEST, lambda: None),
    "cold analyze": (ANALYZE, lambda: None),
}
# The trick, the run that it is for, and the statements that turn it off.
TRICKS = [
    ("Large levels in workers", "cold pytest", "speed.worth_a_process = lambda sizes: []"),
    ("Workers forked, not spawned", "cold pytest", "speed._start_method = lambda: 'spawn'"),
    ("A roomy stack", "cold pytest", "speed.with_roomy_stack = lambda function: function"),
    ("Pauses of the collector", "cold pytest", "gc.disable = gc.freeze = lambda: None"),
    ("No collector in the command line", "cold analyze", "gc.disable = gc.freeze = lambda: None"),
    ("No search for garbage at the end", "cached pytest", "speed.leave_to_exit = lambda: None"),
    (
        "Late imports",
        "cached pytest",
        "import numpy, pytest_npucov.project.analysing, pytest_npucov.traces.reading",
    ),
    (
        "No rewriting of our modules by pytest",
        "cached pytest",
        "import pytest_npucov.plugin as plugin; sys.dont_write_bytecode = True; "
        "plugin._Unrewritten.find_spec = lambda *_: None",
    ),
]


def cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds(command)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def timed(run, patch):
    statements, before = RUNS[run]
    before()
    script = f"{PRELUDE}\n{patch}\n{statements}"
    return (cpu_seconds if "--cpu" in sys.argv else seconds)([sys.executable, "-c", script])


def main(scratch):
    make_project(scratch)
    rows = []
    for trick, run, patch in TRICKS:
        timed(run, "")
        pairs = [(timed(run, ""), timed(run, patch)) for _ in range(PAIRS)]
        gain = statistics.median(off - on for on, off in pairs)
        rows.append(
            (trick, run, f"{statistics.median(on for on, _ in pairs):.2f} s", f"{gain:.2f} s")
        )
    print(tabulate(rows, ("trick", "run", "takes", "more without it"), "github"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
