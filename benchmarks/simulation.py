"""Placing and simulating the SmolVLA sample, against the peer's parse of the same dump."""

import lzma
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_npucov import load_model, load_target
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.support.speed import collector_paused

HERE = Path(__file__).parent
SAMPLE = HERE.parent / "sample_models/smolvla_fp8"
RUNS = 5


def simulation_seconds(graph, target):
    start = time.process_time()
    with collector_paused():  # as in a model's own simulation
        simulate(graph, target)
    return time.process_time() - start


def peer_seconds(dump):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, HERE / "peer.py", dump], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    graph, target = load_model(SAMPLE).graph("stream"), load_target("default")
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch, "stream.mlir")
        dump.write_bytes(lzma.decompress(next(SAMPLE.glob("*stream*")).read_bytes()))
        peer = statistics.median(peer_seconds(dump) for _ in range(RUNS))
    own = statistics.median(simulation_seconds(graph, target) for _ in range(RUNS))
    print(f"{own:.3f} s of CPU time against {peer:.3f} s: {own / peer:.2f}x")
