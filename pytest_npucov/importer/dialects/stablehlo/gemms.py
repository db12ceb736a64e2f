"""StableHLO's products and convolutions."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.importer.toolkit import effects, gemms, shapes, windows
from pytest_npucov.importer.toolkit.facts import Facts, Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.syntax import Group, Node, integers, items_of, split

_RAW_SIDES = (
    ("input", {"batch": "b", "feature": "f"}),
    ("kernel", {"input_feature": "i", "output_feature": "o"}),
    ("output", {"batch": "b", "feature": "f"}),
)
_LETTERS = {"b": "n", "f": "c", "i": "c", "o": "f"}
_RAGGED = "ragged_dot_dimension_numbers"


def fields(site: Site, attribute: str) -> dict[str, tuple[int, ...]]:
    """Return the lists in an attribute such as `#stablehlo.dot<lhs_batching_dimensions = [1]>`."""
    written = site.attribute(attribute)
    pairs = entries(written.items) if isinstance(written, Group) else ()
    return {name: integers(node) or () for name, node in pairs}


def _paired(site: Site, role: str) -> list[tuple[int, ...]]:
    """Return the axes of each side. The custom form writes `contracting_dims = [1] x [0]`."""
    items = site.op.form.items
    if f"{role}_dims" in items[:-4]:
        at = items.index(f"{role}_dims")
        return [integers(items[at + 2]) or (), integers(items[at + 4]) or ()]
    numbers = fields(site, "dot_dimension_numbers") or fields(site, _RAGGED)
    return [numbers.get(f"{side}_{role}_dimensions", ()) for side in ("lhs", "rhs")]


def dot_general(site: Site) -> Effect:
    """In `ragged_dot` each row meets one group of the right side, such as one expert's weights."""
    batched, summed = _paired(site, "batching"), _paired(site, "contracting")
    grouped = fields(site, _RAGGED).get("rhs_group_dimensions", ())
    left, right = site.shape(0), site.shape(1)
    used = batched[0] + summed[0], batched[1] + summed[1] + grouped
    if any(axis not in range(len(site.shape(side))) for side in (0, 1) for axis in used[side]):
        raise Unknown("it names an axis that its operand does not have")
    rows = [size for axis, size in enumerate(left) if axis not in used[0]]
    columns = [size for axis, size in enumerate(right) if axis not in used[1]]
    batch = [left[axis] for axis in batched[0]]
    gemm = Gemm(
        math.prod(batch), math.prod(rows), math.prod(columns), gemms.product(left, summed[0])
    )
    if grouped:  # no more groups are read than there are rows
        read = tuple(min(n, gemm.m) if axis in grouped else n for axis, n in enumerate(right))
        operands = site.operands[0], Facts(site.tensor(1).with_shape(read)), *site.operands[2:]
        site = replace(site, operands=operands)
    return gemms.matmul(site, [0, 1], gemm, [refined(site.result, (*batch, *rows, *columns))])


def _layouts(site: Site) -> list[list[Node]]:
    """Return the three lists of `[b, 0, f]x[0, i, o]->[b, 0, f]`: image, filter and result."""
    numbers, items = site.attribute("dimension_numbers"), site.op.form.items
    if isinstance(numbers, Group) and numbers.items[:1] == ("raw",):
        named = {name: integers(node) or () for name, node in entries(numbers.items[1:])}
        layouts = [_raw_layout(named, *side) for side in _RAW_SIDES]
    else:
        written = numbers.items if isinstance(numbers, Group) else items
        lists = [inside for item in written if (inside := items_of(item, "[")) is not None]
        layouts = [[run[0] for run in split(inside)] for inside in lists[:3]]
    rank = len(site.shape(0))
    wanted = [{*range(rank - 2), *roles.values()} for _, roles in _RAW_SIDES]
    if [{*axes} for axes in layouts] != wanted or len(site.shape(1)) != rank:
        raise Unknown("its dimension numbers do not fit its operands")
    return layouts


def _spell_layout(axes: Sequence[Node]) -> str:
    """Return `[b, 0, 1, f]` as `nhwc`, and `[0, 1, i, o]` as `hwcf`."""
    spatial = "dhw"[max(5 - len(axes), 0) :].rjust(len(axes) - 2, "x")
    return "".join(spatial[a] if isinstance(a, int) else _LETTERS[str(a)] for a in axes)


def _raw_layout(named: dict[str, tuple[int, ...]], side: str, roles: dict[str, str]) -> list[Node]:
    """Return one side's list of axes from `raw input_batch_dimension = 0, ...`."""
    axes: dict[int, Node] = {
        axis: x for role, x in roles.items() for axis in named.get(f"{side}_{role}_dimension", ())
    }
    axes |= {axis: n for n, axis in enumerate(named.get(f"{side}_spatial_dimensions", ()))}
    return [axes[axis] for axis in sorted(axes)]


def paddings(site: Site, rank: int) -> list[tuple[int, ...]]:
    """Return the padding before and after each axis. `dynamic_conv` has it as an operand."""
    written = site.attribute("pad", "padding")
    flat: Sequence[int | None] | None = (0,) if written is None else integers(written)
    if nested := items_of(written, "["):
        flat = [end for run in split(nested) for end in integers(run[0]) or ()]
    elif site.op.name == "stablehlo.dynamic_conv":
        flat = site.sizes(2)
    ends = static([*flat] * 2 * rank if flat and len(flat) == 1 else flat)
    if len(ends) != 2 * rank:
        raise Unknown("its padding does not fit its operand")
    return [ends[2 * axis : 2 * axis + 2] for axis in range(rank)]


def per_axis(site: Site, rank: int, *names: str) -> tuple[int, ...]:
    """Return an attribute with a number for each axis, such as strides. It is all 1 if missing."""
    numbers = site.integers(*names) or (1,)
    if len(numbers) not in (1, rank):
        raise Unknown(f"its {names[-1]} do not fit its operand")
    return numbers * rank if len(numbers) == 1 else numbers


def convolution(site: Site) -> Effect:
    """With gaps in its input (`lhs_dilate`) it is a transposed one, and counts input pixels."""
    image_axes, filter_axes, result_axes = _layouts(site)
    image = dict(zip(image_axes, site.shape(0), strict=False))
    filters = dict(zip(filter_axes, site.shape(1), strict=False))
    rank = len(image_axes) - 2
    taps = tuple(filters[n] for n in range(rank))
    strides = per_axis(site, rank, "stride", "window_strides")
    spread = per_axis(site, rank, "lhs_dilate", "lhs_dilation")
    gaps, pads = per_axis(site, rank, "rhs_dilate", "rhs_dilation"), paddings(site, rank)
    transposed = any(gap > 1 for gap in spread)
    batches = max(site.number("batch_group_count", 1), 1)
    groups = max(site.number("feature_group_count", 1), 1) * batches
    sizes: dict[Node, int | None] = {"b": image["b"] // batches, "f": filters["o"]}
    for n in range(rank):
        size = (image[n] - 1) * spread[n] + 1
        sizes[n] = shapes.slid(size, taps[n], strides[n], sum(pads[n]), gaps[n])
    result = refined(site.result, [sizes[axis] for axis in result_axes])
    if not transposed:
        pixels = math.prod(static(result.shape)) // max(filters["o"], 1)
        gemm = Gemm(groups, pixels, filters["o"] // groups, filters["i"] * math.prod(taps))
    elif any(stride > 1 for stride in strides):
        raise Unknown("it has both a stride and gaps in its input")
    else:
        pixels = math.prod(site.shape(0)) // max(image["f"], 1) // batches
        gemm = Gemm(groups, pixels, filters["o"] // groups * math.prod(taps), filters["i"])
    window = Window(taps, spread if transposed else strides)
    effect = gemms.convolution(site, [0, 1], gemm, window, [result], transposed=transposed)
    layout = f"{_spell_layout(image_axes)}_{_spell_layout(filter_axes)}"
    ends = [end for pair in pads for end in pair]
    return effects.with_traits(effect, windows.traits(layout, gaps, ends))
