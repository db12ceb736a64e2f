import random

import pytest

from pytest_npucov.graph.alignment.aligning import align
from pytest_npucov.graph.stored.flattening import flatten
from tests.fixtures.programs import Op, after, blocks, changed, graph_of, without


def aligned(old, new, **options):
    """Return the new op of each old one, by their names."""
    names, sides = {}, []
    for ops in (old, new):
        graph = graph_of(ops, **options)
        nodes, node_of = flatten(graph)
        names |= {node_of[kernel]: op.name for kernel, op in zip(graph.kernels, ops, strict=True)}
        sides.append(nodes)
    return {names[one]: names[other] for one, other in align(*sides).items() if one in names}


def same_but(ops, *gone):
    return {op.name: op.name for op in ops if op.name not in gone}


def in_root(ops):
    """Return the ops without layers. Weights keep their names, which `named=False` takes."""
    return [op.but(layer="", inputs=op.inputs.replace("w:", f"w:.{op.layer}.")) for op in ops]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("gone", ["act0", "act3", "bias2", "out4"])
def test_the_neighbours_of_a_kernel_that_went_find_each_other(gone, named):
    old = in_root(blocks(6))
    assert aligned(
        old, without(old, gone, keeps=-1 if "out" in gone else 0), named=named
    ) == same_but(old, gone)


def test_a_stretch_between_two_changes_is_found_without_any_name():
    old = in_root(blocks(9))
    new = without(without(old, "act1"), "act7")
    assert aligned(old, new, named=False) == same_but(old, "act1", "act7")


def test_movements_that_come_between_all_kernels_hide_none():
    old = new = in_root(blocks())
    for op in old[:-1]:
        new = after(new, op.name, "pack")
    assert aligned(old, new, named=False) == same_but(old)


def test_a_kernel_of_another_dtype_or_size_is_the_same_kernel():
    old = in_root(blocks())
    new = changed(changed(old, "up1", dtype="f32"), "down2", size=32)
    assert aligned(old, new, named=False) == same_but(old)


def test_equal_branches_are_told_apart_by_what_reads_them():
    branches = [Op(name, "matmul", f"x w:.{name}", "") for name in ("gate", "up")]
    rest = [Op("act", "tanh(a)", "gate", ""), Op("product", "a * b", "act up", "")]
    old = branches + rest
    assert aligned(old, branches[::-1] + rest, named=False) == same_but(old)


def test_a_block_that_is_taken_out_of_the_middle_is_known_by_its_weights():
    old = blocks(5)
    new = [
        op.but(inputs=op.inputs.replace("out2", "out1")) for op in old if not op.name.endswith("2")
    ]
    assert aligned(old, new) == same_but(new)


def test_a_movement_is_not_paired_with_one_in_another_place():
    old, new = after(blocks(5), "act0", "transpose"), after(blocks(5), "act4", "transpose")
    assert aligned(old, new) == same_but(blocks(5))


def test_the_work_grows_with_the_nodes_and_not_with_their_square(monkeypatch):
    from pytest_npucov.graph.alignment import aligning

    def looks(count):
        calls = []
        real = aligning._Pairs._grouped
        with monkeypatch.context() as patch:
            patch.setattr(
                aligning._Pairs,
                "_grouped",
                lambda self, nodes, likeness: (
                    calls.append(len(nodes := list(nodes))) or real(self, nodes, likeness)
                ),
            )
            old = new = in_root(blocks(count))
            for at in random.Random(0).sample(range(count), count // 2):
                new = changed(new, f"act{at}", does="exp(a)")
            assert len(aligned(old, new, named=False)) == len(old) - count // 2
        return sum(calls)

    assert looks(200) <= 12 * looks(20)
