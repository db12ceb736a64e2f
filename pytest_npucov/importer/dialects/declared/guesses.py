"""Guesses what an op does from its name and its shapes, for a person to confirm."""

import re
from collections.abc import Mapping, Sequence

from pytest_npucov.graph.formula import ACTIVATIONS
from pytest_npucov.graph.tensor import Tensor

Keys = dict[str, object]

_UNARY = "abs exp log sqrt rsqrt tanh erf sin cos floor ceil round neg".split()
# Words in an op's name, with what they suggest. The first row that fits decides.
_BY_WORDS: dict[str, Keys] = {
    "attention attn sdpa": {"kind": "attention"},
    "softmax": {"kind": "softmax"},
    "layernorm": {"kind": "layer_norm"},
    "rmsnorm": {"kind": "rms_norm"},
    "batchnorm": {"kind": "batch_norm"},
    "groupnorm": {"kind": "group_norm"},
    "rope rotary": {"kind": "rope"},
    "maxpool": {"kind": "pool", "formula": "reduce_max(a)"},
    "pool avgpool": {"kind": "pool", "formula": "sum(a) / k"},
    "reducemax argmax": {"kind": "reduction", "formula": "reduce_max(a)"},
    "mean": {"kind": "reduction", "formula": "sum(a) / k"},
    "sum reduce": {"kind": "reduction", "formula": "sum(a)"},
    "dequantize dequant": {"kind": "dequantize"},
    "quantize quant requant requantize rescale": {"kind": "quantize"},
    "reshape view flatten squeeze unsqueeze access frommemref tomemref": {"kind": "view"},
    "cast convert typecast": {"kind": "cast"},
    "transpose permute": {"kind": "transpose"},
    "resize upsample interpolate": {"kind": "interpolate"},
    "slice split": {"kind": "slice"},
    "silu swish": {"kind": "silu"},
    **{n.replace("_", ""): {"kind": "activation", "formula": f} for n, f in ACTIVATIONS.items()},
    **{kind: {"kind": kind} for kind in "relu gelu sigmoid concat pad broadcast copy".split()},
    **{kind: {"kind": kind} for kind in "gather scatter embedding pack fill".split()},
    "add": {"kind": "elementwise", "formula": "a + b"},
    "sub subtract": {"kind": "elementwise", "formula": "a - b"},
    "mul multiply": {"kind": "elementwise", "formula": "a * b"},
    "div divide": {"kind": "elementwise", "formula": "a / b"},
    "max maximum": {"kind": "elementwise", "formula": "max(a, b)"},
    "min minimum": {"kind": "elementwise", "formula": "min(a, b)"},
    **{name: {"kind": "elementwise", "formula": f"{name}(a)"} for name in _UNARY},
}
_LAYOUTS = ("nchw_fchw", "nhwc_hwcf", "nhwc_fhwc", "nhwc_fchw")
_NOISE = re.compile(r"addr|offset|^base$|^regs?$|^v?r[ds]\d?$|^id$|_id$|^seed$|^tag$|^flag$")
_LAYER = re.compile(r"layer|^(?:op_|node_|onnx_node_)?name$|^(?:node|scope|module)$")
_WINDOW = re.compile(r"^(?:kernel|window|filter|pool|k)_?(?:shape|sizes?|dims)?$")
_IDLE_WORDS = {"dealloc", "deallocate", "free", "release", "wait", "sync", "barrier", "fence"}


def guess(
    name: str,
    operands: Sequence[Tensor],
    results: Sequence[Tensor],
    attributes: Mapping[str, object],
    has_region: bool,
) -> Keys:
    """Return the keys of a `[[dialect]]` table. Its kind is `unknown` if nothing gives a clue."""
    words = words_in(name)
    numbers = [key for key, value in attributes.items() if type(value) is int]
    keys = _region(words, numbers) if has_region else _work(words, operands, results, numbers)
    windows = [k for k, size in attributes.items() if isinstance(size, tuple) and _WINDOW.search(k)]
    if windows and keys["kind"] == "pool":  # the types do not tell whether windows overlap
        keys["sizes"] = {"window": windows[0]}
    noise = [key for key in attributes if _NOISE.search(key.rpartition(".")[2])]
    layer = [
        key for key, text in attributes.items() if isinstance(text, str) and _LAYER.search(key)
    ]
    return keys | {key: found for key, found in (("noise", noise), ("layer", layer[:1])) if found}


def words_in(name: str) -> set[str]:
    """Return the words of an op's name in lower case, and each two neighbours joined."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)
    return {"".join(parts[at : at + n]).lower() for at in range(len(parts)) for n in (1, 2)}


def _region(words: set[str], numbers: Sequence[str]) -> Keys:
    if words & {"loop", "for", "repeat", "while"}:
        counts = [key for key in numbers if re.search("count|trips|times|iter", key)]
        return {"kind": "loop", **({"trips": counts[0]} if counts else {})}
    is_launch = words & {"dispatch", "kernel", "launch", "group", "task"}
    return {"kind": "dispatch" if is_launch else "container"}


def _work(
    words: set[str], operands: Sequence[Tensor], results: Sequence[Tensor], numbers: Sequence[str]
) -> Keys:
    sizes = [key for key in numbers if re.search("size|bytes|len", key)]
    # Without a size a transfer stays uncosted, which is better than free.
    is_transfer = "dma" in words and not words & _IDLE_WORDS
    if words & {"dma", "load", "store", "transfer"} and (
        operands or results or sizes or is_transfer
    ):
        return {"kind": "dma", **({"bytes": sizes[0]} if sizes else {})}
    if not (operands or results):
        return {"kind": "free"}
    if not operands and not words & {"fill", "zeros", "ones", "full"}:
        return {"kind": "empty" if words & {"alloc", "empty", "buffer"} else "constant"}
    shapes = [tensor.shape or () for tensor in operands]
    result = (results[0].shape if results else None) or ()
    if words & {"conv", "convolution"} and len(shapes) > 1:
        return _convolution(shapes, result)
    is_product = bool(words & {"matmul", "gemm", "linear", "dense", "fc", "mm", "bmm", "dot"})
    named = (keys for row, keys in _BY_WORDS.items() if words & set(row.split()))
    if not is_product and (found := next(named, None)):
        return dict(found)
    is_idle = not results and words & _IDLE_WORDS  # any other may write into an operand
    return _matmul(shapes, result, is_product) or {"kind": "free" if is_idle else "unknown"}


def _matmul(
    shapes: Sequence[tuple[int | None, ...]], result: tuple[int | None, ...], is_named: bool
) -> Keys | None:
    left, right, *_ = *shapes, (), ()
    for role, (depth, columns) in (("rhs", (-2, -1)), ("rhs_transposed", (-1, -2))):
        fits = min(len(left), len(right)) > 1 and left[-1] == right[depth]
        if fits and (is_named or (result[-2:] == (left[-2], right[columns]) and left != right)):
            return {"kind": "matmul", "operands": ["lhs", role, *["bias"][: len(shapes) - 2]]}
    return {"kind": "matmul"} if is_named else None


def _convolution(shapes: Sequence[tuple[int | None, ...]], result: tuple[int | None, ...]) -> Keys:
    def fits(layout: str) -> bool:
        image, filters = layout.split("_")
        if not len(shapes[0]) == len(shapes[1]) == len(result) == len(image):
            return False
        taken, made = (shapes[1][filters.index(axis)] for axis in "cf")
        return (taken, made) == (shapes[0][image.index("c")], result[image.index("c")])

    roles = ["image", "filter", *["bias"][: len(shapes) - 2]]
    return {"kind": "conv", "operands": roles, "layout": next(filter(fits, _LAYOUTS), _LAYOUTS[0])}
