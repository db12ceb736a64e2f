"""ONNX in the torch dialect: finds an op's rule, and holds those for arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import ACTIVATIONS, WHOLE
from pytest_npucov.graph.work import Window
from pytest_npucov.importer.dialects.onnx import gemms as onnx_gemms
from pytest_npucov.importer.dialects.onnx import shapes as onnx_shapes
from pytest_npucov.importer.dialects.onnx.shapes import number, numbers
from pytest_npucov.importer.op_table import Ops
from pytest_npucov.importer.toolkit import computing, shapes
from pytest_npucov.importer.toolkit.facts import Shape, broadcast, refined
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_NAMES_BY_FORMULA = {
    "a + b": "Add",
    "a - b": "Sub",
    "a * b": "Mul",
    "a / b": "Div",
    "a % b": "Mod",
    "a ** b": "Pow",
    "-a": "Neg",
    "1 / a": "Reciprocal",
    "min(max(a, b), c)": "Clip",
    "cmp(a, b)": "Equal Less LessOrEqual Greater GreaterOrEqual",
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
    "QuantizeLinear": ("quantize", WHOLE["quantize"]),
    "DequantizeLinear": ("dequantize", WHOLE["dequantize"]),
    "RotaryEmbedding": ("rope", "a * move(b) + move(a) * move(c)"),
    "CumSum": ("scan", "a + k"),
    "CumProd": ("scan", "a * k"),
}
_NAMES_BY_REDUCTION = {
    "sum(a)": "ReduceSum",
    "sum(a) / k": "ReduceMean",
    "prod(a)": "ReduceProd",
    "reduce_max(a)": "ReduceMax ArgMax",
    "reduce_min(a)": "ReduceMin ArgMin",
    "sum(abs(a))": "ReduceL1",
    "sqrt(sum(a * a))": "ReduceL2",
    "sum(a * a)": "ReduceSumSquare",
    "log(sum(a))": "ReduceLogSum",
    "log(sum(exp(a)))": "ReduceLogSumExp",
}
_NAMES_BY_POOL = {
    "reduce_max(a)": "MaxPool GlobalMaxPool",
    "sum(a) / k": "AveragePool GlobalAveragePool",
    "sum(a ** k) ** k": "LpPool GlobalLpPool",
    "cast(sum(a) * k)": "QLinearAveragePool QLinearGlobalAveragePool",
}
_VARIADIC = {"Sum": "add", "Mean": "add", "Max": "max", "Min": "min"}


def _variadic(name: str, step: str) -> Rule:
    def rule(site: Site) -> Effect:
        result = refined(site.result, broadcast([site.tensor(at).shape for at in site.tensors]))
        sizes = shapes.calculated(site, _ON_SIZES.get(name, ""), site.tensors)
        return sizes or computing.listed(site, "elementwise", step, site.tensors, result)

    return rule


def _like_first(
    site: Site, kind: str, text: str, operands: Sequence[int] | None = None, reduced: int = 1
) -> Effect:
    outputs = [refined(site.result, site.tensor(0).shape)]
    return computing.computed(site, kind, text, operands, outputs, reduced=reduced)


def _shape_keeping(kind: str, text: str) -> Rule:
    return lambda site: _like_first(site, kind, text, range(computing.arity(text)))


def _gelu(site: Site) -> Effect:
    is_tanh = site.word("torch.onnx.approximate") == "tanh"
    return _like_first(site, "gelu", WHOLE["gelu_tanh" if is_tanh else "gelu"])


def _along_axis(kind: str, text: str) -> Rule:
    return lambda site: _like_first(
        site, kind, text, [0], computing.axis_size(site, 0, number(site, "axis", -1))
    )


def _norm(kind: str) -> Rule:
    return lambda site: _like_first(
        site, kind, WHOLE[kind], range(3), math.prod(site.shape(0)[number(site, "axis", -1) :])
    )


def _skip_norm(kind: str) -> Rule:
    """Adds its second operand first, and may return that sum as its fourth result."""

    def rule(site: Site) -> Effect:
        shape, operands = site.shape(0), (0, 2, 3 if kind == "layer_norm" else -1, 1)
        text = f"a = a + d; {WHOLE[kind]}"
        effect = _like_first(site, kind, text, operands, shape[-1])
        sums = [facts.typed(site.tensor(0)) for facts in effect.results[3:]]
        return replace(effect, results=(*effect.results[:3], *sums))

    return rule


def _group_norm(site: Site) -> Effect:
    _, channels, *spatial = site.shape(0)
    reduced = channels * math.prod(spatial) // number(site, "num_groups", channels)
    return _like_first(site, "group_norm", WHOLE["layer_norm"], range(3), reduced)


def _dynamic_quantize(site: Site) -> Effect:
    text = "cast(min(max(round(a / ((reduce_max(a) - reduce_min(a)) / k)) + k, k), k))"
    first, *others = filter(None, site.results)
    outputs = [refined(first, site.shape(0)), *(refined(other, ()) for other in others)]
    count = math.prod(site.shape(0))
    return computing.computed(site, "quantize", text, [0], outputs, reduced=count)


def _reduction(text: str) -> Rule:
    def shape(site: Site) -> Shape:
        old, is_arg = shapes.source(site), "Arg" in (site.op.form.wrapped_name or "")
        axes = [number(site, "axis", 0)] if is_arg else numbers(site, "axes", 1)
        return shapes.reduced(old, axes or range(len(old)), bool(number(site, "keepdims", 1)))

    return lambda site: computing.reduction(site, text, [shapes.result_by(site, shape)])


def _pool(text: str) -> Rule:
    def rule(site: Site) -> Effect:
        _, channels, *spatial = site.shape(0)
        window = Window.of(numbers(site, "kernel_shape") or spatial, numbers(site, "strides"))
        result = shapes.result_by(site, lambda site: onnx_shapes.slid(site, window.taps, channels))
        outputs = [refined(tensor, result.shape) for tensor in site.results if tensor]
        return computing.pooled(site, text, window, outputs)

    return rule


def _resized(site: Site) -> Sequence[int | None] | None:
    """By sizes, which are the fourth operand, or by scales, which are the last before that."""
    if site.attribute("torch.onnx.axes"):
        return None
    scales = site.const(min(len(site.operands) - 1, 2))
    if 3 in site.tensors or not isinstance(scales, tuple):
        return site.sizes(3)
    return [int(size * scale) for size, scale in zip(site.shape(0), scales, strict=False)]


def _resize(site: Site) -> Effect:
    each = {"linear": 2, "cubic": 4}.get(site.word("torch.onnx.mode"), 0)
    neighbours = each ** (len(shapes.source(site)) - 2) if each else 0
    return computing.interpolated(site, "interpolate", neighbours, shapes.result_by(site, _resized))


def _top_k(site: Site) -> Effect:
    axis = number(site, "axis", -1)
    shape = shapes.replaced(site.shape(0), axis, [site.integer(1)])
    return computing.sorted_along(site, [0], axis, [refined(t, shape) for t in site.results if t])


def _sampled(kind: str) -> Rule:
    return lambda site: computing.interpolated(site, kind, 4, site.result)


OPS = Ops(onnx_shapes.OPS, onnx_gemms.OPS)
OPS.add("elementwise", {name: _variadic(name, step) for name, step in _VARIADIC.items()})
OPS.add("reduction", {names: _reduction(text) for text, names in _NAMES_BY_REDUCTION.items()})
OPS.add("pool", {names: _pool(text) for text, names in _NAMES_BY_POOL.items()})
OPS.add("layer_norm", LayerNormalization=_norm("layer_norm"))
OPS.add("layer_norm", SkipLayerNormalization=_skip_norm("layer_norm"))
OPS.add("rms_norm", {"RMSNormalization SimplifiedLayerNormalization": _norm("rms_norm")})
OPS.add("rms_norm", SkipSimplifiedLayerNormalization=_skip_norm("rms_norm"))
OPS.add("rms_norm", LpNormalization=_along_axis("rms_norm", "a / sqrt(sum(a * a))"))
OPS.add("group_norm", {"InstanceNormalization GroupNormalization": _group_norm})
OPS.add("softmax", Softmax=_along_axis("softmax", WHOLE["softmax"]))
OPS.add("softmax", LogSoftmax=_along_axis("softmax", WHOLE["log_softmax"]))
OPS.add("interpolate", {"Resize Upsample": _resize}, GridSample=_sampled("interpolate"))
OPS.add("roi", RoiAlign=_sampled("roi"))
OPS.add("gelu", Gelu=_gelu)
OPS.add("quantize", DynamicQuantizeLinear=_dynamic_quantize)
OPS.add("sort", TopK=_top_k)
for _name, _text in computing.by_name(_NAMES_BY_FORMULA).items():
    OPS.add("elementwise", {_name: shapes.arithmetic(_text, _ON_SIZES.get(_name, ""))})
for _name, (_kind, _text) in _SHAPE_KEEPING.items():
    OPS.add(_kind, {_name: _shape_keeping(_kind, _text)})


def rule_for(name: str) -> Rule | None:
    rule = OPS.rules.get(name.removeprefix("onnx."))
    return rule and (lambda site: _doubting_scalars(rule, site))


def _doubting_scalars(rule: Rule, site: Site) -> Effect:
    """Where ONNX infers no shape, the importer writes that of a scalar. So work it out anew."""
    if all(tensor is None or tensor.shape != () for tensor in site.results):
        return rule(site)
    effect = rule(replace(site, doubts_scalars=True))
    first = effect.results[0].tensor
    return rule(site) if first and first.shape is None and _on_scalars(site) else effect


def _on_scalars(site: Site) -> bool:
    return all(site.tensor(at).elements == 1 for at in site.tensors)
