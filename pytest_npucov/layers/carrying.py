"""Carries the layers of the source level to a level whose weights have lost their names.

The products of the two levels are paired by aligning their skeletons. A bias, a norm or a lookup
is then known by the product that it follows and by the size of its weight. Kernels without weights
are left to the attribution, which places them by the same rules as at the source.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from pytest_npucov.graph.alignment.aligning import align
from pytest_npucov.graph.kernel import Buffer, Graph, Kernel, leaves
from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS
from pytest_npucov.layers.skeleton import Skeleton

_LOOKUP, _NORM = "lookup", "norm"
_AFTER_ROUNDING = frozenset({"add", "sub", "max", "min"})


class _Use(NamedTuple):
    """A kernel that applies a weight, and is no product."""

    kernel: Kernel
    after: frozenset[Node | None]
    """The nodes of the source's skeleton that it follows."""
    job: str
    size: int
    steps: frozenset[str]


def carried_layers(source: Graph, level: Graph) -> dict[Kernel, str]:
    """Return the layers of a level's kernels with weights, or none if it is another model."""
    both = (*source.kernels, *level.kernels)
    is_sized = not any(kernel.work.uncosted and kernel.work.group == GEMM for kernel in both)
    old, new = Skeleton(source, is_sized=is_sized), Skeleton(level, is_sized=is_sized)
    origins = {ours: theirs for theirs, ours in align(old.nodes, new.nodes).items()}
    if not _is_same_model(old, new, origins):
        return {}
    _add_pieces(old, new, origins)
    wholes = {part: kernel for kernel in level.kernels for part in leaves([kernel])}
    found: dict[Kernel, str] = {}
    for node, part in new.products.items():
        if node in origins:
            found.setdefault(wholes[part], old.products[origins[node]].layer)
    unchanged = {node: node for node in old.nodes}
    weighted = _of_uses(_uses(old, unchanged) + _biases(old), _uses(new, origins))
    return _of_quantising(new, found) | weighted | found


def _is_same_model(old: Skeleton, new: Skeleton, origins: Mapping[Node, Node]) -> bool:
    """Return whether half of the products, or more, have kept their size."""
    kept = sum(node in origins and origins[node].sizes == node.sizes for node in new.products)
    if new.products and not kept:
        return False
    return 2 * kept >= min(len(old.products), len(new.products))


def _add_pieces(old: Skeleton, new: Skeleton, origins: dict[Node, Node]) -> None:
    """Give a product that was lowered to several, as an LSTM is, those that have no origin."""
    missing: Counter[Kernel] = Counter()
    for kernel in old.products.values():
        missing[kernel] = kernel.work.gemm_flops * kernel.trips
    for node, kernel in new.products.items():
        if node in origins:
            missing[old.products[origins[node]]] -= kernel.work.gemm_flops * kernel.trips
    # A piece follows another piece, or reads what the whole did.
    wholes = {node: node for node, kernel in old.products.items() if missing[kernel] > 0}
    wholes = {source: node for node in wholes for source in node.inputs} | wholes
    for node in new.products:
        if node not in origins:
            for source in node.inputs:
                if origins.get(source) in wholes:
                    origins[node] = wholes[origins[source]]


def _uses(skeleton: Skeleton, origins: Mapping[Node, Node]) -> list[_Use]:
    found = []
    for kernel in skeleton.kernels:
        work, size = kernel.work, skeleton.weight_size(kernel.inputs)
        varies = any(map(skeleton.varies, kernel.inputs))
        if work.kind == "embedding" or (work.kind == "gather" and varies and size > 1):
            # JAX passes a table as an argument, so it need not be a constant.
            job, size = _LOOKUP, max([tensor.elements or 0 for tensor in work.inputs], default=0)
        elif work.group == "normalisation":
            job = _NORM
        elif varies and size > 1 and not (work.gemms or work.group == GEMM):
            job = f"{work.kind} {work.detail}"
        else:
            continue
        after = frozenset(map(origins.get, skeleton.last_before(kernel.inputs)))
        found.append(_Use(kernel, after, job, size, _arithmetic(kernel)))
    return found


def _biases(skeleton: Skeleton) -> list[_Use]:
    """Return the biases that are operands of products. Lowering makes sums of them."""
    found = []
    for node, kernel in skeleton.products.items():
        for size in {skeleton.weight_size([buffer]) for buffer in kernel.inputs[2:]}:
            found.append(_Use(kernel, frozenset([node]), "bias", size, frozenset(["add"])))
    return found


def _same_use(use: _Use) -> Hashable:
    """A compiler drops a norm's weights if they are all ones, so their size does not count."""
    return use.after, use.job, 0 if use.job == _NORM else use.size


def _same_table(use: _Use) -> Hashable:
    """Lookups from several arguments may be fused, so what they follow does not count."""
    return use.size if use.job == _LOOKUP else None


def _of_uses(theirs: list[_Use], ours: list[_Use]) -> dict[Kernel, str]:
    found: dict[Kernel, str] = {}
    # A product's own bias comes before any sum that follows the product.
    left = dict.fromkeys(sorted(theirs, key=lambda use: use.job != "bias"))
    for likeness in (_same_use, _same_table):
        alike: dict[Hashable, list[_Use]] = {}
        for use in reversed(left):
            alike.setdefault(likeness(use), []).append(use)
        alike.pop(None, None)
        for use in ours:
            if use.kernel not in found and (others := alike.get(likeness(use))):
                found[use.kernel] = others[-1].kernel.layer
                del left[others.pop()]
    # What is left was fused with its neighbours, or split into its steps.
    by_weight: dict[Hashable, list[_Use]] = {}
    for use in left:
        by_weight.setdefault((use.after, use.size), []).append(use)
    for use in ours:
        for other in by_weight.get((use.after, use.size), ()):
            if use.steps & other.steps:
                found.setdefault(use.kernel, other.kernel.layer)
                break
    return found


def _of_quantising(skeleton: Skeleton, products: Mapping[Kernel, str]) -> dict[Kernel, str]:
    """Give an integer product the steps that quantise its data, if they do so for it alone."""
    producers = {b: k for k in skeleton.kernels for b in k.outputs if skeleton.varies(b)}
    claims: dict[Kernel, set[str]] = {}
    for product, layer in products.items():
        for buffer in product.inputs[:2]:
            if not buffer.tensor.is_float:
                for kernel in _quantising(buffer, producers):
                    claims.setdefault(kernel, set()).add(layer)
    return {kernel: layers.pop() for kernel, layers in claims.items() if len(layers) == 1}


def _quantising(buffer: Buffer, producers: Mapping[Buffer, Kernel]) -> list[Kernel]:
    """Return the kernels that scale, round, clamp and move data into a buffer."""
    way: list[Kernel] = []
    is_rounded = False
    while (kernel := producers.get(buffer)) and not kernel.work.gemms:
        steps = _arithmetic(kernel)
        if is_rounded:
            if steps in ({"div"}, {"mul"}):
                way.append(kernel)
            break
        is_rounded = "round" in steps
        if not (is_rounded or steps <= _AFTER_ROUNDING):
            break
        way.append(kernel)
        buffer = max(kernel.inputs, key=lambda b: (b in producers, b.tensor.elements or 0))
    if not is_rounded:
        return []
    # Dynamic quantisation works out its scale and its zero point, which are single numbers.
    for kernel in way:  # grows as it goes
        for operand in kernel.inputs:
            producer = producers.get(operand)
            if producer and operand.tensor.elements == 1 and producer not in way:
                way.append(producer)
    return way


def _arithmetic(kernel: Kernel) -> frozenset[str]:
    return frozenset(step.op for step in kernel.work.formula) - FREE_STEPS - MOVING_STEPS
