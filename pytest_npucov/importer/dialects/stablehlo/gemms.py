"""StableHLO's products and convolutions."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.importer.toolkit import gemms, shapes
from pytest_npucov.importer.toolkit.facts import Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.syntax import Group, Node, integers, items_of, split

_RAW_SIDES = (
    ("input", {"batch": "b", "feature": "f"}),
    ("kernel", {"input_feature": "i", "output_feature": "o"}),
    ("output", {"batch": "b", "feature": "f"}),
)


def fields(site: Site, attribute: str) -> dict[str, tuple[int, ...]]:
    """Return the lists in an attribute such as `#stablehlo.dot<lhs_batching_dimensions = [1]>`."""
    written = site.attribute(attribute)
    pairs = entries(written.items) if isinstance(written, Group) else ()
    return {name: integers(node) or () for name, node in pairs}


def _paired(site: Site, role: str) -> list[tuple[int, ...]]:
    """Return the axes of each side. The custom form writes `contracting_dims = [1] x [0]`."""
    if site.op.form.is_generic:
        numbers = fields(site, "dot_dimension_numbers")
        return [numbers.get(f"{side}_{role}_dimensions", ()) for side in ("lhs", "rhs")]
    items = site.op.form.items
    if f"{role}_dims" not in items:
        return [(), ()]
    at = items.index(f"{role}_dims")
    return [integers(items[at + 2]) or (), integers(items[at + 4]) or ()]


def dot_general(site: Site) -> Effect:
    batched, summed = _paired(site, "batching"), _paired(site, "contracting")
    left = site.shape(0)
    rows, columns = (
        [size for n, size in enumerate(site.shape(side)) if n not in batched[side] + summed[side]]
        for side in (0, 1)
    )
    batch = [left[axis] for axis in batched[0]]
    depth = gemms.product(left, summed[0])
    gemm = Gemm(math.prod(batch), math.prod(rows), math.prod(columns), depth)
    return gemms.matmul(site, [0, 1], gemm, [refined(site.result, (*batch, *rows, *columns))])


def _layouts(site: Site) -> list[list[Node]]:
    """Return the three lists of `[b, 0, f]x[0, i, o]->[b, 0, f]`: image, filter and result."""
    numbers, items = site.attribute("dimension_numbers"), site.op.form.items
    if isinstance(numbers, Group) and numbers.items[:1] == ("raw",):
        named = {name: integers(node) or () for name, node in entries(numbers.items[1:])}
        return [_raw_layout(named, *side) for side in _RAW_SIDES]
    written = numbers.items if isinstance(numbers, Group) else items[items.index("dim_numbers") :]
    lists = [inside for item in written if (inside := items_of(item, "[")) is not None]
    return [[run[0] for run in split(inside)] for inside in lists[:3]]


def _raw_layout(named: dict[str, tuple[int, ...]], side: str, roles: dict[str, str]) -> list[Node]:
    """Return one side's list of axes from `raw input_batch_dimension = 0, ...`."""
    axes: dict[int, Node] = {named[f"{side}_{role}_dimension"][0]: x for role, x in roles.items()}
    axes |= {axis: n for n, axis in enumerate(named[f"{side}_spatial_dimensions"])}
    return [axes[axis] for axis in sorted(axes)]


def _padding(site: Site, rank: int) -> Sequence[int]:
    """Return the sum of the padding at both ends of each axis."""
    written = site.attribute("pad", "padding")
    nested = items_of(written, "[")
    if nested is not None:
        return [sum(static(integers(run[0]))) for run in split(nested)]
    flat = (0,) if written is None else static(integers(written))
    flat = flat * 2 * rank if len(flat) == 1 else flat
    return [sum(flat[2 * axis : 2 * axis + 2]) for axis in range(rank)]


def convolution(site: Site) -> Effect:
    """With gaps in its input (`lhs_dilate`) it is a transposed one, and counts input pixels."""
    image_axes, filter_axes, result_axes = _layouts(site)
    image = dict(zip(image_axes, site.shape(0), strict=True))
    filters = dict(zip(filter_axes, site.shape(1), strict=True))
    spatial = range(len(image_axes) - 2)
    window = Window.of([filters[n] for n in spatial], site.integers("stride", "window_strides"))
    spread = Window.of(window.taps, site.integers("lhs_dilate", "lhs_dilation"))
    transposed = any(gap > 1 for gap in spread.strides)
    batches = site.number("batch_group_count", 1)
    groups = site.number("feature_group_count", 1) * batches

    def shape(site: Site) -> list[int | None]:
        gaps = Window.of(window.taps, site.integers("rhs_dilate", "rhs_dilation")).strides
        pads = _padding(site, len(spatial))
        sizes: dict[Node, int | None] = {"b": image["b"] // batches, "f": filters["o"]}
        for n in spatial:
            size = (image[n] - 1) * spread.strides[n] + 1
            sizes[n] = shapes.slid(size, window.taps[n], window.strides[n], pads[n], gaps[n])
        return [sizes[axis] for axis in result_axes]

    result, taps = shapes.result_by(site, shape), math.prod(window.taps)
    if not transposed:
        pixels = math.prod(static(result.shape)) // filters["o"]
        gemm = Gemm(groups, pixels, filters["o"] // groups, filters["i"] * taps)
    elif any(stride > 1 for stride in window.strides):
        raise Unknown("it has both a stride and gaps in its input")
    else:
        pixels = math.prod(site.shape(0)) // image["f"] // batches
        gemm = Gemm(groups, pixels, filters["o"] // groups * taps, filters["i"])
    used = spread if transposed else window
    return gemms.convolution(site, [0, 1], gemm, used, [result], transposed=transposed)
