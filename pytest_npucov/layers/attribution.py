"""Gives each kernel the module that it belongs to.

A kernel that uses a parameter is an anchor, and belongs to that parameter's module. Any other is
placed by the anchors just before it, so a change in one layer moves nothing in another.
"""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.work import Work
from pytest_npucov.layers.tree import (
    enclosing,
    holder_of,
    lineage,
    modules_of,
    outside_lists,
    parent,
    repeated,
)

ATTENTION_KINDS = ("attention", "unfused_attention")
DATA_ROLES = ("input", "state")
"""State, such as a KV cache, is data like an input: its name says nothing of any layer."""
_LONGEST_BRANCH = 12
"""The most anchors on a branch. Data from further back is a side input, such as a mask."""
_PREPARING_KINDS = ("pad", "pack", "gather", "quantize")


class _Trail(Struct, eq=False):
    """The module of the last anchor that data went through, linked to those before it."""

    module: str = ""
    depth: int = 0
    """How many anchors the data has been through. An input has been through none."""
    before: "_Trail | None" = None


def attribute(
    kernels: Sequence[Kernel], weights: Sequence[Buffer], given: Mapping[Kernel, str]
) -> None:
    """Set `layer` on all kernels and their parts. Those in `given` are anchors of that module."""
    _Attribution(weights, given).run(kernels)


class _Attribution:
    def __init__(self, weights: Sequence[Buffer], given: Mapping[Kernel, str]) -> None:
        modules = modules_of(weight.name for weight in weights)
        self._given = given
        self._parameters = {w: modules[w.name] for w in weights if w.name}
        """The module of each parameter, and of what is made from it alone, such as a transpose."""
        named = {*map(holder_of, modules), *given.values()}
        self._parents = {path for module in {*map(parent, named)} for path in lineage(module)}
        self._trails: dict[Buffer, _Trail] = {}
        self._producers: dict[Buffer, Kernel] = {}
        self._placed: dict[Kernel, str] = {}
        self._anchors: set[Kernel] = set()
        self._enclosing = cache(enclosing)
        self._makes_data = cache(_makes_data)

    def run(self, kernels: Sequence[Kernel]) -> None:
        parameters, trails, producers = self._parameters, self._trails, self._producers
        for kernel in kernels:
            owners, data = [], []
            for buffer in kernel.inputs:
                if buffer in parameters:
                    owners.append(parameters[buffer])
                elif buffer in trails:
                    data.append(buffer)
                elif buffer.role in DATA_ROLES:
                    trails[buffer] = _Trail()
                    data.append(buffer)
            if kernel in self._given:
                self._anchor(kernel, self._given[kernel], data)
            elif owners and not (data and kernel.work.kind in (*ATTENTION_KINDS, "rope")):
                self._weighted(kernel, owners, data)
            elif data:
                self._weightless(kernel, data)
            for buffer in kernel.outputs:
                producers[buffer] = kernel
            if data and kernel.parts and len(kernel.outputs) > 1:
                self._pass_early_results(kernel, data)
        self._place_by_readers(kernels)

    def _pass_early_results(self, composite: Kernel, data: list[Buffer]) -> None:
        """Treat what a composite shares with other kernels as its input, or as its weight."""
        varying = set(data)
        for part in composite.parts:
            if not varying.isdisjoint(part.inputs):
                varying.update(part.outputs)
        for buffer in composite.outputs[1:]:
            self._trails.pop(buffer, None)
            if buffer in varying:
                self._trails[buffer] = self._trails[data[0]]
            elif composite in self._placed:
                self._parameters[buffer] = self._placed[composite]

    def _weighted(self, kernel: Kernel, owners: list[str], data: list[Buffer]) -> None:
        work = kernel.work
        # A layer that is applied to a constant table, unlike a product of a module's own weights.
        on_table = bool(work.gemms) and not all(b in self._parameters for b in kernel.inputs[:2])
        if len(owners) == 1 or (data and work.gemms):  # a bias may be another module's
            module = owners[0]
        elif work.group == "normalisation":
            module = owners[-1]
        elif work.gemms and owners[1].count(".") > owners[0].count("."):
            module, on_table = owners[1], True
        else:
            module = self._enclosing(tuple(owners))
        if on_table or self._makes_data(work, bool(data)):
            self._anchor(kernel, module, data)
        else:
            self._placed[kernel] = module
            for buffer in kernel.outputs:
                self._parameters[buffer] = module

    def _anchor(self, kernel: Kernel, module: str, data: list[Buffer]) -> None:
        self._placed[kernel] = module
        self._anchors.add(kernel)
        main = self._main(data) if data else None
        trail = self._trails[main] if main else _Trail()
        if main and trail.depth and trail.module == module:
            self._adopt(main, module, trail)
        else:
            trail = _Trail(module, trail.depth + 1, trail)
            if main and kernel.work.detail == "add":
                self._adopt_product(main, module)
        for buffer in kernel.outputs:
            self._trails[buffer] = trail

    def _adopt(self, buffer: Buffer, module: str, trail: _Trail) -> None:
        """Give a module the kernels that lie between two uses of its parameters."""
        pending = [buffer]
        while pending:
            buffer = pending.pop()
            kernel = self._producers.get(buffer)
            if kernel and kernel not in self._anchors and self._trails.get(buffer) is trail:
                self._anchors.add(kernel)
                self._placed[kernel] = module
                pending += kernel.inputs

    def _adopt_product(self, buffer: Buffer, module: str) -> None:
        """Give a bias's module the GEMM before it. ONNX names the bias but not the weight."""
        way: list[Kernel] = []
        while (kernel := self._producers.get(buffer)) and kernel not in self._anchors:
            way.append(kernel)
            # An integer GEMM's further operands are zero points, which may be worked out from data.
            operands = kernel.inputs[:2] if kernel.work.gemms else kernel.inputs
            data = [operand for operand in operands if operand in self._trails]
            sums = [operand for operand in data if self._is_integer_sum(operand)]
            if kernel.work.detail == "mul" and len(sums) == 1:
                # Dynamic quantisation scales the sums by the product of the operands' scales.
                scales = [self._producers.get(operand) for operand in data if operand not in sums]
                way += [scale for scale in scales if scale and self._multiplies_scales(scale)]
                buffer = sums[0]
                continue
            if len(data) != 1:
                return
            if kernel.work.gemms:
                self._anchors.update(way)
                self._placed.update(dict.fromkeys(way, module))
            if kernel.work.kind not in ("quantize", "dequantize", "cast"):
                return
            buffer = data[0]

    def _is_integer_sum(self, buffer: Buffer) -> bool:
        """Return whether a buffer is the result of an integer GEMM, cast to a float."""
        cast = self._producers.get(buffer)
        if cast is None or cast.work.kind != "cast" or cast.inputs[0].tensor.is_float:
            return False
        product = self._producers.get(cast.inputs[0])
        return product is not None and bool(product.work.gemms)

    def _multiplies_scales(self, kernel: Kernel) -> bool:
        data = [operand for operand in kernel.inputs if operand in self._trails]
        return kernel.work.detail == "mul" and all(_size(operand) == 1 for operand in data)

    def _weightless(self, kernel: Kernel, data: list[Buffer]) -> None:
        work, trails = kernel.work, self._trails
        if work.gemms:
            data = [b for b in kernel.inputs[: len(work.gemms) + 1] if b in trails] or data
        main = self._main(data)
        trail = trails[main]
        if trail.depth:
            if work.gemms:
                modules = tuple([trails[b].module for b in data if trails[b].depth])
                module: str | None = self._around(self._enclosing(modules))
            else:
                module = self._at_join(kernel, main, data) if len(data) > 1 else None
            self._placed[kernel] = self._after(kernel, main, data) if module is None else module
        for buffer in kernel.outputs:
            trails[buffer] = trail

    def _main(self, data: list[Buffer]) -> Buffer:
        """Return the input that has passed most anchors; of two unrelated ones, the larger."""
        if len(data) == 1:
            return data[0]
        trails = self._trails
        furthest = max([trails[buffer].depth for buffer in data])
        ahead = [b for b in data if trails[b].depth >= furthest - (furthest > 2)]
        if len(ahead) == 1:
            return ahead[0]
        first = max(ahead, key=lambda b: (trails[b].depth, trails[b].module))
        apart = [b for b in ahead if b is first or _branches(trails[first], trails[b]) is None]
        return max(apart, key=lambda b: (b.tensor.elements or 0, b is first))

    def _at_join(self, kernel: Kernel, main: Buffer, data: list[Buffer]) -> str | None:
        """Return the module around the branches that meet at this kernel, if any do."""
        trail, work = self._trails[main], kernel.work
        modules: list[str] = []
        for buffer in data:
            other = self._trails[buffer]
            if other is trail:
                continue
            if work.kind not in ("concat", "insert") and _size(buffer) < _size(main):
                continue  # a mask or a table
            branches = _branches(trail, other)
            if branches is None and other.depth == trail.depth and _size(buffer) == _size(main):
                branches = [trail.module, other.module]
            if branches is None and other.depth > 1 and work.detail == "add":
                branches = [repeated(parent(trail.module)) or parent(trail.module)]
            modules += branches or ()
        if not modules:
            return None
        module = self._around(self._enclosing(tuple(modules)))
        skips = work.detail == "add" and min(self._trails[b].depth for b in data) < trail.depth
        # A residual sum is its layer's, even if the branch is all in one child, such as the MLP.
        return parent(module) if skips and repeated(module) == parent(module) else module

    def _after(self, kernel: Kernel, main: Buffer, data: list[Buffer]) -> str:
        """Return the module around the kernel before. A GEMM keeps its own bias and cast."""
        before, work = self._producers[main], kernel.work
        module = self._placed.get(before, self._trails[main].module)
        biases = work.detail == "add" and len(data) < len(kernel.inputs)
        if work.kind == "pack" and work.inputs[0].encoding:  # it only takes the encoding off again
            return module
        if (biases or work.kind == "cast") and (before.work.gemms or before.work.kind == "cast"):
            return module
        return self._around(module)

    def _around(self, module: str) -> str:
        return module if module in self._parents else parent(module)

    def _place_by_readers(self, kernels: Sequence[Kernel]) -> None:
        """Set all layers. What precedes every anchor, or prepares a GEMM, goes with its readers."""
        placed, producers = self._placed, self._producers
        readers: dict[Kernel, list[Kernel]] = {}
        prepared: set[Kernel] = set()
        following = ""
        for kernel in reversed(kernels):
            # A transfer that names no tensor has only its place in the program to go by.
            layer = placed.get(kernel) if kernel.inputs or kernel.outputs else following
            after = readers.get(kernel, [])
            if _is_dynamic_quantiser(kernel) and len({k.layer for k in after}) == 1:
                layer = after[0].layer  # more than the GEMM reads it: so does the scaling after
            elif layer is None:
                layer = self._enclosing(tuple([k.layer for k in after]))
                if prepared.issuperset(after):
                    prepared.add(kernel)
                elif kernel.outputs[0] in self._trails:  # a mask, which any layer may stop using
                    layer = outside_lists(layer)
            elif kernel in self._anchors:
                if kernel.work.gemms:
                    prepared.add(kernel)
            elif len(after) == 1 and after[0] in prepared and self._prepares(kernel, after[0]):
                layer = after[0].layer
                prepared.add(kernel)
            kernel.layer = following = layer
            if kernel.parts:
                _set_layer(kernel.parts, layer)
            for buffer in kernel.inputs:
                producer = producers.get(buffer)
                if producer is None:
                    continue
                if producer in readers:
                    readers[producer].append(kernel)
                else:
                    readers[producer] = [kernel]

    def _prepares(self, kernel: Kernel, reader: Kernel) -> bool:
        if kernel.work.kind == "insert":  # the zeros that a transposed convolution puts in
            alone = sum(buffer in self._trails for buffer in kernel.inputs) == 1
            return alone and reader.work.window is not None
        return kernel.work.kind in _PREPARING_KINDS


def _is_dynamic_quantiser(kernel: Kernel) -> bool:
    """It gives a scale and a zero point besides the data."""
    return len(kernel.outputs) > 1 and kernel.work.kind == "quantize"


def _set_layer(parts: Sequence[Kernel], layer: str) -> None:
    for part in parts:
        part.layer = layer
        if part.parts:
            _set_layer(part.parts, layer)


def _size(buffer: Buffer) -> int:
    return buffer.tensor.elements or 0


def _makes_data(work: Work, reads_data: bool) -> bool:
    """Return whether a kernel with parameters gives a module's output, not a prepared weight."""
    if work.kind == "embedding" or (reads_data and work.kind == "gather"):
        table = max(work.inputs, key=lambda tensor: ("f" in tensor.dtype, tensor.elements or 0))
        return sum(size != 1 for size in table.shape or ()) <= 2  # else it picks experts' matrices
    rotates = any(step.op in ("sin", "cos") for step in work.formula)
    return reads_data or rotates or work.group == "normalisation"


def _branches(first: _Trail, second: _Trail) -> list[str] | None:
    """Return the modules on two trails since they parted, if that was not long ago."""
    modules: list[str] = []
    for _ in range(_LONGEST_BRANCH):
        if first is second:
            return modules
        if first.depth < second.depth:
            first, second = second, first
        if first.before is None:
            break
        modules.append(first.module)
        first = first.before
    return None
