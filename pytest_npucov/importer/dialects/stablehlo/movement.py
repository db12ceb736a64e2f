"""StableHLO's views and data movement, with the shapes of their results."""

from pytest_npucov.importer.dialects.stablehlo.formulas import body_steps
from pytest_npucov.importer.dialects.stablehlo.gemms import fields
from pytest_npucov.importer.toolkit import effects, shapes, windows
from pytest_npucov.importer.toolkit.facts import Facts, Shape, refined
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import items_of, split


def _broadcast(site: Site) -> Effect:
    """The dynamic form has the result's shape as its second operand."""
    result = refined(site.result, site.sizes(1))
    if isinstance(site.const(0), int | float):
        return Effect((Facts(result, site.const(0)),))
    axes = site.integers("dims", "broadcast_dimensions") or ()
    moving = [axis for axis, size in zip(axes, shapes.source(site), strict=False) if size != 1]
    if moving != sorted(moving) and result.elements == site.tensor(0).elements:
        return effects.moved(site, "transpose", [0], [result])
    if not axes:  # `stablehlo.broadcast` only adds leading axes
        return effects.rearranged(site, "broadcast", result)
    sizes = dict(zip(axes, shapes.source(site), strict=False))
    aligned = tuple(sizes.get(axis, 1) for axis in range(len(result.shape or ())))
    return effects.rearranged(site, "broadcast", result, aligned=aligned)


def _ranges(site: Site) -> list[range] | None:
    """Return what a slice takes of each axis. The custom form writes `[start:limit:stride]`."""
    if site.op.name.endswith("real_dynamic_slice"):
        lists = [site.sizes(at) for at in (1, 2, 3)]
    else:
        lists = [site.integers(name) for name in ("start_indices", "limit_indices", "strides")]
    written = next(filter(None, (items_of(item, "[") for item in site.op.form.items)), ())
    custom = [(*run[::2], 1)[:3] for run in split(written)]
    axes = custom or [*zip(*(numbers or () for numbers in lists), strict=False)]
    bounds = [[n for n in axis if isinstance(n, int)] for axis in axes]
    is_known = bounds and all(len(axis) == 3 and axis[2] > 0 for axis in bounds)
    return [range(*axis) for axis in bounds] if is_known else None


def _slice(site: Site) -> Effect:
    ranges = _ranges(site)
    result = refined(site.result, [len(taken) for taken in ranges] if ranges else None)
    sizes = shapes.contents(site, 0)
    if (
        sizes
        and ranges
        and len(ranges) == 1
        and 0 <= ranges[0].start <= ranges[0].stop <= len(sizes)
    ):
        return shapes.holding(result, [sizes[at] for at in ranges[0]])
    return effects.rearranged(site, "slice", result)


def _gathered(site: Site) -> Shape:
    """The result has the axes of the indices, with those of one slice at `offset_dims`."""
    numbers, indices = fields(site, "dimension_numbers"), shapes.source(site, 1)
    dropped = numbers.get("collapsed_slice_dims", ()) + numbers.get("operand_batching_dims", ())
    vector, offsets = numbers.get("index_vector_dim", (0,)), numbers.get("offset_dims", ())
    slice_ = (size for at, size in enumerate(_slice_sizes(site)) if at not in dropped)
    batch = (size for at, size in enumerate(indices) if at not in vector)
    rank = len(site.result.shape or ())
    return tuple(next(slice_ if axis in offsets else batch, None) for axis in range(rank))


def _slice_sizes(site: Site) -> Shape:
    return site.integers("slice_sizes") or site.sizes(2) or ()


def _gather(site: Site) -> Effect:
    """Picking whole rows of a matrix is an embedding lookup."""
    table = site.tensor(0).shape or ()
    by_rows = fields(site, "dimension_numbers").get("start_index_map") == (0,)
    is_lookup = by_rows and len(table) == 2 and _slice_sizes(site) == (1, table[1])
    result = shapes.result_by(site, _gathered)
    return effects.moved(site, "embedding" if is_lookup else "gather", [0, 1], [result])


def _pad(site: Site) -> Effect:
    """The dynamic form has its three lists as operands."""
    low, high, between = (
        site.integers(short, long) or site.sizes(at) or (None,) * len(site.result.shape or ())
        for at, short, long in _PADDINGS
    )
    return windows.padded(site, low, high, between)


def _scatter(site: Site) -> Effect:
    """The operands are the tensors that are updated, their indices, and the updates."""
    outputs = [refined(t, site.tensor(at).shape) for at, t in enumerate(site.results) if t]
    effect = effects.moved(site, "scatter", range(2 * len(outputs) + 1), outputs)
    updates = site.tensor(2 * len(outputs)).elements
    return effects.with_steps(effects.scattered(effect, 0, updates), body_steps(site), updates)


def _keeping_shape(kind: str) -> Rule:
    return lambda site: effects.moved(
        site, kind, site.tensors, [shapes.result_by(site, shapes.source)]
    )


_PADDINGS = (
    (2, "low", "edge_padding_low"),
    (3, "high", "edge_padding_high"),
    (4, "interior", "interior_padding"),
)
RULES: dict[str, Rule] = {
    **dict.fromkeys(["broadcast_in_dim", "dynamic_broadcast_in_dim", "broadcast"], _broadcast),
    **dict.fromkeys(
        ["reshape", "dynamic_reshape"],
        lambda site: effects.view(site, refined(site.result, site.sizes(1))),
    ),
    **dict.fromkeys(["slice", "real_dynamic_slice"], _slice),
    **dict.fromkeys(["gather", "dynamic_gather"], _gather),
    **dict.fromkeys(["pad", "dynamic_pad"], _pad),
    **dict.fromkeys(["real", "imag"], _keeping_shape("slice")),
    **dict.fromkeys(["infeed", "outfeed"], effects.moves("copy")),
    **dict.fromkeys(["optimization_barrier", "set_dimension_size"], effects.same),
    "dynamic_slice": lambda site: effects.rearranged(site, "slice", site.result),
    "dynamic_update_slice": lambda site: effects.moved(site, "insert", [1, 0], [site.tensor(0)]),
    "reverse": _keeping_shape("gather"),
    "torch_index_select": effects.moves("gather"),
    "scatter": _scatter,
    "bitcast_convert": effects.view,
    "transpose": lambda site: effects.transposed(site, site.integers("dims", "permutation")),
    "concatenate": shapes.concatenated,
    "complex": _keeping_shape("concat"),
}
