"""Each weight as it is stored, as it is kept in memory, and as it reaches its GEMM."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.layers.attribution import DATA_ROLES
from pytest_npucov.layers.tree import enclosing, modules_of


@dataclass(frozen=True, slots=True)
class Weight:
    """A parameter, or a constant without a name that is more than one number."""

    name: str
    layer: str
    stored_dtype: str
    stored_bytes: int
    resident_dtypes: tuple[str, ...]
    """The dtypes of what a call reads: the weight itself, or what load-time work made of it."""
    resident_bytes: int
    compute_dtypes: tuple[str, ...]
    """The dtypes in which it reaches a GEMM; empty if it reaches none."""
    expanded: bool
    """Load-time work keeps all of it in a wider type than it is stored in."""


def trace_weights(graph: Graph, parts: Sequence[Kernel]) -> list[Weight]:
    """Follow each weight, and each scale, through `parts`: the kernels without composites."""
    weights = [weight for weight in graph.weights if weight.name or weight.tensor.elements != 1]
    sizes = {weight: weight.tensor.bytes or 0 for weight in weights}
    source = {weight: weight for weight in weights}  # the largest weight that went into it
    data: set[Buffer] = set()
    users: dict[Buffer, list[str]] = {weight: [] for weight in weights}
    resident: dict[Buffer, set[Buffer]] = {}
    operands: dict[Buffer, set[str]] = {}
    for kernel in parts:
        largest, varies = None, False
        for buffer in kernel.inputs:
            weight = source.get(buffer)
            if weight is None:
                varies = varies or buffer in data or buffer.role in DATA_ROLES
                continue
            producer = buffer.producer
            if producer is None:
                users[weight].append(kernel.layer)
            if not kernel.load_time and (producer is None or producer.load_time):
                resident.setdefault(weight, set()).add(buffer)
            if largest is None or sizes[weight] > sizes[largest]:
                largest = weight
        if largest and len(kernel.work.gemms) == 1:
            for buffer, tensor in zip(kernel.inputs[:2], kernel.work.inputs, strict=False):
                if buffer in source:
                    operands.setdefault(source[buffer], set()).add(tensor.dtype)
        if varies:
            data.update(kernel.outputs)
        elif largest:
            for buffer in kernel.outputs:
                source[buffer] = largest
    modules = modules_of(weight.name for weight in weights)
    return [
        Weight(
            weight.name,
            modules[weight.name] if weight.name else enclosing(users[weight]),
            weight.tensor.dtype,
            sizes[weight],
            tuple(sorted({buffer.tensor.dtype for buffer in kept})),
            sum([buffer.tensor.bytes or 0 for buffer in kept]),
            tuple(sorted(operands.get(weight, ()))),
            weight in operands and any(_is_expansion(buffer, weight) for buffer in kept),
        )
        for weight in weights
        for kept in (resident.get(weight, ()),)
    ]


def _is_expansion(buffer: Buffer, weight: Buffer) -> bool:
    wider = (bits_of(buffer.tensor.dtype) or 0) > (bits_of(weight.tensor.dtype) or 0)
    return wider and (buffer.tensor.elements or 0) >= (weight.tensor.elements or 0)
