from pathlib import Path

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module, read_module


@pytest.fixture
def graph_of():
    """The graph of some ops, in a function with these arguments."""

    def build(arguments, body, *, beside="", **options):
        text = f"func.func @main({arguments}) {{\n{body}\nreturn\n}}\n{beside}"
        return build_graph(parse_module(text), **options)

    return build


@pytest.fixture
def dump():
    def build(name, **options):
        return build_graph(read_module(Path(__file__).parent / f"data/{name}.mlir.xz"), **options)

    return build


@pytest.fixture
def flops():
    """The GEMM FLOPs of one call, or None if anything is uncosted."""

    def total(graph):
        if any(kernel.uncosted for kernel in graph.kernels):
            return None
        return sum(k.work.gemm_flops * k.trips for k in graph.kernels if not k.load_time)

    return total
