"""ONNX's convolutions, pools and resizes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Window
from pytest_npucov.importer.dialects.onnx.arithmetic import with_activation
from pytest_npucov.importer.dialects.onnx.attributes import (
    count,
    number,
    numbers,
    op_name,
    present,
    ranked,
    word,
)
from pytest_npucov.importer.op_table import Ops, Retyped, seen_as
from pytest_npucov.importer.toolkit import computing, gemms, traits
from pytest_npucov.importer.toolkit.effects import with_steps, with_traits
from pytest_npucov.importer.toolkit.facts import Facts, Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.shapes import result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_IMAGE_RANKS = (3, 4, 5, 6)
_POOLS = {
    "MaxPool GlobalMaxPool NhwcMaxPool MaxpoolWithMask": ("max", "reduce_max(a)"),
    "AveragePool GlobalAveragePool": ("average", "sum(a) / k"),
    "LpPool GlobalLpPool": ("lp", "sum(a ** k) ** k"),
    "QLinearAveragePool QLinearGlobalAveragePool": ("average", "cast(sum(a) * k)"),
}


def either_layout(rule: Rule) -> Rule:
    """Return a rule that also takes an image whose channels come last, as ONNX Runtime has them.

    The inner rule sees the first operand and the results with their channels first.
    """

    def turned(tensor: Tensor, first: bool) -> Tensor:
        shape = tensor.shape or ()
        if len(shape) < 3:
            return tensor
        rest = (shape[-1], *shape[1:-1]) if first else (*shape[2:], shape[1])
        return tensor.with_shape((shape[0], *rest))

    def outer(site: Site) -> Effect:
        name = op_name(site)
        is_usual = name.startswith("Nhwc") or name in ("GroupNorm", "SkipGroupNorm")
        if not number(site, "channels_last", is_usual):
            return rule(site)
        operands = (Facts(turned(site.tensor(0), True)), *site.operands[1:])
        returns = tuple(tensor and turned(tensor, True) for tensor in site.results)
        effect = rule(Retyped(site.op, operands, site.names, returns=returns))
        results = tuple(Facts(tensor and turned(tensor, False)) for tensor, _ in effect.results)
        if (work := effect.work) is None:
            return effect
        image, mark, filters = work.traits.layout.partition("_")
        work = replace(
            work,
            inputs=(site.tensor(0), *work.inputs[1:]),
            outputs=tuple(turned(tensor, False) for tensor in work.outputs),
            traits=work.traits._replace(layout=image and f"n{image[2:]}c{mark}{filters}"),
        )
        return replace(effect, results=results, work=work)

    return outer


def _steps(site: Site, name: str, rank: int) -> tuple[int, ...]:
    """Return the strides or the dilations, one for each spatial axis."""
    steps = numbers(site, name) or (1,) * rank
    if len(steps) != rank or min(steps, default=1) < 1:
        raise Unknown(f"its {name} do not fit its {rank} spatial axes")
    return steps


def _padding(site: Site, taps: Sequence[int]) -> list[tuple[int, int]]:
    """Return what is added before and after each spatial axis."""
    rank, how, spatial = len(taps), word(site, "auto_pad"), site.shape(0)[2:]
    if len(spatial) != rank:
        raise Unknown("its window and its input differ in rank")
    if not how.startswith("SAME"):
        pads = numbers(site, "pads") or (0,) * 2 * rank
        if len(pads) != 2 * rank:
            raise Unknown(f"its pads do not fit its {rank} spatial axes")
        return list(zip(pads[:rank], pads[rank:], strict=True))
    strides, gaps = _steps(site, "strides", rank), _steps(site, "dilations", rank)
    if op_name(site) == "ConvTranspose":  # as the convolution that it reverses
        spatial = tuple(size * stride for size, stride in zip(spatial, strides, strict=True))
    pairs = map(traits.same_padding, spatial, taps, strides, gaps)
    return [(after, before) if how == "SAME_LOWER" else (before, after) for before, after in pairs]


def _window_traits(site: Site, layout: str, taps: Sequence[int]) -> Traits:
    gaps = _steps(site, "dilations", len(taps))
    return traits.of_window(layout, len(taps), gaps, _padding(site, taps))


def _slid(site: Site, taps: Sequence[int], channels: int) -> Shape:
    """Return the shape of the result of a convolution or a pool."""
    (batch, _, *spatial), rank = ranked(site, 0, *_IMAGE_RANKS), len(taps)
    strides, gaps = _steps(site, "strides", rank), _steps(site, "dilations", rank)
    sizes = []
    for n, (before, after) in enumerate(_padding(site, taps)):
        span = spatial[n] + before + after - gaps[n] * (taps[n] - 1) - 1
        steps = span // strides[n]
        # With `ceil_mode` a last window counts, unless it would start in the padding.
        is_partial = number(site, "ceil_mode", 0) and span % strides[n]
        sizes.append(
            steps + 1 + bool(is_partial and (steps + 1) * strides[n] < spatial[n] + before)
        )
    return batch, channels, *sizes


def _spread(site: Site) -> Shape:
    """Return the shape of the result of a transposed convolution."""
    batch, _, *spatial = ranked(site, 0, *_IMAGE_RANKS)
    _, filters, *taps = ranked(site, 1, len(spatial) + 2)
    rank = len(taps)
    strides, gaps = _steps(site, "strides", rank), _steps(site, "dilations", rank)
    extra = (*numbers(site, "output_padding"), *[0] * rank)
    is_same = word(site, "auto_pad").startswith("SAME")
    sizes = numbers(site, "output_shape")[-rank:] or [
        spatial[n] * strides[n]
        if is_same
        else (spatial[n] - 1) * strides[n] + extra[n] + (taps[n] - 1) * gaps[n] + 1 - sum(pads)
        for n, pads in enumerate(_padding(site, taps))
    ]
    return batch, filters * count(site, "group", 1), *sizes


def _convolution(
    filters: int = 1,
    bias: int | None = 2,
    scales: tuple[int, int] | None = None,
    others: Sequence[int] = (),
) -> Rule:
    """Return a convolution's rule. The arguments are the positions of its operands.

    `others` are the offsets and the mask of a deformable one, or what a fused one adds.
    """

    def rule(site: Site) -> Effect:
        name, layout = op_name(site), "nc*_fc*"
        channels, *rest = ranked(site, filters, *_IMAGE_RANKS)
        if name == "NhwcConv":  # the only one whose filters have their channels last too
            rest, layout = [rest[-1], *rest[:-1]], "nc*_f*c"
            site = seen_as(site, {filters: (channels, *rest)})
        taps, transposed = rest[1:], name == "ConvTranspose"
        result = result_by(site, _spread if transposed else lambda s: _slid(s, taps, channels))
        effect = gemms.channels_first_convolution(
            site,
            [0, filters, *present(site, *others, bias)],
            result,
            numbers(site, "strides"),
            count(site, "group", 1),
            transposed,
            has_bias=bias in site.tensors,
        )
        if "Fused" in name:
            effect = with_activation(
                site, with_steps(effect, ["add"] * len(present(site, *others)))
            )
        found = _window_traits(site, "nc*_cf*" if transposed else layout, taps)._replace(
            variant="deformable" if name == "DeformConv" else word(site, "activation").lower(),
            quantisation=scales and traits.quantisation_by(site, *scales),
        )
        return with_traits(effect, found)

    return either_layout(rule)


def _causal_convolution(site: Site) -> Effect:
    """A depthwise convolution that keeps its last inputs as the padding of the next call."""
    batch, channels, *_ = shape = ranked(site, 0, *_IMAGE_RANKS)
    *taps, last = ranked(site, 1, len(shape))[2:]
    gap, result = count(site, "dilation", 1), refined(site.result, shape)
    reads = present(site, 0, 1, 2)
    effect = gemms.channels_first_convolution(
        site, reads, result, (), channels, has_bias=2 in reads
    )
    effect = with_activation(site, effect)
    states = list(effect.results[1:])
    if states and (state := states[0].tensor) and not taps:
        states[0] = Facts(refined(state, (batch, channels, (last - 1) * gap)))
    found = traits.of_window("nc*_fc*", len(taps) + 1, [gap], ())._replace(causal=True)
    return with_traits(replace(effect, results=(effect.results[0], *states)), found)


def _pool(variant: str, text: str) -> Rule:
    def rule(site: Site) -> Effect:
        _, channels, *spatial = ranked(site, 0, *_IMAGE_RANKS)
        window = Window.of(numbers(site, "kernel_shape") or spatial, numbers(site, "strides"))
        result = result_by(site, lambda site: _slid(site, window.taps, channels))
        outputs = [refined(tensor, result.shape) for tensor in site.results if tensor]
        found = _window_traits(site, "nc*", window.taps)._replace(variant=variant)
        return with_traits(computing.pooled(site, text, window, outputs), found)

    return either_layout(rule)


def _resized(site: Site) -> Shape | None:
    """Return a resize's shape: by its fourth operand, the sizes, or else by its scales."""
    shape = list(site.shape(0))
    axes = [axis for axis in numbers(site, "axes") if -len(shape) <= axis < len(shape)]
    wanted = site.sizes(3) if 3 in site.tensors and site.tensor(3).elements else None
    scales = site.const(min(len(site.operands) - 1, 2))
    places = axes or range(len(shape))
    if wanted is None:
        given = scales if type(scales) is tuple else (scales,) * len(places)
        factors = [f for f in given if isinstance(f, int | float) and 0 < f < 2**31]
        wanted = tuple(int(shape[axis] * f) for axis, f in zip(places, factors, strict=False))
    elif choose := {"not_larger": min, "not_smaller": max}.get(
        word(site, "keep_aspect_ratio_policy")
    ):
        pairs = zip(places, static(wanted), strict=False)
        factor = choose((size / max(shape[axis], 1) for axis, size in pairs), default=1)
        wanted = tuple(int(shape[axis] * factor + 0.5) for axis in places)
    if len(wanted) != len(places):
        return None
    sizes = dict(zip([axis % len(shape) for axis in places], wanted, strict=True))
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _resize(site: Site) -> Effect:
    mode, shape = word(site, "mode").removeprefix("bi") or "nearest", source(site)
    if mode not in computing.NEIGHBOURS:
        raise Unknown(f"its mode {mode} has no rule")
    result = result_by(site, _resized)
    if mode != "nearest" and number(site, "antialias", 0):
        computing.refuse_antialiasing(site, result)
    after = result.shape or ()
    changed = sum(old != new for old, new in zip(shape, after, strict=False))
    neighbours = computing.NEIGHBOURS[mode] ** max(len(shape) - 2, changed, 1)
    effect = computing.interpolated(site, "interpolate", neighbours, result)
    spatial = slice(2, None) if shape[:2] == after[:2] else slice(1, -1)  # or channels come last
    return with_traits(effect, traits.of_resize(mode, shape[spatial], after[spatial]))


def _grid_sample(site: Site) -> Effect:
    result = result_by(site, lambda site: (*source(site)[:2], *source(site, 1)[1:-1]))
    return computing.sampled(site, word(site, "mode").removeprefix("bi") or "linear", result)


def _regions(site: Site) -> Effect:
    """Each region of interest is sampled into a small image."""

    def shape(site: Site) -> Shape:
        sides = number(site, "output_height", 1), number(site, "output_width", 1)
        given = numbers(site, "pooled_shape", 3) or sides
        return ranked(site, 1, 2)[0], ranked(site, 0, 4)[1], *given

    result = result_by(site, shape)
    if op_name(site) == "CropAndResize":  # it takes one point for each element
        return computing.interpolated(
            site, "roi", 0 if word(site, "mode") == "nearest" else 4, result
        )
    return computing.aligned_regions(site, number(site, "sampling_ratio", 0), result)


def _local_response(site: Site) -> Effect:
    """Each element is divided by a power of the sum of squares over its neighbouring channels."""
    size, result = count(site, "size"), refined(site.result, site.shape(0))
    elements, text = math.prod(site.shape(0)) * size, "k / (k + k * sum(a * a)) ** k"
    return computing.computed(
        site, "group_norm", text, [0], [result], reduced=size, elements=elements
    )


OPS = Ops()
OPS.add("conv", {"Conv NhwcConv": _convolution()})
OPS.add("conv", {"FusedConv NhwcFusedConv": _convolution(others=[3])})
OPS.add("conv", DeformConv=_convolution(bias=3, others=[2, 4]))
OPS.add("transposed_conv", ConvTranspose=_convolution())
OPS.add("quantized_conv", QLinearConv=_convolution(3, 8, (4, 5)))
OPS.add("quantized_conv", ConvInteger=_convolution(bias=None, scales=(3, 3)))
OPS.add("depthwise_conv", CausalConvWithState=either_layout(_causal_convolution))
OPS.add("pool", {names: _pool(*how) for names, how in _POOLS.items()})
OPS.add("interpolate", {"Resize Upsample": _resize}, GridSample=_grid_sample)
OPS.add("roi", {"RoiAlign MaxRoiPool CropAndResize": _regions})
OPS.add("group_norm", LRN=_local_response)
