"""Devices and transfers. The rules before `stream` were checked against what IREE 3.14 assigns."""

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module, read_module

T = "tensor<4xf32>"


@pytest.mark.parametrize("phase", "14567")
def test_each_level_has_the_devices_and_the_transfers(compiled, phase):
    (path,) = compiled("devices").glob(f"m.{phase}.*")
    graph = build_graph(read_module(path))
    assert [(k.work.kind, k.device) for k in graph.kernels] == [
        ("matmul", device) for device in ("npu", "cpu", "npu")
    ]
    assert all(each.device == each.kernels[0].device for each in graph.all_dispatches)
    assert [(t.source, t.destination, t.bytes, t.buffer.producer) for t in graph.transfers] == [
        ("npu", "cpu", 64 * 64 * 4, graph.kernels[0]),
        ("cpu", "npu", 64 * 64 * 4, graph.kernels[1]),
    ]
    assert sorted(graph.devices) == ([] if phase == "1" else ["cpu", "npu"])


def placed(body):
    text = f"""module attributes {{stream.affinity.default = #hal.device.affinity<@cpu>}} {{
      util.global private @w = #flow.parameter.named<"m"::"fc.weight"> : {T}
      util.func public @main(%x: {T}) {{
        %w = util.global.load @w : {T}
        {body}
        util.return
      }}
    }}"""
    graph = build_graph(parse_module(text))
    return [k.device for k in graph.kernels], [
        (t.source, t.destination, t.trips) for t in graph.transfers
    ]


def to(device, result, source):
    return f"{result} = flow.tensor.transfer {source} : {T} to #hal.device.affinity<@{device}>\n"


def add(left, right, attributes=""):
    return f"%sum = arith.addf {left}, {right} {attributes} : {T}\n"


LOOP = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c5 = arith.constant 5 : index
scf.for %i = %c0 to %c5 step %c1 {\n"""


@pytest.mark.parametrize(
    ("body", "devices", "transfers"),
    [
        (add("%x", "%w"), ["cpu"], []),
        (to("cpu", "%y", "%x") + add("%y", "%w"), ["cpu"], []),
        (to("npu", "%y", "%x") + add("%w", "%y"), ["npu"], [("cpu", "npu", 1)]),
        (to("npu", "%y", "%w") + add("%y", "%y"), ["npu"], []),
        (add("%x", "%w", "{stream.affinity = #hal.device.affinity<@npu>}"), ["npu"], []),
        (
            f"%y = flow.tensor.barrier %x : {T} on #hal.device.affinity<@npu>\n" + add("%y", "%w"),
            ["npu"],
            [],
        ),
        (
            f"%v = math.exp %w : {T}\n" + to("npu", "%y", "%x") + add("%v", "%y"),
            ["npu", "npu"],
            [("cpu", "npu", 1)],
        ),
        (LOOP + to("npu", "%y", "%x") + "}", [], [("cpu", "npu", 5)]),
    ],
    ids=["default", "already there", "operand", "weight", "attribute", "barrier", "reader", "loop"],
)
def test_an_op_runs_where_iree_would_put_it(body, devices, transfers):
    assert placed(body) == (devices, transfers)


def test_a_copy_that_the_destination_fetches_is_a_transfer():
    text = """util.func public @main(%view: !hal.buffer_view) {
      %c0 = arith.constant 0 : index
      %n = arith.constant 16 : index
      %x = stream.tensor.import on(#hal.device.affinity<@npu>) %view : !hal.buffer_view -> tensor<4xf32> in !stream.resource<external>{%n}
      %r, %t = stream.resource.alloca uninitialized : !stream.resource<transient>{%n} => !stream.timepoint
      %done = stream.cmd.execute on(#hal.device.affinity<@cpu>) with(%x as %a: !stream.resource<external>{%n}, %r as %b: !stream.resource<transient>{%n}) {
        stream.cmd.invalidate from(#hal.device.affinity<@npu>) %a[%c0 for %n] : !stream.resource<external>{%n}
        stream.cmd.copy %a[%c0], %b[%c0], %n : !stream.resource<external>{%n} -> !stream.resource<transient>{%n}
      } => !stream.timepoint
      util.return
    }"""
    graph = build_graph(parse_module(text))
    assert [(t.source, t.destination, t.bytes) for t in graph.transfers] == [("npu", "cpu", 16)]
    assert graph.kernels == []
