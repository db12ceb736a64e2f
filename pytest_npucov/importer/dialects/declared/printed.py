"""What an op's custom form says outside its attributes: keywords, bare lists, and its own types."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_npucov.mlir.forms import Form, entries
from pytest_npucov.mlir.syntax import Group, Node, Slot, is_type, items_of, slots, split


def keywords_of(form: Form) -> dict[int, str]:
    """Return the keyword of each operand that has one, by its position.

    It is written as `weights(%w : type)`, `weights[%w]`, `weights = %w` or `weights %w`.
    """
    first = len(form.result_sizes)
    return {slot - first: word for slot, word in _keywords(form.items)}


def _keywords(items: Sequence[Node]) -> Iterator[tuple[int, str]]:
    word = ""
    for item in items:
        if word and isinstance(item, Slot | Group):
            yield from ((slot, word) for slot in slots([item]))
        elif inside := items_of(item, "("):
            yield from _keywords(inside)
        if item not in ("=", ":"):
            is_word = isinstance(item, str) and item.isidentifier() and not is_type(item)
            word = str(item) if is_word else ""


def bare_lists(items: Sequence[Node]) -> Iterator[Group]:
    """Yield the lists in square brackets, such as the offsets and sizes in `%a[0, 0] [8, 8]`."""
    for item in items:
        if isinstance(item, Group) and items_of(item, "[") is not None:
            yield item
        elif inside := items_of(item, "("):
            yield from bare_lists(inside)


def bare_numbers(form: Form) -> tuple[int, ...]:
    """Return the whole numbers that stand outside all brackets, as in `4096 bytes on tile 1`."""
    return tuple(item for item in form.items if isinstance(item, int))


def bare_settings(form: Form) -> Iterator[dict[str, Node]]:
    """Yield the attributes of each `Task` in `tasks : { Task {size = 8} }`.

    After a colon, ops that lack a dialect's name are read as part of the op around them.
    """
    for item in form.items:
        for name, after in pairwise(items_of(item, "{") or ()):
            inside = items_of(after, "{")
            if inside and isinstance(name, str) and name.isidentifier():
                yield dict(entries(inside))


def own_types(form: Form) -> dict[str, Group]:
    """Return the first use of each dialect's type that has parameters, the results' first."""
    found: dict[str, Group] = {}
    for type_ in _own_types((*form.result_types, *form.items)):
        found.setdefault(type_.name, type_)
    return found


def _own_types(items: Sequence[Node]) -> Iterator[Group]:
    for item in items:
        if isinstance(item, Group) and item.name.startswith("!") and item.items:
            yield item
        elif inside := items_of(item, "("):
            yield from _own_types(inside)


def named_parameters(type_: Group) -> Iterator[tuple[str, Node]]:
    """Yield each `name = value` of a type, be it a parameter or in a dictionary that is one."""
    for run in split(type_.items):
        for member in split(items_of(run[0], "{") or run):
            if len(member) > 2 and isinstance(member[0], str) and member[1] == "=":
                yield member[0], member[2]
