"""The torch dialect's pools and resizes, and the traits that they share with convolutions."""

from collections.abc import Sequence

from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Window
from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.op_table import Ops
from pytest_npucov.importer.toolkit import computing, traits
from pytest_npucov.importer.toolkit.effects import with_traits
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.shapes import result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_POOLS = {"max": ("max", "reduce_max(a)"), "avg": ("average", "sum(a) / k")}
# The mode of each resize, and the neighbours that it weighs for one element of the result.
_INTERPOLATIONS = {
    "nearest": ("nearest", 0),
    "linear": ("linear", 2),
    "bilinear": ("linear", 4),
    "trilinear": ("linear", 8),
    "bicubic": ("cubic", 16),
}
_SAMPLING_MODES: dict[object, str] = {0: "linear", 1: "nearest", 2: "cubic"}


def window_traits(
    site: Site, layout: str, taps: Sequence[int], padding: int, dilations: int | None
) -> Traits:
    """Return the traits of a window, given which operands hold its padding and its dilations."""
    rank = len(taps)

    def each(at: int | None, default: int) -> list[int]:
        given = (at is not None and site.sizes(at)) or (None,)
        return [default if n is None else n for n in (given * rank)[:rank]]

    gaps = each(dilations, 1)
    pads = [(pad, pad) for pad in each(padding, 0)]
    if site.const(padding) == "same":  # PyTorch allows it only with strides of 1
        pads = [traits.same_padding(1, n, 1, gap) for n, gap in zip(taps, gaps, strict=True)]
    return traits.of_window(layout, rank, gaps, pads)


def _image(site: Site, rank: int) -> Shape:
    if len(source(site)) <= rank:
        raise Unknown(f"its input has no channels beside {rank} spatial axes")
    return source(site)


def _pool(variant: str, text: str, rank: int) -> Rule:
    dilations = 4 if variant == "max" else None

    def rule(site: Site) -> Effect:
        taps = (static(site.sizes(1)) * rank)[:rank]
        strides = ((static(site.sizes(2) or ()) or taps) * rank)[:rank]
        where = (2, 3, 4) if dilations else (2, 3)
        rounds_up = bool(site.const(where[-1] + 1))
        channels = _image(site, rank)[-rank - 1]
        result = result_by(
            site, lambda site: torch_shapes.slid(site, channels, taps, where, rounds_up)
        )
        outputs = [refined(tensor, result.shape) for tensor in site.results if tensor]
        effect = computing.pooled(site, text, Window(taps, strides), outputs)
        found = window_traits(site, "nc*", taps, 3, dilations)
        return with_traits(effect, found._replace(variant=variant))

    return rule


def _adaptive_pool(variant: str, text: str, rank: int) -> Rule:
    def rule(site: Site) -> Effect:
        shape = static(_image(site, rank))
        result = refined(site.result, (*shape[:-rank], *(site.sizes(1) or ())))
        pairs = list(zip(shape[-rank:], static(result.shape)[-rank:], strict=False))
        taps = tuple(-(-old // max(new, 1)) for old, new in pairs)
        strides = tuple(max(old // max(new, 1), 1) for old, new in pairs)
        outputs = [refined(tensor, result.shape) for tensor in site.results if tensor]
        effect = computing.pooled(site, text, Window(taps, strides), outputs)
        return with_traits(effect, Traits(traits.layout_of("nc*", rank), variant=variant))

    return rule


def _resampled(site: Site) -> Shape | None:
    """Return a resize's shape, by its sizes or by the factors that come last in `vec` overloads."""
    leading, spatial = source(site)[:2], source(site)[2:]
    factors = site.const(len(site.operands) - 1)
    if sizes := site.sizes(1):
        return *leading, *sizes
    if type(factors) is not tuple or None in factors:
        return None
    scaled = zip(static(spatial), factors, strict=False)
    return *leading, *(int(size * factor) for size, factor in scaled)


def _resize(mode: str, neighbours: int, by_operands: bool = True, smooths: bool = False) -> Rule:
    def rule(site: Site) -> Effect:
        result = result_by(site, _resampled) if by_operands else site.result
        if smooths and neighbours:
            computing.refuse_antialiasing(site, result)
        effect = computing.interpolated(site, "interpolate", neighbours, result)
        spatial = [(tensor.shape or ())[2:] for tensor in (site.tensor(0), result)]
        return with_traits(effect, traits.of_resize(mode, *spatial))

    return rule


def _resize_by_mode(site: Site) -> Effect:
    how = _INTERPOLATIONS.get(str(site.const(3)).removesuffix("-exact"))
    if how is None:
        raise Unknown("its mode is not one that interpolates")
    return _resize(*how, by_operands=False, smooths=bool(site.const(6)))(site)


def _grid_sample(site: Site) -> Effect:
    result = result_by(site, lambda site: (*source(site)[:2], *source(site, 1)[1:-1]))
    return computing.sampled(site, _SAMPLING_MODES.get(site.const(2), ""), result)


OPS = Ops()
OPS.add("interpolate", {"__interpolate": _resize_by_mode})
OPS.add("interpolate", {"grid_sampler grid_sampler_2d grid_sampler_3d": _grid_sample})
OPS.add("roi", roi_align=lambda site: computing.aligned_regions(site, site.integer(5), site.result))
OPS.add("roi", roi_pool=lambda site: computing.adaptive_regions(site, site.result))
for _rank in (1, 2, 3):
    for _name, _pooling in _POOLS.items():
        for _op in (f"{_name}_pool{_rank}d", f"{_name}_pool{_rank}d_with_indices"):
            OPS.add("pool", {_op: _pool(*_pooling, _rank)})
            OPS.add("pool", {f"adaptive_{_op} _adaptive_{_op}": _adaptive_pool(*_pooling, _rank)})
    for _name, _sampling in _INTERPOLATIONS.items():
        _op = f"upsample_{_name}{_rank}d"
        OPS.add("interpolate", {_op: _resize(*_sampling)})
        OPS.add("interpolate", {f"_{_op}_aa": _resize(*_sampling, smooths=True)})
    OPS.add("interpolate", {f"_upsample_nearest_exact{_rank}d": _resize("nearest", 0)})
