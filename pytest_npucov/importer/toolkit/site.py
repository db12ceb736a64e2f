"""What a rule is given about one op, and what it answers.

A rule is a pure function of a `Site`, so it runs once for all ops that look the same.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer.toolkit.facts import Facts, Unknown, refined, static, tensor_of
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Node, Slot, String, integers, items_of, slots, split

_DYNAMIC_SIZE = -(1 << 63)
_SEGMENT_SIZES = ("operandSegmentSizes", "operand_segment_sizes")


@dataclass(frozen=True, slots=True)
class Effect:
    results: tuple[Facts, ...] = ()
    work: Work | None = None
    reads: tuple[int, ...] = ()
    """The operands behind `work.inputs`. A list of tensors stands for all of its items."""
    views: tuple[int, ...] = ()
    """Without work: for each result, the operand whose data it is."""
    writes: tuple[int, ...] = ()
    """The operands behind `work.outputs`, for an op that writes into memory it is given."""
    lowered: bool = False
    split: tuple["Effect", ...] = ()
    """The kernels of an op that is several, of which `work` is the largest. The results of each
    count as further operands, which later ones may read and `views` picks the op's from."""
    noise: tuple[str, ...] | None = None
    """The globs of attributes that the op's description adds to the list of noise."""


@dataclass(frozen=True, eq=False)
class Site:
    op: Op
    operands: tuple[Facts, ...]
    """The op's own operands, then the values from outside that its scalar body uses."""
    names: tuple[str, ...]
    """The name of each of `operands` at this op."""
    open_size: int | None = None
    """What stands in for the sizes that the results leave open."""
    resources: Mapping[str, bytes] = field(default_factory=dict)
    in_dispatch: bool = False
    """The op is in the body of a dispatch that has been cut off from the ops around it."""

    @cached_property
    def results(self) -> tuple[Tensor | None, ...]:
        """Return the results as the op declares them, with None for one that is no tensor."""
        form = self.op.form
        declared = [tensor_of(type_) for type_ in form.result_types]
        if size := self.open_size:
            declared = [t and refined(t, [size] * len(t.shape or ())) for t in declared]
        return (*declared, *[None] * (form.result_count - len(declared)))

    @property
    def result(self) -> Tensor:
        if not self.results or self.results[0] is None:
            raise Unknown("it has no tensor result")
        return self.results[0]

    @cached_property
    def tensors(self) -> tuple[int, ...]:
        """Return the operands that are tensors or lists of tensors."""
        return tuple(at for at in range(len(self.operands)) if self.items(at))

    def items(self, at: int) -> tuple[Tensor, ...]:
        """Return an operand as tensors: itself, the items of a list, or none."""
        tensor, const = self.operands[at] if at < len(self.operands) else Facts()
        if tensor is not None:
            return (tensor,)
        listed = const if isinstance(const, tuple) else ()
        return tuple(item.tensor for item in listed if isinstance(item, Facts) and item.tensor)

    def tensor(self, at: int) -> Tensor:
        tensor = self.operands[at].tensor if at < len(self.operands) else None
        if tensor is None:
            raise Unknown(f"the type of operand {at} is not known")
        return tensor

    def shape(self, at: int) -> tuple[int, ...]:
        return static(self.tensor(at).shape)

    def const(self, at: int) -> Hashable:
        return self.operands[at].const if at < len(self.operands) else None

    def integer(self, at: int) -> int | None:
        const = self.const(at)
        return const if isinstance(const, int) else None

    def sizes(self, at: int) -> tuple[int | None, ...] | None:
        """Return the whole numbers in a list or a short tensor, with None for unknown ones."""
        tensor, const = self.operands[at] if at < len(self.operands) else Facts()
        if tensor and tensor.elements == 0:  # such as the shape of a scalar
            return ()
        if isinstance(const, int):
            count = tensor.elements if tensor else None
            return (const,) * min(1 if count is None else count, 64)
        if type(const) is tuple:
            return tuple(item if isinstance(item, int) else None for item in const)
        return None

    def attribute(self, *names: str) -> Node | None:
        """Return the first of these attributes that the op has."""
        attributes = self.op.form.attributes
        return next((attributes[name] for name in names if name in attributes), None)

    def number(self, name: str, default: int) -> int:
        """Return an attribute that is one whole number."""
        return (self.integers(name) or (default,))[0]

    def integers(self, *names: str) -> tuple[int, ...] | None:
        written = self.attribute(*names)
        inside = items_of(written, "(") or ()  # TOSA writes `stride([2, 2])`
        return integers(inside[0] if len(inside) == 1 else written)

    def real(self, *names: str) -> float | None:
        written = self.attribute(*names)
        number = (items_of(written, "(") or (written,))[0]
        return number if isinstance(number, int | float) else None

    def word(self, *names: str) -> str:
        """Return an attribute that is a keyword, a string or an enumeration like `#a.b<word>`."""
        in_angles = (n for n in self.op.form.items if isinstance(n, Group) and n.name in names)
        return word_of(self.attribute(*names) or next(in_angles, None))  # TOSA writes `mode<word>`

    @cached_property
    def maps(self) -> tuple[AffineMap, ...]:
        listed = items_of(self.attribute("indexing_maps"), "[") or ()
        return tuple(item for item in listed if isinstance(item, AffineMap))

    def mentioned(self, node: Node | None) -> tuple[int, ...]:
        """Return the operands that are written inside a node."""
        first = len(self.op.form.result_sizes)
        return tuple(slot - first for slot in slots([] if node is None else [node]))

    def segment(self, index: int) -> tuple[int, ...]:
        """Return the operands of one variadic group of an op in the generic form."""
        ends, count = accumulate(self.integers(*_SEGMENT_SIZES) or ()), len(self.op.form.operands)
        bounds = [0, *(min(max(end, 0), count) for end in ends)]
        return tuple(range(*bounds[index : index + 2])) if index + 1 < len(bounds) else ()

    def mixed(
        self, node: Node | None, dynamic: Sequence[int] = ()
    ) -> tuple[int | None, ...] | None:
        """Return the numbers in `[1, %n]`, or in an array whose gaps are the `dynamic` operands."""
        if not isinstance(node, Group):
            return None
        if node.name == "array":
            supply = (self.integer(at) for at in dynamic)
            numbers = integers(node) or ()
            return tuple(next(supply, None) if n == _DYNAMIC_SIZE else n for n in numbers)
        return tuple(map(self._written_integer, split(node.items)))

    def _written_integer(self, run: Sequence[Node]) -> int | None:
        """Return a number or a value's number, with or without a type; None for an expression."""
        if len(run) > 1 and run[1] != ":":
            return None
        if isinstance(run[0], Slot):
            return self.integer(self.mentioned(run[0])[0])
        return run[0] if isinstance(run[0], int) else None

    def knowing(self, shapes: Mapping[int, Sequence[int | None] | None]) -> "Site":
        """Return the same site, with the open sizes of some operands filled in."""
        operands = [
            Facts(tensor and refined(tensor, shapes.get(at)), const)
            for at, (tensor, const) in enumerate(self.operands)
        ]
        return replace(self, operands=tuple(operands))

    def with_open_sizes(self, size: int) -> "Site":
        """Return the same site as if every size that is not known were this one."""
        ranks = {at: len(t.shape or ()) for at, (t, _) in enumerate(self.operands) if t}
        known = self.knowing({at: [size] * rank for at, rank in ranks.items()})
        return replace(known, open_size=size)

    def with_sizes(self, tensor: Tensor, operands: Sequence[int]) -> Tensor:
        """Return the tensor with its open sizes given, in order, by these operands."""
        supply = (self.integer(at) for at in operands)
        sizes = [next(supply, None) if size is None else size for size in tensor.shape or ()]
        return refined(tensor, sizes or None)

    @cached_property
    def ins_and_outs(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the `ins` and the `outs` of an op in destination-passing style."""
        if not self.op.form.is_generic:
            return self.mentioned(self.attribute("ins")), self.mentioned(self.attribute("outs"))
        if self.segment(1):
            return self.segment(0), self.segment(1)
        own = len(self.op.form.operands)
        first_out = own - (self.op.form.result_count or 1)
        return tuple(range(first_out)), tuple(range(first_out, own))


Rule: TypeAlias = Callable[[Site], Effect]


class Declined(Exception):
    """Raised by a user's rule for an op that it turns out not to cover."""


def word_of(node: Node | None) -> str:
    while isinstance(node, Group) and node.items:
        node = node.items[-1]
    return node.text if isinstance(node, String) else node if isinstance(node, str) else ""
