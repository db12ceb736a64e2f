"""TOSA's convolutions, pools and resizes. Their images have the channels last."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.importer.dialects.tosa.shapes import listed
from pytest_npucov.importer.toolkit import computing, effects, gemms, shapes, windows
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.syntax import Group

# The operand that holds each list, in the ops that do not take it as an attribute.
_OPERANDS = {
    "tosa.avg_pool2d_adaptive": {"kernel": 3, "stride": 4, "pad": 5},
    "tosa.max_pool2d_adaptive": {"kernel": 1, "stride": 2, "pad": 3},
    "tosa.conv2d_block_scaled": {"pad": 5, "stride": 6, "dilation": 7},
}


def _numbers(site: Site, name: str, count: int, default: int | None) -> tuple[int, ...]:
    at = _OPERANDS.get(site.op.name, {}).get(name)
    if at is None and default is not None and site.attribute(name) is None:
        return (default,) * count
    numbers = listed(site, name, len(site.operands) if at is None else at, count)
    if None in numbers:
        raise Unknown(f"its {name} is not a list of {count} constants")
    return static(numbers)


def _slid(site: Site, window: Window, gaps: Sequence[int], pads: Sequence[int]) -> Shape:
    batch, *spatial, _ = shapes.source(site, rank=len(window.taps) + 2)
    sizes = [
        shapes.slid(size, window.taps[n], window.strides[n], sum(pads[2 * n : 2 * n + 2]), gaps[n])
        for n, size in enumerate(spatial)
    ]
    return batch, *sizes, None


def _pool(text: str, variant: str) -> Rule:
    def rule(site: Site) -> Effect:
        window = Window(_numbers(site, "kernel", 2, None), _numbers(site, "stride", 2, 1))
        pads = _numbers(site, "pad", 4, 0)
        result = shapes.result_by(site, lambda site: _slid(site, window, (1, 1), pads))
        effect = computing.pooled(site, text, window, [refined(result, site.shape(0))])
        return effects.with_traits(effect, windows.traits("nhwc", (), pads, variant))

    return rule


def weight_quantisation(site: Site, weights: int, zero_point: int) -> Traits:
    """Return the quantisation of whole-number weights whose type does not tell it.

    It is per-tensor as far as the op shows. `patterns/fixed_point.py` reads the rescale after it.
    """
    tensor, older = site.tensor(weights), site.attribute("quantization_info")
    if tensor.is_float or tensor.quantisation:
        return Traits()
    named = dict(entries(older.items)) if isinstance(older, Group) else {}
    zero = named.get("weight_zp", named.get("b_zp", site.integer(zero_point)))
    return Traits(quantisation=Quantisation("per-tensor", None, None if zero is None else not zero))


def _convolution(site: Site) -> Effect:
    """Filters are OHWI, or HWCM for a depthwise convolution."""
    name, rank = site.op.name, 3 if site.op.name == "tosa.conv3d" else 2
    reads = [0, 2, 1, 3, 4] if name.endswith("block_scaled") else [0, 1, 2]
    depthwise, transposed = "depthwise" in name, "transpose" in name
    batch, *spatial, channels = static(shapes.source(site, rank=rank + 2))
    first, *taps, last = static(shapes.source(site, reads[1], rank + 2))
    if depthwise:
        taps, groups, filters, depth = [first, taps[0]], taps[1], last, 1
    elif 0 < last <= channels:
        groups, filters, depth = channels // last, first // (channels // last), last
    else:
        raise Unknown("its filters do not fit its image")
    window = Window(tuple(taps), _numbers(site, "stride", rank, 1))
    gaps = _numbers(site, "dilation", rank, 1)
    pads = _numbers(site, "out_pad" if transposed else "pad", 2 * rank, 0)
    if transposed:
        spans = zip(spatial, *window, pads[::2], pads[1::2], strict=True)
        sizes = [(size - 1) * stride + tap + low + high for size, tap, stride, low, high in spans]
        result = refined(site.result, [batch, *sizes, groups * filters])
        gemm = Gemm(groups, batch * math.prod(spatial), filters * math.prod(taps), depth)
    else:
        result = refined(site.result, [*_slid(site, window, gaps, pads)[:-1], groups * filters])
        gemm = Gemm(groups, math.prod(static(result.shape)[:-1]), filters, depth * math.prod(taps))
    # Since version 1.0 a fully connected layer is written as a convolution of single pixels.
    if groups == 1 and not (depthwise or any(pads)) and {*spatial, *taps} == {1}:
        effect = gemms.matmul(site, reads, gemm, [result], bias=True, scaled=len(reads) > 3)
    else:
        effect = gemms.convolution(
            site, reads, gemm, window, [result], bias=True, transposed=transposed
        )
        axes = "dhw"[-rank:]
        layout = f"n{axes}c_hwcm" if depthwise else f"n{axes}c_f{axes}c"
        variant = "depthwise" if depthwise and not site.tensor(1).is_float else ""
        effect = effects.with_traits(effect, windows.traits(layout, gaps, pads, variant))
    return effects.with_traits(effect, weight_quantisation(site, reads[1], 4))


def _resize(site: Site) -> Effect:
    """Pixel `i` of the result is taken at `(i * down + offset) / up`, where `scale` is up, down."""
    if site.word("mode") not in ("BILINEAR", "NEAREST_NEIGHBOR"):
        raise Unknown("its mode is neither BILINEAR nor NEAREST_NEIGHBOR")
    scale, offsets = listed(site, "scale", 1, 4), listed(site, "offset", 2, 2)
    borders, is_linear = listed(site, "border", 3, 2), site.word("mode") == "BILINEAR"
    result, traits = site.result, Traits("nhwc", mode="linear" if is_linear else "nearest")
    if all(scale) and None not in (*offsets, *borders):
        batch, *old, channels = static(shapes.source(site, rank=4))
        axes = [*zip(old, static(scale[::2]), static(scale[1::2]), static(offsets), strict=True)]
        new = [
            ((size - 1) * up - offset + border) // down + 1
            for (size, up, down, offset), border in zip(axes, static(borders), strict=True)
        ]
        result = refined(result, (batch, *new, channels))
        factors = tuple(up / down for _, up, down, _ in axes)
        traits = traits._replace(scale=factors, variant=_sampling(axes, new))
    neighbours = 4 if is_linear else 0
    effect = computing.interpolated(site, "interpolate", neighbours, result)
    return effects.with_traits(effect, traits)


def _sampling(axes: Sequence[tuple[int, int, int, int]], new: Sequence[int]) -> str:
    """Return the name of the convention that places the new pixels, if it has one."""
    changed = [(*axis, size) for axis, size in zip(axes, new, strict=True) if 1 < axis[0] != size]
    if changed and all((old - 1) * up == (size - 1) * down for old, up, down, _, size in changed):
        return "align_corners"
    is_centred = all(2 * offset == down - up for _, up, down, offset, _ in changed)
    return "half_pixel" if changed and is_centred else ""


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        "conv2d conv3d depthwise_conv2d transpose_conv2d conv2d_block_scaled".split(), _convolution
    ),
    **dict.fromkeys(["avg_pool2d", "avg_pool2d_adaptive"], _pool("sum(a) / k", "average")),
    **dict.fromkeys(["max_pool2d", "max_pool2d_adaptive"], _pool("reduce_max(a)", "max")),
    "resize": _resize,
}
