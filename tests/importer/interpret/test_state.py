"""State, updates in place, and the names of composites."""

import pytest

from pytest_npucov import load_model
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module

T = "tensor<4x4xf32>"
PROGRAM = f"""
util.global private mutable @layers.0.cache = dense_resource<cache> : {T}
util.global private mutable @layers.1.table : {T}
util.global private mutable @layers.2.weight = dense_resource<weight> : {T}
util.func private @prepare() {{
  %weight = util.global.load @layers.2.weight : {T}
  %table = math.exp %weight : {T}
  util.global.store %table, @layers.1.table : {T}
  util.return
}}
util.initializer {{
  util.call @prepare() : () -> ()
  util.return
}}
util.func public @write(%x: {T}) {{
  %table = util.global.load @layers.1.table : {T}
  %new = arith.addf %x, %table : {T}
  util.global.store %new, @layers.0.cache : {T}
  util.return
}}
util.func public @read(%x: {T}) -> {T} {{
  %cache = util.global.load @layers.0.cache : {T}
  %y = arith.mulf %x, %cache : {T}
  util.return %y : {T}
}}
"""


@pytest.mark.parametrize("entry", [None, "read", "write"])
def test_a_global_is_state_if_any_call_writes_it(entry):
    graph = build_graph(parse_module(PROGRAM), entry=entry)
    assert [(buffer.name, buffer.tensor.bytes) for buffer in graph.state] == [
        ("layers.0.cache", 64)
    ]
    assert [weight.name for weight in graph.weights] == ["layers.2.weight"]


def test_each_call_starts_from_the_state_and_not_from_another_entry_points_work():
    graph = build_graph(parse_module(PROGRAM))
    assert graph.kernels[-1].inputs[1] is graph.state[0]


def test_state_names_no_layer(tmp_path):
    (tmp_path / "module.1.input.mlir").write_text(PROGRAM)
    assert not any("layers.0" in k.layer for k in load_model(tmp_path).graph().kernels)


def test_an_update_takes_the_same_time_whatever_the_size_of_the_cache(tmp_path):
    def latency(rows, target):
        cache = f"tensor<{rows}x64xf16>"
        path = tmp_path / f"{rows}.mlir"
        path.write_text(f"""func.func @main(%cache: {cache}, %row: tensor<1x64xf16>, %at: tensor<1xi32>) -> {cache} {{
          %new = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%row, %at : tensor<1x64xf16>, tensor<1xi32>) outs(%cache : {cache}) {{
          ^bb0(%a: f16, %b: f16):
            iree_linalg_ext.yield %a : f16
          }} -> {cache}
          return %new : {cache}
        }}""")
        return load_model(path, target).profile().latency_ms

    (tmp_path / "all.toml").write_text('[[kernel]]\nkind = "scatter"\n')
    for target in ("default", str(tmp_path / "all.toml")):
        assert latency(1 << 16, target) == latency(16, target) > 0


@pytest.mark.parametrize(
    "call",
    [
        f'stablehlo.composite "acme.outer" %x {{decomposition = @outer}} : ({T}) -> {T}',
        f'"stablehlo.composite"(%x) <{{decomposition = @outer, name = "acme.outer"}}> : ({T}) -> {T}',
    ],
)
def test_a_kernel_knows_the_outermost_composite_around_it(call):
    text = f"""func.func private @inner(%x: {T}) -> {T} {{
      %y = stablehlo.tanh %x : {T}
      return %y : {T}
    }}
    func.func private @outer(%x: {T}) -> {T} {{
      %y = stablehlo.composite "acme.inner" %x {{decomposition = @inner}} : ({T}) -> {T}
      return %y : {T}
    }}
    func.func @main(%x: {T}) -> {T} {{
      %y = {call}
      %z = stablehlo.negate %y : {T}
      return %z : {T}
    }}"""
    assert [k.wrapper for k in build_graph(parse_module(text)).kernels] == ["acme.outer", ""]
