"""Figures against each other: two printed forms of one op, and the levels of one build."""

import lzma
import re
from collections import defaultdict
from dataclasses import astuple
from functools import cache
from pathlib import Path

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.registry import NO_BYTES
from pytest_npucov.mlir.reading.reader import parse_module, read_module

DATA = Path(__file__).parent / "data"
LEVELS = ("torch", "input", "global-optimization", "flow", "stream")
# The programs that use only some rows of a table.
PARTIAL = {"embedding", "gather", "update", "accumulate"}


@cache
def kernels_by_function(form):
    found = defaultdict(list)
    for kernel in build_graph(read_module(DATA / f"forms/{form}.mlir.xz")).kernels:
        found[kernel.entry].append(kernel)
    return found


def test_the_custom_and_the_generic_form_of_each_op_give_the_same_kernel():
    custom, generic = map(kernels_by_function, ("custom", "generic"))
    assert len({kernel.op for kernels in custom.values() for kernel in kernels}) > 200
    assert custom.keys() == generic.keys()
    for name in custom:
        one, other = ([(k.op, astuple(k.work)) for k in form[name]] for form in (custom, generic))
        assert one == other


@pytest.mark.parametrize("form", ["custom", "generic"])
def test_each_of_those_ops_has_a_cost_and_writes_some_bytes(form):
    kernels = [kernel for own in kernels_by_function(form).values() for kernel in own]
    assert [(k.op, k.uncosted) for k in kernels if k.uncosted or not k.work.written_bytes] == []


def test_a_spelling_in_which_a_rule_finds_nothing_to_write_is_uncosted(graph_of):
    x = "tensor<4xf32>"
    op = f"%r = iree_linalg_ext.gather %a by %i into %a : {x}, tensor<4xi32> -> {x}"
    (kernel,) = graph_of(f"%a: {x}, %i: tensor<4xi32>", op).kernels
    assert (kernel.work.kind, kernel.uncosted) == ("gather", NO_BYTES)


@cache
def text_of(level):
    return lzma.decompress((DATA / f"levels/{level}.mlir.xz").read_bytes()).decode()


@cache
def graph_at(level):
    return build_graph(parse_module(text_of(level)))


def totals(level, figure):
    found = defaultdict(int)
    for kernel in graph_at(level).kernels:
        assert kernel.uncosted is None
        found[kernel.entry] += getattr(kernel.work, figure) * kernel.trips
    return found


@pytest.mark.parametrize("figure", ["gemm_flops", "other_flops"])
@pytest.mark.parametrize("level", LEVELS[1:])
def test_each_level_of_a_build_does_the_same_arithmetic(level, figure):
    assert len(totals("torch", figure)) == 16
    assert totals(level, figure) == totals("torch", figure)


@pytest.mark.parametrize("level", LEVELS[1:])
def test_a_program_of_one_kernel_moves_the_same_bytes_at_each_level(level):
    alone = [*PARTIAL, "transpose"]
    early, late = (totals(each, "bytes") for each in ("torch", level))
    assert {name: late[name] for name in alone} == {name: early[name] for name in alone}


def bound_bytes(dispatch):
    """Add up `ro %resource[%c0 for %c64]` and the like, as the text has them."""
    text = "\n".join(text_of("stream").splitlines()[dispatch.line - 1 :])
    ranges = re.findall(r"\b(ro|wo|rw) %\w+\[%\w+ for %c(\d+)", re.split(r"\n *}", text)[0])
    return sum(int(length) * (2 if access == "rw" else 1) for access, length in ranges)


def test_a_dispatch_moves_all_of_its_bindings_unless_it_uses_a_part():
    dispatches = [each for each in graph_at("stream").all_dispatches if not each.is_command]
    assert any(tensor.tile for each in dispatches for tensor in each.kernels[0].work.inputs)
    for dispatch in dispatches:
        if dispatch.entry in PARTIAL:
            assert 0 < dispatch.bytes < bound_bytes(dispatch) // 10
        elif dispatch.export.endswith("slow_memcpy"):  # it puts an image inside its padding
            assert dispatch.bytes == 2 * dispatch.kernels[0].work.inputs[0].bytes
            assert dispatch.bytes < bound_bytes(dispatch)
        else:
            assert (dispatch.export, dispatch.bytes) == (dispatch.export, bound_bytes(dispatch))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[16, 1]", "[64, 1]", "its 3x1024xf32 would take 262,144 bytes, but is bound to 131,072"),
        ("[16, 1]", "[-9223372036854775808, 1]", "does not tell how many bytes that takes"),
        ("innerTileSizes", "tiles", "does not tell how many bytes that takes"),
    ],
)
def test_bytes_that_the_bindings_do_not_bear_out_are_unknown(old, new, reason):
    text = (DATA / "cases/padded-encoding-bytes.mlir").read_text().replace(old, new, 1)
    dispatches = build_graph(parse_module(text)).all_dispatches
    assert [each.bytes for each in dispatches] == [None, 12_288 + 65_536, None]
    assert reason in dispatches[0].kernels[0].uncosted
