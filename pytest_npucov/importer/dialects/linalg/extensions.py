"""iree_linalg_ext and tm_tensor: attention, scans, sorts, scatters and quantisation."""

import math
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.tensor import pack
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import refined
from pytest_npucov.importer.toolkit.scalars import body_steps, predicate_of, step_of
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.ir import Op

# The generic form does not mark where the outs begin. These ops have more than one.
_OUTS = {"scan": 2, "topk": 2, "online_attention": 3}
# These have a segment for each operand: how many of those are ins, and how many are outs.
_SEGMENTS = {"fft": (3, 2), "topk_v2": (2, 2), "arg_compare": (2, 2), "im2col": (1, 1)}


def _ins_and_outs(site: Site) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ins and the outs. In older releases, each op has one segment for each."""
    name, own = site.op.name.partition(".")[2], tuple(range(len(site.op.form.operands)))
    if name.startswith("map_"):  # the custom form is `%input into %output`
        return own[:1], own[1:2]
    segments = site.integers("operandSegmentSizes", "operand_segment_sizes") or ()
    if not site.op.form.is_generic or len(segments) == 2:
        return site.ins_and_outs
    if segments and name in _SEGMENTS:
        ins, outs = _SEGMENTS[name]
        first, end = sum(segments[:ins]), sum(segments[: ins + outs])
        return own[:first], own[first:end]
    count = _OUTS.get(name, len(site.results) or 1)
    return own[:-count], own[-count:]


def _written(site: Site) -> tuple[int, ...]:
    """Return the outs of an op on memrefs, which it writes in place."""
    return () if site.results else _ins_and_outs(site)[1]


def _outputs(site: Site) -> list[Tensor]:
    return [site.tensor(at) for at in _ins_and_outs(site)[1]]


def _body_ops(site: Site) -> list[Op]:
    return [op for region in site.op.regions for block in region for op in block.ops]


def _attention(site: Site) -> Effect:
    """A fourth tensor is the mask. It is causal by a flag, or by a body that compares indices."""
    masked = sum(at in site.tensors for at in _ins_and_outs(site)[0]) > 3
    compares = {"iree_linalg_ext.index", "arith.cmpi"} <= {op.name for op in _body_ops(site)}
    traits = Traits(mask=masked, causal=compares or site.word("is_causal") == "true")
    effect = effects.with_traits(_sized_attention(site), traits)
    if effect.work is None or compares:  # masking is counted in no front end
        return effect
    scores = effect.work.gemms[0]  # the body changes each score, as a soft cap does
    return effects.with_steps(effect, body_steps(site.op), scores.batch * scores.m * scores.n)


def _sized_attention(site: Site) -> Effect:
    """Size attention by its maps, since any operand may be transposed."""
    ins, outs = _ins_and_outs(site)
    reads = [at for at in ins if at in site.tensors]
    if not site.maps:
        *batch, queries, depth = site.shape(ins[0])
        scores = Gemm(math.prod(batch), queries, site.shape(ins[1])[-2], depth)
        return gemms.attention(site, reads, scores, site.shape(outs[0])[-1], _outputs(site))
    # Some releases give the scale no map.
    operands = [*ins, *outs] if len(site.maps) == len(ins) + len(outs) else [*reads, *outs]
    sizes = gemms.loop_sizes(site, operands, site.maps)
    query, key, value = (map_.used for map_ in site.maps[:3])
    result = site.maps[operands.index(outs[0])]
    kept = result.used
    scores = Gemm(
        batch=gemms.product(sizes, kept & key),
        m=gemms.product(sizes, (kept & query) - key),
        n=gemms.product(sizes, (key & value) - kept),
        k=gemms.product(sizes, (query & key) - kept - value),
    )
    outputs = _outputs(site)
    outputs[0] = refined(outputs[0], [None if n is None else sizes[n] for n in result.plain])
    value_size = gemms.product(sizes, kept - query - key)
    return gemms.attention(site, reads, scores, value_size, outputs, _written(site))


def _computes(kind: str, text: str) -> Rule:
    def rule(site: Site) -> Effect:
        ins, outs = _ins_and_outs(site)
        data = [at for at in ins if at in site.tensors] or outs
        elements = site.tensor(data[0]).elements
        return computing.computed(
            site, kind, text, data, _outputs(site), elements=elements, writes=_written(site)
        )

    return rule


def _along_dimension(kind: str, text: str) -> Rule:
    rule = _computes(kind, text)
    return lambda site: computing.along(rule(site), site.integers("dimension") or ())


def _scan(site: Site) -> Effect:
    first, *others = body_steps(site.op) or ["move"]
    return effects.with_steps(_along_dimension("scan", f"{first}(a, k)")(site), others)


def _position(site: Site) -> Effect:
    """The position of the best element along an axis, by the comparison in the op's body."""
    orders = [predicate_of(op) for op in _body_ops(site) if step_of(op.name) == "cmp"]
    variant = "argmin" if orders and orders[0].endswith(("lt", "le")) else "argmax"
    effect = _along_dimension("reduction", f"reduce_{variant.removeprefix('arg')}(a)")(site)
    return effects.with_traits(effect, Traits(variant=variant))


def _affine(kind: str) -> Rule:
    """Return the rule of an op that takes data, a scale and perhaps a zero point."""

    def rule(site: Site) -> Effect:
        ins, text = _ins_and_outs(site)[0], WHOLE[kind]
        return computing.computed(site, kind, text, ins, _outputs(site), writes=_written(site))

    return rule


def _butterflies(site: Site) -> Effect:
    """One stage of a Fourier transform, in place on the real and the imaginary parts."""
    outs, text = _ins_and_outs(site)[1], "a * k + b * k + a + b"
    return computing.computed(site, "fft", text, outs, _outputs(site), writes=_written(site))


def _sort(site: Site) -> Effect:
    ins, outs = _ins_and_outs(site)
    axis = site.integers("dimension") or (None,)
    effect = computing.sorted_along(site, ins or outs, axis[0], _outputs(site))
    return replace(effect, writes=_written(site))


def _gather(site: Site) -> Effect:
    return effects.moved(site, "gather", _ins_and_outs(site)[0], _outputs(site), _written(site))


def _scatter(site: Site) -> Effect:
    """The body joins each update to the value that it replaces."""
    ins, outs = _ins_and_outs(site)
    effect = effects.moved(site, "scatter", (*ins, *outs), _outputs(site), _written(site))
    effect = effects.scattered(effect, len(ins), site.tensor(ins[0]).elements)
    return effects.with_steps(effect, body_steps(site.op))


def _map_store(site: Site) -> Effect:
    """The body only works out addresses. Of a larger output, the rest stays as it is."""
    ins, outs = _ins_and_outs(site)
    is_partial = (site.tensor(ins[0]).elements or 0) < (site.tensor(outs[0]).elements or 0)
    reads = (*ins, *outs) if is_partial else ins
    return effects.moved(site, "scatter", reads, _outputs(site), _written(site))


_RULES: dict[str, Rule] = {
    "attention": _attention,
    "online_attention": _attention,
    "scan": _scan,
    "arg_compare": _position,
    "quantize_affine": _affine("quantize"),
    "dequantize_affine": _affine("dequantize"),
    "fft": _butterflies,
    "sort": _sort,
    "topk": _sort,
    "topk_v2": _sort,
    "map_load": _gather,
    "map_store": _map_store,
    "map_scatter": _map_store,
    "gather": _gather,
    "im2col": _gather,
    "reverse": _gather,
    "scatter": _scatter,
    "pack": pack,
    "unpack": pack,
}


def rule_for(name: str) -> Rule | None:
    return _RULES.get(name.partition(".")[2])
