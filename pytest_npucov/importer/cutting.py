"""What cutting ops out of a dump must know of them by name: their types, and what they need."""

import json
import re

from pytest_npucov.importer.interpret.constants import content_of, name_of
from pytest_npucov.importer.interpret.symbols import ROLES
from pytest_npucov.importer.registry import name_of as full_name
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Dense, Group, Node, Shaped, is_type, items_of, split

# These write the type of their operand, and not that of their result.
_INDEX_OF_TENSOR = ("tensor.dim", "tensor.rank", "memref.dim", "memref.rank")
_ELEMENT_OF_TENSOR = ("tensor.extract", "memref.load", "affine.load", "flow.tensor.load")
_COMPARISONS = ("arith.cmpf", "arith.cmpi")

_SIZE_READERS = (
    *_INDEX_OF_TENSOR,
    *"torch.aten.size torch.aten.size.int torch.aten.sym_size.int torch.aten.dim torch.aten.numel"
    " torch.aten._shape_as_tensor torch.prim.dtype torch.prim.device onnx.Shape onnx.Size onnx.Dim"
    " shape.shape_of stablehlo.get_dimension_size tosa.dim".split(),
)
_ABI_READERS = ("hal.buffer_view.dim", "hal.buffer_view.rank")
_LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
_STORES = ("util.global.store", "ml_program.global_store")
_OVERWRITES = ("torch.overwrite.tensor.contents",)
_SHAPE_HINTS = ("torch.bind_symbolic_shape",)
# Compilers want all operands of these but the first to be constants.
_TAKING_SCALES = ("tosa.rescale", "tosa.table", "onnx.QuantizeLinear", "onnx.DequantizeLinear")
_TAKING_SIZES = (
    *("tosa.pad", "tosa.transpose", "stablehlo.dynamic_reshape", "stablehlo.dynamic_pad"),
    *("onnx.Resize", "onnx.Upsample", "onnx.OneHot", "onnx.Pad", "onnx.Slice"),
)
# Without these an ONNX op has no version, and a dynamic size may be a broadcast.
_FUNCTION_ATTRIBUTES = ("torch.onnx_meta.", "torch.assume_strict_symbolic_shapes")
NAMING = re.compile(r'(?:sym_name|onnx_node_name|\w\.name) = "[^"]*"|parameter\.named<[^<>]*>')
"""Text that only names an op or a weight, and so does not tell two kernels apart."""


def result_types(op: Op) -> list[Node | None]:
    """Return the type of each result, or None where the op does not write it."""
    form = op.form
    types: list[Node | None] = [each if each != "none" else None for each in form.result_types]
    written = next((item for item in form.items if isinstance(item, Shaped)), None)
    if not form.is_generic and written:
        if op.name in _INDEX_OF_TENSOR:
            return ["index"]
        if op.name in _ELEMENT_OF_TENSOR:
            return [written.items[0]]
        if op.name in _COMPARISONS:
            return [Shaped(written.name, written.shape, ("i1",))]
        if types == [None]:  # as in `%x : tensor<8xf32> to #device`
            return [written]
    outs = items_of(form.attributes.get("outs"), "(") or ()
    if not types and ":" in outs:
        types = [item for item in outs[outs.index(":") :] if is_type(item)]
    shared = types[0] if len(types) == 1 else None  # results of one type may have it once
    return [*types, *[shared] * form.result_count][: form.result_count]


def reads_only_sizes(op: Op) -> bool:
    return full_name(op.form) in _SIZE_READERS


def reads_the_abi(op: Op) -> bool:
    """Return whether it takes a number from a handle, which a plain function does not have."""
    return op.name in _ABI_READERS


def is_store(op: Op) -> bool:
    return op.name in _STORES


def writes(op: Op) -> bool:
    """Return whether it has no result and yet keeps what it is given."""
    return op.name in _STORES or op.name in _OVERWRITES


def is_shape_hint(op: Op) -> bool:
    """Return whether it tells the compiler of the sizes of its first operand."""
    return op.name in _SHAPE_HINTS


def scales(op: Op) -> list[str]:
    """Return the operands that are scales, zero points or tables."""
    return op.operands[1:] if full_name(op.form) in _TAKING_SCALES else []


def sizes(op: Op) -> list[str]:
    """Return the operands that are sizes or positions although they need not be of i64."""
    return op.operands[1:] if full_name(op.form) in _TAKING_SIZES else []


def is_iree(op: Op) -> bool:
    """Return whether only IREE takes the op, so that its parameters may be used beside it."""
    return op.name.startswith(("util.", "flow.", "hal."))


def is_global(op: Op) -> bool:
    return ROLES.get(op.name) == "global"


def is_module(op: Op) -> bool:
    return ROLES.get(op.name) == "module"


def takes_a_parameter(op: Op) -> bool:
    return op.name == "util.global"


def is_external_weight(op: Op) -> bool:
    """Return whether it reads a tensor from a global or from a file of parameters."""
    if op.name in _LOADS:
        return True
    content = content_of(op) if _is_source(op) else None
    return isinstance(content, Group) and content.name.endswith("parameter.named")


def literal_of(op: Op) -> Dense | None:
    """Return the elements that a constant or a global is written with."""
    content = content_of(op) if _is_source(op) or is_global(op) else None
    return content if isinstance(content, Dense) else None


def _is_source(op: Op) -> bool:
    return op.form.result_count == 1 and not (op.operands or op.regions)


def weight_name(op: Op) -> str:
    return name_of(op, content_of(op))


def parameter(name: str) -> str:
    key = json.dumps("".join(filter(str.isprintable, name)), ensure_ascii=False)
    return f'#flow.parameter.named<"model"::{key}>'


def as_parameter(
    result: str, type_: Node, written: str, symbol: str, name: str
) -> tuple[str, list[str]] | None:
    """Return a global that is the parameter `name`, and the ops that load it as `%result`.

    `written` is the text of `type_`. A type that IREE cannot store gives None.
    """
    tensor = tensor_of(type_)
    if tensor is None or tensor.elements is None or tensor.quantisation:
        return None
    if isinstance(type_, Shaped):
        stored, loads = written, [f"%{result} = util.global.load @{symbol} : {written}"]
    elif isinstance(type_, Group) and type_.name == "!torch.vtensor":
        signless = re.sub(r"^[su]i", "i", spell(type_.items[2:3]))
        stored = spell([Shaped("tensor", tensor.shape, (signless,))])
        loads = [
            f"%{symbol} = util.global.load @{symbol} : {stored}",
            f"%{result} = torch_c.from_builtin_tensor %{symbol} : {stored} -> {written}",
        ]
    else:
        return None
    return f"util.global private @{symbol} = {parameter(name)} : {stored}", loads


def function_words(function: Op) -> tuple[str, str]:
    """Return how to open a function like this one, and how to return from it.

    Past its input phase, IREE takes only its own kind, as with `--compile-from=input`.
    """
    if function.name in ("util.func", "util.initializer"):
        return "util.func public", "util.return"
    return "func.func", "return"


def function_attributes(function: Op) -> list[str]:
    """Return those of a function's attributes that decide how its ops are read."""
    entries = [run for item in function.form.items for run in split(items_of(item, "{") or ())]
    return [spell(run) for run in entries if str(run[0]).startswith(_FUNCTION_ATTRIBUTES)]
