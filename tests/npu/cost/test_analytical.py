"""The cost model against two simulators, and the properties that it must have on any target."""

import csv
import statistics
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.tuning.operation import Operation
from pytest_npucov.tuning.sweep import rank, sweep

FORMULAS = {"softmax": "reduce_max sub exp sum div"}
DEFAULT = load_target("default", Path())
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


def rows(name):
    with (Path(__file__).parent / "data" / name).open() as stream:
        return [
            {k: int(v) if v.isdigit() else v for k, v in row.items()}
            for row in csv.DictReader(stream)
        ]


def test_array_cycles_are_those_of_scale_sim():
    """SCALE-Sim 3.0.0 reports the number of the last cycle, counting from 0."""
    reference = rows("scalesim.csv")
    for row in reference:
        matrix = replace(
            DEFAULT.matrix, rows=row["rows"], cols=row["cols"], dataflow=row["dataflow"]
        )
        target, sizes = replace(DEFAULT, matrix=matrix), (row["m"], row["n"], row["k"])
        best, *_ = rank(sweep(Operation.matmul(*sizes, "bf16"), target, [sizes]), target)
        assert best.compute_cycles == row["compute_cycles"] + 1, row
    assert len(reference) > 50


def torch_source(row):
    """The work of one row as a Torch-MLIR function."""
    kind, m, n, k = row["kind"], row["m"], row["n"], row["k"]
    outer = f"{row['batch']}," if kind == "batch_matmul" else ""
    result = f"!torch.vtensor<[{outer}{m},{n}],bf16>"
    left, right = (
        f"!torch.vtensor<[{outer}{rows},{cols}],f8E4M3FN>" for rows, cols in ((m, k), (k, n))
    )
    if not kind.endswith("matmul"):
        left = right = result
    op, operands = {
        "matmul": ("mm", "%a %b"),
        "batch_matmul": ("bmm", "%a %b"),
        "silu": ("silu", "%a"),
        "softmax": ("softmax.int", "%a %one %none"),
        "elementwise_add": ("add.Tensor", "%a %b %one"),
        "elementwise_sub": ("sub.Tensor", "%a %b %one"),
        "elementwise_mul": ("mul.Tensor", "%a %b"),
        "elementwise_div": ("div.Tensor", "%a %b"),
    }[kind]
    types = {"%a": left, "%b": right, "%one": "!torch.int", "%none": "!torch.none"}
    return f"""func.func @main(%a: {left}, %b: {right}) -> {result} {{
  %one = torch.constant.int 1
  %none = torch.constant.none
  %0 = torch.aten.{op} {", ".join(operands.split())} : {", ".join(map(types.get, operands.split()))} -> {result}
  return %0 : {result}
}}
"""


def test_ee194_is_close_to_its_own_simulator(tmp_path, built_in):
    """The rows are runs of ucb-ee194-tapeout/npu_model at 6c86010."""
    errors, path = [], tmp_path / "kernel.mlir"
    for row in rows("ee194.csv"):
        path.write_text(torch_source(row))
        (timed,) = simulate(build_graph(read_module(path)), built_in("ee194")).kernels
        assert timed.dram_bytes == row["dma_read_bytes"] + row["dma_write_bytes"], row
        errors.append(abs(timed.cycles / row["total_cycles"] - 1))
    stated = f"{statistics.mean(errors):.1%} on average, {max(errors):.1%} at worst"
    assert stated in (Path(__file__).parents[3] / "docs/figures.md").read_text()
    assert statistics.mean(errors) < 0.1


sizes = st.integers(1, 700) | st.sampled_from([1, 4096, 2**33])
rates = st.sampled_from([0.3, 1, 2.5, 16, 100.1, 4096])
layers = st.lists(
    st.tuples(
        st.sampled_from(["matmul", "attention", "elementwise", "softmax", "sort"]),
        sizes,
        st.integers(1, 3),
    ),
    min_size=1,
    max_size=4,
)
models = st.tuples(st.integers(1, 3), sizes, sizes, st.sampled_from(["bf16", "f32", "i8"]), layers)
targets = st.builds(
    replace,
    st.just(DEFAULT),
    matrix=st.builds(
        replace,
        st.just(DEFAULT.matrix),
        count=st.integers(1, 5),
        rows=st.sampled_from([4, 50, 128]),
        cols=st.sampled_from([8, 64]),
        dataflow=st.sampled_from(["ws", "os", "is"]),
    ),
    memory=st.builds(
        replace,
        st.just(DEFAULT.memory),
        on_chip_bytes=st.sampled_from([1, 2**12, 2**16, 2**19, 2**22]),
        on_chip_bytes_per_cycle=rates,
        dram_gb_per_s=rates,
    ),
    dma=st.builds(replace, st.just(DEFAULT.dma), overlap=st.booleans()),
)


def build(net, model):
    batch, m, k, dtype, layers = model
    x = net.input(batch, m, k, dtype=dtype)
    for number, (kind, size, trips) in enumerate(layers):
        place = {"trips": trips, "layer": f"layer{number % 2}"}
        if kind == "matmul":
            x = net.matmul(x, size, **place)
        elif kind == "attention":
            x = net.attention(
                x, *(net.input(batch, size, x.tensor.shape[-1], dtype=dtype) for _ in "kv"), **place
            )
        else:
            x = net.map(kind, FORMULAS.get(kind, "add"), x, **place)
    return net.graph


@seeded
@given(models, targets)
def test_no_kernel_is_faster_than_the_roofline(new_net, model, target):
    matrix = target.matrix
    unfused = replace(target, vector=replace(target.vector, fuse=False))
    for timed in simulate(build(new_net(), model), unfused).kernels:
        work, trips = timed.placed.kernel.work, timed.placed.kernel.trips
        rate = Fraction(matrix.rate.get(work.dtype, matrix.rate["other"]))
        compute = work.gemm_flops / (2 * matrix.count * matrix.rows * matrix.cols * rate)
        memory = work.bytes / Fraction(str(target.memory.dram_gb_per_s))  # a cycle is a nanosecond
        assert not timed.placed.on_npu or timed.cycles >= trips * max(compute, memory)
        assert 0 <= timed.utilisation <= 1


@seeded
@given(
    models,
    targets,
    st.sampled_from(["on_chip_bytes", "on_chip_bytes_per_cycle", "dram_gb_per_s"]),
    st.integers(2, 9),
)
def test_more_memory_or_bandwidth_is_never_slower(new_net, model, target, figure, factor):
    graph = build(new_net(), model)
    memory = replace(target.memory, **{figure: getattr(target.memory, figure) * factor})
    assert simulate(graph, replace(target, memory=memory)).cycles <= simulate(graph, target).cycles


@seeded
@given(models, targets)
def test_the_parts_sum_to_the_total(new_net, model, target):
    profile = Profile(simulate(build(new_net(), model), target))
    assert type(profile.simulation.cycles) is int
    assert (
        sum(profile.within(layer).cycles for layer in profile.by_layer())
        == profile.simulation.cycles
    )
    assert sum(profile.cycles_by_bound().values()) == profile.cycles
    for parts in (profile.by_layer(), profile.by_kind(), profile.by_group()):
        assert sum(part.latency_ms for part in parts.values()) == pytest.approx(profile.latency_ms)
        assert sum(part.energy_mj for part in parts.values()) == pytest.approx(profile.energy_mj)
        assert sum(part.total_ops for part in parts.values()) == profile.throughput.ops
