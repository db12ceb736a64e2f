"""ONNX's ops that quantise and dequantise, and lookups in quantised tables."""

import math

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.onnx.attributes import number, numbers, present, word
from pytest_npucov.importer.dialects.onnx.gemms import blockwise
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.toolkit import computing, effects, shapes
from pytest_npucov.importer.toolkit.facts import Unknown, refined
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import quantisation_by


def _linear(kind: str) -> Rule:
    def rule(site: Site) -> Effect:
        outputs = [refined(site.result, site.tensor(0).shape)]
        effect = computing.computed(site, kind, WHOLE[kind], range(3), outputs)
        found = quantisation_by(site, 1, 2, number(site, "block_size", 0))
        return effects.with_traits(effect, Traits(quantisation=found))

    return rule


def _dynamic(site: Site) -> Effect:
    text = "cast(min(max(round(a / ((reduce_max(a) - reduce_min(a)) / k)) + k, k), k))"
    shape = site.shape(0)
    outputs = [refined(site.result, shape), *(refined(t, ()) for t in site.results[1:] if t)]
    effect = computing.computed(site, "quantize", text, [0], outputs, reduced=math.prod(shape))
    return effects.with_traits(effect, Traits(quantisation=Quantisation("per-tensor")))


def _unpacking(site: Site) -> Effect:
    """The bytes hold blocks of weights with their scales, in the format that an attribute names."""
    outputs = [refined(site.result, numbers(site, "shape") or None)]
    elements = outputs[0].elements or 0
    effect = computing.computed(site, "dequantize", "cast(a) * k", [0], outputs, elements=elements)
    return effects.with_traits(effect, Traits(variant=word(site, "format")))


def _lookup(site: Site) -> Effect:
    """Rows of a quantised table are picked and dequantised. Bytes may hold several values."""
    table, axis = list(site.shape(0)), number(site, "gather_axis", 0)
    if not -len(table) <= axis < len(table):
        raise Unknown("its axis is not one of its table's")
    if site.tensor(0).dtype == "ui8":
        table[-1] *= 8 // min(max(number(site, "bits", 4), 1), 8)
    result = refined(site.result, shapes.replaced(table, axis, site.shape(1)))
    picked = {}
    for at in present(site, 0, 2, 3):  # scales and zero points are read for the same rows
        if len(site.shape(at)) == len(table):
            rows = min(site.shape(at)[axis], math.prod(site.shape(1)))
            picked[at] = shapes.replaced(site.shape(at), axis, [rows])
    effect = effects.moved(seen_as(site, picked), "embedding", present(site, 0, 1, 2, 3), [result])
    effect = effects.with_steps(effect, ["sub", "mul"] if 3 in site.tensors else ["mul"])
    return effects.with_traits(effect, blockwise(site, table[-1], 3, 128))


OPS = Ops()
OPS.add("quantize", QuantizeLinear=_linear("quantize"), DynamicQuantizeLinear=_dynamic)
OPS.add("dequantize", DequantizeLinear=_linear("dequantize"), DequantizePacked=_unpacking)
OPS.add("embedding", GatherBlockQuantized=_lookup)
