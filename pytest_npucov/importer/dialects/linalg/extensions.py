"""iree_linalg_ext and tm_tensor: attention, scans, sorts, scatters and quantisation."""

import math

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.tensor import pack
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import refined
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.structured import written


def _outputs(site: Site) -> list[Tensor]:
    return [site.tensor(at) for at in site.ins_and_outs[1]]


def _attention(site: Site) -> Effect:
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
    "scan": _computes("scan", "a + k"),
    "arg_compare": _computes("reduction", "reduce_max(a)"),
    "quantize_affine": _computes("quantize", WHOLE["quantize"]),
    "dequantize_affine": _computes("dequantize", WHOLE["dequantize"]),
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
