"""StableHLO and CHLO."""

import math
import re

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import MOVING_STEPS, Window
from pytest_npucov.importer.dialects import quant
from pytest_npucov.importer.dialects.stablehlo import movement, sharding
from pytest_npucov.importer.dialects.stablehlo.formulas import FORMULAS, IN_BODIES, body_steps
from pytest_npucov.importer.dialects.stablehlo.gemms import (
    convolution,
    dot_general,
    paddings,
    per_axis,
)
from pytest_npucov.importer.toolkit import computing, effects, gemms, shapes, windows
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import Facts, Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site, word_of
from pytest_npucov.mlir.forms import Form

_ON_SIZES = {
    **{name: name for name in ("add", "select", "and", "or")},
    **{name: name[:3] for name in "subtract multiply divide maximum minimum negate".split()},
}
_WORD_EDGE = r"\b"
_FOLDS = {
    "add": "sum(a)",
    "multiply": "prod(a)",
    "maximum": "reduce_max(a)",
    "minimum": "reduce_min(a)",
    "or": "any(a)",
    "and": "all(a)",
}
# An average is written as a sum, which the next op divides.
_POOLS = {"reduce_max(a)": "max", "reduce_min(a)": "min", "sum(a)": "average"}
# By the rank, and the axes along which the window moves.
_POOL_LAYOUTS = {
    (3, 1): "nwc",
    (3, 2): "ncw",
    (4, 1, 2): "nhwc",
    (4, 2, 3): "nchw",
    (5, 1, 2, 3): "ndhwc",
    (5, 2, 3, 4): "ncdhw",
}


def _direction(form: Form) -> str:
    return word_of(
        form.attributes.get("comparison_direction", next(iter(form.items), None))
    ).lower()


def _compare(site: Site) -> Effect:
    direction = _direction(site.op.form)
    return shapes.arithmetic(computing.comparison(direction), direction)(site)


def _sort(site: Site) -> Effect:
    outputs = [refined(result, site.tensor(0).shape) for result in site.results if result]
    return computing.sorted_along(site, site.tensors, site.number("dimension", -1), outputs)


def _fold_of(site: Site) -> str:
    """Return a reduction's formula, from its region or from `applies stablehlo.add`."""
    items = site.op.form.items
    inner = [op.name for region in site.op.regions for op in region[0].ops[:-1]]
    names = [str(items[items.index("applies") + 1])] if "applies" in items[:-1] else inner
    is_plain = len(names) == 1
    return _FOLDS.get(names[0].partition(".")[2], "reduce(a)") if is_plain else "reduce(a)"


def _with_body(site: Site, effect: Effect, runs: int) -> Effect:
    """Add the steps of a reduction's body beside the one that the fold stands for."""
    if _fold_of(site) != "reduce(a)" or _searched(site):
        return effect
    steps = [step for step in body_steps(site) if step not in MOVING_STEPS]
    return effects.with_steps(effect, steps[:-1], runs)


def _reduce(site: Site) -> Effect:
    """The custom form writes each input beside its starting value."""
    count, axes = len(site.results), site.integers("dimensions") or ()
    inputs = range(count) if site.op.form.is_generic else range(0, 2 * count, 2)
    shape = site.shape(0)
    outputs = [refined(t, shapes.reduced(shape, axes, keep=False)) for t in site.results if t]
    traits = Traits(variant=_searched(site), axes=shapes.from_end(shape, axes))
    reduced = gemms.product(shape, axes)
    effect = computing.computed(site, "reduction", _fold_of(site), inputs, outputs, reduced=reduced)
    return effects.with_traits(_with_body(site, effect, math.prod(shape)), traits)


def _searched(site: Site) -> str:
    """Return `argmax` or `argmin` for a reduction of values and their indices, as JAX writes it."""
    body = [op for region in site.op.regions for op in region[0].ops]
    first = next((op for op in body if op.name == "stablehlo.compare"), None)
    if first is None or len(site.results) != 2:
        return ""
    if all(result and result.is_float for result in site.results):
        return ""
    return {"g": "argmax", "l": "argmin"}.get(_direction(first.form)[:1], "")


def _reduce_window(site: Site) -> Effect:
    """Its attributes cover every axis. The window is that of the axes along which it moves."""
    shape, text = site.shape(0), _fold_of(site)
    taps, strides, gaps, spread = (
        per_axis(site, len(shape), name)
        for name in ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    )
    pads = paddings(site, len(shape))
    sizes = [
        shapes.slid((size - 1) * spread[n] + 1, taps[n], strides[n], sum(pads[n]), gaps[n])
        for n, size in enumerate(shape)
    ]
    result = refined(site.result, sizes)
    moving = [axis for axis in range(len(shape)) if (taps[axis], strides[axis]) != (1, 1)]
    inputs = range(len(site.results))
    outputs = [refined(tensor, result.shape) for tensor in site.results if tensor]
    if len(moving) == 1 and result.shape == shape:
        # JAX writes a cumulative sum as a window of the whole axis, with all its padding in front,
        # or behind for one in reverse.
        (axis,) = moving
        is_one_sided = sorted(pads[axis]) == [0, shape[axis] - 1]
        if taps[axis] == shape[axis] and is_one_sided:
            step = next((s for s in body_steps(site)[::-1] if s not in MOVING_STEPS), "move")
            effect = computing.computed(site, "scan", f"{step}(a, k)", inputs, outputs)
            return computing.along(_with_body(site, effect, math.prod(shape)), moving)
    window = Window(*(tuple(sizes[axis] for axis in moving) for sizes in (taps, strides)))
    layout = _POOL_LAYOUTS.get((len(shape), *moving), "")
    ends = [end for axis in moving for end in pads[axis]]
    traits = windows.traits(layout, [gaps[axis] for axis in moving], ends, _POOLS.get(text, ""))
    effect = computing.pooled(site, text, window, outputs, inputs)
    runs = math.prod(static(result.shape)) * math.prod(taps)
    return effects.with_traits(_with_body(site, effect, runs), traits)


def _convert(site: Site) -> Effect:
    if isinstance(site.const(0), int | float) and site.result.is_float:
        return Effect((Facts(site.result, site.const(0)),))
    return shapes.calculated(site, "cast", [0]) or effects.converted(site)


def _fft(site: Site) -> Effect:
    length = math.prod(static(site.integers("length", "fft_length")))
    return computing.transformed(site, length)


def _constant_like(site: Site) -> Effect:
    return Effect((Facts(Tensor(site.tensor(0).shape, site.result.dtype), site.real("value")),))


def _map(site: Site) -> Effect:
    """The formula is those of the ops in the body, joined."""
    if not site.op.regions:
        raise Unknown("it has no body")
    block = site.op.regions[0][0]
    letters = {name: x for (name, _), x in zip(block.arguments, "abcdefgh", strict=False)}
    lines, last = [], "move(a)"
    for at, op in enumerate(block.ops[:-1]):
        text = IN_BODIES.get(op.name.partition(".")[2])
        if op.name == "stablehlo.compare":
            text = computing.comparison(_direction(op.form))
        if text is None or len(op.operands) < computing.arity(text):
            raise Unknown(f"its body holds {op.name}, which has no rule there")
        given = {x: letters.get(name, "k") for x, name in zip("abc", op.operands, strict=False)}
        last = f"v{at}"
        letters |= dict.fromkeys(op.results, last)
        lines.append(f"{last} = {''.join(given.get(w, w) for w in re.split(_WORD_EDGE, text))}")
    operands = range(len(site.op.form.operands))
    return computing.computed(site, "elementwise", "; ".join([*lines, last]), operands)


def _batch_norm_training(site: Site) -> Effect:
    """It normalises over all axes but one. With the rows as that axis, it is a layer norm."""
    shape = site.shape(0)
    (feature,) = shapes.from_end(shape, [site.number("feature_index", 0)])
    kind = "layer_norm" if math.prod(shape[:feature]) == 1 else "batch_norm"
    reduced = math.prod(shape) // max(shape[feature], 1)
    effect = computing.computed(site, kind, WHOLE["layer_norm"], range(3), reduced=reduced)
    return computing.along(effect, [axis for axis in range(-len(shape), 0) if axis != feature])


def _random_bits(site: Site) -> Effect:
    """The results are the generator's next state and the bits."""
    outputs = [result for result in site.results if result]
    elements = outputs[-1].elements if outputs else 0
    return computing.computed(site, "elementwise", "special(k)", [], outputs, elements=elements)


def _top_k(site: Site) -> Effect:
    *outer, _ = shapes.source(site) or (None,)
    outputs = [refined(result, (*outer, None)) for result in site.results if result]
    return computing.sorted_along(site, [0], -1, outputs)


def _custom_call(site: Site) -> Effect:
    target = site.word("call_target_name") or next(iter(site.op.symbols), "")
    if target not in _CUSTOM_CALLS:
        raise Unknown("it calls code that is not in the dump")
    return _CUSTOM_CALLS[target](site)


_RULES: dict[str, Rule] = {
    **{name: shapes.arithmetic(text, _ON_SIZES.get(name, "")) for name, text in FORMULAS.items()},
    **movement.RULES,
    **sharding.COLLECTIVES,
    **dict.fromkeys(
        ["iota", "dynamic_iota"],
        lambda site: computing.generated(site, "k * k + k", refined(site.result, site.sizes(0))),
    ),
    **dict.fromkeys(["after_all", "create_token", "partition_id", "replica_id"], effects.free),
    **dict.fromkeys(["dot_general", "ragged_dot"], dot_general),
    **dict.fromkeys(["convolution", "dynamic_conv"], convolution),
    **dict.fromkeys(
        ["einsum", "unary_einsum"],
        lambda site: einsum(site, site.word("config", "einsum_config"), site.tensors),
    ),
    "compare": _compare,
    "dot": lambda site: gemms.broadcast_matmul(site, [0, 1]),
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "map": _map,
    "logistic": computing.applying("sigmoid", WHOLE["sigmoid"]),
    "batch_norm_inference": computing.applying("batch_norm", WHOLE["batch_norm"]),
    "batch_norm_training": _batch_norm_training,
    "uniform_quantize": quant.QUANTIZE,
    "uniform_dequantize": quant.DEQUANTIZE,
    "convert": _convert,
    "sort": _sort,
    "top_k": _top_k,
    "fft": _fft,
    "rng": lambda site: computing.generated(site, "special(k)", site.result),
    "rng_bit_generator": _random_bits,
    "get_dimension_size": lambda site: shapes.holding(
        site.result, [shapes.along(site, (site.integers("dim", "dimension") or (0,))[0])]
    ),
    "constant_like": _constant_like,
    "custom_call": _custom_call,
}
# The targets that exporters write for checks, for annotations, and for ops that StableHLO lacks.
_CUSTOM_CALLS: dict[str, Rule] = {
    "shape_assertion": effects.free,
    **dict.fromkeys(
        "Sharding LayoutConstraint annotate_device_placement xla.sdy.FuncResultSharding".split(),
        effects.same,
    ),
    **dict.fromkeys(["mhlo.topk", "TopK"], _top_k),
    **{f"mhlo.{name}": _RULES[name] for name in "erf tan acos acosh asin atanh cosh sinh".split()},
}


def rule_for(name: str) -> Rule | None:
    """CHLO's `broadcast_add` and the like are the plain ops with NumPy's broadcasting."""
    dialect, _, base = name.partition(".")
    return _RULES.get(base.removeprefix("broadcast_") if dialect == "chlo" else base)
