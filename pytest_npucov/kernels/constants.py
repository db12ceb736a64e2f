"""Constants, weights, globals and lists: the values that no kernel computes."""

import re
from collections.abc import Hashable

from pytest_npucov.kernels.blocks import varying
from pytest_npucov.kernels.facts import Facts, tensor_of
from pytest_npucov.kernels.graph import Buffer
from pytest_npucov.kernels.symbols import has_keyword
from pytest_npucov.kernels.walker import Handler, Names, Value, Walker
from pytest_npucov.kernels.work import Tensor
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.syntax import Dense, Group, Label, Node, String, integers, is_type, items_of

_VALUE_ATTRIBUTES = ("value", "values", "initial_value", "torch.onnx.value")
_LONGEST_SHAPE = 16
_PREFIX = re.compile(r"^(?:__auto\.|_params\.|_)")
# What exporters and the compiler call data that has no name in the model.
_MADE_UP = re.compile(r"torch_tensor|constant_|_*hoisted|_*elided|_*parameter_|onnx__|_*constant|$")


def _content(op: Op) -> Node | None:
    attributes, items = op.form.attributes, op.form.items
    for name in _VALUE_ATTRIBUTES:
        if name in attributes:
            return attributes[name]
    if "=" in items:
        items = items[items.index("=") + 1 :]
    for item in items:
        item = (items_of(item, "(") or (item,))[0]
        if (
            isinstance(item, int | float | Dense)
            or item in ("true", "false")
            or _is_parameter(item)
        ):
            return item
    return None


def _is_parameter(node: Node | None) -> bool:
    return isinstance(node, Group) and node.name.endswith("parameter.named")


def _number(content: Node | None, dtype: str) -> Hashable:
    """A scalar, the one value of a splat, or the elements of a short list of whole numbers."""
    if isinstance(content, Dense) and not content.is_resource:
        numbers = integers(content)
        if numbers is not None and 1 < len(numbers) <= _LONGEST_SHAPE:
            return numbers
        text = content.text.strip("[] ")
        content = numbers[0] if numbers and len(numbers) == 1 else text
        if re.fullmatch(r"-?\d+\.\d*(?:[eE][-+]?\d+)?", text):
            return float(text)
        if re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", text):
            content = int(text, 16)
    if isinstance(content, int) and "f" in dtype:  # the bits of an infinity or a NaN
        return float("-inf" if f"{content:X}".startswith("F") else "inf") if content else 0.0
    return (
        content
        if isinstance(content, int | float)
        else {"true": True, "false": False}.get(str(content))
        if isinstance(content, str)
        else None
    )


def _name(op: Op, content: Node | None) -> str:
    if isinstance(content, Group) and _is_parameter(content):
        last = content.items[-1] if content.items else None
        names = [item for item in content.items if isinstance(item, Label | String)]
        last = names[-1] if names else None
        if isinstance(last, Label):
            return label_text(op.labels[last.index])
        return last.text if isinstance(last, String) else ""
    resource = content.text if isinstance(content, Dense) and content.is_resource else ""
    for written in (op.symbol_name or "", resource.strip('"')):
        name = _PREFIX.sub("", written)
        if "." in name and not _MADE_UP.match(name):
            return name
    return ""


def constant_value(walker: Walker, op: Op, type_: Node | None) -> Value:
    content, tensor = _content(op), tensor_of(type_)
    number = _number(content, tensor.dtype if tensor else str(type_))
    if tensor is None and isinstance(content, Dense):  # a shape, as TOSA writes one
        return walker.value(Facts(None, number))
    name = _name(op, content) if tensor else ""
    if tensor is None or (number is not None and not name):
        return walker.value(Facts(tensor, number))
    return walker.value(Facts(tensor), _weight(walker, tensor, name))


def _weight(walker: Walker, tensor: Tensor, name: str) -> Buffer:
    """One buffer for each parameter, however often it is loaded."""
    if name not in walker.weights or not name:
        walker.weights[name] = Buffer(tensor, "weight", name)
        if not walker.rehearsing:
            walker.graph.weights.append(walker.weights[name])
    return walker.weights[name]


def _constant(walker: Walker, op: Op, names: Names) -> None:
    types = op.form.result_types
    walker.define(op, names, [constant_value(walker, op, types[0] if types else None)])


def _load(walker: Walker, op: Op, names: Names) -> None:
    path = walker.symbols.find(walker.frame.scope, op.symbols[:1])
    declaration = walker.symbols.globals.get(path or ())
    if path is None or declaration is None:
        walker.define(op, names, [])
        return
    if path not in walker.globals:
        types = [declaration.form.attributes.get("type"), *op.form.result_types]
        type_ = next((type_ for type_ in types if type_ is not None and is_type(type_)), None)
        walker.globals[path] = constant_value(walker, declaration, type_)
    value = walker.globals[path]
    walker.define(
        op, names, [varying(walker, value) if has_keyword(declaration, "mutable") else value]
    )


def _store(walker: Walker, op: Op, names: Names) -> None:
    path = walker.symbols.find(walker.frame.scope, op.symbols[:1])
    operands = walker.operands(op, names)
    if path is not None and operands and not walker.rehearsing:
        value = operands[0]
        walker.globals[path] = (
            varying(walker, value) if value.facts.tensor or walker.doubt else value
        )
        if value.buffer and not walker.load_time:
            walker.graph.outputs.append(value.buffer)


def _list(walker: Walker, op: Op, names: Names) -> None:
    items = [names.get(name, walker.unknown) for name in op.names[1:]]
    if any(item.facts.tensor for item in items):
        listed = walker.value(Facts(None, tuple([item.facts for item in items])))
        listed.items = tuple(items)
    else:
        listed = walker.value(Facts(None, tuple([item.facts.const for item in items])))
    walker.define(op, names, [listed])


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(
        [
            "arith.constant",
            "index.constant",
            "flow.tensor.constant",
            "flow.tensor.dynamic_constant",
            "util.unfoldable_constant",
            "torch.vtensor.literal",
            "torch.tensor.literal",
            "stablehlo.constant",
            "tosa.const",
            "tosa.const_shape",
            "onnx.Constant",
        ],
        _constant,
    ),
    **dict.fromkeys(
        [
            "util.global.load",
            "ml_program.global_load",
            "ml_program.global_load_const",
            "memref.get_global",
        ],
        _load,
    ),
    **dict.fromkeys(["util.global.store", "ml_program.global_store"], _store),
    **dict.fromkeys(["torch.prim.ListConstruct", "torch.prim.TupleConstruct"], _list),
}
