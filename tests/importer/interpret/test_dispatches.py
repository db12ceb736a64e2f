"""Dispatches, commands and memory. Expected bytes are worked out from data/step.mlir."""

import json

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module, read_module

ROW, PRODUCT = 64 * 4, 8 * 32 * 4
DISPATCHES = [
    (["embedding"], 8 * ROW + 8 * 4, 8 * ROW),
    (["matmul", "elementwise"], 8 * ROW + 64 * 32 * 4, PRODUCT),
    (["scatter"], PRODUCT + 8 * 4, PRODUCT),
    (["elementwise"], 26 * 32 * 4, 26 * 32 * 4),
    (["slice"], PRODUCT // 2, PRODUCT // 2),
]
COMMANDS = [
    (["fill"], 0, 26 * 32 * 4),
    (["insert"], PRODUCT, PRODUCT),
    (["insert"], 2 * PRODUCT, 2 * PRODUCT),
]
LEVELS = ["dispatch-creation", "flow", "tensor", "async", "stream", "unbound", "old"]
TENSOR = "!flow.dispatch.tensor"


def boundaries(graph, is_command=False):
    return sorted(
        ([k.work.kind for k in each.kernels], sum(each.reads.values()), sum(each.writes.values()))
        for each in graph.all_dispatches
        if each.is_command == is_command and not each.load_time
    )


@pytest.fixture
def step(compiled):
    return lambda level: build_graph(read_module(compiled("step") / f"{level}.mlir"))


@pytest.mark.parametrize("level", LEVELS)
def test_a_dispatch_has_the_bytes_that_cross_its_boundary(step, level):
    graph = step(level)
    assert boundaries(graph) == sorted(DISPATCHES)
    assert graph.is_dispatched
    assert graph.dispatches == {"main": 5}
    assert all(kernel in kernel.dispatch.kernels for kernel in graph.kernels)
    assert sum(len(each.kernels) for each in graph.all_dispatches) == len(graph.kernels)


@pytest.mark.parametrize("level", [level for level in LEVELS if level != "tensor"])
def test_copies_and_fills_are_commands(step, level):
    assert boundaries(step(level), is_command=True) == COMMANDS


@pytest.mark.parametrize("level", LEVELS)
def test_weights_and_state_keep_their_names_and_types(step, level):
    graph = step(level)
    assert {weight.name: str(weight.tensor) for weight in graph.weights} == {
        "embed.weight": "1000x64xf32",
        "proj.weight": "64x32xf32",
    }
    assert [(b.name, b.role, b.tensor.bytes) for b in graph.state] == [
        ("cache", "state", 4096 * 32 * 4)
    ]
    read = {buffer for kernel in graph.kernels for buffer in kernel.inputs}
    assert all(buffer.producer for buffer in read if buffer.role == "computed")


@pytest.mark.parametrize("level", LEVELS[:4])
def test_transient_memory_is_unknown_before_it_is_allocated(step, level):
    assert step(level).transient_bytes is None


@pytest.mark.parametrize("name", ["small_cnn", "tiny_decoder"])
def test_a_sample_has_the_dispatches_and_the_memory_that_mlir_counts(name, repository):
    folder = repository / "sample_models" / name
    truth = json.loads((folder / "truth.json").read_text())
    stream, earlier = (
        build_graph(read_module(folder / truth["levels"][level]["file"]))
        for level in ("stream", "global-opt")
    )
    assert stream.dispatches == {"main": truth["dispatches"]}
    assert stream.transient_bytes == truth["transient_bytes"]
    assert sorted((w.name, w.tensor.bytes) for w in stream.weights if w.name) == sorted(
        (w.name, w.tensor.bytes) for w in earlier.weights if w.name
    )


def test_flow_and_stream_agree_on_every_dispatch_of_a_real_model(dump):
    assert boundaries(dump("llama.flow")) == boundaries(dump("llama.stream"))


def allocating(body, **options):
    text = f"""util.func public @main(%view: !hal.buffer_view, %flag: i1) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c64 = arith.constant 64 : index
      %rows = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %size = arith.muli %rows, %c64 : index
      %x = stream.tensor.import %view : !hal.buffer_view -> tensor<?x16xf32>{{%rows}} in !stream.resource<external>{{%size}}
      {body}
      util.return
    }}"""
    return build_graph(parse_module(text), **options).transient_bytes


def alloca(size, lifetime="transient"):
    return f"%r, %t = stream.resource.alloca uninitialized : !stream.resource<{lifetime}>{{{size}}} => !stream.timepoint"


@pytest.mark.parametrize(
    ("body", "shapes", "expected"),
    [
        ("", [], 0),
        (alloca("%c64", "external"), [], 0),
        (alloca("%size"), [(5, 16)], 5 * 64),
        (alloca("%size"), [], None),
        (f"scf.for %i = %c0 to %c3 step %c1 {{\n{alloca('%c64')}\n}}", [], 3 * 64),
        (f"scf.for %i = %c0 to %rows step %c1 {{\n{alloca('%c64')}\n}}", [], None),
        (f"scf.if %flag {{\n{alloca('%c64')}\n}}", [], None),
    ],
)
def test_transient_memory_is_the_sum_of_a_calls_allocations_or_unknown(body, shapes, expected):
    assert allocating(body, input_shapes=shapes) == expected


def dispatch_of(body, arguments="%a, %b", results="tensor<8x8xf32>", access="writeonly"):
    """One dispatch of `%in`, `%other` and `%out`, each 8x8 floats."""
    whole = "tensor<8x8xf32>"
    text = f"""func.func @main(%a: {whole}, %b: {whole}, %c: {whole}) {{
      %r = flow.dispatch.workgroups({arguments}) : ({whole}, {whole}) -> {results} =
          (%in: {TENSOR}<readonly:{whole}>, %other: {TENSOR}<readonly:{whole}>, %out: {TENSOR}<{access}:{whole}>) {{
        {body}
        flow.return
      }}
      return %r : {whole}
    }}"""
    (dispatch,) = build_graph(parse_module(text)).all_dispatches
    return dispatch


def load(name, port, row=0, rows=8):
    return (
        f"{name} = flow.dispatch.tensor.load {port}, offsets = [{row}, 0], sizes = [{rows}, 8],"
        f" strides = [1, 1] : {TENSOR}<readonly:tensor<8x8xf32>> -> tensor<{rows}x8xf32>\n"
    )


def store(name, rows=8):
    return (
        f"flow.dispatch.tensor.store {name}, %out, offsets = [0, 0], sizes = [{rows}, 8],"
        f" strides = [1, 1] : tensor<{rows}x8xf32> -> {TENSOR}<writeonly:tensor<8x8xf32>>\n"
    )


def add(rows=8):
    return f"%z = arith.addf %x, %y : tensor<{rows}x8xf32>\n"


SCATTER = """%at = arith.constant dense<[[3]]> : tensor<1x1xi32>
    %z = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%x, %at : tensor<1x8xf32>, tensor<1x1xi32>) outs(%y : tensor<8x8xf32>) {
    ^bb0(%new: f32, %old: f32):
      iree_linalg_ext.yield %new : f32
    } -> tensor<8x8xf32>
"""
TIED = {"arguments": "%a, %b, %c", "results": "%c", "access": "readwrite"}


@pytest.mark.parametrize(
    ("body", "options", "rows_read", "rows_written"),
    [
        (load("%x", "%in") + load("%y", "%other") + add() + store("%z"), {}, 16, 8),
        (load("%x", "%in") + load("%y", "%in") + add() + store("%z"), {}, 8, 8),
        (
            load("%x", "%in") + load("%y", "%other") + add() + store("%z"),
            {"arguments": "%a, %a"},
            8,
            8,
        ),
        (load("%x", "%in", 0, 2) + load("%y", "%in", 2, 2) + add(2) + store("%z", 2), TIED, 4, 2),
        (load("%x", "%in", 0, 2) + load("%y", "%in", 0, 2) + add(2) + store("%z", 2), TIED, 2, 2),
        (load("%x", "%in") + load("%y", "%other") + store("%x"), {}, 8, 8),
        (load("%x", "%in", 0, 1) + load("%y", "%out") + SCATTER + store("%z"), TIED, 1, 1),
        (load("%x", "%in", 0, 1) + load("%y", "%other") + SCATTER + store("%z"), {}, 9, 8),
    ],
    ids=[
        "two tensors",
        "loaded twice",
        "passed twice",
        "two slices",
        "one slice twice",
        "loaded and unused",
        "scatter in place",
        "scatter into a copy",
    ],
)
def test_each_byte_crosses_the_boundary_once(body, options, rows_read, rows_written):
    dispatch = dispatch_of(body, **options)
    assert sum(dispatch.reads.values()) == rows_read * 32
    assert sum(dispatch.writes.values()) == rows_written * 32


def test_storing_a_part_costs_nothing_unless_it_is_all_that_the_dispatch_does():
    fused = dispatch_of(
        load("%x", "%in", 0, 2) + load("%y", "%in", 2, 2) + add(2) + store("%z", 2), **TIED
    )
    assert [(k.work.kind, k.work.bytes) for k in fused.kernels] == [
        ("elementwise", 192),
        ("insert", 0),
    ]
    (alone,) = dispatch_of(load("%x", "%in", 0, 2) + store("%x", 2), **TIED).kernels
    assert (alone.work.kind, alone.work.bytes) == ("insert", 128)


def test_a_fill_that_a_dispatch_stores_is_kept():
    fill = """%one = arith.constant 1.0 : f32
    %e = tensor.empty() : tensor<8x8xf32>
    %z = linalg.fill ins(%one : f32) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>\n"""
    dispatch = dispatch_of(fill + store("%z"))
    assert ([kernel.work.kind for kernel in dispatch.kernels], dispatch.bytes) == (["fill"], 256)


def test_what_an_earlier_tensor_left_in_transient_memory_is_no_input():
    def executable(name, access, rows):
        return f"""stream.executable private @{name} {{
          builtin.module {{
            func.func @{name}(%from: !stream.binding, %to: !stream.binding) {{
              %c0 = arith.constant 0 : index
              %in = stream.binding.subspan %from[%c0] : !stream.binding -> {TENSOR}<readonly:tensor<8x8xf32>>
              %out = stream.binding.subspan %to[%c0] : !stream.binding -> {TENSOR}<{access}:tensor<8x8xf32>>
              {load("%x", "%in", 0, rows)}{store("%x", rows)}
              return
            }}
          }}
        }}\n"""

    launches = "\n".join(
        f"stream.cmd.dispatch @{name}::@{name} {{\n ro {a}[%c0 for %n] : !stream.resource<*>{{%n}},\n rw {b}[%c0 for %n] : !stream.resource<*>{{%n}}\n}}"
        for name, a, b in [("all", "%x", "%r"), ("all", "%r", "%x"), *[("part", "%x", "%r")] * 2]
    )
    text = f"""{executable("all", "writeonly", 8)}{executable("part", "readwrite", 4)}
    util.func public @main(%view: !hal.buffer_view) {{
      %c0 = arith.constant 0 : index
      %n = arith.constant 256 : index
      %x = stream.tensor.import %view : !hal.buffer_view -> tensor<8x8xf32> in !stream.resource<external>{{%n}}
      {alloca("%n")}
      {launches}
      util.return
    }}"""
    _, back, first, second = build_graph(parse_module(text)).kernels
    assert [buffer.producer for buffer in first.inputs] == [back]
    assert [buffer.producer for buffer in second.inputs] == [back, first]


def test_a_level_with_work_outside_dispatches_is_not_dispatched(compiled):
    graph = build_graph(read_module(compiled("external") / "m.4.global-optimization.mlir"))
    assert (graph.dispatches, graph.is_dispatched) == ({"main": 1}, False)


def test_an_offset_past_two_gigabytes_is_followed():
    text = f"""stream.executable private @move {{
      builtin.module {{
        func.func @move(%memory: !stream.binding, %a: i32, %b: i32) {{
          %from = arith.index_castui %a : i32 to index
          %to = arith.index_castui %b : i32 to index
          %in = stream.binding.subspan %memory[%from] : !stream.binding -> {TENSOR}<readonly:tensor<8x8xf32>>
          %out = stream.binding.subspan %memory[%to] : !stream.binding -> {TENSOR}<writeonly:tensor<8x8xf32>>
          {load("%x", "%in")}{store("%x")}
          return
        }}
      }}
    }}
    util.func public @main() {{
      %c0 = arith.constant 0 : index
      %low = arith.constant 0 : i32
      %high = arith.constant -1073741824 : i32
      %at = arith.constant 3221225472 : index
      %n = arith.constant 256 : index
      %size = arith.constant 4294967296 : index
      {alloca("%size")}
      stream.cmd.dispatch @move::@move(%low, %high : i32, i32) {{
        rw %r[%c0 for %size] : !stream.resource<transient>{{%size}}
      }}
      stream.cmd.copy %r[%at], %r[%c0], %n : !stream.resource<transient>{{%size}} -> !stream.resource<transient>{{%size}}
      util.return
    }}"""
    moved, copied = build_graph(parse_module(text)).kernels
    assert copied.inputs == moved.outputs


def test_a_constant_inside_a_dispatch_is_read_like_one_that_is_passed_to_it():
    row, rows = "tensor<8xf32>", "tensor<8x8xf32>"
    body = f"""%bias = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : {row}
      %e = tensor.empty() : {rows}
      %y = linalg.broadcast ins(%bias : {row}) outs(%e : {rows}) dimensions = [0]
      {store("%y")}"""
    assert sum(dispatch_of(body).reads.values()) == 8 * 4


def copied_after(*commands):
    """The positions of the commands whose results a last copy of the first 64 bytes reads."""
    memory = "!stream.resource<transient>{%c256}"
    lines = {
        "fill": "stream.cmd.fill %zero, %r[%c{} for %c{}] : i8 -> MEMORY",
        "copy": "stream.cmd.copy %r[%c{}], %r[%c{}], %c{} : MEMORY -> MEMORY",
    }
    body = [lines[kind].format(*numbers) for kind, *numbers in (*commands, ("copy", 0, 128, 64))]
    constants = [f"%c{n} = arith.constant {n} : index" for n in (0, 16, 48, 64, 128, 192, 256)]
    head = ["util.func public @main() {", "%zero = arith.constant 0 : i8", *constants]
    text = "\n".join([*head, alloca("%c256"), *body, "util.return", "}"])
    *earlier, last = build_graph(parse_module(text.replace("MEMORY", memory))).kernels
    assert last.work.read_bytes == (16, 48)
    return [earlier.index(each.producer) if each.producer else None for each in last.inputs]


def test_a_copy_does_not_read_the_remains_of_a_buffer_whose_space_is_used_again():
    assert copied_after(("fill", 0, 64), ("copy", 0, 192, 64), ("fill", 0, 16)) == [2, None]


def test_a_copy_reads_a_buffer_that_is_updated_in_part_or_was_read_before():
    assert copied_after(("fill", 0, 64), ("fill", 0, 16)) == [1, 0]
    assert copied_after(("fill", 16, 48), ("copy", 16, 192, 48), ("fill", 0, 16)) == [2, 0]
