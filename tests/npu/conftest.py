import itertools
import math
from pathlib import Path

import pytest

from pytest_npucov.kernels.graph import Buffer, Graph, Kernel
from pytest_npucov.kernels.work import Gemm, Step, Tensor, Work
from pytest_npucov.npu.target import load_target

# Round figures, so that expected cycles can be worked out by hand. A cycle is a microsecond.
TOY = """
launch_cycles = 10
[[kernel]]
kind = ["matmul", "attention", "elementwise", "reduction"]
dtypes = ["bf16"]
[matrix]
count = 1
rows = 8
cols = 8
dataflow = "ws"
rate = { bf16 = 1 }
[vector]
lanes = 8
lane_bits = 16
fuse = true
cycles = { other = 1, div = 1, transcendental = 4 }
[memory]
on_chip_bytes = 100_000
on_chip_bytes_per_cycle = 16
dram_bytes = 1_000_000
dram_bytes_per_cycle = 4
[dma]
setup_cycles = 1
overlap = false
[host]
overhead_us = 100
gb_per_s = 0.001
watts = 10
gemm_gflops = { other = 0.001 }
elements_per_ns = { activation = 0.001, arithmetic = 0.001, softmax = 0.001, other = 0.001 }
[link]
latency_us = 50
gb_per_s = 0.002
[power]
slow = { mhz = 0.5, watts = 1 }
fast = { mhz = 1, watts = 2 }
"""


class Net:
    """Builds a graph by hand. Each method adds a kernel and returns its result."""

    def __init__(self):
        self.graph = Graph()

    @property
    def last(self):
        return self.graph.kernels[-1]

    def input(self, *shape, dtype="bf16", role="input"):
        return Buffer(Tensor(shape, dtype), role)

    def add(self, kind, inputs, result, work=None, **place):
        work = {"dtype": inputs[0].tensor.dtype} | (work or {})
        work = Work(kind, tuple(buffer.tensor for buffer in inputs), (result,), **work)
        output = Buffer(result, "computed")
        line = len(self.graph.kernels) + 1
        output.producer = Kernel(work, f"test.{kind}", line, tuple(inputs), (output,), **place)
        self.graph.kernels.append(output.producer)
        self.graph.outputs = [output]
        return output

    def matmul(self, x, n, weights=None, result=None, **place):
        *outer, m, k = x.tensor.shape
        w = self.input(*outer, k, n, dtype=weights or x.tensor.dtype, role="weight")
        work = {"gemms": (Gemm(math.prod(outer), m, n, k),), "accumulator": "f32"}
        kind = "batch_matmul" if outer else "matmul"
        return self.add(
            kind, [x, w], Tensor((*outer, m, n), result or x.tensor.dtype), work, **place
        )

    def attention(self, q, k, v, **place):
        (heads, m, d), n = q.tensor.shape, k.tensor.shape[1]
        work = {"gemms": (Gemm(heads, m, n, d), Gemm(heads, m, d, n)), "accumulator": "f32"}
        return self.add("attention", [q, k, v], q.tensor, work, **place)

    def map(self, kind, steps, *inputs, **place):
        x = inputs[0].tensor
        formula = tuple(Step(op, runs=x.elements) for op in steps.split())
        reduced = x.shape[-1] if "sum" in steps else 1
        return self.add(kind, inputs, x, {"formula": formula, "reduced": reduced}, **place)

    def compose(self, kind, count):
        """Make one composite of the last `count` kernels."""
        parts = tuple(self.graph.kernels[-count:])
        inner = {buffer for part in parts for buffer in part.outputs}
        inputs = tuple(dict.fromkeys(b for part in parts for b in part.inputs if b not in inner))
        work = Work(
            kind,
            tuple(buffer.tensor for buffer in inputs),
            parts[-1].work.outputs,
            inputs[0].tensor.dtype,
            gemms=tuple(gemm for part in parts for gemm in part.work.gemms),
            formula=tuple(step for part in parts for step in part.work.formula),
        )
        self.graph.kernels[-count:] = [
            Kernel(work, kind, parts[0].line, inputs, parts[-1].outputs, parts=parts)
        ]


@pytest.fixture(scope="session")
def new_net():
    return Net


@pytest.fixture
def net():
    return Net()


@pytest.fixture(scope="session")
def target_of(tmp_path_factory):
    """Loads TOML text as a target; it may extend "toy.toml"."""
    folder, numbers = tmp_path_factory.mktemp("targets"), itertools.count()
    (folder / "toy.toml").write_text(TOY)

    def load(text, kinds=()):
        name = f"npu{next(numbers)}.toml"
        (folder / name).write_text(text)
        return load_target(name, folder, kinds)

    return load


@pytest.fixture(scope="session")
def toy_with(target_of):
    return lambda text: target_of(f'extends = "toy.toml"\n{text}')


@pytest.fixture(scope="session")
def toy(toy_with):
    return toy_with("")


@pytest.fixture(scope="session")
def built_in():
    return lambda name: load_target(name, Path())
