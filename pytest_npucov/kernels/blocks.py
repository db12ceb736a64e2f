"""Walks a region's blocks. Those on every path count once; the others run or not at run time."""

from collections.abc import Sequence

from pytest_npucov.kernels.facts import Facts, refined, tensor_of
from pytest_npucov.kernels.walker import Names, Value, Walker
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Group, Node, slots

BRANCH = "it is behind a branch that is decided at run time"


def bind(
    walker: Walker, names: Names, declared: Sequence[tuple[str, Node]], values: Sequence[Value]
) -> None:
    """Give arguments their values, as far as there are any, and else their declared types."""
    for at, (name, type_) in enumerate(declared):
        tensor = tensor_of(type_)
        if at >= len(values):
            names[name] = walker.opaque(tensor)
        elif tensor is None or values[at].facts.tensor == tensor:
            names[name] = values[at]
        else:
            given, const = values[at].facts
            facts = Facts(refined(tensor, given and given.shape), const)
            names[name] = walker.value(facts, values[at].buffer)


def varying(walker: Walker, value: Value) -> Value:
    """A value as it is on some later trip of a loop: its content is no longer known."""
    return walker.value(Facts(value.facts.tensor), value.buffer)


def run_region(
    walker: Walker, owner: Op, blocks: Sequence[Block], names: Names, values: Sequence[Value] = ()
) -> list[Value]:
    """Walk a region whose entry block takes `values`, and return what it yields."""
    if blocks[0].label is not None:
        bind(walker, names, blocks[0].arguments, values)
    if len(blocks) == 1:
        return walker.run(blocks[0].ops, names)
    index_of = {block.label.name: at for at, block in enumerate(blocks) if block.label}
    jumps = [
        [(index_of[to], slots_) for to, slots_ in _jumps(block) if to in index_of]
        for block in blocks
    ]
    order = _reverse_postorder(jumps)
    certain = _on_every_path_once(order, jumps)
    passed: dict[int, list[list[Value]]] = {}
    results: list[Value] = []
    for at in order:
        block = blocks[at]
        if at:
            arrivals = passed.get(at, [[]])
            fixed = at in certain and len(arrivals) == 1
            bind(
                walker,
                names,
                block.arguments,
                [v if fixed else varying(walker, v) for v in arrivals[0]],
            )
        with walker.inside(owner, doubt=None if at in certain else BRANCH):
            yielded = walker.run(block.ops, names)
        for target, used in jumps[at]:
            last = block.ops[-1]
            passed.setdefault(target, []).append(
                [names.get(last.names[n], walker.unknown) for n in used]
            )
        if not jumps[at]:
            results = yielded if at in certain else [varying(walker, value) for value in yielded]
    return results


def _jumps(block: Block) -> list[tuple[str, list[int]]]:
    """The blocks that a block's last op may go to, each with the slots of its arguments."""
    found = []
    pending = [block.ops[-1].form.items] if block.ops else []
    for items in pending:
        for item, following in zip(items, [*items[1:], None], strict=False):
            if isinstance(item, str) and item[0] == "^":
                found.append(
                    (
                        item,
                        list(slots(following.items))
                        if isinstance(following, Group) and following.bracket == "("
                        else [],
                    )
                )
            elif isinstance(item, Group) and item.bracket == "[":
                pending.append(item.items)
    if len(found) == 1 and block.ops[-1].form.is_generic:
        return [(found[0][0], list(block.ops[-1].form.operands))]
    return found


def _reverse_postorder(jumps: Sequence[Sequence[tuple[int, object]]]) -> list[int]:
    order, seen, path = [], {0}, [(0, iter(jumps[0]))]
    while path:
        onward = path[-1][1]
        target = next((to for to, _ in onward if to not in seen), None)
        if target is None:
            order.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, iter(jumps[target])))
    return order[::-1]


def _on_every_path_once(
    order: list[int], jumps: Sequence[Sequence[tuple[int, object]]]
) -> set[int]:
    """In this order, they are the blocks that no jump passes over, forwards or backwards."""
    place = {at: n for n, at in enumerate(order)}
    change = [0] * (len(order) + 1)
    for at in order:
        for there in [place[to] for to, _ in jumps[at]] or [len(order)]:
            here = place[at]
            first, end = (here + 1, there) if there > here else (there, here + 1)
            change[first] += 1
            change[end] -= 1
    certain, crossing = set(), 0
    for n, at in enumerate(order):
        crossing += change[n]
        if not crossing:
            certain.add(at)
    return certain
