"""IREE's own dialects (util, hal, flow, stream) where they touch tensors."""

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.dialects import tensor
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, refined, tensor_of
from pytest_npucov.importer.toolkit.integers import calculate
from pytest_npucov.importer.toolkit.printed.operands import Order
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import integers, items_of

_UPDATE = Order("part whole", "whole _ _ part")


def _with_last_sizes(site: Site) -> Tensor:
    """Return the result's type, with its dynamic sizes taken from the op's last operands."""
    result = site.result
    open_sizes = (result.shape or ()).count(None)
    last = range(max(len(site.operands) - open_sizes, 1), len(site.operands))
    return site.with_sizes(result, last) if len(last) == open_sizes else result


def _import(site: Site) -> Effect:
    """In `-> tensor<2xui32> as tensor<2xi32>`, the result has the second type."""
    items = site.op.form.items
    result = tensor_of(items[items.index("as") + 1]) if "as" in items[:-1] else None
    if not site.tensors:
        return Effect((Facts(result),)) if result else effects.free(site)
    source = site.tensors[0]
    return effects.view(site, refined(result or site.result, site.tensor(source).shape), source)


def _view_dimension(site: Site) -> Effect:
    written = next((item for item in site.op.form.items if items_of(item, "[")), None)
    axis = integers(written or site.attribute("index")) or (None,)
    return effects.scalar(tensor.size_along(site.operands[0].tensor, axis[0]))


def _load(site: Site) -> Effect:
    result = tensor.sliced(site, site.result, 3)
    source, const = site.operands[0]
    if source and source.tile:  # the result's encoding does not repeat the layout in memory
        result = result.stored(
            result.memory, source.tile[len(source.tile) - len(result.shape or ()) :]
        )
    # Inside a dispatch a slice is only addressing: the kernel that reads it pays for the bytes.
    return Effect((Facts(result, None if const is Content.UNWRITTEN else const),), views=(0,))


def _update(site: Site) -> Effect:
    at = _UPDATE(site.op)
    return tensor.put(site, at["part"], at["whole"])


_EXTENSIONS = ("flow", "iree_tensor_ext")

_RULES: dict[str, Rule] = {
    **dict.fromkeys(
        [
            "util.optimization_barrier",
            "util.assume.int",
            "util.cast",
            "hal.tensor.barrier",
            "hal.tensor.alias",
            "hal.tensor.transients",
            "hal.tensor.export",
            "flow.tensor.tie_shape",
            "flow.dispatch.tie_shape",
            "iree_tensor_ext.compute_barrier",
            "iree_tensor_ext.compute_barrier.start",
            "iree_tensor_ext.compute_barrier.end",
            *(f"{dialect}.dispatch.workload.ordinal" for dialect in _EXTENSIONS),
        ],
        effects.same,
    ),
    **{f"{dialect}.dispatch.tensor.load": _load for dialect in _EXTENSIONS},
    **dict.fromkeys(
        ["flow.tensor.reshape", "flow.tensor.bitcast", "iree_tensor_ext.bitcast"],
        lambda site: effects.view(site, _with_last_sizes(site)),
    ),
    **dict.fromkeys(
        ["iree_encoding.set_encoding", "iree_encoding.unset_encoding", "flow.tensor.encode"],
        lambda site: effects.moved(site, "pack", [0], [refined(site.result, site.tensor(0).shape)]),
    ),
    "hal.buffer_view.assert": effects.free,
    "hal.tensor.import": _import,
    "hal.buffer_view.dim": _view_dimension,
    "flow.tensor.empty": tensor.allocate,
    "flow.tensor.alloca": tensor.allocate,
    "flow.tensor.splat": tensor.splat,
    "flow.tensor.load": lambda site: effects.scalar(None),
    "flow.tensor.clone": effects.moves("copy"),
    "flow.tensor.slice": lambda site: effects.rearranged(site, "slice", _with_last_sizes(site)),
    "util.align": lambda site: effects.scalar(calculate("align", [site.const(0), site.const(1)])),
    "flow.tensor.update": _update,
    # These do work, although they name no tensor.
    **dict.fromkeys(
        "hal.command_buffer.dispatch hal.command_buffer.dispatch.indirect hal.device.queue.execute"
        " stream.cmd.collective stream.async.collective stream.tensor.fill stream.tensor.store"
        " stream.tensor.parameter.write".split(),
        effects.no_rule,
    ),
}
rule_for = _RULES.get
