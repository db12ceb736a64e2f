"""Recomposes the ops of a quantised network from the whole-number arithmetic that TOSA spells.

TOSA has no int8 add. It rescales each operand to 32 bits, adds, and rescales the sum to 8 bits;
a softmax is some forty such ops. So from each kernel that narrows a result, the search goes back
through the wide values until it meets narrow ones, and what it has passed is one composite:

    rescale(x) ─┐
                add ── rescale      becomes      elementwise:add i8
    rescale(y) ─┘

The composite has the formula of the op that it stands for, without the rescales, so patterns can
then find a norm or attention. The rescale after a GEMM stays a kernel of its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_npucov.graph.formula import WHOLE, bind_formula, spell_steps
from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.tensor import QUANTISED_DTYPES, Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Step, Work

_WIDE_DTYPES = ("i32", "i48", "i64", "i1")
_INNER_KINDS = ("elementwise", "reduction", "activation", "interpolate", "quantize", "cast")
_MOST_PARTS = 64


class _Spelling(NamedTuple):
    """The kernels of one op, producers first, and the buffers that they read from outside."""

    parts: list[Kernel]
    inputs: dict[Buffer, Tensor]

    @property
    def data(self) -> list[Buffer]:
        return [buffer for buffer in self.inputs if not _is_constant(buffer)]


def recompose(graph: Graph) -> list[Kernel]:
    """Return the graph's kernels with a composite for each op that is spelt between rescales."""
    if not any(_is_rescale(work) for work in {kernel.work for kernel in graph.kernels}):
        return graph.kernels
    readers: dict[Buffer, list[Kernel | None]] = defaultdict(list)
    for kernel in graph.kernels:
        _pass_granularity(kernel)
        for buffer in kernel.inputs:
            readers[buffer].append(kernel)
    for buffer in graph.outputs:
        readers[buffer].append(None)
    found: list[_Spelling] = []
    owners: dict[Kernel | None, Kernel] = {}
    for last in reversed(graph.kernels):
        if last not in owners and (spelling := _spelling_at(last, readers)):
            found.append(spelling)
            owners |= dict.fromkeys(spelling.parts, last)  # the first op keeps a shared rescale
    works: dict[object, Work] = {}
    composites: dict[Kernel, Kernel] = {}
    for spelling in found:
        last, work = spelling.parts[-1], _work_of(spelling)
        own = [
            part
            for part in spelling.parts
            if owners[part] is last and (part is last or _only_for(part, owners, readers))
        ]
        work = works.setdefault(tuple(vars(work).values()), work)
        whole = Kernel.composite(work, tuple(own), tuple(spelling.inputs), last.outputs)
        composites |= dict.fromkeys(own, whole)
    listed = [(kernel, composites.get(kernel)) for kernel in graph.kernels]
    return [whole or k for k, whole in listed if whole is None or whole.parts[-1] is k]


def _is_rescale(work: Work) -> bool:
    return work.traits.variant == "rescale"


def _pass_granularity(kernel: Kernel) -> None:
    """Give a GEMM's weights the granularity of the rescale that applies their scales."""
    product = kernel.inputs[0].producer if _is_rescale(kernel.work) and kernel.inputs else None
    if product and product.work.gemms:
        product.work = _with_granularity(product.work, kernel.work)


def _with_granularity(product: Work, rescale: Work) -> Work:
    own, told = product.traits.quantisation, rescale.traits.quantisation
    if not own or not told or own.granularity == told.granularity:
        return product
    traits = product.traits._replace(quantisation=own._replace(granularity=told.granularity))
    return replace(product, traits=traits)


def _only_for(
    part: Kernel, owners: dict[Kernel | None, Kernel], readers: dict[Buffer, list[Kernel | None]]
) -> bool:
    """Tell whether nothing reads a part but the composites, which look through a rescale."""
    return not _is_rescale(part.work) or (
        all(
            reader in owners and (reader is owners[reader] or _only_for(reader, owners, readers))
            for reader in readers[part.outputs[0]]
            if reader
        )
        and None not in readers[part.outputs[0]]
    )


def _spelling_at(last: Kernel, readers: dict[Buffer, list[Kernel | None]]) -> _Spelling | None:
    """Return the op that ends at this kernel. A softmax has 16-bit values before its tables."""
    work = last.work
    ends = _is_rescale(work) or work.detail == "select"
    if not (ends and work.outputs and work.outputs[0].dtype in QUANTISED_DTYPES):
        return None
    spelling = _walk_back(last, through_tables=True)
    if not (spelling and _is_softmax(spelling)):
        spelling = _walk_back(last, through_tables=False)
    if spelling is None or not _core(spelling.parts) or not any(map(_widens, spelling.parts)):
        return None
    if work.detail == "select" and len(spelling.data) != 1:  # it is no PReLU
        return None
    inside = set(spelling.parts)
    closed = all(
        _is_entry(part) or inside.issuperset(readers[part.outputs[0]])
        for part in spelling.parts[:-1]
    )
    return spelling if closed else None


def _walk_back(last: Kernel, through_tables: bool) -> _Spelling | None:
    parts: dict[Kernel, None] = {}
    inputs: dict[Buffer, Tensor] = {}
    seen = {last}

    def visit(kernel: Kernel) -> bool:
        when = kernel.trips, kernel.load_time, kernel.lowered
        fits = kernel.work.kind in _INNER_KINDS and len(kernel.outputs) == 1
        if not fits or when != (last.trips, last.load_time, last.lowered):
            return False
        for buffer, tensor in zip(kernel.inputs, kernel.work.inputs, strict=True):
            maker = buffer.producer
            is_index = through_tables and tensor.dtype == "i16" and _is_table(kernel)
            is_choice = kernel is last and maker and _is_rescale(maker.work)  # as in a PReLU
            if not (maker and (tensor.dtype in _WIDE_DTYPES or is_index or is_choice)):
                inputs.setdefault(buffer, tensor)
            elif maker not in seen:
                seen.add(maker)
                if len(seen) > _MOST_PARTS or not visit(maker):
                    return False
        parts[kernel] = None
        return True

    if (_is_rescale(last.work) and last.work.dtype not in _WIDE_DTYPES) or not visit(last):
        return None
    data_first = sorted(inputs.items(), key=lambda pair: _is_constant(pair[0]))
    return _Spelling([*parts], dict(data_first))


def _is_table(kernel: Kernel) -> bool:
    return kernel.work.traits.variant == "table"


def _widens(kernel: Kernel) -> bool:
    work = kernel.work
    return work.dtype in QUANTISED_DTYPES and work.outputs[0].dtype in _WIDE_DTYPES[:-1]


def _is_entry(kernel: Kernel) -> bool:
    """Tell whether a kernel only rescales an operand, so that several ops may share it."""
    while _is_rescale(kernel.work) and not _widens(kernel) and kernel.inputs[0].producer:
        if kernel.work.outputs[0].dtype not in _WIDE_DTYPES:
            return False
        kernel = kernel.inputs[0].producer
    return _is_rescale(kernel.work) and _widens(kernel)


def _core(parts: Sequence[Kernel]) -> list[Work]:
    return [part.work for part in parts if not _is_rescale(part.work)]


def _is_softmax(spelling: _Spelling) -> bool:
    """Tell whether it takes a maximum, looks the rest up, and scales that by the sum's inverse."""
    steps = ["table" if w.traits.variant == "table" else w.detail for w in _core(spelling.parts)]
    remaining = iter(steps)
    folds = [work.traits.axes for work in _core(spelling.parts) if work.kind == "reduction"]
    in_order = all(step in remaining for step in ("reduce_max", "sub", "table", "sum", "mul"))
    return in_order and len(spelling.data) == 1 and len(folds) == 2 and folds[0] == folds[1]


def _work_of(spelling: _Spelling) -> Work:
    """Return the work of the op that the kernels stand for."""
    core, inputs = _core(spelling.parts), tuple(spelling.inputs.values())
    outputs = spelling.parts[-1].work.outputs
    folds = [work for work in core if work.kind == "reduction"]
    elements = inputs[0].elements or 0
    data = {"a": (Step("input", value=0), elements)}
    main = next(iter(folds), core[-1])
    work = replace(main, inputs=inputs, outputs=outputs, dtype=inputs[0].dtype)
    work = replace(work, uncosted=next((w.uncosted for w in core if w.uncosted), None))
    if _is_softmax(spelling):
        formula = bind_formula(WHOLE["softmax"], data, elements, main.reduced)
        return replace(work, kind="softmax", formula=formula, detail="")
    if all(each.detail == "sum" for each in core):  # the last rescale divides by their count
        reduced = max(elements // (outputs[0].elements or 1), 1)
        formula = bind_formula("sum(a) / k", data, elements, reduced)
        traits = Traits(
            variant="mean", axes=tuple(sorted({a for w in core for a in w.traits.axes}))
        )
        return replace(work, formula=formula, detail="div+sum", reduced=reduced, traits=traits)
    formula = _without_rescales(spelling)
    is_leaky = any(step.op in ("max", "min") and len({*step.args}) == 1 for step in formula)
    if is_leaky or spelling.parts[-1].work.detail == "select":
        return replace(work, kind="activation", formula=formula, detail="")
    return replace(work, formula=formula, detail=main.detail and spell_steps(formula))


def _is_constant(buffer: Buffer) -> bool:
    return buffer.role in ("weight", "constant")


def _without_rescales(spelling: _Spelling) -> tuple[Step, ...]:
    """Return the steps of the parts as one formula, in which a rescale passes its input on."""
    steps = [Step("input", value=at) for at in range(len(spelling.inputs))]
    places = {buffer: at for at, buffer in enumerate(spelling.inputs)}
    for part in spelling.parts:
        local = [places[part.inputs[0]]] if _is_rescale(part.work) else []
        for step in () if local else part.work.formula:
            if step.op == "input":
                local.append(places[part.inputs[int(step.value or 0)]])
            else:
                local.append(len(steps))
                steps.append(step._replace(args=tuple(local[arg] for arg in step.args)))
        places[part.outputs[0]] = local[-1]
    return tuple(steps)
