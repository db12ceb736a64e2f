"""ONNX's views and data movement. On tensors of sizes they are worked out, and are no kernels."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.onnx.attributes import (
    axis_of,
    count,
    number,
    numbers,
    op_name,
    ranked,
    word,
)
from pytest_npucov.importer.op_table import VIEW, Ops
from pytest_npucov.importer.toolkit import computing, effects, shapes
from pytest_npucov.importer.toolkit.facts import Facts, Shape, Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.literals import SHORT, number_of, resource_numbers
from pytest_npucov.importer.toolkit.shapes import ShapeRule, result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import Dense


def _reshaped(site: Site) -> Shape | None:
    """A 0 keeps the size of that axis, and a -1 takes the rest."""
    wanted, keeps = site.sizes(1), not number(site, "allowzero", 0)
    if wanted is None:
        return None
    return tuple(source(site)[at] if keeps and n == 0 else n for at, n in enumerate(wanted))


def _flattened(site: Site) -> Shape:
    shape, axis = site.shape(0), number(site, "axis", 1)
    return math.prod(shape[:axis]), math.prod(shape[axis:])


def _squeezed(site: Site) -> Shape:
    axes = numbers(site, "axes", 1) or [n for n, size in enumerate(site.shape(0)) if size == 1]
    return shapes.reduced(source(site), axes, keep=False)


def _unsqueezed(site: Site) -> Shape:
    sizes, axes = list(source(site)), numbers(site, "axes", 1)
    for axis in sorted(axis % (len(sizes) + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return tuple(sizes)


def _view(shape: ShapeRule) -> Rule:
    return lambda site: effects.view(site, result_by(site, shape))


def _shape(site: Site) -> Effect:
    sizes = source(site)[number(site, "start", 0) : number(site, "end", SHORT)]
    return shapes.holding(refined(site.result, [len(sizes)]), sizes)


def _transpose(site: Site) -> Effect:
    order = numbers(site, "perm") or tuple(reversed(range(len(source(site)))))
    result = refined(site.result, [source(site)[axis] for axis in order])
    everything = [range(size or 0) for size in source(site)]
    return shapes.picked(site, result, everything, order) or effects.transposed(site, order)


def _ranges(site: Site) -> list[range | None]:
    """Return what a slice takes along each axis."""
    starts, ends = numbers(site, "starts", 1), numbers(site, "ends", 2)
    axes = numbers(site, "axes", 3) or range(len(starts))
    steps = numbers(site, "steps", 4) or (1,) * len(starts)
    ranges = [None if size is None else range(size) for size in source(site)]
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        whole = ranges[axis]
        ranges[axis] = whole and whole[slice(*bounds)]
    return ranges


def _slice(site: Site) -> Effect:
    result = result_by(site, lambda site: [None if r is None else len(r) for r in _ranges(site)])
    bounds = [site.sizes(at) or (None,) for at in site.tensors[1:]]
    if shapes.contents(site, 0) and not any(None in each for each in bounds):
        taken = [each or () for each in _ranges(site)]
        return shapes.picked(site, result, taken) or effects.rearranged(site, "slice", result)
    return effects.rearranged(site, "slice", result)


def _gather(site: Site) -> Effect:
    table, axis = source(site), axis_of(site)
    result = result_by(site, lambda site: shapes.replaced(table, axis, source(site, 1)))
    indices = shapes.contents(site, 1)
    if indices and None not in indices:
        chosen = [[index % (table[0] or 1) for index in static(indices)]]
        if len(table) == 1 and (sizes := shapes.picked(site, result, chosen)):
            return sizes
        if len(indices) == 1:
            return effects.rearranged(site, "slice", result)
    kind = "embedding" if len(table) == 2 and axis == 0 else "gather"
    return effects.moved(site, kind, [0, 1], [result])


def _gathered_nd(site: Site) -> Shape:
    *leading, depth = site.shape(1)
    return *leading, *source(site)[number(site, "batch_dims", 0) + depth :]


def _concat(site: Site) -> Effect:
    # QLinearConcat has the scale and zero point of its result, and then those after each part.
    reads = site.tensors[2::3] if op_name(site) == "QLinearConcat" else site.tensors
    parts, axis = [*map(site.tensor, reads)], number(site, "axis", 0)
    result = result_by(site, lambda site: shapes.joined(parts, axis))
    sizes = shapes.chained(site, result) if reads == site.tensors else None
    return sizes or effects.moved(site, "concat", reads, [result])


def _split(site: Site) -> Effect:
    shape, axis, parts = source(site), axis_of(site), len(site.results)
    lengths = site.integers("torch.onnx.split", "split") or site.sizes(1) or (None,) * parts
    if len(lengths) != parts:
        raise Unknown("it has not one result for each part")
    if lengths[0] is None and 1 not in site.tensors and (whole := shape[axis]) is not None:
        each = -(-whole // parts)
        lengths = (*[each] * (parts - 1), whole - each * (parts - 1))
    pairs = zip(site.results, lengths, strict=True)
    made = [refined(part, shapes.replaced(shape, axis, [n])) for part, n in pairs if part]
    return effects.moved(site, "slice", [0], made)


def _expand(site: Site) -> Effect:
    result = result_by(site, lambda site: broadcast([source(site), site.sizes(1)]))
    return effects.rearranged(site, "broadcast", result)


def _tiled(site: Site) -> Shape:
    pairs = zip(source(site), numbers(site, "repeats", 1), strict=True)
    return tuple(size and size * times for size, times in pairs)


def _padded(site: Site) -> Shape:
    sizes, pads = list(source(site)), numbers(site, "pads", 1)
    axes = numbers(site, "axes", 3) or range(len(sizes))
    for n, axis in enumerate(axes):
        sizes[axis] = shapes.total([sizes[axis], *pads[n :: len(axes)]])
    return tuple(sizes)


def _regrouped(site: Site) -> Shape:
    """Return the shape of the result of DepthToSpace or SpaceToDepth."""
    (batch, channels, *spatial), block = ranked(site, 0, 4), count(site, "blocksize", 1)
    if op_name(site) == "DepthToSpace":
        return batch, channels // block**2, *(size * block for size in spatial)
    return batch, channels * block**2, *(size // block for size in spatial)


def _constant_of_shape(site: Site) -> Effect:
    result, written = result_by(site, shapes.given(0)), site.attribute("torch.onnx.value", "value")
    value = 0 if written is None else number_of(written, result.dtype)
    if isinstance(written, Dense) and written.is_resource:
        value = resource_numbers(written, Tensor((1,), result.dtype), site.resources)
    if not result.is_float and (result.elements or SHORT + 1) <= SHORT:
        return Effect((Facts(result, value),))
    return effects.filled(site, value, result)


def _counted(site: Site) -> Shape | None:
    """Return the shape of `Range`, whose start, limit and step may be real numbers."""
    known = [n for n in map(site.const, range(3)) if isinstance(n, int | float) and abs(n) < 2**63]
    if len(known) < 3 or not known[2]:
        return None
    return (max(int(-((known[0] - known[1]) // known[2])), 0),)


def _range(site: Site) -> Effect:
    return computing.generated(site, "k * k + k", result_by(site, _counted))


def _cast(site: Site) -> Effect:
    return shapes.calculated(site, "cast", [0]) or effects.converted(site)


def _movement(kind: str, shape: ShapeRule, reads: Sequence[int]) -> Rule:
    return lambda site: effects.moved(site, kind, reads, [result_by(site, shape)])


def _scatter(site: Site) -> Effect:
    """`reduction` names the step that joins each update to the old value, as `add` does."""
    step = word(site, "reduction").replace("mean", "add")
    effect = _movement("scatter", source, [0, 1, 2])(site)
    updates = site.tensor(1 if op_name(site) == "TensorScatter" else 2).elements
    effect = effects.scattered(effect, 0, updates)
    if step in ("", "none"):
        return effect
    if step not in ("add", "mul", "max", "min"):
        raise Unknown(f"its reduction {step} has no rule")
    return effects.with_steps(effect, [step])


def _fold_columns(site: Site) -> Effect:
    """Each element is added to its place in the image, since blocks may overlap."""
    effect = _movement("scatter", _folded, [0])(site)
    return effects.with_steps(effect, ["add"], site.tensor(0).elements)


def _pad(site: Site) -> Effect:
    found = Traits(padding_mode=word(site, "mode") or "constant")
    return effects.with_traits(_movement("pad", _padded, [0])(site), found)


def _size_along(site: Site) -> Effect:
    """onnx-mlir's `Dim` is a vector that holds one size."""
    return shapes.holding(refined(site.result, [1]), [source(site)[axis_of(site)]])


def _one_hot(site: Site) -> Shape:
    sizes, depth = list(source(site)), site.const(1)
    sizes.insert(
        number(site, "axis", -1) % (len(sizes) + 1),
        int(depth) if isinstance(depth, int | float) and 0 <= depth < 2**48 else None,
    )
    return tuple(sizes)


def _cropped(site: Site) -> Shape:
    shape = source(site)
    axes = [axis % max(len(shape), 1) for axis in numbers(site, "axes") or range(len(shape))]
    sizes = dict(zip(axes, static(site.sizes(1)), strict=False))
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _folded(site: Site) -> Shape:
    """Return the shape of the image that Col2Im puts together from its blocks."""
    (batch, values, _), block = ranked(site, 0, 3), math.prod(static(site.sizes(2)))
    return batch, values // max(block, 1), *static(site.sizes(1))


def _unpooled(site: Site) -> Shape | None:
    if 2 in site.tensors:
        return site.sizes(2)
    shape, taps = site.shape(0), numbers(site, "kernel_shape")
    strides, pads = numbers(site, "strides") or (1,) * len(taps), numbers(site, "pads")
    along = enumerate(zip(shape[2:], strides, taps, strict=False))
    return *shape[:2], *(
        (size - 1) * s + t - sum(pads[n :: len(taps)]) for n, (size, s, t) in along
    )


def _unfolded(site: Site) -> Shape:
    axis, size = number(site, "dim", -1), count(site, "size")
    windows = (computing.axis_size(site, 0, axis) - size) // count(site, "step", 1) + 1
    return *shapes.replaced(source(site), axis, [windows]), size


def _relative_positions(site: Site) -> Shape:
    return 1, ranked(site, 0, 2)[1], site.integer(1), site.integer(2)


_MOVEMENTS: dict[str, tuple[str, ShapeRule, Sequence[int]]] = {
    "DepthToSpace SpaceToDepth": ("transpose", _regrouped, [0]),
    "GatherElements": ("gather", lambda site: source(site, 1), [0, 1]),
    "GatherND": ("gather", _gathered_nd, [0, 1]),
    "ReverseSequence": ("gather", source, [0, 1]),
    "OneHot": ("gather", _one_hot, [0]),
    "UnfoldTensor": ("gather", _unfolded, [0]),
    "RelativePositionBias": ("gather", _relative_positions, [0]),
    "TorchEmbedding": ("embedding", lambda site: (*source(site, 1), *source(site)[1:]), [0, 1]),
    "MaxUnpool": ("scatter", _unpooled, [0, 1]),
    "CenterCropPad": ("pad", _cropped, [0]),
    "Tile": ("broadcast", _tiled, [0]),
    "Pack Unpack LayoutTransform": ("pack", lambda site: None, [0]),
    "Im2Col": ("gather", lambda site: None, [0]),
    "UpsampleAndPad": ("pad", lambda site: None, [0]),
}

OPS = Ops()
OPS.add(VIEW, {"Identity Dropout BitCast": _view(source)}, Reshape=_view(_reshaped))
OPS.add(VIEW, Shape=_shape)
OPS.add(VIEW, Flatten=_view(_flattened), Squeeze=_view(_squeezed), Unsqueeze=_view(_unsqueezed))
OPS.add(VIEW, Size=lambda site: shapes.holding(refined(site.result, ()), [site.tensor(0).elements]))
OPS.add("cast", Cast=_cast, CastLike=_cast)
OPS.add("transpose", Transpose=_transpose)
OPS.add("slice", Slice=_slice, Split=_split)
OPS.add("gather", Gather=_gather)
OPS.add(VIEW, Dim=_size_along, ExpandDims=_view(_unsqueezed))
OPS.add("concat", {"Concat QLinearConcat": _concat})
OPS.add("scatter", {"ScatterND ScatterElements Scatter TensorScatter": _scatter})
OPS.add("scatter", Col2Im=_fold_columns)
OPS.add("pad", Pad=_pad)
OPS.add("broadcast", Expand=_expand)
OPS.add("fill", ConstantOfShape=_constant_of_shape)
OPS.add("elementwise", Range=_range)
for _names, _how in _MOVEMENTS.items():
    OPS.add(_how[0], {_names: _movement(*_how)})
