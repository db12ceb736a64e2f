"""The attributes of one statement that are left when noise and what rules read are taken away."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from string import ascii_lowercase

from pytest_npucov.graph.traits import RELATIVE, Attributes, merged
from pytest_npucov.importer import registry
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.importer.toolkit.scalars import predicate_of
from pytest_npucov.importer.toolkit.storage import as_shaped
from pytest_npucov.importer.unread.tables import Known, Treatment, known_of
from pytest_npucov.importer.unread.written import Written
from pytest_npucov.mlir.affine import AffineMap, Expression
from pytest_npucov.mlir.flattening import UNIT, Run, Symbolic, flattened, is_symbol, text_of
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Label, Node, Shaped, String, integers, items_of, split

MEMORY_SPACE = "memory space"
_ONNX_PREFIX = "torch.onnx."
# Rules read the parameters of these, as shapes, dtypes, quantisation and lifetimes.
_READ_TYPES = (
    "!torch.",
    "!quant.",
    "!stream.resource",
    "!tosa.shape",
    "!flow.dispatch.tensor",
    "!iree_tensor_ext.dispatch.tensor",
)
_DYNAMIC = -(1 << 63)


def attributes_of(
    op: Op, written: Written, owner: str, symbolic: Symbolic, noise: Collection[str]
) -> Attributes:
    """`owner` is the name under which the tables know the op, and `noise` is a description's."""
    known = known_of(owner)
    is_built_in = "." not in owner or registry.is_built_in(owner)
    named = written.named
    bare = written.bare
    if bare:
        own_name = String(op.form.wrapped_name or "")
        bare = [node for node in bare if node != own_name]
    found: list[tuple[str, str]] = []
    if bare and is_built_in:
        named = [*named, *_named(bare, known, owner)]
    elif bare:
        found.append((owner, " ".join(text_of([node], symbolic) for node in bare)))
    for spelt, run in named:
        name = known.renamed.get(spelt, spelt).removeprefix(_ONNX_PREFIX)
        if not name and not isinstance(run[0], Group):  # a global's number
            continue
        if name and known.treatment(name) is Treatment.SKIPPED:
            continue
        text = _canonical(op, name, run) if is_built_in else None
        if text is None:
            found += flattened(name, run, symbolic)
        elif text:
            found.append((name, text))
    if "encoding" not in noise and "." in owner:
        found += _of_types(op.form.items, symbolic)
    return kept(found, known, noise, op.form.wrapped_name) if found else ()


def kept(
    found: Iterable[tuple[str, str]], known: Known, noise: Collection[str], wrapped: str | None
) -> Attributes:
    """Return those that are neither noise nor read, with the relative ones marked."""
    globs = [glob for name in noise for glob in (name, f"{name}.*")]
    left = []
    for name, value in found:
        treatment = known.treatment(name, value)
        is_only_a_name = value == wrapped or (value and not value.strip("@: "))
        if treatment is Treatment.SKIPPED or is_only_a_name:
            continue
        if not any(fnmatchcase(name, glob) for glob in globs):
            left.append((RELATIVE + name if treatment is Treatment.RELATIVE else name, value))
    return merged(left)


def _named(bare: Sequence[Node], known: Known, owner: str) -> Iterator[tuple[str, Run]]:
    """Give the bare items of a built-in op the names that its generic form has for them."""
    positions = iter(known.positions)
    for node in bare:
        if name := next(positions, None):
            yield name, (node,)
        elif isinstance(node, str):
            yield node, (UNIT,)
        elif isinstance(node, Group) and node.name.startswith("#"):
            yield "", (node,)
        elif not (isinstance(node, Group) and node.has_values):  # which only lists operands
            yield owner, (node,)


def _canonical(op: Op, name: str, run: Run) -> str | None:
    """Return the one spelling of a value that has several. It is empty for a default."""
    node = run[0]
    if name == "predicate" and op.name in ("arith.cmpi", "arith.cmpf"):
        return predicate_of(op)
    if not isinstance(node, Group):
        return None
    if name == "indexing_maps":
        maps = tuple(item for item in node.items if isinstance(item, AffineMap))
        if not maps:
            return None
        text = _subscripts(maps)
        # Plain subscripts follow from the shapes, unless two axes are of one size.
        return text if "(" in text or _has_equal_axes(op) else ""
    if name in ("offsets", "start_indices", "static_low", "static_high", "static_inner_tiles"):
        return _listed(node, 0)
    if name == "outer_dims_perm" and (order := integers(node)) and list(order) == sorted(order):
        return ""
    return _listed(node, 1) if name == "strides" else None


def _has_equal_axes(op: Op) -> bool:
    for shaped in shaped_types(op.form.items):
        sizes = [size for size in shaped.shape or () if size != 1]
        if len(set(sizes)) < len(sizes):
            return True
    return False


def shaped_types(items: Sequence[Node]) -> Iterator[Shaped]:
    """Yield the tensor, memref and vector types of a statement's operands and results."""
    for item in items:
        if isinstance(item, Shaped):
            yield item
        elif isinstance(item, Group) and item.bracket == "(":
            yield from shaped_types(item.items)


def _listed(group: Group, default: int) -> str:
    """Return `[0, %i]`, `[0:4, %i:8]` or the generic form's array of them as `[0, ?]`."""
    runs = split(group.items[2:] if group.name == "array" else group.items)
    numbers = [run[0] if isinstance(run[0], int) and run[0] != _DYNAMIC else "?" for run in runs]
    if all(number == default for number in numbers):
        return ""
    return f"[{', '.join(map(str, numbers))}]"


@lru_cache(1 << 10)
def _subscripts(maps: tuple[AffineMap, ...]) -> str:
    """Return indexing maps as einsum writes them, or nothing if all go element by element.

    The order of the loops, that of the inputs, and axes of size 1 do not show.
    """
    order = [at for terms in maps[-1].terms for at in terms]
    letters = dict(zip(dict.fromkeys([*order, *range(maps[-1].dimensions)]), ascii_lowercase))  # noqa: B905 - a map has fewer loops

    def spelt(expression: Expression) -> str:
        if isinstance(expression, int):
            return str(expression)
        operator, left, right = expression
        if operator == "variable" and isinstance(left, int):
            return letters.get(left, f"s{left}")
        return f"({spelt(left)} {operator} {spelt(right)})"

    *inputs, result = (
        "".join(spelt(subscript) for subscript in each.results if subscript != 0) for each in maps
    )
    others = sorted(set(inputs) - {result, ""})
    return f"{','.join(others)}->{result}" if others else ""


def _of_types(items: Sequence[Node], symbolic: Symbolic) -> Iterator[tuple[str, str]]:
    """Yield the parameters of a dialect's own types, and the symbols in a memref's type."""
    for item in items:
        if isinstance(item, str):
            continue
        if isinstance(item, Group) and item.items:  # its parameters are a tensor's encoding
            item = as_shaped(item) or item
        if isinstance(item, Shaped):
            if len(item.items) > 1:
                symbols = list(_symbols(item.items))
                # A memory that a description names is compared on the kernels that use it.
                if symbols and not ((tensor := tensor_of(item)) and tensor.memory):
                    yield from ((MEMORY_SPACE, symbolic(symbol)) for symbol in symbols)
        elif not isinstance(item, Group):
            continue
        elif items_of(item, "("):
            yield from _of_types(item.items, symbolic)
        elif item.name.startswith("!") and item.items and not item.name.startswith(_READ_TYPES):
            parameters = _besides_its_tensor(item)
            if parameters:
                yield from flattened(item.name, (Group("<", parameters),), symbolic)


def _besides_its_tensor(type_: Group) -> tuple[Node, ...]:
    """Return a type's parameters, without the tensor that a description makes it stand for."""
    if tensor_of(type_) is None:
        return type_.items
    runs = split(type_.items)
    del runs[next(at for at, run in enumerate(runs) if any(map(tensor_of, run)))]
    return tuple([node for run in runs for node in (",", *run)][1:])


def _symbols(items: Sequence[Node]) -> Iterator[Label | String]:
    for item in items:
        if isinstance(item, Group):
            yield from _symbols(item.items)
        elif isinstance(item, Label | String) and is_symbol(item):
            yield item
