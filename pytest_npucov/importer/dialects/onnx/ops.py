"""Finds the rule for an ONNX op, and works out the result types that an importer left out."""

from functools import partial

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.dialects.onnx import (
    arithmetic,
    attention,
    gemms,
    norms,
    quantisation,
    sequences,
    shapes,
    windows,
)
from pytest_npucov.importer.dialects.onnx.attributes import number, op_name, plain_name
from pytest_npucov.importer.op_table import Ops, Retyped
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.computing import by_name
from pytest_npucov.importer.toolkit.facts import Content, Unknown, tensor_of
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import items_of

_MODULES = (arithmetic, attention, gemms, norms, quantisation, sequences, shapes, windows)
OPS = Ops(*(module.OPS for module in _MODULES))

# The dtype of each result, where there are several or the first is not that of the first operand.
# A number is the position of an operand, and after `|` comes what holds if it is left out.
_RESULT_DTYPES = by_name(
    {
        "i1": "Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf",
        "i32": "MatMulInteger MatMulInteger16 ConvInteger MulInteger ReduceSumInteger",
        "i64": "Shape Size ArgMax ArgMin NonZero SequenceLength",
        "f32": "HannWindow HammingWindow BlackmanWindow MelWeightMatrix RandomNormal RandomUniform"
        " DequantizePacked",
        "1": "Where CastLike DequantizeLinear QLinearConcat QLinearWhere",
        "2": "OneHot MatMulIntegerToFloat GatherBlockQuantized QAttention",
        "2|ui8": "QuantizeLinear",
        "7": "QLinearMatMul QLinearConv",
        "8|f32": "QGemm",
        "?": "Pack Unpack",
        "0 0": "CausalConvWithState GRU RNN SkipGroupNorm",
        "2 2": "LinearAttentionGate",
        "0 3|0": "LinearAttention",
        "0 0 0": "LSTM DynamicQuantizeLSTM MatMulNBitsQkv GroupQueryAttention MultiHeadAttention"
        " DecoderMaskedMultiHeadAttention",
        "0 i64": "TopK",
        "2 i32": "EmbedLayerNormalization",
        "ui8 f32 ui8": "DynamicQuantizeLinear",
    }
)
# ONNX's element types, in the order of their numbers.
_DTYPES = """? f32 ui8 i8 ui16 i16 i32 i64 ? i1 f16 f64 ui32 ui64 complex<f32> complex<f64> bf16
    f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ ui4 i4 f4E2M1FN f8E8M0FNU ui2 i2""".split()
_UNTYPED = "!torch.none"


def _custom(site: Site) -> Effect:
    rule = OPS.rules.get(op_name(site))
    if rule is None:
        raise Unknown(f"there is no rule for {op_name(site) or 'this op'}")
    return rule(site)


_ONNX_MLIR: dict[str, Rule] = {
    "Custom": _custom,
    "NoValue": lambda site: effects.scalar(Content.NONE),
    **dict.fromkeys("Return Yield EntryPoint DimGroup PrintSignature".split(), effects.free),
}


def rule_for(name: str) -> Rule | None:
    rule = OPS.rules.get(plain_name(name))
    return partial(_with_types, rule) if rule else _ONNX_MLIR.get(plain_name(name))


def _with_types(rule: Rule, site: Site) -> Effect:
    """Run the rule, and let it work out the results for which ONNX inferred no type.

    torch-mlir's importer writes such a result as a scalar or, in later releases, as `none`.
    """
    if not site.op.form.wrapped_name:
        return rule(site)
    returns = [t and t.with_shape(t.shape or None) for t in site.results]
    if _UNTYPED in site.op.form.result_types:
        for at, dtype in enumerate(_dtypes(site)[: len(returns)]):
            returns[at] = returns[at] or Tensor(None, dtype)
    if tuple(returns) == site.results:
        return rule(site)
    doubting = Retyped(
        site.op, site.operands, site.names, resources=site.resources, returns=(*returns,)
    )
    effect = rule(doubting)
    first = effect.results[0].tensor
    is_scalar = first and first.shape is None and site.results[0] and _on_scalars(site)
    return rule(site) if is_scalar else effect


def _dtypes(site: Site) -> list[str]:
    name = op_name(site)
    code = number(site, "to", number(site, "output_dtype", number(site, "dtype", 0)))
    if code:
        return [_DTYPES[code] if 0 < code < len(_DTYPES) else "?"]
    if name == "ConstantOfShape":  # that of its `value`, which is an f32 zero if it is left out
        written = [node for item in site.op.form.items for node in items_of(item, "{") or ()]
        return [next((tensor.dtype for node in written if (tensor := tensor_of(node))), "f32")]

    def dtype(choices: str) -> str:
        first, _, otherwise = choices.partition("|")
        if not first.isdecimal():
            return first
        given = site.items(int(first))
        return given[0].dtype if given else dtype(otherwise or "?")

    spelt = ["0"] * len(site.results) if name == "Split" else _RESULT_DTYPES.get(name, "0").split()
    return list(map(dtype, spelt))


def _on_scalars(site: Site) -> bool:
    return all(tensor.elements == 1 for at in site.tensors for tensor in site.items(at))
