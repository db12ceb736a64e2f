"""Ops, blocks and modules as the reader yields them."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.locations import parts_of
from pytest_npucov.mlir.syntax import Label, Node, String, unquote


class Op(Struct, eq=False, gc=False):
    form: Form
    names: list[str]
    """The value names in the order in which they are written, results first."""
    labels: Sequence[str]
    line: int
    regions: "Sequence[list[Block]]" = ()

    @property
    def name(self) -> str:
        return self.form.name

    @property
    def results(self) -> list[str]:
        """Return each result's name as its uses spell it: `%0:2` gives `0#0` and `0#1`."""
        if self.form.result_sizes == (1,):
            return self.names[:1]
        return [
            name if size == 1 else f"{name}#{index}"
            for name, size in zip(self.names, self.form.result_sizes, strict=False)
            for index in range(size)
        ]

    @property
    def operands(self) -> list[str]:
        return self.names[len(self.form.result_sizes) :]

    @property
    def symbols(self) -> list[str]:
        """Return the symbols that the op mentions, in order."""
        return [label_text(label) for label in self.labels if label[0] == "@"]

    @property
    def symbol_name(self) -> str | None:
        """Return the symbol that the op defines, if it defines one."""
        if self.form.is_generic:
            name = self.form.attributes.get("sym_name")
            return name.text if isinstance(name, String) else None
        first = next((item for item in self.form.items if not isinstance(item, str)), None)
        return label_text(self.labels[first.index]) if isinstance(first, Label) else None

    @property
    def origin(self) -> tuple[str, int] | None:
        """Return the first file and line that the op's location names."""
        return next((part for part in self._location() if isinstance(part, tuple)), None)

    @property
    def location_names(self) -> list[str]:
        """Return the names in the op's location, as in `loc("conv1")`, the outermost first."""
        return [part for part in self._location() if isinstance(part, str)]

    def _location(self) -> Iterator[str | tuple[str, int]]:
        location = self.form.location
        return iter(()) if location is None else parts_of(location, self.labels, self.form.aliases)


class Block(Struct, eq=False):
    label: Op | None
    """The `^name(arguments):` line, which an entry block may lack."""
    ops: list[Op]

    @property
    def arguments(self) -> list[tuple[str, Node]]:
        if self.label is None:
            return []
        return [(self.label.names[slot], type_) for slot, type_ in self.label.form.arguments]


class FoldedRegion(Sequence[list[Block]]):
    """An op's regions, where they are one block with a plain op on each line.

    Most lines of a lowered model are in scalar bodies that repeat, and few of those are ever
    looked into, so the ops are made only then.
    """

    __slots__ = ("_labels", "_line", "_regions", "forms", "names")

    def __init__(
        self, forms: tuple[Form, ...], names: list[str], labels: Sequence[str], line: int
    ) -> None:
        """`forms` start with the block's label, if it has one; `names` are those of them all."""
        self.forms, self.names, self._labels, self._line = forms, names, labels, line
        self._regions: list[list[Block]] | None = None

    def __len__(self) -> int:
        return 1

    def __getitem__(self, at: Any) -> Any:
        if self._regions is None:
            self._regions = [[self._block()]]
        return self._regions[at]

    def _block(self) -> Block:
        ops, name_at, label_at = [], 0, 0
        for line, form in enumerate(self.forms, self._line):
            names = self.names[name_at : (name_at := name_at + form.name_count)]
            labels = self._labels[label_at : (label_at := label_at + form.label_count)]
            ops.append(Op(form, names, labels or (), line))
        has_label = ops and ops[0].name.startswith("^") and not ops[0].form.is_generic
        return Block(ops.pop(0) if has_label else None, ops)


class Module(Struct, eq=False):
    file: str
    parts: list[list[Op]]
    """The top-level ops of each piece between `// -----` separators."""
    resources: dict[str, bytes] = field(default_factory=dict)
    """The data of the `dense_resource` blobs that are short enough to be sizes or scalars."""
    graph_level: list[Op] | None = None
    """What `census.all_graph_level_ops` has found."""

    def walk(self) -> Iterator[Op]:
        """Yield every op, parents first."""
        pending = [op for part in reversed(self.parts) for op in reversed(part)]
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                for block in reversed(region):
                    pending.extend(reversed(block.ops))


def label_text(label: str) -> str:
    """Return the text of `@name`, `@"name"` or `::"name"` without its marks."""
    text = label.lstrip("@:")
    return unquote(text) if text.startswith('"') else text
