"""What equal statements share: everything about an op but its names and its line."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import count, pairwise

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.aliases import Aliases, Filler
from pytest_npucov.mlir.op_names import full_name
from pytest_npucov.mlir.statements import parse_statement
from pytest_npucov.mlir.syntax import (
    REGION,
    BadSyntax,
    Group,
    Label,
    Node,
    Slot,
    String,
    is_type,
    items_of,
    slots,
    split,
    unquote,
)


class Form:
    """One distinct statement or block label. Compared by identity."""

    def __init__(self, text: str, aliases: Aliases, dialect: str) -> None:
        statement, atoms = parse_statement(text)
        self.is_generic = statement.name[0] in '§"'
        if statement.name == "§":
            lifted = atoms.pop(0)
            self.name = lifted.text if isinstance(lifted, String) else ""
        elif self.is_generic:
            self.name = unquote(statement.name)
        else:
            self.name = full_name(statement.name, dialect)
        self.result_sizes = statement.result_sizes
        self.result_count = sum(self.result_sizes)
        if not self.name:
            raise BadSyntax("this op has no name")
        if self.result_count > limits.RESULTS:
            raise BadSyntax(f"this op has more than {limits.RESULTS} results")
        self.aliases = aliases
        self.name_count, self.label_count = text.count("%"), text.count("@")
        filler = Filler(aliases, iter(atoms), map(Label, count()), len(self.result_sizes))
        items = filler.fill(statement.items)
        located = items[-2:-1] == ("loc",)
        self.location = items[-1] if located else None
        self.items = items[:-2] if located else items

    def __repr__(self) -> str:
        return f"<Form {self.name}>"

    def with_items(self, items: tuple[Node, ...]) -> "Form":
        """Return the form of the same statement with other types. Its values keep their slots."""
        other = copy(self)
        other.items = items
        for name in ("attributes", "result_types", "arguments"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def operands(self) -> tuple[int, ...]:
        """Return the slots of all values that the statement mentions besides its results."""
        return tuple(slots(self.items))

    @cached_property
    def attributes(self) -> dict[str, Node]:
        """Return the attributes in dictionaries, properties, `name = value` and `name(value)`."""
        found: dict[str, Node] = {}
        items = self.items
        for at, item in enumerate(items):
            if isinstance(item, str) and item.isidentifier() and at + 1 < len(items):
                following = items[at + 1 : at + 3]
                if following[0] == "=" and len(following) == 2:
                    found[item] = following[1]
                elif isinstance(following[0], Group) and following[0].bracket in "([":
                    found.setdefault(item, following[0])
            elif isinstance(item, Group) and (inside := items_of(item, "<") or items_of(item, "{")):
                found.update(entries(items_of(inside[0], "{") or inside))
        return found

    @cached_property
    def result_types(self) -> tuple[Node, ...]:
        """Return the types after the signature's arrow, or else the last types that the op has."""
        items, count = self.items, self.result_count
        if not count:
            return ()
        if items[1:2] == ("=",) and is_type(items[0]):  # `a.constant type = content : other type`
            return items[:1]
        signature = items[items.index(":") + 1 :] if ":" in items else ()
        for marks in (("->",), ("to", "into")):
            places = [signature.index(mark) for mark in marks if mark in signature]
            if places:
                return _leading_types(signature[min(places) + 1 :])[:count]
        if "->" in items:
            return _leading_types(items[items.index("->") + 1 :])[:count]
        return _leading_types(signature)[-count:]

    @cached_property
    def arguments(self) -> tuple[tuple[int, Node], ...]:
        """Return the slot and type of each `%name: type` in the last such list before a region."""
        found: tuple[tuple[int, Node], ...] = ()
        for before, item in pairwise(("", *self.items)):
            if item == REGION:
                break
            runs = [] if before in ("ins", "outs") else split(items_of(item, "(") or ())
            declared = tuple(
                (run[0].index, run[2])
                for run in runs
                if len(run) > 2 and isinstance(run[0], Slot) and run[1] == ":"
            )
            found = declared if declared and len(declared) == len(runs) else found
        return found

    @cached_property
    def wrapped_name(self) -> str | None:
        """Return the name that the op wraps, as in `torch.operator "onnx.Conv"`, if it has one."""
        if self.name != "torch.operator" and "ukernel" not in self.name:
            return None
        named = self.items[0] if self.items else None
        for key in ("name", "symbol", "u_kernel_fn_name"):
            named = named if isinstance(named, String) else self.attributes.get(key)
        return named.text if isinstance(named, String) else None


def entries(items: Sequence[Node]) -> Iterator[tuple[str, Node]]:
    """Yield the pairs in `a = 1 : i64, b`. Types are dropped, and a bare name is "unit"."""
    for run in split(items):
        key = run[0].text if isinstance(run[0], String) else run[0]
        if isinstance(key, str) and (len(run) == 1 or (len(run) > 2 and run[1] == "=")):
            yield key, run[2] if len(run) > 1 else "unit"


def _leading_types(items: Sequence[Node]) -> tuple[Node, ...]:
    """Return the first type of each entry in a list of types, with or without parentheses."""
    if len(items) == 1 and is_type(items[0]):  # as most ops have
        return (items[0],)
    if items and (inside := items_of(items[0], "(")) is not None:
        items = inside
    end = next((at for at, item in enumerate(items) if item in ("=", REGION)), len(items))
    return tuple(next(filter(is_type, run), "none") for run in split(items[:end]))
