"""Constants, weights and lists: the values that no kernel computes."""

import re

from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.importer.toolkit.literals import number_of, resource_numbers
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.syntax import Dense, Group, Label, Node, String, integers, items_of

_VALUE_ATTRIBUTES = (
    "value values initial_value torch.onnx.value torch.onnx.value_int torch.onnx.value_ints"
    " torch.onnx.value_float value_int value_ints value_float".split()
)
_PREFIX = re.compile(r"^(?:__auto\.|_params\.|_)")
# What exporters and the compiler call data that has no name in the model.
_MADE_UP = re.compile(r"torch_tensor|constant_|_*hoisted|_*elided|_*parameter_|onnx__|_*constant|$")


def content_of(op: Op) -> Node | None:
    attributes, items = op.form.attributes, op.form.items
    for name in _VALUE_ATTRIBUTES:
        if name in attributes:
            inside = items_of(attributes[name], "(")
            return inside[0] if inside else attributes[name]
    for written in items[items.index("=") + 1 :] if "=" in items else items:
        item = (items_of(written, "(") or (written,))[0]
        is_literal = isinstance(item, int | float | Dense) or item in ("true", "false")
        if is_literal or _is_parameter(item):
            return item
    return None


def _is_parameter(node: Node | None) -> bool:
    return isinstance(node, Group) and node.name.endswith("parameter.named")


def name_of(op: Op, content: Node | None) -> str:
    if isinstance(content, Group) and _is_parameter(content):
        last = next((x for x in reversed(content.items) if isinstance(x, Label | String)), None)
        if isinstance(last, Label):
            return label_text(op.labels[last.index])
        return last.text if last else ""
    resource = content.text if isinstance(content, Dense) and content.is_resource else ""
    for written in (op.symbol_name or "", resource.strip('"')):
        name = _PREFIX.sub("", written)
        if "." in name and not _MADE_UP.match(name):
            return name
    return ""


def constant_value(walker: Walker, op: Op, type_: Node | None) -> Value:
    content, tensor = walker.once(content_of, op), tensor_of(type_)
    if tensor is None:  # a scalar, or a shape as TOSA writes one
        return walker.value(Facts(None, number_of(content, str(type_))))
    name, number = name_of(op, content), number_of(content, tensor.dtype)
    if op.form.wrapped_name or op.name == "onnx.Constant":
        # ONNX keeps even its axes and sizes in resources, or in plain lists.
        if isinstance(content, Dense) and content.is_resource:
            number = resource_numbers(content, tensor, walker.module.resources)
        elif items_of(content, "["):
            number = integers(content)
    if name and tensor.dtype != "i64":  # what was learnt is no constant, but a size still is
        number = None
    is_table = isinstance(number, tuple) and tensor.is_float
    is_weight = name or number is None or is_table
    return walker.value(Facts(tensor, number), walker.weight(tensor, name) if is_weight else None)


def _constant(walker: Walker, op: Op, names: Names) -> None:
    value = walker.inlined.get(op) or constant_value(
        walker, op, next(iter(op.form.result_types), None)
    )
    if walker.body and not walker.rehearsing:
        walker.inlined[op] = value
    walker.define(op, names, [value])


def _list(walker: Walker, op: Op, names: Names) -> None:
    items = [names.get(name, walker.unknown) for name in op.names[1:]]
    if any(item.facts.tensor for item in items):
        listed = walker.value(Facts(None, tuple([item.facts for item in items])))
        listed.items = tuple(items)
    else:
        listed = walker.value(Facts(None, tuple([item.facts.const for item in items])))
    walker.define(op, names, [listed])


def _tuple_element(walker: Walker, op: Op, names: Names) -> None:
    site = walker.site(op, names)
    written = next((item for item in op.form.items if items_of(item, "[")), None)
    index = (site.integers("index") or integers(written) or (0,))[0]
    items = walker.operands(op, names)[0].items if op.operands else ()
    walker.define(op, names, items[index : index + 1])


_NAMES_BY_HANDLER = {
    _constant: "arith.constant index.constant flow.tensor.constant flow.tensor.dynamic_constant"
    " util.unfoldable_constant torch.vtensor.literal torch.tensor.literal stablehlo.constant"
    " chlo.constant tosa.const tosa.const_shape onnx.Constant sdy.constant complex.constant"
    " shape.const_shape",
    _list: "torch.prim.ListConstruct torch.prim.TupleConstruct stablehlo.tuple"
    " onnx.SequenceConstruct",
    _tuple_element: "stablehlo.get_tuple_element",
}
HANDLERS: dict[str, Handler] = {
    name: handler for handler, names in _NAMES_BY_HANDLER.items() for name in names.split()
}
