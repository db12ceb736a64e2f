"""Figures against each other: two printed forms of one op, and the levels of one build."""

from collections import defaultdict
from dataclasses import astuple
from functools import cache
from pathlib import Path

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.registry import NO_BYTES
from pytest_npucov.mlir.reading.reader import read_module

DATA = Path(__file__).parent / "data"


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
