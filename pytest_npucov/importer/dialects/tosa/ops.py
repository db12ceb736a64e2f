"""TOSA's arithmetic, quantisation and products, and the table of all its rules."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import QUANTISED_DTYPES, Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.tosa import shapes as tosa_shapes
from pytest_npucov.importer.dialects.tosa import windows
from pytest_npucov.importer.toolkit import computing, effects, gemms, shapes
from pytest_npucov.importer.toolkit.facts import refined, static
from pytest_npucov.importer.toolkit.literals import number_of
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
    "a == b": "equal",
    "a > b": "greater",
    "a >= b": "greater_equal",
    "select(a, b, c)": "select",
    "logic(a, b)": "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor",
    "logic(a)": "bitwise_not logical_not",
    "a << b": "arithmetic_right_shift logical_left_shift logical_right_shift",
    "simple(a)": "clz",
    "a * b << c": "apply_scale",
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
    "reduce_min(a)": "reduce_min argmin",
    "any(a)": "reduce_any",
    "all(a)": "reduce_all",
}
# A clamp to the largest finite number, or to more, has no upper bound. bf16's is just below f32's.
_LARGEST = {"f16": 65504, "i32": (1 << 31) - 1}
_LARGEST_OTHERWISE = 3.38e38


def _arithmetic(text: str, operation: str) -> Rule:
    """A loop's counter has at most one axis. A 1x1 tensor is data, such as the sum of one row."""
    on_counters, on_data = (
        shapes.arithmetic(text, operation),
        computing.applying("elementwise", text),
    )

    def rule(site: Site) -> Effect:
        if not any(site.results):  # `apply_scale` also takes scalars
            return effects.free(site)
        return (on_data if len(site.result.shape or ()) > 1 else on_counters)(site)

    return rule


def _bound(site: Site, end: str) -> float | None:
    """An infinity is printed as its bits. Before version 1.0 they may be those of an f32."""
    tensor = site.tensor(0)
    written = site.real(f"{end}_val", f"{end}_fp" if tensor.is_float else f"{end}_int")
    numbers = (number_of(written, dtype) for dtype in (tensor.dtype, "f32"))
    return next((number for number in numbers if isinstance(number, int | float)), None)


def _clamp(site: Site) -> Effect:
    """TOSA has no ReLU of its own.

    On quantised data the bounds follow the zero point, which changes whenever the model is trained
    again, so they do not decide the kind.
    """
    dtype, low, high = site.tensor(0).dtype, _bound(site, "min"), _bound(site, "max")
    if low == 0 and high is not None and high >= _LARGEST.get(dtype, _LARGEST_OTHERWISE):
        return computing.computed(site, "relu", WHOLE["relu"], [0])
    kind = "activation" if low == 0 or dtype in QUANTISED_DTYPES else "elementwise"
    effect = computing.computed(site, kind, "min(max(a, k), k)", [0])
    return effects.with_traits(effect, Traits(variant="clamp"))


def _table(site: Site) -> Effect:
    result = shapes.result_by(site, shapes.source)
    effect = computing.computed(site, "activation", "simple(load(b, a))", [0, 1], [result])
    return effects.with_traits(effect, Traits(variant="table"))


def _rescale(site: Site) -> Effect:
    effect = computing.computed(
        site, "quantize", "cast(min(max(((a - k) * k << k) + k, k), k))", [0]
    )
    per_channel = site.word("per_channel") == "true"
    if per_channel and effect.work:
        # Each channel has a multiplier of 32 or 16 bits, and a shift of 8.
        each = 3 if site.word("scale32") == "false" else 5
        channels = (shapes.source(site) or (1,))[-1] or 0
        effect = replace(effect, work=replace(effect.work, scale_bytes=channels * each))
    quantisation = Quantisation("per-channel" if per_channel else "per-tensor")
    return effects.with_traits(effect, Traits(variant="rescale", quantisation=quantisation))


def _block_scaled(kind: str, text: str) -> Rule:
    """Return the rule for a cast to or from blocks of the last axis that share a scale."""

    def rule(site: Site) -> Effect:
        size = site.word("block_size").removeprefix("BLOCK_SIZE_")
        block = int(size) if size.isdecimal() and int(size) else 32
        *outer, last = shapes.source(site) or (None,)
        scales = [refined(t, (*outer, last and last // block)) for t in site.results[1:] if t]
        outputs = [shapes.result_by(site, shapes.source), *scales]
        effect = computing.computed(site, kind, text, site.tensors, outputs)
        return effects.with_traits(
            effect, Traits(quantisation=Quantisation("per-group", block, True))
        )

    return rule


def _reduction(name: str, text: str) -> Rule:
    variant = name if name.startswith("arg") else ""

    def rule(site: Site) -> Effect:
        axes, shape = [site.number("axis", 0)], shapes.source(site)
        result = refined(site.result, shapes.reduced(shape, axes, keep=not variant))
        traits = Traits(variant=variant, axes=shapes.from_end(shape, axes))
        return effects.with_traits(computing.reduction(site, text, [result]), traits)

    return rule


def _by_transposed(right: int, others: Sequence[int] = ()) -> Rule:
    """`others` are a bias, or the scales of both sides."""

    def rule(site: Site) -> Effect:
        shape = site.shape(right)
        gemm, shape = gemms.broadcast_gemm(site.shape(0), (*shape[:-2], *shape[:-3:-1]))
        reads = [0, right, *others]
        result = refined(site.result, shape)
        effect = gemms.matmul(
            site, reads, gemm, [result], bias=len(others) == 1, scaled=len(others) == 2
        )
        if len(others) != 1:
            return effect
        return effects.with_traits(effect, windows.weight_quantisation(site, right, 4))

    return rule


def _fourier(site: Site) -> Effect:
    """The real and the imaginary parts are separate tensors."""
    batch, height, width = static(shapes.source(site, rank=3))
    kept = width // 2 + 1 if site.op.name == "tosa.rfft2d" else width
    outputs = [refined(result, (batch, height, kept)) for result in site.results if result]
    return computing.transformed(site, height * width, site.tensors, outputs)


_RULES: dict[str, Rule] = {
    **{
        name: _arithmetic(text, _ON_COUNTERS.get(name, ""))
        for name, text in computing.by_name(_NAMES_BY_FORMULA).items()
    },
    **{name: _reduction(name, text) for name, text in computing.by_name(_REDUCTIONS).items()},
    **tosa_shapes.RULES,
    **windows.RULES,
    "matmul": lambda site: gemms.broadcast_matmul(site, [0, 1]),
    "matmul_t": _by_transposed(1),
    "matmul_t_block_scaled": _by_transposed(2, (1, 3)),
    "fully_connected": _by_transposed(1, (2,)),
    "clamp": _clamp,
    "sigmoid": computing.applying("sigmoid", WHOLE["sigmoid"]),
    "table": _table,
    "rescale": _rescale,
    "cast": effects.converted,
    "cast_to_block_scaled": _block_scaled("quantize", "cast(a / max(abs(a), k))"),
    "cast_from_block_scaled": _block_scaled("dequantize", "cast(a) * b"),
    **dict.fromkeys(["fft2d", "rfft2d"], _fourier),
}


def rule_for(name: str) -> Rule | None:
    return _RULES.get(name.removeprefix("tosa."))
