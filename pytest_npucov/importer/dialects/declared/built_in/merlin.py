"""Hooks for the ops of ucb-bar/merlin whose meaning is in a symbol or in their sizes."""

import math
import re

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.importer.dialects.declared.description import DialectOp

Answer = dict[str, object] | None

# By what follows `npu_uk_` in a symbol, up to its element types.
_UKERNELS: dict[str, dict[str, object]] = {
    **{
        f"elementwise_{name}": {"kind": "elementwise", "formula": f"{name}(a, b)"}
        for name in ("add", "sub", "mul", "div")
    },
    **{name: {"kind": name} for name in ("softmax", "silu", "rms_norm", "layer_norm", "rope")},
    **{name: {"kind": name} for name in ("gelu", "relu", "sigmoid")},
    "gelu_tanh": {"kind": "gelu", "formula": WHOLE["gelu_tanh"]},
    "reduction_sum": {"kind": "reduction", "formula": "sum(a)"},
    "requant": {"kind": "cast"},
    # The gate and the up projection share one weight, and their results are multiplied.
    "gemma_mlp": {
        "kind": "matmul",
        "gemms": [[2, "prod(a[:-1])", "result[-1]", "a[-1]"]],
        "epilogue": "a * a",
    },
}
_SYMBOL = re.compile(r"npu_uk_(\w+?)(?:_(?:generic$|acc_|(?:b?f|[su]?i)\d)\w*)?")
_VECTOR_FORMULAS = {"vmul": "a * b", "vexp": "exp(a)", "vrcp": "1 / a", "vreduce_sum": "sum(a)"}


def _shapes(op: DialectOp) -> list[tuple[int | None, ...]]:
    return [tensor.shape or () for tensor in op.operands if tensor]


def matmul(op: DialectOp) -> Answer:
    """Describe a matmul. Only the sizes tell whether its right-hand side is K x N or N x K."""
    left, right, *_ = *_shapes(op), (), ()
    role = "rhs" if left[-1:] == right[-2:-1] else "rhs_transposed"
    answer: dict[str, object] = {"kind": "matmul", "operands": ["lhs", role]}
    # merlin gives the scores of an attention, and all that follows, the type of its query.
    if op.name.startswith("npu_isa.") and op.results and op.results[0] == op.operands[0]:
        answer["sizes"] = {"result": "[*lhs[:-1], rhs[-1]]"}
    return answer


def vector(op: DialectOp) -> Answer:
    """Describe a vector op. One on the scores of an attention has as many results as those."""
    name = op.name.partition(".")[2]
    kind = "reduction" if name == "vreduce_sum" else "elementwise"
    answer: dict[str, object] = {"kind": kind, "formula": _VECTOR_FORMULAS[name]}
    shapes, result = _shapes(op), op.results[0] if op.results else None
    if result and result.elements and shapes and None not in shapes[0]:
        is_wider = math.prod(size or 0 for size in shapes[0]) != result.elements
        same_rows = shapes[0][:-1] == (result.shape or ())[:-1]
        if is_wider and same_rows and 1 not in (*shapes[0][-1:], *(result.shape or ())[-1:]):
            answer["sizes"] = {"result": "a"}
    return answer


def ukernel(op: DialectOp) -> Answer:
    """Describe a microkernel by its symbol. The dialect names some symbols after a model."""
    found = _SYMBOL.fullmatch(op.symbol)
    name = found[1] if found else ""
    if name in ("matmul", "batch_matmul"):
        return matmul(op)
    return _attention(op) if name in ("attention", "gemma_attention") else _UKERNELS.get(name)


def _attention(op: DialectOp) -> Answer:
    """Describe an attention. Its value may be transposed, or be the same tensor as its key."""
    _, key, value, *_ = *_shapes(op), (), (), ()
    if len(_shapes(op)) == 2:
        rows = ["prod(a[:-2])", "a[-2]"]
        return {
            "kind": "attention",
            "gemms": [[*rows, "b[-2]", "a[-1]"], [*rows, "b[-1]", "b[-2]"]],
        }
    role = "value" if key[-2:-1] == value[-2:-1] else "value_transposed"
    return {"kind": "attention", "operands": ["query", "key", role]}


def native(op: DialectOp) -> Answer:
    """Describe an instruction on registers. It names no tensor, so only a transfer has a size."""
    arguments = op.attributes.get("args", op.attributes)
    mnemonic = str(op.attributes.get("mnemonic", op.symbol))
    size = arguments.get("size") if isinstance(arguments, dict) else None
    if mnemonic.startswith(("dma.load", "dma.store")) and isinstance(size, int) and size > 0:
        return {"kind": "dma", "bytes": size}
    return {"kind": "free"} if mnemonic.startswith(("dma.wait", "dma.config")) else None
