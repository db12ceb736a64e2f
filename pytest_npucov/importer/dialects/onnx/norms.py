"""ONNX's norms and softmaxes, with those that ONNX Runtime fuses with their neighbours."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.onnx.arithmetic import like_first
from pytest_npucov.importer.dialects.onnx.attributes import (
    count,
    has,
    number,
    numbers,
    present,
    ranked,
)
from pytest_npucov.importer.dialects.onnx.windows import either_layout
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.toolkit import computing, shapes
from pytest_npucov.importer.toolkit.effects import with_traits
from pytest_npucov.importer.toolkit.facts import Facts, refined
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import layout_of

# The kind, the formula and how many operands it takes.
_ALONG_ONE_AXIS = {
    "Softmax": ("softmax", WHOLE["softmax"], 1),
    "LogSoftmax": ("softmax", WHOLE["log_softmax"], 1),
    "Hardmax": ("softmax", "cmp(a, reduce_max(a))", 1),
    "BiasSoftmax": ("softmax", f"a = a + b; {WHOLE['softmax']}", 2),
    "QLinearSoftmax": ("softmax", "e = exp(cast(a) - reduce_max(a)); cast(e / sum(e) * k)", 1),
    "LpNormalization": ("rms_norm", "a / sqrt(sum(a * a))", 1),
}


def _along_axis(kind: str, text: str, operands: int) -> Rule:
    def rule(site: Site) -> Effect:
        is_old = site.op.name == "onnx.SoftmaxV11"  # it runs over all axes from its own on
        axis, shape = number(site, "axis", 1 if is_old else -1), site.shape(0)
        length = computing.axis_size(site, 0, axis)
        axes = range(len(shape))[axis:] if is_old else [axis]
        reduced = math.prod(shape[axis:]) if is_old else length
        return computing.along(like_first(site, kind, text, range(operands), reduced), axes)

    return rule


def _norm(kind: str) -> Rule:
    def rule(site: Site) -> Effect:
        shape, first = site.shape(0), number(site, "axis", -1)
        effect = like_first(site, kind, WHOLE[kind], range(3), math.prod(shape[first:]))
        return computing.along(effect, range(len(shape))[first:])

    return rule


def _with_sum(effect: Effect, at: int) -> Effect:
    """Return the effect of a norm whose result at this position is its input, a sum."""
    first = effect.results[0].tensor
    results = [Facts(first) if n == at else facts for n, facts in enumerate(effect.results)]
    work, between = effect.work, effect.results[1:at]
    is_wanted = at < len(results) and effect.results[at].tensor
    if work and first and is_wanted and not any(facts.tensor for facts in between):
        work = replace(work, outputs=(*work.outputs, first))
    return replace(effect, results=tuple(results), work=work)


def _skip_norm(kind: str) -> Rule:
    def rule(site: Site) -> Effect:
        operands = (0, 2, 3, 1, 4) if kind == "layer_norm" else (0, 2, -1, 1, 3)
        width = math.prod(site.shape(0)[-1:])
        effect = like_first(site, kind, f"a = a + d + e; {WHOLE[kind]}", operands, width)
        return _with_sum(computing.along(effect, [-1]), 3)

    return rule


def _gated_norm(site: Site) -> Effect:
    text = "a * rsqrt(sum(a * a) / k + k) * b * (c / (1 + exp(-c)))"
    effect = like_first(site, "rms_norm", text, range(3), math.prod(site.shape(1)))
    return computing.along(effect, [-1])


def _embedding_norm(site: Site) -> Effect:
    """A word's, a position's and a segment's embeddings are looked up, added and normalised."""
    tokens, width = ranked(site, 0, 2), ranked(site, 2, 2)[1]
    rows = dict.fromkeys(present(site, 2, 3, 4), (*tokens, width))
    outputs, text = (
        [refined(site.result, (*tokens, width))],
        f"a = a + d + e; {WHOLE['layer_norm']}",
    )
    effect = computing.computed(
        seen_as(site, rows), "embedding", text, (2, 5, 6, 3, 4, 0, 1), outputs, reduced=width
    )
    lengths = [Facts(t and refined(t, tokens[:1])) for t in site.results[1:2]]
    results = (effect.results[0], *lengths, *effect.results[2:])
    return _with_sum(replace(effect, results=results), 2)


def _group_norm(operands: Sequence[int]) -> Rule:
    """Return a group norm's rule. `operands` are the data, scale, bias and what is added first."""

    def rule(site: Site) -> Effect:
        _, channels, *spatial = ranked(site, 0, 2, 3, 4, 5, 6)
        groups = count(site, "groups" if has(site, "groups") else "num_groups", channels)
        norm = f"a = a + d + e; {WHOLE['layer_norm']}"
        if number(site, "activation", 0):
            head, _, last = norm.rpartition("; ")
            norm = f"{head}; n = {last}; n / (1 + exp(-n))"
        reduced = channels * math.prod(spatial) // groups
        effect = _with_sum(like_first(site, "group_norm", norm, operands, reduced), 1)
        return with_traits(effect, Traits(layout=layout_of("nc*", len(spatial))))

    def with_axes(site: Site) -> Effect:
        effect = either_layout(rule)(site)
        if effect.work is None:
            return effect
        shape, channel = site.shape(0), effect.work.traits.layout.index("c")
        spatial = [axis for axis in range(1, len(shape)) if axis != channel]
        is_one_channel = effect.work.reduced == math.prod(shape[axis] for axis in spatial)
        return computing.along(effect, spatial if is_one_channel else range(1, len(shape)))

    return with_axes


def _mean_variance(site: Site) -> Effect:
    shape, axes = site.shape(0), numbers(site, "axes") or (0, 2, 3)
    kept = shapes.reduced(shape, axes, keep=False)
    reduced = math.prod(shape) // max(math.prod(size or 0 for size in kept), 1)
    return computing.along(like_first(site, "group_norm", WHOLE["layer_norm"], [0], reduced), axes)


OPS = Ops()
OPS.add("layer_norm", LayerNormalization=_norm("layer_norm"))
OPS.add("layer_norm", SkipLayerNormalization=_skip_norm("layer_norm"))
OPS.add("rms_norm", {"RMSNormalization RMSLayerNormalization": _norm("rms_norm")})
OPS.add("rms_norm", SimplifiedLayerNormalization=_norm("rms_norm"), GatedRMSNorm=_gated_norm)
OPS.add("rms_norm", SkipSimplifiedLayerNormalization=_skip_norm("rms_norm"))
OPS.add("group_norm", {"InstanceNormalization GroupNormalization GroupNorm": _group_norm(range(3))})
OPS.add("group_norm", SkipGroupNorm=_group_norm(range(5)), MeanVarianceNormalization=_mean_variance)
OPS.add("embedding", EmbedLayerNormalization=_embedding_norm)
for _name, _how in _ALONG_ONE_AXIS.items():
    OPS.add(_how[0], {_name: _along_axis(*_how)})
