"""Changes that are never an improvement, whatever time they save.

Most of them no tolerance passes either, but only a rule to ignore: a wider dtype, a weight or an
operand that is gone, lowering that stopped, a change in uncosted work, and a change of a trait.
Each is looked for in each layer by itself, so that nothing elsewhere can make up for it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.guard import findings
from pytest_npucov.guard.differences.contents import Item, WeightItem, flattened
from pytest_npucov.guard.differences.deltas import Delta, LayerDelta, LevelDelta, block_of
from pytest_npucov.support.figures import differing

# Kinds that are one step of arithmetic. Any other that computes stands for several.
_PLAIN = frozenset(
    {"elementwise", "reduction", "scan", "unknown", "relu", "matmul", "batch_matmul"}
)
_COMBINING_STEPS = frozenset({"add", "sub", "mul", "div", "select"})
_NEEDED_GROUPS = (GEMM, "activation", "normalisation", "softmax")
# These follow from other changes, which are judged by themselves.
_SOFT_TRAITS = ("bias", "reduced length", "cost", "composite")
_INDEX_DTYPES = ("i64", "index")
_VALUE_WIDTH = 60


class Veto(NamedTuple):
    kind: str
    """The kind of finding."""
    subject: str
    """What is counted in the table of figures."""
    times: int
    detail: str = ""
    """The change in words, if the kernels that went and came do not show it."""
    is_hard: bool = True
    """No tolerance passes it."""


def find_vetoes(level: LevelDelta) -> dict[str, list[Veto]]:
    """Return the vetoes of each layer that has any."""
    blocks: dict[str, list[LayerDelta]] = {}
    for layer, delta in level.by_layer.items():
        blocks.setdefault(block_of(layer), []).append(delta)
    totals = {block: Delta.total(own.kernels for own in each) for block, each in blocks.items()}
    of_block = {block: list(_of_block(totals[block], each)) for block, each in blocks.items()}
    replaced = {block for block, delta in totals.items() if _is_replaced(delta)}
    # A kernel that one layer lost and another gained, with no more or fewer in all, only moved.
    moved = {item.flat for item in level.kernels.came}
    moved -= {item.flat for item in Delta.between(level.kernels.went, level.kernels.came).went}
    if any(map(_compares, level.kernels.came)):  # each layer's copy of a mask may become one
        moved |= {item.flat for item in level.kernels.went if _compares(item)}
    found = {}
    for layer, delta in level.by_layer.items():
        kernels, is_replaced = delta.kernels, block_of(layer) in replaced
        vetoes = [*_uncosted(kernels), *_unlowered(kernels), *_widened(kernels), *_traits(kernels)]
        if layer not in level.removed_layers:
            vetoes += [*_weights(delta, level), *_operands(delta, is_replaced, moved)]
        if vetoes := vetoes + of_block[block_of(layer)] * bool(kernels):
            found[layer] = vetoes
    return found


def _is_replaced(block: Delta[Item]) -> bool:
    """Return whether arithmetic came, or an update in place came instead of a select."""
    updates = any(item.name.kind in ("insert", "scatter") for item in block.came)
    selected = any("select" in item.name.label for item in block.went)
    return (updates and selected) or any(not item.moves_data for item in block.came)


def _uncosted(delta: Delta[Item]) -> Iterator[Veto]:
    if unknown := delta.where(lambda item: item.is_uncosted):
        kind = findings.UNCOSTED if unknown.came else findings.UNCOSTED_GONE
        yield Veto(
            kind, "uncosted kernels that changed", max(unknown.went.total(), unknown.came.total())
        )


def _unlowered(delta: Delta[Item]) -> Iterator[Veto]:
    """NPU ops that are gone stopped being lowered if other kernels do their work now."""
    lost = -delta.net(lambda item: item.name.is_lowered)
    instead = delta.where(lambda item: not item.name.is_lowered and not item.moves_data)
    computing = -delta.net(lambda item: item.name.is_lowered and not item.moves_data)
    if computing > 0 and instead.came:
        yield Veto(findings.FELL_BACK, "kernels that are no longer lowered", computing)
    elif lost > 0:
        yield Veto(findings.OP_COUNT, "NPU kernels that are gone", lost, is_hard=False)


def _family(item: Item) -> str:
    """Return what a kernel does, in words that a change of dtype leaves as they are."""
    group = GROUP_OF.get(item.name.kind, item.name.kind)
    return item.name.kind if item.moves_data else "arithmetic" if group == "activation" else group


def _widths(name: KernelName) -> tuple[int, int, int]:
    """Return the bits of the widest input, of the narrowest, and of the accumulator."""
    widest, narrowest = name.input_bits
    return widest, narrowest, bits_of(name.dtypes.partition("->")[2]) or widest


def _widened(delta: Delta[Item]) -> Iterator[Veto]:
    """Compare kernels of one size first, and then all of a family, in case the size changed too."""
    kept = delta.where(lambda item: item.name.kind != "cast" and not item.load_time)
    alike = kept.grouped(lambda item: (_family(item), flattened(item.name).shape)).values()
    resized = Delta.total(each for each in alike if not (each.went and each.came))
    computing = resized.where(lambda item: not item.moves_data)
    families = computing.grouped(lambda item: GEMM if _family(item) == GEMM else item.name.label)
    if count := sum(map(_wider, [*alike, *families.values()])):
        yield Veto(findings.DTYPE, "kernels with a wider dtype", count)


def _wider(delta: Delta[Item]) -> int:
    """Return how many kernels were under some width and are now over it."""
    widths, most = {item: _widths(item.name) for item in delta.items}, 0
    for which in range(3):
        for bits in {each[which] for each in widths.values()}:
            wide = {item for item, each in widths.items() if each[which] >= bits}
            more, all_more = delta.net(wide.__contains__), delta.net(lambda item: 1)
            most = max(most, min(more, more - all_more))
    return most


def _traits(delta: Delta[Item]) -> Iterator[Veto]:
    for alike in delta.grouped(lambda item: (item.name.label, item.load_time)).values():
        for trait in sorted({name for item in alike.items for name, _ in item.traits}):
            if trait not in _SOFT_TRAITS:
                yield from _trait(alike, trait)
    yield from _trait(delta, "composite")


def _trait(delta: Delta[Item], trait: str) -> Iterator[Veto]:
    """Yield a veto if kernels with one value of the trait went, and some with another came."""
    values: list[Counter[str]] = [Counter(), Counter()]
    for counts, side in zip(values, (delta.went, delta.came), strict=True):
        for item, count in side.items():
            counts[dict(item.traits).get(trait, "none")] += count
    old, new = values[0] - values[1], values[1] - values[0]
    if old and new:
        changed = [item for item in delta.came if dict(item.traits).get(trait, "none") in new]
        name = min(changed, key=lambda item: (_family(item) != GEMM, item)).name
        was, now = differing(" or ".join(sorted(old)), " or ".join(sorted(new)), _VALUE_WIDTH)
        detail = f"{name}: {trait} {was} -> {now}"
        kind = findings.TRAIT_KINDS.get(trait.partition(" ")[0], trait)
        yield Veto(kind, f"kernels whose {trait} changed", min(old.total(), new.total()), detail)


def _weights(delta: LayerDelta, level: LevelDelta) -> Iterator[Veto]:
    for alike in delta.weights.grouped(lambda weight: (weight.name, weight.elements)).values():
        for old, new in zip(sorted(alike.went), sorted(alike.came), strict=False):
            if (bits_of(new.dtype) or 0) > (bits_of(old.dtype) or 0):
                detail = f"{_weight(old)} is stored as {new.dtype}, and was stored as {old.dtype}"
                yield Veto(findings.DTYPE, "weights with a wider dtype", alike.came[new], detail)

    def counts(weight: WeightItem) -> bool:
        """A constant without a name may be shared now, be in another layer, or hold indices."""
        is_spare = weight.flat in level.kept_weights or weight.dtype in _INDEX_DTYPES
        return weight in delta.weights.came or weight.name != "-" or not is_spare

    names, lost = {weight.name for weight in delta.weights.came}, delta.weights.where(counts)
    if (count := -lost.net(lambda weight: 1)) > 0:
        weight = min(lost.went, key=lambda weight: (weight.name in names, weight))
        detail = f"{_weight(weight)} ({weight.elements} x {weight.dtype}) is no longer read"
        yield Veto(findings.WEIGHT_GONE, "weights that are gone", count, detail)


def _weight(weight: WeightItem) -> str:
    return "a weight" if weight.name == "-" else f"the weight {weight.name!r}"


def _operands(delta: LayerDelta, is_replaced: bool, moved: set[Item]) -> Iterator[Veto]:
    """`is_replaced` tells whether any arithmetic came in the block, which may take the operand."""
    kernels = delta.kernels
    attention = kernels.where(lambda item: item.name.kind.endswith("attention"))
    masks = attention.net(lambda item: any(name in ("mask", "causal") for name, _ in item.traits))
    if attention.came and min(-masks, attention.net(lambda item: 1) - masks) > 0:
        yield Veto("mask", "attention kernels that lost their mask", -masks)
    biases = kernels.net(lambda item: ("bias", "yes") in item.traits and not item.load_time)
    products = kernels.net(lambda item: _family(item) == GEMM and not item.load_time)
    adds = any("add" in item.name.label for item in kernels.came)
    if min(-biases, products - biases) > 0 and not adds:
        yield Veto(
            findings.OPERAND_GONE, "biases that are gone", -biases, "a bias is no longer added"
        )
    # A second copy of some work may go, and the last one may not. A sum that goes by itself is
    # hardly ever a copy: it is one of a block's two residuals.
    left = {item.flat for item in delta.new.kernels}
    is_only_sums = all(item.moves_data or _is_sum(item) for item in kernels.went)
    gone = kernels.where(lambda i: _is_needed(i) and (is_only_sums or i.flat not in left)).went
    if any(item.flat not in moved for item in gone) and not is_replaced:
        yield Veto(findings.OPERAND_GONE, "arithmetic that is gone", gone.total(), is_hard=False)


def _compares(item: Item) -> bool:
    return "cmp" in item.name.label.partition(":")[2].split("+")


def _is_sum(item: Item) -> bool:
    return item.name.label.endswith("elementwise:add")


def _is_needed(item: Item) -> bool:
    """Return whether a call would give another result without the kernel."""
    steps = item.name.label.partition(":")[2].split("+")
    combines = item.name.kind == "elementwise" and not _COMBINING_STEPS.isdisjoint(steps)
    return not item.load_time and (combines or GROUP_OF.get(item.name.kind) in _NEEDED_GROUPS)


def _of_block(delta: Delta[Item], layers: list[LayerDelta]) -> Iterator[Veto]:
    """These spread over neighbouring layers, so they are looked for in a block as a whole."""
    per_call = delta.net(lambda item: not item.load_time)
    if wholes(delta) < 0 < per_call:
        lost = max(delta.went, key=lambda item: (_whole(item), item)).name.kind
        detail = f"the composite {lost} is no longer whole" * (lost not in ("conv", "attention"))
        yield Veto(findings.FUSION_LOST, "composites that are gone", 1, detail, is_hard=False)
    # A dispatch may compute a mask again because that is cheaper than to read it.
    traffic = sum(own.dispatches.net(lambda each: each.read + each.written) for own in layers)
    is_recomputed = traffic < 0 and sum(own.extra("dispatches") for own in layers) <= 0
    if moved_to_call_time(delta, layers) and not is_recomputed:
        yield Veto(findings.TO_CALL_TIME, "work that moved to call time", 1, is_hard=False)


def moved_to_call_time(delta: Delta[Item], layers: Iterable[LayerDelta], sign: int = 1) -> bool:
    """Return whether a call does work that was hoisted or, with a sign of -1, the other way."""

    def is_moved(alike: Delta[Item], more: int = 0) -> bool:
        per_call = sign * alike.net(lambda item: not item.load_time)
        return sign * alike.net(lambda item: item.load_time) < 0 < max(per_call, more)

    # What is not hoisted may be part of a composite, which shows in the FLOPs.
    flops = sum(own.extra("other_flops") + own.extra("gemm_flops") for own in layers)
    by_label = delta.grouped(lambda item: item.name.label).values()
    computing = delta.where(lambda item: not item.moves_data)
    return any(map(is_moved, by_label)) or is_moved(computing, sign * flops)


def wholes(delta: Delta[Item]) -> int:
    """Return how many more fused kernels there are. Attention as one op counts for two."""
    return delta.net(_whole)


def _whole(item: Item) -> int:
    is_whole = item.name.kind not in _PLAIN and not item.moves_data
    return is_whole * (2 if item.name.kind == "attention" else 1)
