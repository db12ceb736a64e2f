"""ONNX's elementwise ops, activations, reductions, sorts and Fourier transforms."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import ACTIVATIONS, WHOLE, steps_in
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.onnx.attributes import (
    has,
    number,
    numbers,
    op_name,
    ranked,
    word,
)
from pytest_npucov.importer.op_table import Ops, Retyped, seen_as
from pytest_npucov.importer.toolkit import computing, effects, shapes
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.shapes import ShapeRule, result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import axes_from_end

_NAMES_BY_FORMULA = {
    "a + b": "Add",
    "a + b + c": "BiasAdd BiasDropout",
    "a * b - move(a) * move(b)": "ComplexMul ComplexMulConj",
    "cast(a - b) * cast(c - d)": "MulInteger",
    "cast(round(select(a, cast(b - d) * c, cast(e - g) * f) / h) + k)": "QLinearWhere",
    "a - b": "Sub",
    "a * b": "Mul",
    "a / b": "Div",
    "a % b": "Mod",
    "a ** b": "Pow",
    "-a": "Neg",
    "1 / a": "Reciprocal",
    "a == b": "Equal",
    "a > b": "Greater",
    "a >= b": "GreaterOrEqual",
    "a < b": "Less",
    "a <= b": "LessOrEqual",
    "cmp(a)": "IsNaN IsInf",
    "select(a, b, c)": "Where",
    "select(k, a, 0)": "Trilu",
    "logic(a, b)": "And Or Xor BitwiseAnd BitwiseOr BitwiseXor",
    "logic(a)": "Not BitwiseNot",
    "a << b": "BitShift",
    "exp(a) - 1": "Expm1",
    "log(1 + a)": "Log1p",
    "special(a)": "Asin Acos Sinh Cosh Asinh Acosh Atanh",
    "cast(round((cast(a - c) * b + cast(d - f) * e) / g) + h)": "QLinearAdd",
    "cast(round(cast(a - c) * b * (cast(d - f) * e) / g) + h)": "QLinearMul",
    **{
        f"{name.lower()}(a)": name
        for name in "Abs Floor Ceil Round Sign Sqrt Exp Log Sin Cos Tan Atan Tanh Erf".split()
    },
}
_ON_SIZES = {
    **{name: name.lower() for name in "Add Sub Mul Div Neg Max Min And Or Not".split()},
    **{"Equal": "eq", "Less": "lt", "Greater": "gt", "LessOrEqual": "le", "GreaterOrEqual": "ge"},
    "Mod": "rem",
    "Where": "select",
}
# The kind and the formula of ops whose result has the shape of their first operand.
_SHAPE_KEEPING = {
    **{name: (name.lower(), WHOLE[name.lower()]) for name in ("Relu", "Sigmoid")},
    **{
        name: ("activation", ACTIVATIONS[name.lower()])
        for name in "HardSigmoid HardSwish PRelu Elu Celu Selu Softplus Softsign Mish".split()
    },
    "LeakyRelu": ("activation", "max(a, 0) + k * min(a, 0)"),
    "ThresholdedRelu": ("activation", "select(cmp(a), a, 0)"),
    "Shrink": ("activation", ACTIVATIONS["softshrink"]),
    "Swish": ("silu", WHOLE["silu"]),
    "QuickGelu": ("gelu", "a / (1 + exp(a * k))"),
    "FastGelu": ("gelu", f"a = a + b; {WHOLE['gelu_tanh']}"),
    "BiasGelu": ("gelu", f"a = a + b; {WHOLE['gelu']}"),
    "QLinearSigmoid": ("sigmoid", "cast(round(1 / (1 + exp(-(cast(a - c) * b))) / d) + e)"),
    "QLinearLeakyRelu": ("activation", "x = cast(a - c) * b; cast(round(max(x, k * x) / d) + e)"),
    "BatchNormalization": ("batch_norm", WHOLE["batch_norm"]),
    "ScaledSiLU": ("silu", "x = a * k * b; x / (1 + exp(-x))"),
    "Bernoulli": ("elementwise", "cmp(special(k), a)"),
}
# What the attribute `activation` may name. Ops differ in how they write its capitals.
_FUSED = {
    **{name.lower(): text for name, (_, text) in _SHAPE_KEEPING.items()},
    **{name: WHOLE[name] for name in ("gelu", "silu", "softmax")},
    "fastgelu": WHOLE["gelu_tanh"],
    "clip": "min(max(a, k), k)",
    "tanh": "tanh(a)",
    "none": "a",
}
_SCANS = {"CumSum": "a + k", "CumProd": "a * k", "LogCumSumExp": "log(exp(a) + k)"}
_NAMES_BY_REDUCTION = {
    "sum(a)": "ReduceSum ReduceSumInteger",
    "sum(a) / k": "ReduceMean",
    "cast(sum(a) * k)": "QLinearReduceMean",
    "prod(a)": "ReduceProd",
    "reduce_max(a)": "ReduceMax ArgMax",
    "reduce_min(a)": "ReduceMin ArgMin",
    "sum(abs(a))": "ReduceL1",
    "sqrt(sum(a * a))": "ReduceL2",
    "sum(a * a)": "ReduceSumSquare",
    "log(sum(a))": "ReduceLogSum",
    "log(sum(exp(a)))": "ReduceLogSumExp",
}
_VARIADIC = {"Sum": "add", "Mean": "add", "Max": "max", "Min": "min"}
# Tensors that are computed from their indices or a few numbers: the formula, and the shape.
_GENERATED: dict[str, tuple[str, ShapeRule]] = {
    "RandomNormal RandomUniform": ("special(k)", lambda site: numbers(site, "shape")),
    "RandomNormalLike RandomUniformLike": ("special(k)", source),
    "HannWindow HammingWindow": ("k - k * cos(k)", shapes.given(0)),
    "BlackmanWindow": ("x = cos(k); k - k * x + k * cos(x)", shapes.given(0)),
    "EyeLike": ("cmp(k)", source),
    "MelWeightMatrix": ("max(k * k + k, 0)", lambda site: _mel_bins(site)),
    "AffineGrid": ("x = k * k + k; x * k + k", lambda site: _grid(site)),
}
_DATA_DEPENDENT = "the size of its result depends on the data"


def _variadic(name: str, step: str) -> Rule:
    def rule(site: Site) -> Effect:
        result = refined(site.result, broadcast([site.tensor(at).shape for at in site.tensors]))
        sizes = shapes.calculated(site, _ON_SIZES.get(name, ""), site.tensors)
        effect = sizes or computing.listed(site, "elementwise", step, site.tensors, result)
        return effects.with_steps(effect, ["div"]) if name == "Mean" else effect

    return rule


def like_first(
    site: Site, kind: str, text: str, operands: Sequence[int] | None = None, reduced: int = 1
) -> Effect:
    """Return the effect of a formula whose one result has the shape of the first operand."""
    outputs = [refined(site.result, site.tensor(0).shape)]
    return computing.computed(site, kind, text, operands, outputs, reduced=reduced)


def _clip(site: Site) -> Effect:
    """Before opset 11 the bounds are attributes."""
    text = "min(max(a, b), c)"
    if has(site, "min") or has(site, "max"):
        text = "max(a, k)" if has(site, "min") else "a"
        text = f"min({text}, k)" if has(site, "max") else text
    return computing.applying("elementwise", text)(site)


def with_activation(site: Site, effect: Effect) -> Effect:
    """Add the steps of the activation that ONNX Runtime has fused into a product."""
    name = "FastGelu" if op_name(site) == "GemmFastGelu" else word(site, "activation") or "none"
    if name.lower() not in _FUSED:
        raise Unknown(f"its activation {name} has no rule")
    return effects.with_steps(effect, steps_in(_FUSED[name.lower()]))


def _shape_keeping(kind: str, text: str) -> Rule:
    return lambda site: like_first(site, kind, text, range(computing.arity(text)))


def _scan(text: str) -> Rule:
    def rule(site: Site) -> Effect:
        axes = shapes.contents(site, 1) if 1 in site.tensors else numbers(site, "axis")
        return computing.along(like_first(site, "scan", text, [0]), axes or ())

    return rule


def _gelu_formula(site: Site) -> str:
    return WHOLE["gelu_tanh" if word(site, "approximate") == "tanh" else "gelu"]


def _gated(site: Site) -> Effect:
    """One tensor is activated and multiplies another. Both may be the halves of one operand."""
    name, shape = op_name(site), site.shape(0)
    text = f"({WHOLE['silu'] if name == 'SwiGLU' else _gelu_formula(site)}) * "
    if name != "BiasSplitGelu" and 1 in site.tensors:
        return like_first(site, "activation", f"{text}b", [0, 1])
    result = refined(site.result, (*shape[:-1], math.prod(shape[-1:]) // 2))
    # The formula runs on one half, and a move of that size stands for the other.
    halves = seen_as(site, {0: static(result.shape)})
    effect = computing.computed(halves, "activation", f"a = a + b; {text}move(a)", [0, 1], [result])
    work = effect.work and replace(effect.work, inputs=(site.tensor(0), *effect.work.inputs[1:]))
    return replace(effect, work=work)


def _decay_gates(site: Site) -> Effect:
    """The first result is a scaled softplus, and the second, if it is wanted, a sigmoid."""
    text = "c * log(1 + exp(a + b))"
    if 3 in site.tensors:
        text += " + 1 / (1 + exp(-d))"
    outputs = [refined(tensor, site.shape(0)) for tensor in site.results if tensor]
    return computing.computed(site, "activation", text, range(4), outputs)


def _reduction(text: str) -> Rule:
    def axes(site: Site) -> Sequence[int]:
        if op_name(site).startswith("Arg"):
            return [number(site, "axis", 0)]
        given = numbers(site, "axes", None if op_name(site).startswith("QLinear") else 1)
        return given or range(0 if number(site, "noop_with_empty_axes", 0) else len(source(site)))

    def shape(site: Site) -> Shape:
        return shapes.reduced(source(site), axes(site), bool(number(site, "keepdims", 1)))

    def rule(site: Site) -> Effect:
        effect, name = computing.reduction(site, text, [result_by(site, shape)]), op_name(site)
        are_known = 1 not in site.tensors or site.const(1) is not None
        found = Traits(
            axes=axes_from_end(source(site), axes(site)) if are_known else (),
            variant=name.lower() if name.startswith("Arg") else "",
        )
        return effects.with_traits(effect, found)

    return rule


def _distances(site: Site) -> Effect:
    (rows, depth), columns = ranked(site, 0, 2), ranked(site, 1, 2)[0]
    outputs, elements = [refined(site.result, (rows, columns))], rows * columns * depth
    text = "x = a - b; sum(x * x)"
    return computing.computed(
        site, "reduction", text, [0, 1], outputs, reduced=depth, elements=elements
    )


def _top_k(site: Site) -> Effect:
    axis, kept = number(site, "axis", -1), number(site, "k", 0) or site.integer(1)
    shape = shapes.replaced(site.shape(0), axis, [kept])
    return computing.sorted_along(site, [0], axis, [refined(t, shape) for t in site.results if t])


def _selecting(rule: Rule) -> Rule:
    """Return the rule of an op that keeps some of its data. Only the dump can say how much."""

    def checked(site: Site) -> Effect:
        if any(tensor and tensor.elements is None for tensor in site.results):
            raise Unknown(_DATA_DEPENDENT)
        return rule(site)

    return checked


def _fourier(site: Site) -> Effect:
    """The last axis holds one real part, or a real and an imaginary one."""
    shape = list(ranked(site, 0, *range(2, 9)))
    is_old = len(site.operands) < 3 and site.op.name != "onnx.DFT"
    axis = (numbers(site, "axis", 2) or (1 if is_old else -2,))[0]
    is_half, size = number(site, "onesided", 0), computing.axis_size(site, 0, axis)
    is_real = is_half and number(site, "inverse", 0)
    length = (numbers(site, "dft_length", 1) or (2 * size - 2 if is_real else size,))[0]
    shape[axis], shape[-1] = length // 2 + 1 if is_half and not is_real else length, 2 - is_real
    return _transformed(site, shape, length)


def _short_time_fourier(site: Site) -> Effect:
    batch, samples, _ = ranked(site, 0, 3)
    (step,) = static([site.integer(1)])
    length = (numbers(site, "frame_length", 3) or site.shape(2 if 2 in site.tensors else 0)[-2:])[0]
    bins = length // 2 + 1 if number(site, "onesided", 1) else length
    return _transformed(site, (batch, (samples - length) // max(step, 1) + 1, bins, 2), length)


def _transformed(site: Site, shape: Sequence[int], length: int) -> Effect:
    returns = (refined(site.result, shape),)
    return computing.transformed(
        Retyped(site.op, site.operands, site.names, returns=returns), length
    )


def _mel_bins(site: Site) -> Shape:
    bins, length = static([site.integer(0), site.integer(1)])
    return length // 2 + 1, bins


def _grid(site: Site) -> Shape:
    """Return the shape of the coordinates of every pixel of an image."""
    sizes = static(site.sizes(1))
    return *sizes[:1], *sizes[2:], len(sizes) - 2


def _generated(text: str, shape: ShapeRule) -> Rule:
    return lambda site: computing.generated(site, text, result_by(site, shape))


OPS = Ops()
OPS.add("elementwise", {name: _variadic(name, step) for name, step in _VARIADIC.items()})
OPS.add("elementwise", {names: _generated(*how) for names, how in _GENERATED.items()})
OPS.add("reduction", {names: _reduction(text) for text, names in _NAMES_BY_REDUCTION.items()})
OPS.add("scan", {name: _scan(text) for name, text in _SCANS.items()})
OPS.add("elementwise", Clip=_clip)
OPS.add("reduction", CDist=_distances)
OPS.add("gelu", Gelu=lambda site: like_first(site, "gelu", _gelu_formula(site)))
OPS.add("activation", {"GeGLU SwiGLU BiasSplitGelu": _gated}, LinearAttentionGate=_decay_gates)
OPS.add("fft", DFT=_fourier, STFT=_short_time_fourier)
OPS.add("gather", NonZero=_selecting(computing.nonzero))
OPS.add("gather", Compress=_selecting(effects.moves("gather")))
OPS.add("sort", TopK=_top_k, Unique=_selecting(lambda site: computing.sorted_along(site, [0], 0)))
for _name, _text in computing.by_name(_NAMES_BY_FORMULA).items():
    OPS.add("elementwise", {_name: shapes.arithmetic(_text, _ON_SIZES.get(_name, ""))})
for _name, (_kind, _text) in _SHAPE_KEEPING.items():
    OPS.add(_kind, {_name: _shape_keeping(_kind, _text)})
