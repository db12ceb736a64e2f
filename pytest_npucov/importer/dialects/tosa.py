"""TOSA, before and since version 1.0."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.importer.toolkit import computing, effects, gemms, shapes
from pytest_npucov.importer.toolkit.facts import Shape, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_NAMES_BY_FORMULA = {
    "a + b": "add",
    "a - b": "sub",
    "a * b": "mul",
    "a / b": "intdiv int_div div",
    "a ** b": "pow",
    "-a": "negate",
    "1 / a": "reciprocal",
    "max(a, b)": "maximum",
    "min(a, b)": "minimum",
    "cmp(a, b)": "equal greater greater_equal",
    "select(a, b, c)": "select",
    "logic(a, b)": "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor",
    "logic(a)": "bitwise_not logical_not",
    "a << b": "arithmetic_right_shift logical_left_shift logical_right_shift",
    "simple(a)": "clz",
    **{f"{name}(a)": name for name in "abs ceil floor exp log rsqrt sin cos tanh erf".split()},
}
_ON_COUNTERS = {
    "add": "add",
    "sub": "sub",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "logical_not": "not",
}
_REDUCTIONS = {
    "sum(a)": "reduce_sum",
    "prod(a)": "reduce_prod reduce_product",
    "reduce_max(a)": "reduce_max argmax",
    "reduce_min(a)": "reduce_min",
    "any(a)": "reduce_any",
    "all(a)": "reduce_all",
}


def _clamp(site: Site) -> Effect:
    """TOSA has no ReLU of its own."""
    low, high = (site.real(f"{end}_val", f"{end}_fp") for end in ("min", "max"))
    if low == 0 and high is not None and high > 6e4:  # the largest f16, or more
        return computing.computed(site, "relu", WHOLE["relu"], [0])
    kind = "activation" if low == 0 else "elementwise"
    return computing.computed(site, kind, "min(max(a, k), k)", [0])


def _reduction(text: str) -> Rule:
    def shape(site: Site) -> Shape:
        keep = site.op.name != "tosa.argmax"
        return shapes.reduced(shapes.source(site), [site.number("axis", 0)], keep)

    return lambda site: computing.reduction(site, text, [shapes.result_by(site, shape)])


def _slid(site: Site, taps: Sequence[int]) -> Shape:
    batch, *spatial, _ = shapes.source(site)
    strides, pads = static(site.integers("stride")), static(site.integers("pad"))
    gaps = site.integers("dilation") or (1,) * len(taps)
    sizes = [
        shapes.slid(size, taps[n], strides[n], sum(pads[2 * n : 2 * n + 2]), gaps[n])
        for n, size in enumerate(spatial)
    ]
    return batch, *sizes, None


def _pool(text: str) -> Rule:
    def rule(site: Site) -> Effect:
        window = Window.of(static(site.integers("kernel")), site.integers("stride"))
        result = shapes.result_by(site, lambda site: _slid(site, window.taps))
        return computing.pooled(site, text, window, [refined(result, site.shape(0))])

    return rule


def _convolution(site: Site) -> Effect:
    """Images are NHWC. Filters are OHWI, or HWCM for a depthwise convolution."""
    batch, *spatial, channels = site.shape(0)
    if site.op.name == "tosa.depthwise_conv2d":
        *taps, groups, filters = site.shape(1)
        depth = 1
    else:
        filters, *taps, depth = site.shape(1)
        groups = channels // depth
        filters //= groups
    window = Window.of(taps, site.integers("stride"))
    transposed = "transpose" in site.op.name
    result = shapes.result_by(site, lambda site: None if transposed else _slid(site, taps))
    result = refined(result, [batch, *[None] * len(taps), groups * filters])
    if transposed:
        gemm = Gemm(groups, batch * math.prod(spatial), filters * math.prod(taps), depth)
    else:
        gemm = Gemm(groups, math.prod(static(result.shape)[:-1]), filters, depth * math.prod(taps))
    return gemms.convolution(
        site, [0, 1, 2], gemm, window, [result], bias=True, transposed=transposed
    )


def _by_transposed(right: int, others: Sequence[int] = ()) -> Rule:
    """`others` are a bias, or the scales of both sides."""

    def rule(site: Site) -> Effect:
        *batch, columns, depth = site.shape(right)
        gemm, shape = gemms.broadcast_gemm(site.shape(0), (*batch, depth, columns))
        reads = [0, right, *others]
        result = refined(site.result, shape)
        return gemms.matmul(
            site, reads, gemm, [result], bias=len(others) == 1, scaled=len(others) == 2
        )

    return rule


def _listed(site: Site, name: str, operand: int) -> Sequence[int | None] | None:
    """An attribute in one version of TOSA is an operand in the other."""
    return site.integers(name) or site.sizes(operand)


def _sized(site: Site, name: str, operand: int) -> Tensor:
    return refined(site.result, _listed(site, name, operand))


def _transpose(site: Site) -> Effect:
    order = _listed(site, "perms", 1)
    return effects.transposed(site, None if order is None or None in order else static(order))


def _tile(site: Site) -> Effect:
    pairs = zip(shapes.source(site), _listed(site, "multiples", 1) or (), strict=False)
    result = refined(site.result, [size and times and size * times for size, times in pairs])
    return effects.rearranged(site, "broadcast", result)


def _pad(site: Site) -> Effect:
    pads, old = site.sizes(1) or (), shapes.source(site)
    sizes = [shapes.total([size, *pads[2 * n : 2 * n + 2]]) for n, size in enumerate(old)]
    return effects.moved(site, "pad", [0], [refined(site.result, sizes if pads else None)])


def _resize(site: Site) -> Effect:
    neighbours = 4 if site.word("mode") == "BILINEAR" else 0
    return computing.interpolated(site, "interpolate", neighbours, site.result)


_RULES: dict[str, Rule] = {
    **{
        name: shapes.arithmetic(text, _ON_COUNTERS.get(name, ""))
        for name, text in computing.by_name(_NAMES_BY_FORMULA).items()
    },
    **{name: _reduction(text) for name, text in computing.by_name(_REDUCTIONS).items()},
    **dict.fromkeys(["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"], _convolution),
    "matmul": lambda site: gemms.broadcast_matmul(site, [0, 1]),
    "matmul_t": _by_transposed(1),
    "matmul_t_block_scaled": _by_transposed(2, (1, 3)),
    "fully_connected": _by_transposed(1, (2,)),
    "avg_pool2d": _pool("sum(a) / k"),
    "max_pool2d": _pool("reduce_max(a)"),
    "clamp": _clamp,
    "sigmoid": computing.applying("sigmoid", WHOLE["sigmoid"]),
    "table": computing.applying("activation", "simple(load(b, a))"),
    "rescale": computing.applying("quantize", "cast(min(max(((a - k) * k << k) + k, k), k))"),
    "cast": effects.converted,
    "identity": effects.same,
    "reshape": lambda site: effects.view(site, _sized(site, "new_shape", 1)),
    "transpose": _transpose,
    "slice": lambda site: effects.rearranged(site, "slice", _sized(site, "size", 2)),
    "tile": _tile,
    "pad": _pad,
    "concat": shapes.concatenated,
    "resize": _resize,
    "reverse": effects.moves("gather"),
    "gather": effects.moves("gather"),
    "scatter": effects.moves("scatter"),
    "dim": lambda site: effects.scalar(shapes.source(site)[site.number("axis", 0)]),
}


def rule_for(name: str) -> Rule | None:
    return _RULES.get(name.removeprefix("tosa."))
