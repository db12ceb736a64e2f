"""StableHLO and CHLO."""

import math

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Window
from pytest_npucov.importer.dialects.stablehlo.gemms import convolution, dot_general, fields
from pytest_npucov.importer.toolkit import computing, effects, gemms, shapes
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import Facts, Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site, word_of

_NAMES_BY_FORMULA = {
    "a + b": "add",
    "a - b": "subtract",
    "a * b": "multiply",
    "a / b": "divide",
    "a % b": "remainder",
    "a ** b": "power",
    "-a": "negate",
    "a * a": "square",
    "max(a, b)": "maximum",
    "min(a, b)": "minimum",
    "min(max(b, a), c)": "clamp",
    "cmp(a)": "is_finite is_inf is_pos_inf is_neg_inf",
    "select(a, b, c)": "select",
    "logic(a, b)": "and or xor",
    "logic(a)": "not",
    "a << b": "shift_left shift_right_arithmetic shift_right_logical",
    "exp(a)": "exponential exponential_minus_one",
    "log(a)": "log log_plus_one",
    "sin(a)": "sine",
    "cos(a)": "cosine",
    "erf(a)": "erf erfc",
    "atan(a, b)": "atan2",
    "round(a)": "round_nearest_afz round_nearest_even reduce_precision",
    "simple(a)": "popcnt count_leading_zeros conj",
    "special(a)": "cbrt acos acosh asin asinh atanh cosh sinh digamma lgamma erf_inv bessel_i1e",
    "special(a, b)": "zeta polygamma next_after",
    **{f"{name}(a)": name for name in "abs ceil floor sign sqrt rsqrt tan atan tanh".split()},
}
_ON_SIZES = {
    **{name: name for name in ("add", "select", "and", "or")},
    **{name: name[:3] for name in "subtract multiply divide maximum minimum negate".split()},
}
_FOLDS = {
    "add": "sum(a)",
    "multiply": "prod(a)",
    "maximum": "reduce_max(a)",
    "minimum": "reduce_min(a)",
    "or": "any(a)",
    "and": "all(a)",
}


def _compare(site: Site) -> Effect:
    direction = site.attribute("comparison_direction") or site.op.form.items[0]
    return shapes.arithmetic("cmp(a, b)", word_of(direction).lower())(site)


def _fold_of(site: Site) -> str:
    """Return a reduction's formula, from its region or from `applies stablehlo.add`."""
    items = site.op.form.items
    inner = [op.name for region in site.op.regions for op in region[0].ops[:-1]]
    names = [str(items[items.index("applies") + 1])] if "applies" in items else inner
    is_plain = len(names) == 1
    return _FOLDS.get(names[0].partition(".")[2], "reduce(a)") if is_plain else "reduce(a)"


def _reduce(site: Site) -> Effect:
    """The custom form writes each input beside its starting value."""
    count, axes = len(site.results), site.integers("dimensions") or ()
    inputs = range(count) if site.op.form.is_generic else range(0, 2 * count, 2)
    shape = site.shape(0)
    outputs = [refined(t, shapes.reduced(shape, axes, keep=False)) for t in site.results if t]
    reduced = gemms.product(shape, axes)
    return computing.computed(site, "reduction", _fold_of(site), inputs, outputs, reduced=reduced)


def _reduce_window(site: Site) -> Effect:
    whole = Window.of(static(site.integers("window_dimensions")), site.integers("window_strides"))
    moving = [axis for axis, pair in enumerate(zip(*whole, strict=True)) if pair != (1, 1)]
    window = Window(*(tuple(sizes[axis] for axis in moving) for sizes in whole))
    shape, text = site.shape(0), _fold_of(site)
    if len(moving) == 1 and window.taps[0] == shape[moving[0]] and site.result.shape == shape:
        return computing.computed(site, "scan", "a + k", [0])  # how JAX writes a cumulative sum
    return computing.pooled(site, text, window)


def _broadcast(site: Site) -> Effect:
    """The dynamic form has the result's shape as its second operand."""
    result = refined(site.result, site.sizes(1))
    if isinstance(site.const(0), int | float):
        return Effect((Facts(result, site.const(0)),))
    axes = site.integers("dims", "broadcast_dimensions") or ()
    moving = [axis for axis, size in zip(axes, shapes.source(site), strict=False) if size != 1]
    if moving != sorted(moving) and result.elements == site.tensor(0).elements:
        return effects.moved(site, "transpose", [0], [result])
    return effects.rearranged(site, "broadcast", result)


def _convert(site: Site) -> Effect:
    if isinstance(site.const(0), int | float) and site.result.is_float:
        return Effect((Facts(site.result, site.const(0)),))
    return shapes.calculated(site, "cast", [0]) or effects.converted(site)


def _gather(site: Site) -> Effect:
    """Picking whole rows of a matrix is an embedding lookup."""
    table, sizes = site.tensor(0).shape or (), site.integers("slice_sizes")
    by_rows = fields(site, "dimension_numbers").get("start_index_map") == (0,)
    is_lookup = by_rows and len(table) == 2 and sizes == (1, table[1])
    return effects.moved(site, "embedding" if is_lookup else "gather", [0, 1])


def _fft(site: Site) -> Effect:
    length = math.prod(static(site.integers("length", "fft_length")))
    return computing.transformed(site, length)


def _dimension(site: Site) -> Effect:
    axis = (site.integers("dim", "dimension") or (0,))[0]
    return shapes.holding(site.result, [shapes.source(site)[axis]])


def _custom_call(site: Site) -> Effect:
    raise Unknown("it calls code that is not in the dump")


def _constant_like(site: Site) -> Effect:
    return Effect((Facts(Tensor(site.tensor(0).shape, site.result.dtype), site.real("value")),))


_RULES: dict[str, Rule] = {
    **{
        name: shapes.arithmetic(text, _ON_SIZES.get(name, ""))
        for name, text in computing.by_name(_NAMES_BY_FORMULA).items()
    },
    **dict.fromkeys(["broadcast_in_dim", "dynamic_broadcast_in_dim", "broadcast"], _broadcast),
    **dict.fromkeys(
        ["reshape", "dynamic_reshape"],
        lambda site: effects.view(site, refined(site.result, site.sizes(1))),
    ),
    **dict.fromkeys(
        ["slice", "dynamic_slice", "real_dynamic_slice"],
        lambda site: effects.rearranged(site, "slice", site.result),
    ),
    **dict.fromkeys(
        ["iota", "dynamic_iota"],
        lambda site: computing.generated(site, "k * k + k", refined(site.result, site.sizes(0))),
    ),
    **dict.fromkeys(["reverse", "torch_index_select"], effects.moves("gather")),
    **dict.fromkeys(["real", "imag"], effects.moves("slice")),
    "compare": _compare,
    "dot_general": dot_general,
    "dot": lambda site: gemms.broadcast_matmul(site, [0, 1]),
    "einsum": lambda site: einsum(site, site.word("config", "einsum_config"), [0, 1]),
    "convolution": convolution,
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "logistic": computing.applying("sigmoid", WHOLE["sigmoid"]),
    "batch_norm_inference": computing.applying("batch_norm", WHOLE["batch_norm"]),
    "uniform_quantize": computing.applying("quantize", "cast(min(max(round(a / k) + k, k), k))"),
    "uniform_dequantize": computing.applying("dequantize", "cast(a - k) * k"),
    "convert": _convert,
    "bitcast_convert": effects.view,
    "optimization_barrier": effects.same,
    "transpose": lambda site: effects.transposed(site, site.integers("dims", "permutation")),
    "concatenate": shapes.concatenated,
    "complex": effects.moves("concat"),
    "pad": lambda site: effects.moved(site, "pad", [0]),
    "dynamic_update_slice": lambda site: effects.moved(site, "insert", [1, 0], [site.tensor(0)]),
    "gather": _gather,
    "scatter": lambda site: effects.moved(site, "scatter", range(len(site.results) * 2 + 1)),
    "sort": lambda site: computing.sorted_along(site, site.tensors, site.number("dimension", -1)),
    "top_k": lambda site: computing.sorted_along(site, [0], -1),
    "fft": _fft,
    "rng": lambda site: computing.generated(site, "special(k)", site.result),
    "get_dimension_size": _dimension,
    "constant_like": _constant_like,
    "custom_call": _custom_call,
}


def rule_for(name: str) -> Rule | None:
    """CHLO's `broadcast_add` and the like are the plain ops with NumPy's broadcasting."""
    dialect, _, base = name.partition(".")
    return _RULES.get(base.removeprefix("broadcast_") if dialect == "chlo" else base)
