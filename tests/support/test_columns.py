import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import msgspec
import pytest

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.support.columns import from_columns, to_columns


@dataclass(eq=False, frozen=True, slots=True)
class Node:
    value: Any
    other: Any = None


class Pair(NamedTuple):
    left: Any
    right: Any


def again(value, package=__name__):
    return from_columns(to_columns(value), package)


def assert_same(first, second):
    """Walk both at once. Each object of one must always meet the same object of the other."""
    met, waiting = {}, [(first, second)]
    while waiting:
        a, b = waiting.pop()
        assert type(a) is type(b)
        if is_dataclass(a):
            if id(a) not in met:
                waiting += [(getattr(a, f.name), getattr(b, f.name)) for f in fields(a)]
            assert met.setdefault(id(a), b) is b
        elif isinstance(a, dict):
            waiting.append((list(a.items()), list(b.items())))
        elif isinstance(a, tuple | list):
            assert getattr(a, "__dict__", None) == getattr(b, "__dict__", None)
            waiting += zip(a, b, strict=True)
        else:
            assert repr(a) == repr(b)


def test_values_keep_their_types():
    node = Node(1)
    values = [1, 1.0, True, None, "é", math.nan, -math.inf, (), [], (1, (2, [3])), frozenset({1})]
    values += [Pair(1, Pair((), None)), {node: 1, (1, 2): [node]}, node, Node(node, node)]
    assert_same(values, again(values))


def test_a_long_ring_needs_no_recursion():
    first = last = Node(0)
    for number in range(1, 3000):
        last = Node(number, last)
    object.__setattr__(first, "other", last)
    assert_same(last, again(last))


def test_a_tensor_keeps_its_encoding_and_quantisation():
    plain = Tensor((2, None), "i8")
    tensors = [plain, plain.annotated("#l1", Quantisation("per-group", 32))]
    assert again(tensors, "pytest_npucov.graph") == tensors


@pytest.mark.parametrize("name", ["tiny_decoder", "small_cnn"])
def test_a_graph_comes_back_whole(sample, name, level):
    graph = sample(name, level).graph
    assert_same(graph, again(graph, "pytest_npucov.graph"))


@pytest.mark.parametrize("name", ["pathlib:Path", "absent:Node", f"{__name__}:Node"])
def test_only_the_records_of_the_given_package_are_made(name):
    data = msgspec.msgpack.encode([["objects", [1]], [[name, 1, {}]]])
    with pytest.raises(ValueError, match="is no record"):
        from_columns(data, "pytest_npucov.graph")
