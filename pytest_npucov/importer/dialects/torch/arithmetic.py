"""The torch dialect's elementwise ops, reductions and norms."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.formula import ACTIVATIONS, WHOLE, steps_in
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.op_table import Ops
from pytest_npucov.importer.registry import name_of
from pytest_npucov.importer.toolkit import computing
from pytest_npucov.importer.toolkit.effects import with_steps, with_traits
from pytest_npucov.importer.toolkit.facts import Unknown, refined, static
from pytest_npucov.importer.toolkit.shapes import replaced, result_by
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import axes_from_end

_NAMES_BY_FORMULA = {
    "a * b": "mul multiply",
    "a / b": "true_divide",
    "floor(a / b)": "floor_divide",
    "a % b": "remainder fmod",
    "a ** b": "pow float_power",
    "-a": "neg negative",
    "1 / a": "reciprocal",
    "a * a": "square",
    "abs(a)": "abs absolute",
    "a - round(a)": "frac",
    "max(a, b)": "maximum fmax clamp_min",
    "min(a, b)": "minimum fmin clamp_max",
    "min(max(a, b), c)": "clamp clip",
    "a == b": "eq",
    "a != b": "ne not_equal",
    "a > b": "gt greater",
    "a >= b": "ge greater_equal",
    "a < b": "lt less",
    "a <= b": "le less_equal",
    "cmp(a, b)": "isclose",
    "cmp(a)": "isnan isinf isfinite isneginf isposinf signbit",
    "select(a, b, c)": "where",
    "select(b, c, a)": "masked_fill",
    "select(k, a, 0)": "tril triu nan_to_num",
    "logic(a, b)": "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"
    " __and__ __or__ __xor__",
    "logic(a)": "logical_not bitwise_not",
    "a << b": "__lshift__ __rshift__ bitwise_left_shift bitwise_right_shift",
    "a + b * c * k": "addcmul",
    "a + b / c * k": "addcdiv",
    "a + c * (b - a)": "lerp",
    "a * log(b)": "xlogy",
    "log(exp(a) + exp(b))": "logaddexp logaddexp2",
    "log(a / (1 - a))": "logit",
    "sqrt(a * a + b * b)": "hypot",
    "a * sin(b)": "polar",
    "atan(a, b)": "atan2",
    "sign(a, b)": "copysign",
    "sign(a)": "sign sgn",
    "exp(a)": "exp exp2 expm1 special_expm1",
    "a * k": "deg2rad rad2deg",
    "a * b / sqrt(a * a + k)": "_weight_norm _weight_norm_interface",
    "a * exp(b)": "ldexp",
    "select(cmp(a), b, 1)": "heaviside",
    "log(a)": "log log2 log10 log1p",
    "round(a)": "round trunc fix",
    "erf(a)": "erf erfc",
    "special(a)": "asin acos sinh cosh asinh acosh atanh erfinv lgamma digamma angle sinc i0"
    " special_erfcx special_i0e special_i1 special_i1e special_log_ndtr special_ndtri",
    "special(a, b)": "igamma igammac nextafter gcd lcm special_zeta",
    "a * log(1 + b)": "special_xlog1py",
    "a * move(b) - move(a) * b": "linalg_cross",
    "(min(max(round(a / k) + k, k), k) - k) * k": "fake_quantize_per_tensor_affine"
    " fake_quantize_per_channel_affine fake_quantize_per_tensor_affine_cachemask"
    " fake_quantize_per_channel_affine_cachemask fake_quant_per_channel"
    " _fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
    **{f"{name}(a)": name for name in "floor ceil sqrt rsqrt sin cos tan atan tanh".split()},
}
_ACTIVATIONS = {
    **ACTIVATIONS,
    "log_sigmoid_forward": ACTIVATIONS["log_sigmoid"],
    "rrelu": "max(a, 0) + k * min(a, 0)",
    "_prelu_kernel": ACTIVATIONS["prelu"],
}
_NAMES_BY_SCAN = {
    "a + k": "cumsum",
    "a * k": "cumprod",
    "max(a, k)": "cummax",
    "min(a, k)": "cummin",
    "log(exp(a) + k)": "logcumsumexp",
}
_NAMES_BY_REDUCTION = {
    "sum(a)": "sum nansum count_nonzero",
    "sum(a) / k": "mean",
    "prod(a)": "prod",
    "reduce_max(a)": "amax max argmax",
    "reduce_min(a)": "amin min argmin",
    "reduce_max(a) + reduce_min(a)": "aminmax",
    "any(a)": "any",
    "all(a)": "all",
    "s = a - sum(a) / k; sum(s * s) / k": "var var_mean",
    "s = a - sum(a) / k; sqrt(sum(s * s) / k)": "std std_mean",
    "sqrt(sum(a * a))": "norm linalg_norm linalg_vector_norm frobenius_norm",
    "m = reduce_max(a); log(sum(exp(a - m))) + m": "logsumexp",
}
# The operands that are data, scale and bias, and for batch norm the mean and the variance.
_NORMS = {
    "layer_norm native_layer_norm": ("layer_norm", (0, 2, 3)),
    "rms_norm _fused_rms_norm": ("rms_norm", (0, 2)),
    "group_norm": ("group_norm", (0, 2, 3)),
    "native_group_norm instance_norm": ("group_norm", (0, 1, 2)),
    "batch_norm native_batch_norm _batch_norm_no_update _native_batch_norm_legit"
    " _native_batch_norm_legit_no_training _native_batch_norm_legit_functional": (
        "batch_norm",
        (0, 1, 2, 3, 4),
    ),
}


def _scaled_sum(plain: str, scaled: str) -> Rule:
    """Return the rule of a sum or a difference whose third operand, `alpha`, scales one side."""

    def rule(site: Site) -> Effect:
        is_scaled = isinstance(site.const(2), int | float) and site.const(2) != 1
        return computing.computed(site, "elementwise", scaled if is_scaled else plain, [0, 1])

    return rule


def _division(site: Site) -> Effect:
    texts: dict[object, str] = {"floor": "floor(a / b)", "trunc": "round(a / b)"}
    return computing.computed(site, "elementwise", texts.get(site.const(2), "a / b"), [0, 1])


def _gated(site: Site) -> Effect:
    """One half of the operand is multiplied by the sigmoid of the other."""
    effect = computing.computed(site, "activation", "move(a)", [0], [site.result])
    return with_steps(effect, [*steps_in(WHOLE["sigmoid"]), "mul"])


def _gelu(site: Site) -> Effect:
    return computing.computed(
        site, "gelu", WHOLE["gelu_tanh" if site.const(1) == "tanh" else "gelu"], [0]
    )


def _softmax(text: str) -> Rule:
    def rule(site: Site) -> Effect:
        axis = site.integer(1)
        length = computing.axis_size(site, 0, axis)
        effect = computing.computed(site, "softmax", text, [0], reduced=length)
        return computing.along(effect, [axis])

    return rule


def _reduction(name: str, text: str) -> Rule:
    def rule(site: Site) -> Effect:
        if site.tensors == (0, 1):  # max.other and min.other compare two tensors
            return computing.computed(
                site, "elementwise", "max(a, b)" if "max" in text else "min(a, b)"
            )
        first, shape = result_by(site, torch_shapes.reduced), site.shape(0)
        outputs = [refined(tensor, first.shape) for tensor in site.results if tensor]
        given = range(len(shape)) if first.elements == 1 else torch_shapes.reduced_axes(site)
        axes = axes_from_end(shape, [axis for axis in given or () if axis is not None])
        found = Traits(axes=axes, variant=name if name.startswith("arg") else "")
        return with_traits(computing.reduction(site, text, outputs), found)

    return rule


def _norm(name: str, kind: str, operands: Sequence[int]) -> Rule:
    def rule(site: Site) -> Effect:
        shape = site.shape(0)
        if kind == "batch_norm" and 3 not in site.tensors:  # no running statistics
            outputs, each = [refined(site.result, shape)], math.prod(shape) // shape[1]
            text = WHOLE["layer_norm"]
            effect = computing.computed(site, "group_norm", text, range(3), outputs, reduced=each)
            return computing.along(effect, [0, *range(2, len(shape))])
        axes = range(0)
        if kind == "group_norm":
            count = {"group_norm": site.integer(1), "native_group_norm": site.integer(6)}
            groups = count.get(name, shape[1])
            reduced = math.prod(shape[1:]) // groups if groups else None
            axes = range(2 if groups == shape[1] else 1, len(shape))
        else:
            if kind != "batch_norm":
                axes = range(len(shape))[-len(site.sizes(1) or (1,)) :]
            reduced = math.prod(shape[axis] for axis in axes)
        if reduced is None:
            raise Unknown("its number of groups is not a constant")
        text = WHOLE["layer_norm" if kind == "group_norm" else kind]
        outputs = [refined(site.result, shape)]  # statistics that it also returns are not kept
        effect = computing.computed(site, kind, text, operands, outputs, reduced=reduced)
        return computing.along(effect, axes)

    return rule


def _scan(text: str) -> Rule:
    rule = computing.applying("scan", text)
    return lambda site: computing.along(rule(site), [site.integer(1)])


def _distances(site: Site) -> Effect:
    depth, outputs = site.shape(0)[-1], [site.result]
    elements, text = math.prod(static(site.result.shape)) * depth, "sum(abs(a - b) ** k) ** k"
    return computing.computed(
        site, "reduction", text, [0, 1], outputs, reduced=depth, elements=elements
    )


def _fourier(site: Site) -> Effect:
    axes = site.sizes(1 if type(site.const(1)) is tuple else 2)
    sizes = zip(site.shape(0), static(site.result.shape), strict=True)
    lengths = [max(pair) for pair in sizes]
    return computing.transformed(site, math.prod(lengths[axis] for axis in static(axes)))


def _top_k(site: Site) -> Effect:
    axis = site.integer(2)
    shape = None if axis is None else replaced(site.shape(0) or (1,), axis, [site.integer(1)])
    return computing.sorted_along(site, [0], axis, [refined(t, shape) for t in site.results if t])


def _outer(site: Site) -> Effect:
    result = refined(site.result, (*site.shape(0), *site.shape(1)))
    return computing.computed(site, "elementwise", "a * b", [0, 1], [result])


def _sort(site: Site) -> Effect:
    is_stable = name_of(site.op.form).endswith(".stable")  # that flag comes before the axis
    return computing.sorted_along(site, [0], site.integer(2 if is_stable else 1))


def _kth_value(site: Site) -> Effect:
    return computing.sorted_along(site, [0], site.integer(2))


def _cosine_similarity(site: Site) -> Effect:
    text, depth = "sum(a * b) / sqrt(sum(a * a) * sum(b * b))", site.integer(2)
    reduced = computing.axis_size(site, 0, depth)
    effect = computing.computed(site, "reduction", text, [0, 1], reduced=reduced)
    return computing.along(effect, [depth])


def _histogram(site: Site) -> Effect:
    """Each element finds its bin and adds one to it, as when tokens are counted for experts."""
    result = result_by(site, lambda site: site.sizes(1) if site.tensors == (0,) else None)
    count = math.prod(site.shape(0))
    return computing.computed(site, "reduction", "sum(a * k)", [0], [result], elements=count)


def _differences(site: Site) -> Effect:
    return computing.computed(site, "elementwise", "a - move(a)", [0], [site.result])


OPS = Ops()
OPS.add("elementwise", computing.formulas("elementwise", _NAMES_BY_FORMULA), outer=_outer)
OPS.add("elementwise", {"div divide": _division}, diff=_differences)
OPS.add("elementwise", {"sub subtract": _scaled_sum("a - b", "a - b * k")})
OPS.add(
    "elementwise", add=_scaled_sum("a + b", "a + b * k"), rsub=_scaled_sum("b - a", "b - a * k")
)
OPS.add("activation", {n: computing.applying("activation", f) for n, f in _ACTIVATIONS.items()})
OPS.add("activation", glu=_gated)
OPS.add("gelu", gelu=_gelu)
OPS.add("scan", {names: _scan(text) for text, names in _NAMES_BY_SCAN.items()})
OPS.add("reduction", {"cdist _cdist_forward": _distances}, cosine_similarity=_cosine_similarity)
OPS.add("reduction", {"histc bincount": _histogram})
OPS.add("softmax", {"softmax _softmax _safe_softmax": _softmax(WHOLE["softmax"])})
OPS.add("softmax", {"log_softmax _log_softmax": _softmax(WHOLE["log_softmax"])})
OPS.add("fft", {"_fft_r2c _fft_c2r _fft_c2c fft_fft fft_ifft fft_rfft fft_irfft": _fourier})
OPS.add("sort", {"sort argsort": _sort}, topk=_top_k, kthvalue=_kth_value)
for _name, _text in computing.by_name(_NAMES_BY_REDUCTION).items():
    OPS.add("reduction", {_name: _reduction(_name, _text)})
for _kind in ("silu", "sigmoid", "relu"):
    OPS.add(_kind, {_kind: computing.applying(_kind, WHOLE[_kind])})
for _names, (_kind, _operands) in _NORMS.items():
    OPS.add(_kind, {name: _norm(name, _kind, _operands) for name in _names.split()})
