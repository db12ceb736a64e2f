"""iree_linalg_ext and tm_tensor: attention, scans, sorts, scatters and quantisation."""

import math

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.tensor import pack
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import refined
from pytest_npucov.importer.toolkit.scalars import predicate_of, step_of
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.structured import written
from pytest_npucov.mlir.ir import Op


def _outputs(site: Site) -> list[Tensor]:
    return [site.tensor(at) for at in site.ins_and_outs[1]]


def _body_ops(site: Site) -> list[Op]:
    return [op for region in site.op.regions for block in region for op in block.ops]


def _attention(site: Site) -> Effect:
    """A fourth tensor is the mask. It is causal by a flag, or by a body that compares indices."""
    masked = sum(at in site.tensors for at in site.ins_and_outs[0]) > 3
    compares = {"iree_linalg_ext.index", "arith.cmpi"} <= {op.name for op in _body_ops(site)}
    traits = Traits(mask=masked, causal=compares or site.word("is_causal") == "true")
    return effects.with_traits(_sized_attention(site), traits)


def _sized_attention(site: Site) -> Effect:
    """Size attention by its maps, since any operand may be transposed."""
    ins, outs = site.ins_and_outs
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
    return gemms.attention(site, reads, scores, value_size, outputs, written(site))


def _computes(kind: str, text: str) -> Rule:
    def rule(site: Site) -> Effect:
        ins, outs = site.ins_and_outs
        data = [at for at in ins if at in site.tensors] or outs
        elements = site.tensor(data[0]).elements
        return computing.computed(
            site, kind, text, data, _outputs(site), elements=elements, writes=written(site)
        )

    return rule


def _along_dimension(kind: str, text: str) -> Rule:
    rule = _computes(kind, text)
    return lambda site: computing.along(rule(site), site.integers("dimension") or ())


def _position(site: Site) -> Effect:
    """The position of the best element along an axis, by the comparison in the op's body."""
    orders = [predicate_of(op) for op in _body_ops(site) if step_of(op.name) == "cmp"]
    variant = "argmin" if orders and orders[0].endswith(("lt", "le")) else "argmax"
    effect = _along_dimension("reduction", "reduce_max(a)")(site)
    return effects.with_traits(effect, Traits(variant=variant))


def _affine(kind: str) -> Rule:
    """Return the rule of an op that takes data, a scale and perhaps a zero point."""

    def rule(site: Site) -> Effect:
        ins, text = site.ins_and_outs[0], WHOLE[kind]
        return computing.computed(site, kind, text, ins, _outputs(site), writes=written(site))

    return rule


def _butterflies(site: Site) -> Effect:
    """One stage of a Fourier transform, in place on the real and the imaginary parts."""
    outs, text = site.ins_and_outs[1], "a * k + b * k + a + b"
    return computing.computed(site, "fft", text, outs, _outputs(site), writes=written(site))


def _sort(site: Site) -> Effect:
    ins, outs = site.ins_and_outs
    axis = site.integers("dimension") or (None,)
    return computing.sorted_along(site, ins or outs, axis[0], _outputs(site))


def _moves(kind: str, *, updates: bool = False) -> Rule:
    def rule(site: Site) -> Effect:
        ins, outs = site.ins_and_outs
        reads = (*ins, *outs) if updates else ins
        return effects.moved(site, kind, reads, _outputs(site), written(site))

    return rule


_RULES: dict[str, Rule] = {
    "attention": _attention,
    "online_attention": _attention,
    "scan": _along_dimension("scan", "a + k"),
    "arg_compare": _position,
    "quantize_affine": _affine("quantize"),
    "dequantize_affine": _affine("dequantize"),
    "fft": _butterflies,
    "sort": _sort,
    "topk": _sort,
    "topk_v2": _sort,
    "map_load": _moves("gather"),
    "map_store": _moves("scatter"),
    "map_scatter": _moves("scatter"),
    "gather": _moves("gather"),
    "im2col": _moves("gather"),
    "reverse": _moves("gather"),
    "scatter": _moves("scatter", updates=True),
    "pack": pack,
    "unpack": pack,
}


def rule_for(name: str) -> Rule | None:
    return _RULES.get(name.partition(".")[2])
