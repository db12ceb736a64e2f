"""Time and peak memory as ratios within one run: `python benchmarks/speed.py`.

It needs Linux and the `iree` extra. Runs alternate with their peer's, so that both see the same
load, and each ratio is the median of such pairs.
"""

import lzma
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate
from transformer import make_dumps

HERE = Path(__file__).parent
PAIRS = 9
LAYERS = 60

# What our modules and hooks take of a pytest run that does not use the plugin.
START_UP = """
import sys, time
import pytest

spent = 0.0

def timed(function):
    def run(*arguments):
        global spent
        start = time.perf_counter()
        result = function(*arguments)
        spent += time.perf_counter() - start
        return result
    return run

class Loader:
    def pytest_addoption(self, parser, pluginmanager):
        timed(pluginmanager.import_plugin)("pytest_npucov.plugin")

status = pytest.main(["-q", "-p", "no:npucov", "-p", "no:cacheprovider", sys.argv[1]], [Loader()])
assert status == 0 and "pytest_npucov.plugin" in sys.modules
print(spent)
"""


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def peak_megabytes(command):
    """Of the process and its children together, with each shared page counted once."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):  # a process may end while it is being read
                task = Path(f"/proc/{process.pid}/task/{process.pid}")
                family = [process.pid, *(task / "children").read_text().split()]
                peak = max(peak, sum(map(_proportional_kilobytes, family)))
            time.sleep(0.002)
    return peak / 1024


def _proportional_kilobytes(pid):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def compared(name, measure, ours, theirs, unit, pairs=PAIRS):
    seconds(ours)  # fills the page cache, and npucov's where it is used
    figures = [(measure(ours), measure(theirs)) for _ in range(pairs)]
    medians = (f"{statistics.median(side):.3g} {unit}" for side in zip(*figures, strict=True))
    return name, f"{statistics.median(a / b for a, b in figures):.2f}x", *medians


def start_up(scratch):
    (scratch / "test_nothing.py").write_text("def test_nothing(): pass")
    command = [sys.executable, "-c", START_UP, "test_nothing.py"]
    runs = [subprocess.check_output(command, cwd=scratch, text=True) for _ in range(PAIRS)]
    spent = statistics.median(float(output.split()[-1]) for output in runs)
    return "Added to a pytest run that does not use it", "", f"{spent * 1e3:.2g} ms", ""


def main(scratch):
    os.environ["NPUCOV_CACHE_DIR"] = str(scratch / "cache")
    # An installed package has its bytecode, and so has the peer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    model = scratch / "smolvla"
    model.mkdir()
    for file in (HERE.parent / "sample_models/smolvla_fp8").glob("*.xz"):
        (model / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
    analyze = [Path(sys.executable).with_name("npucov"), "analyze", "--format", "json"]
    peer = [sys.executable, HERE / "peer.py", *model.iterdir()]
    cold = [*analyze, "--no-cache", model]
    small, large = (
        [*analyze, "--no-cache", make_dumps(scratch / f"layers{n}", n)]
        for n in (LAYERS, 10 * LAYERS)
    )
    rows = [
        compared("SmolVLA, cold, against the peer", seconds, cold, peer, "s"),
        compared(
            "SmolVLA, from the cache, against the peer", seconds, [*analyze, model], peer, "s"
        ),
        compared("SmolVLA, peak memory, against the peer", peak_megabytes, cold, peer, "MB", 3),
        compared(f"{10 * LAYERS} layers against {LAYERS}, time", seconds, large, small, "s", 3),
        compared(
            f"{10 * LAYERS} layers against {LAYERS}, peak memory",
            peak_megabytes,
            large,
            small,
            "MB",
            3,
        ),
        start_up(scratch),
    ]
    print(tabulate(rows, ("work", "ratio", "measured", "against"), "github"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
