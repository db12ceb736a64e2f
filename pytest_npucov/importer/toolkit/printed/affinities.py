"""Reads the devices that IREE's affinity attributes name, such as `#hal.device.affinity<@npu>`."""

from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.syntax import Group, Label, Node, Slot, String, items_of, split

_AFFINITIES = ("#hal.device.affinity", "#hal.device.promise")


def device_of(op: Op, *attributes: str) -> str:
    """Return the device that the first of these attributes names, or "" if none names just one."""
    written = op.form.attributes
    for name in attributes:
        if name in written and (device := _device(op, written[name])):
            return device
    return ""


def running_device(op: Op) -> str:
    """Return the device on which an op says that it runs."""
    return device_of(op, "on", "affinity", "execution_affinity", "stream.affinity")


def target_device(op: Op) -> str:
    """Return the device that a `flow.tensor.transfer` or a barrier ties its result to."""
    written = [op.form.attributes.get("target"), *op.form.items]
    return next(filter(None, (_device(op, node) for node in written)), "")


def argument_devices(function: Op) -> list[str]:
    """Return the device that each argument of a function is promised to be on."""
    form = function.form
    if form.is_generic:
        runs = split(items_of(form.attributes.get("arg_attrs"), "[") or ())
    else:
        lists = (items_of(item, "(") for item in form.items)
        runs = split(next((items for items in lists if items and isinstance(items[0], Slot)), ()))
    written = [
        dict(entries([node for item in run for node in items_of(item, "{") or ()])) for run in runs
    ]
    return [_device(function, each.get("iree.abi.affinity")) for each in written]


def _device(op: Op, node: Node | None) -> str:
    node = next(iter(items_of(node, "(") or ()), node)
    if not isinstance(node, Group) or node.name not in _AFFINITIES or not node.items:
        return ""
    symbol = node.items[0]
    if isinstance(symbol, Label):
        return label_text(op.labels[symbol.index])
    return label_text(symbol.text) if isinstance(symbol, String) else ""
