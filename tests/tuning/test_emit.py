import sys

import pytest

from pytest_npucov.graph.work import Window
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.emit import emit
from pytest_npucov.tuning.execute import run_on_cpu
from pytest_npucov.tuning.operation import Convolution, Operation
from pytest_npucov.tuning.reference import Reference
from pytest_npucov.tuning.sweep import sweep

FUSED = Operation.matmul(9, 7, 12, "bf16", epilogue=["bias", "relu"])


@pytest.mark.parametrize(
    "operation",
    [
        FUSED,
        Operation.matmul(5, 6, 7, "i8", batch=3, epilogue=["relu"]),
        Operation.conv(Convolution(2, (4, 5), 3, Window((3, 2), (2, 1))), 6, "f8E4M3FN"),
    ],
    ids=lambda operation: operation.name,
)
def test_iree_compiles_the_file_and_agrees_with_numpy(toy, operation):
    pytest.importorskip("iree.compiler")
    run = run_on_cpu(emit(sweep(operation, toy)), Reference(operation))
    assert run.check.passed
    assert run.measured_ms > 0


def test_a_file_that_computes_something_else_is_caught(toy):
    pytest.importorskip("iree.compiler")
    source = emit(sweep(FUSED, toy)).replace("arith.addf", "arith.subf")
    assert not run_on_cpu(source, Reference(FUSED)).check.passed


def test_a_file_that_iree_refuses_is_an_error():
    pytest.importorskip("iree.compiler")
    with pytest.raises(NpucovError, match="refused by IREE"):
        run_on_cpu("not mlir", Reference(FUSED))


def test_the_file_lists_every_schedule(toy):
    source = emit(sweep(FUSED, toy, [(8, 4, 6)], stages=[1, 2]))
    assert source.count("{tile = array<i64: 8, 4, 6>, stages = ") == 2


def test_without_iree_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "iree", None)
    with pytest.raises(NpucovError, match=r"pytest-npucov\[iree\]"):
        run_on_cpu("", Reference(FUSED))
