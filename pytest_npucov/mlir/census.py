"""Counts graph-level ops, so that the custom and the generic form of a program agree."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain

from pytest_npucov.mlir.ir import Module, Op

_TERMINATOR_ENDINGS = ("yield", ".Yield", ".return", "_end", ".end", "terminator", ".in_parallel")
_SCALAR_BODY_DIALECTS = ("linalg.", "iree_linalg_ext.", "tm_tensor.")
_SCALAR_BODY_OPS = frozenset(
    {
        "tensor.pad",
        "tensor.generate",
        "stablehlo.map",
        "stablehlo.reduce",
        "stablehlo.reduce_window",
        "stablehlo.scatter",
        "stablehlo.select_and_scatter",
        "stablehlo.sort",
        "stablehlo.all_reduce",
        "stablehlo.reduce_scatter",
    }
)


def is_terminator(name: str) -> bool:
    return name.endswith(_TERMINATOR_ENDINGS)


@cache
def has_scalar_body(name: str) -> bool:
    """Tell whether the op's region computes on single elements. The custom form may omit it."""
    return name in _SCALAR_BODY_OPS or name.startswith(_SCALAR_BODY_DIALECTS)


def graph_level_ops(ops: Sequence[Op]) -> list[Op]:
    """Return these ops and those inside them, but not the ones in scalar bodies."""
    found = list(ops)
    for op in found:  # grows as it goes
        if op.regions and not has_scalar_body(op.form.name):
            for region in op.regions:
                for block in region:
                    found += block.ops
    return found


def all_graph_level_ops(module: Module) -> list[Op]:
    if module.graph_level is None:
        module.graph_level = list(chain.from_iterable(map(graph_level_ops, module.parts)))
    return module.graph_level


def census(module: Module) -> tuple[dict[str, int], dict[str, int]]:
    """Return the count of each op, and of each name that ops wrap, such as `onnx.Conv`."""
    forms = Counter([op.form for op in all_graph_level_ops(module)])
    counts: Counter[str] = Counter()
    wrapped: Counter[str] = Counter()
    for form, count in forms.items():
        if form.name != "builtin.module" and not is_terminator(form.name):
            counts[form.name] += count
            if name := form.wrapped_name:
                wrapped[name] += count
    return dict(sorted(counts.items())), dict(sorted(wrapped.items()))
