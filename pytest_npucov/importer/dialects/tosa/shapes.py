"""TOSA's data movement, and its arithmetic on `!tosa.shape` values."""

from collections.abc import Sequence

from pytest_npucov.importer.toolkit import effects, shapes, windows
from pytest_npucov.importer.toolkit.facts import Facts, Shape, refined, static
from pytest_npucov.importer.toolkit.integers import calculate
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import Group, Node, items_of

_ON_SHAPES = {
    **{name: name for name in ("add", "sub", "mul", "max", "min", "exp2")},
    **{"div_ceil": "ceildiv", "div_floor": "floordiv", "mod": "rem"},
    **{"log2_ceil": "log2_ceil", "log2_floor": "log2_floor"},
}


def listed(site: Site, name: str, operand: int, count: int) -> Shape:
    """Return `count` numbers that are an attribute before version 1.0, and an operand since."""
    numbers = site.integers(name) or site.sizes(operand) or (None,)
    numbers = numbers * count if len(numbers) == 1 else numbers  # a splat
    return numbers if len(numbers) == count else (None,) * count


def _rank(site: Site) -> int:
    return len(shapes.source(site) if site.result.shape is None else site.result.shape)


def _reshape(site: Site) -> Effect:
    shape = site.result.shape
    sizes = site.sizes(1) if shape is None else listed(site, "new_shape", 1, len(shape))
    return effects.view(site, refined(site.result, site.integers("new_shape") or sizes))


def _transpose(site: Site) -> Effect:
    order = listed(site, "perms", 1, _rank(site))
    return effects.transposed(site, None if None in order else static(order))


def _sliced(site: Site) -> Shape:
    """A size of -1 runs to the end of its axis."""
    old = shapes.source(site)
    starts, sizes = listed(site, "start", 1, len(old)), listed(site, "size", 2, len(old))
    return tuple(
        size if size != -1 else None if whole is None or start is None else whole - start
        for whole, start, size in zip(old, starts, sizes, strict=True)
    )


def _tiled(site: Site) -> Shape:
    old = shapes.source(site)
    pairs = zip(old, listed(site, "multiples", 1, len(old)), strict=True)
    return tuple(size and times and size * times for size, times in pairs)


def _pad(site: Site) -> Effect:
    pads = listed(site, "padding", 1, 2 * _rank(site))
    return windows.padded(site, pads[::2], pads[1::2])


def _gather(site: Site) -> Effect:
    """The operands are the tables, their indices, and for `row_gather` a count of rows."""
    at = len(site.results)
    batch, picks = shapes.source(site, at, rank=2)
    rows = 1 if site.op.name == "tosa.gather" else site.integer(at + 1)
    outputs = [
        refined(result, (batch, picks and rows and picks * rows, shapes.source(site, n, 3)[2]))
        for n, result in enumerate(site.results)
        if result
    ]
    return effects.moved(site, "gather", range(at + 1), outputs)


def _moving(kind: str, reads: Sequence[int]) -> Rule:
    """Return the rule for an op whose result has the shape of its first operand."""
    return lambda site: effects.moved(site, kind, reads, [shapes.result_by(site, shapes.source)])


def _scatter(site: Site) -> Effect:
    return effects.scattered(_moving("scatter", [0, 1, 2])(site), 0, site.tensor(2).elements)


def _length(type_: Node | None) -> int:
    """Return the number of sizes in a `!tosa.shape<4>`, or 0 if they are not followed."""
    count = type_.items[0] if isinstance(type_, Group) and type_.items else 0
    return count if isinstance(count, int) and count <= SHORT else 0


def _shape_operands(site: Site) -> list[Shape]:
    """Return the sizes in each operand. Only its type tells how many a splat holds."""
    items = site.op.form.items
    types = items_of(items[items.index(":") + 1], "(") if ":" in items[:-1] else None
    lengths = [_length(type_) for type_ in types or () if type_ != ","]
    return [listed(site, "", at, length) for at, length in enumerate(lengths)]


def _shape(sizes: Sequence[object]) -> Effect:
    return Effect((Facts(None, tuple(sizes)),))


def _on_shapes(operation: str) -> Rule:
    return lambda site: _shape(
        [calculate(operation, row) for row in zip(*_shape_operands(site), strict=False)]
    )


def _slice_shape(site: Site) -> Effect:
    start, count = site.integer(1), site.integer(2)
    if start is None or count is None:
        return effects.free(site)
    return _shape(next(iter(_shape_operands(site)), ())[start : start + count])


RULES: dict[str, Rule] = {
    **{f"{name}_shape": _on_shapes(operation) for name, operation in _ON_SHAPES.items()},
    "concat_shape": lambda site: _shape([n for sizes in _shape_operands(site) for n in sizes]),
    "slice_shape": _slice_shape,
    "assert_equal_shape": effects.free,
    "dim": lambda site: effects.scalar(shapes.along(site, site.number("axis", 0))),
    "identity": effects.same,
    "reshape": _reshape,
    "reshape_block_scaled": effects.same,
    "transpose": _transpose,
    "slice": lambda site: effects.rearranged(site, "slice", shapes.result_by(site, _sliced)),
    "tile": lambda site: effects.rearranged(site, "broadcast", shapes.result_by(site, _tiled)),
    "pad": _pad,
    "concat": shapes.concatenated,
    "reverse": _moving("gather", [0]),
    "scatter": _scatter,
    **dict.fromkeys(["gather", "row_gather", "row_gather_block_scaled"], _gather),
}
