"""Time and peak memory as ratios within one run: `python benchmarks/speed.py`.

It needs Linux and the `iree` extra. Runs alternate with their peer's, so that both see the same
load, and each ratio is the median of such pairs. The model is the SmolVLA sample, with the dump of
its flow phase that lies beside this script.
"""

import lzma
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate
from transformer import make_dumps

HERE = Path(__file__).resolve().parent
PAIRS = 9
LAYERS = 60
PYTEST = [Path(sys.executable).with_name("pytest"), "--npucov"]
ANALYZE = [Path(sys.executable).with_name("npucov"), "analyze", "--no-config", "--format", "json"]
CONFIG = """
levels = ["torch", "input", "global-opt", "flow", "stream"]
models.smolvla.path = "five"
"""
FIXTURES = """
def test_fixtures(op_census, layer_decomposition, npu_coverage, npu_profile):
    assert op_census["input"]["linalg.generic"] and layer_decomposition.of_family("mlp").kernels
    assert npu_coverage.percent and npu_profile.latency_ms
"""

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
    """Of the process and all its descendants together, with each shared page counted once."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):  # a process may end while it is being read
                peak = max(peak, sum(map(_proportional_kilobytes, _family(process.pid))))
            time.sleep(0.002)
    return peak / 1024


def _family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in _family(child))]


def _proportional_kilobytes(pid):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def compared(name, measure, ours, theirs, before=lambda: None, pairs=PAIRS):
    """Return a row of the table. `before` runs ahead of each of our runs, and is not measured."""
    seconds(ours)  # fills the page cache, and npucov's where it is used
    figures, unit = [], "MB" if measure is peak_megabytes else "s"
    for _ in range(pairs):
        before()
        figures.append((measure(ours), measure(theirs)))
    medians = (f"{statistics.median(side):.3g} {unit}" for side in zip(*figures, strict=True))
    return name, f"{statistics.median(a / b for a, b in figures):.2f}x", *medians


def start_up(scratch):
    (scratch / "test_nothing.py").write_text("def test_nothing(): pass")
    command = [sys.executable, "-c", START_UP, "test_nothing.py"]
    runs = [subprocess.check_output(command, cwd=scratch, text=True) for _ in range(PAIRS)]
    spent = statistics.median(float(output.split()[-1]) for output in runs)
    return "Added to a pytest run that does not use it", "", f"{spent * 1e3:.2g} ms", ""


def make_project(scratch):
    """Make `scratch` a project that guards SmolVLA's five levels, and work in it."""
    os.chdir(scratch)
    os.environ["NPUCOV_CACHE_DIR"] = str(scratch / "cache")
    # An installed package has its bytecode, and so has the peer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for folder in ("five", "three"):
        Path(folder).mkdir()
    for file in [*(HERE.parent / "sample_models/smolvla_fp8").glob("*.xz"), *HERE.glob("*.xz")]:
        Path("five", file.stem).write_bytes(lzma.decompress(file.read_bytes()))
        if not file.stem.endswith(("flow.mlir", "stream.mlir")):
            shutil.copy(Path("five", file.stem), "three")
    Path("npucov.toml").write_text(CONFIG)
    Path("test_fixtures.py").write_text(FIXTURES)
    seconds([*PYTEST, "--npucov-update"])


def empty_cache():
    shutil.rmtree("cache", ignore_errors=True)


def change_a_dump():
    """The cache goes by content, so a comment is enough. Stream is the slowest level."""
    with Path("five/module.7.stream.mlir").open("a") as file:
        file.write("// another build\n")


def main(scratch):
    make_project(scratch)
    five, three = (
        [sys.executable, HERE / "peer.py", *Path(n).iterdir()] for n in ("five", "three")
    )
    checks, cold = [*PYTEST, "npucov.toml"], [*ANALYZE, "--no-cache", "three"]
    small, large = (
        [*ANALYZE, "--no-cache", make_dumps(scratch / f"layers{n}", n)]
        for n in (LAYERS, 10 * LAYERS)
    )
    growth = f"{10 * LAYERS} layers against {LAYERS}"
    rows = [
        compared("Cold `pytest --npucov`, five levels", seconds, checks, five, empty_cache),
        compared("The same when one dump changed", seconds, checks, five, change_a_dump),
        compared("Nothing changed", seconds, checks, five),
        compared("Nothing changed, with a test that uses the fixtures", seconds, PYTEST, five),
        compared("Peak memory of the cold run", peak_megabytes, checks, five, empty_cache, 3),
        compared("Cold `npucov analyze`, three levels", seconds, cold, three),
        compared("The same from the cache", seconds, [*ANALYZE, "three"], three),
        compared(f"{growth}, time", seconds, large, small, pairs=3),
        compared(f"{growth}, peak memory", peak_megabytes, large, small, pairs=3),
        start_up(scratch),
    ]
    print(tabulate(rows, ("work", "ratio", "measured", "against"), "github"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
