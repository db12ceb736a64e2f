from itertools import permutations

import pytest

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Step, Work

CACHE, ROW, INDEX = Tensor((4096, 64), "f16"), Tensor((1, 64), "f16"), Tensor((1,), "i64")


@pytest.mark.parametrize("inputs", list(permutations([CACHE, ROW, INDEX])))
def test_a_scatter_moves_only_its_updates_in_any_order_of_operands(inputs):
    work = Work("scatter", inputs, (CACHE,), "f16")
    assert (inputs[work.updated], work.written_bytes, work.bytes) == (CACHE, 128, 128 + 8 + 128)


def test_a_scatter_that_rewrites_everything_is_no_update_in_place():
    work = Work("scatter", (CACHE, INDEX, CACHE), (CACHE,), "f16")
    assert (work.updated, work.written_bytes) == (None, 4096 * 128)


def test_a_table_is_read_only_where_it_is_looked_up():
    formula = (Step("input", value=0), Step("input", value=1), Step("load", (0, 1), 64))
    work = Work("elementwise", (CACHE, INDEX), (ROW,), "f16", formula=formula)
    assert work.read_bytes == (128, 8)
    also_added = (*formula, Step("add", (0, 2), 64))
    work = Work("elementwise", (CACHE, INDEX), (ROW,), "f16", formula=also_added)
    assert work.read_bytes == (4096 * 128, 8)


def test_free_work_moves_nothing():
    assert Work("concat", (ROW, ROW), (Tensor((2, 64), "f16"),), "f16", is_free=True).bytes == 0
