import numpy as np
import pytest

from pytest_npucov.graph.work import Window
from pytest_npucov.npu.cost.tiling import Schedule
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.operation import Convolution, Operation
from pytest_npucov.tuning.reference import NUMPY_TYPES, Reference
from pytest_npucov.tuning.sweep import TunedDispatch
from pytest_npucov.tuning.verify import TileLoad, program, verify

RAGGED = Schedule(8, 8, 8, stages=3, split_k=2)
CONV = Convolution(2, (4, 5), 3, Window((3, 2), (2, 1)))


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_a_ragged_schedule_is_right_in_every_dtype(dtype):
    assert verify(
        TunedDispatch(Operation.matmul(19, 13, 29, dtype, 2, ["bias", "relu"]), RAGGED)
    ).passed
    assert verify(TunedDispatch(Operation.conv(CONV, 11, dtype), RAGGED)).passed


def test_operands_are_really_in_their_dtype():
    left, _ = Reference(Operation.matmul(64, 1, 64, "f8E4M3FN")).operands
    assert left.itemsize == 1
    assert len(np.unique(left.astype(float))) < 256


def one_buffer(steps):
    return [step._replace(buffer=0) for step in steps]


def short_of_the_last_k(steps):
    return [
        s._replace(k=slice(s.k.start, min(s.k.stop, 4095))) if isinstance(s, TileLoad) else s
        for s in steps
    ]


@pytest.mark.parametrize("dtype", ["bf16", "i8"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda steps: steps[:-1],
        lambda steps: [*steps, steps[-1]],
        lambda steps: steps[1:],
        one_buffer,
        short_of_the_last_k,
    ],
)
def test_a_wrong_schedule_is_caught(dtype, spoil):
    dispatch = TunedDispatch(Operation.matmul(16, 16, 4096, dtype), Schedule(8, 8, 512, stages=2))
    steps = list(program(dispatch))
    assert verify(dispatch, instructions=steps).passed
    assert not verify(dispatch, instructions=spoil(steps)).passed


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (Operation.matmul(8, 8, 8, "i4"), "cannot be computed in i4"),
        (Operation.matmul(10**6, 10**6, 8, "f32"), "elements, too many"),
        (Operation.matmul(200, 200, 200, "f32"), "tile products, too many"),
    ],
)
def test_what_cannot_be_run_is_refused(operation, message):
    with pytest.raises(NpucovError, match=message):
        verify(TunedDispatch(operation, Schedule(1, 1, 1)))
