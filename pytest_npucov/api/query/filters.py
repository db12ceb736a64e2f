"""The filters of queries. Each checks its value first, so that a misspelt one is an error."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from pytest_npucov.api.query.rows import (
    Level,
    QueriedKernel,
    dispatches_of,
    is_in_place,
    labels,
    nested,
)
from pytest_npucov.graph.kernel import leaves
from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.graph.work import STEPS
from pytest_npucov.layers.selection import modules_matching
from pytest_npucov.layers.tree import lineage
from pytest_npucov.support.errors import NpucovError, suggest

_DTYPES = (
    "f64 f32 tf32 f16 bf16 f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU f4E2M1FN"
    " i64 i32 i16 i8 i4 i2 i1 ui64 ui32 ui16 ui8 ui4 index"
).split()


@dataclass(frozen=True)
class Names:
    """What the values of filters may name, for one model at one level."""

    level: Level
    place: str
    kinds: Collection[str]
    modules: Collection[str]
    """Those of every level, so that a test can say that a layer has nothing at this one."""
    undispatched: NpucovError | None
    """The error for a question about dispatches, at a level that has none."""


class Test(NamedTuple):
    """A filter with its value."""

    selects: Callable[[Any], bool]
    shown: Callable[[Any], object]
    """Returns what a row has, for the message of a failure."""
    holds: Callable[[Any], bool] | None = None
    """What `assert_all` demands, where that is more than `selects`."""


Filter = Callable[[Names, str, Any], Test]


def compiled(
    table: Mapping[str, Filter], names: Names, given: Mapping[str, Any]
) -> dict[str, Test]:
    """Return the test for each of the filters given."""
    __tracebackhide__ = True
    for key in given:
        if key not in table:
            raise NpucovError(names.place, f"has no filter {key!r}", suggest(key, table))
    return {key: table[key](names, key, value) for key, value in given.items()}


def _refused(names: Names, key: str, cause: str, remedy: str) -> NpucovError:
    return NpucovError(names.place, f"{key}={cause}", remedy)


def _texts(names: Names, key: str, value: object) -> list[str]:
    listed = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    listed = [str(each) if key == "updates" and type(each) is int else each for each in listed]
    if not listed or not all(isinstance(each, str) for each in listed):
        raise _refused(
            names, key, f"{value!r} is no name", "Give a name or glob, or a list of them."
        )
    return [str(each) for each in listed]


def _any_matches(words: Iterable[str], glob: str) -> bool:
    return any(word == glob or fnmatchcase(word, glob) for word in words)


def _globs(names: Names, key: str, value: object, known: Collection[str]) -> list[str]:
    """Return the globs in a filter's value, each of which must match a name that exists."""
    globs = [glob.removeprefix("@") for glob in _texts(names, key, value)]
    for glob in globs:
        kind, _, detail = glob.partition(":")
        has_steps = key in ("kind", "fused_with") and STEPS.issuperset(detail.split("+"))
        if not _any_matches(known, kind if has_steps else glob):
            raise _refused(names, key, f"{glob!r} matches no name", suggest(glob, known))
    return globs


def _words(
    of: Callable[[Names, Any], Iterable[str | None]],
    known: Callable[[Names], Iterable[str]],
    demands_all: bool = False,
) -> Filter:
    """Return the filter that selects a row if one of its words matches one of the globs."""

    def make(names: Names, key: str, value: object) -> Test:
        globs = _globs(names, key, value, set(known(names)))

        def matches(row: Any) -> list[bool]:
            words = [word or "" for word in of(names, row)]
            return [any(_any_matches([word], glob) for glob in globs) for word in words]

        def shown(row: Any) -> str:
            return ", ".join(filter(None, of(names, row))) or "none"

        holds = (lambda row: all(matches(row))) if demands_all else None
        return Test(lambda row: any(matches(row)), shown, holds)

    return make


def _flag(of: Callable[[Any], bool]) -> Filter:
    def make(names: Names, key: str, value: object) -> Test:
        if not isinstance(value, bool):
            raise _refused(names, key, f"{value!r} is no truth value", "Give True or False.")
        return Test(lambda row: of(row) is value, of)

    return make


def _number(names: Names, key: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise _refused(names, key, f"{value!r} is no count", "Give a number of at least 0.")
    return value


def _bytes_over(names: Names, key: str, value: object) -> Test:
    limit = _number(names, key, value)

    def selects(row: Any) -> bool:
        if row.bytes is None:
            cause = f"{value} cannot be told of {row} on line {row.line}, whose size is unknown"
            raise _refused(names, key, cause, "Give input_shapes, or choose other layers.")
        return bool(row.bytes > limit)

    return Test(selects, lambda row: f"{row.bytes} bytes")


def _layers(names: Names, value: object, key: str) -> set[str]:
    """Return the modules that some paths or globs name, and all the modules below them."""
    globs = _texts(names, key, value)
    place = f"{names.place}: {key}={value!r}"
    chosen = {path for glob in globs for path in modules_matching(glob, names.modules, place)}
    return {path for path in names.modules if not chosen.isdisjoint(lineage(path))}


def _layer(names: Names, key: str, value: object) -> Test:
    chosen = _layers(names, value, key)
    return Test(lambda row: row.layer in chosen, lambda row: row.layer or "(root)")


def _between(names: Names, key: str, value: object) -> Test:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise _refused(names, key, f"{value!r} is no pair", "Give two layers: (first, second).")
    first, second = (_layers(names, side, key) for side in value)
    if first & second or not names.level.feeds(first, second):
        cause = f"{value!r} are not two layers of which the first feeds the second"
        raise _refused(names, key, cause, "Give separate layers, in the order in which they run.")
    found = names.level.between(first, second)

    def selects(row: QueriedKernel) -> bool:
        return found.issuperset(leaves([row._kernel]))

    return Test(selects, selects)


def _fused_with(names: Names, key: str, value: object) -> Test:
    """Unlike the other filters, this one wants all the items of a list."""
    if names.undispatched:
        raise names.undispatched
    globs = _globs(names, key, value, {*_kinds(names), *GROUPS, "bias"})

    def selects(row: QueriedKernel) -> bool:
        words = names.level.neighbours(row._kernel)
        return all(_any_matches(words, glob) for glob in globs)

    def shown(row: QueriedKernel) -> str:
        words = names.level.neighbours(row._kernel)
        return ", ".join(sorted(words & {*names.kinds, "bias"})) or "nothing"

    return Test(selects, shown)


def _dispatches(names: Names, key: str, value: object) -> Test:
    if names.undispatched:
        raise names.undispatched
    wanted = _number(names, key, value)

    def shown(row: QueriedKernel) -> str:
        lines = sorted(each.line for each in dispatches_of(row._kernel))
        noun = "lines" if len(lines) > 1 else "line"
        return f"{len(lines)}, on {noun} {', '.join(map(str, lines))}"

    return Test(lambda row: len(dispatches_of(row._kernel)) == wanted, shown)


def _expanded(names: Names, key: str, value: object) -> Test:
    """Weights are expanded if they are read in a wider type, or unpacked to twice their size."""
    if names.undispatched:
        raise names.undispatched

    def is_expanded(row: QueriedKernel) -> bool:
        pairs = [(old.tensor, new.tensor) for old, new in names.level.weights(row._kernel)]
        return any(
            (bits_of(read.dtype) or 0) > (bits_of(stored.dtype) or 0)
            or (read.bytes or 0) >= 2 * (stored.bytes or 1)
            for stored, read in pairs
        )

    def shown(row: QueriedKernel) -> str:
        pairs = names.level.weights(row._kernel)
        return ", ".join(f"{old.tensor} is read as {new.tensor}" for old, new in pairs) or "False"

    return _flag(is_expanded)(names, key, value)._replace(shown=shown)


def _layout(names: Names, key: str, value: object) -> Test:
    """A layout is the image's axes, or those and the filter's, as in `nhwc` or `nhwc_hwcf`."""
    globs = _texts(names, key, value)
    for glob in globs:
        sides = glob.split("_")
        if not all(len(set(side)) == len(side) and set(side) <= set("ngcdhwfm*") for side in sides):
            remedy = "Give the order of the axes in small letters, such as 'nhwc' or 'nchw_fchw'."
            raise _refused(names, key, f"{glob!r} is no layout", remedy)

    def selects(row: QueriedKernel) -> bool:
        layout = row.traits.get("layout", "")
        words = [layout, layout.partition("_")[0]] if layout else []
        return any(_any_matches(words, glob) for glob in globs)

    return Test(selects, lambda row: row.traits.get("layout", "none"))


def _kinds(names: Names) -> set[str]:
    return {*names.kinds, *(word for k in nested(names.level.graph.kernels) for word in labels(k))}


def _dtypes(names: Names) -> set[str]:
    used = {t.dtype for k in names.level.per_call for t in (*k.work.inputs, *k.work.outputs)}
    return {*_DTYPES, *filter(bits_of, used)}


def _devices(names: Names) -> set[str]:
    graph = names.level.graph
    ends = [end for each in graph.transfers for end in (each.source, each.destination)]
    return {*graph.devices, *ends, *(kernel.device for kernel in graph.kernels)} - {""}


def _updatable(names: Names) -> set[str]:
    given = (buffer for kernel in names.level.per_call for buffer in kernel.inputs)
    return {b.name for b in (*names.level.graph.state, *given) if b.role in ("state", "input")}


def _sides(names: Names) -> set[str]:
    return {*_devices(names), "NPU", "host"}


_COMMON: dict[str, Filter] = {"layer": _layer, "bytes_over": _bytes_over}
_PLACED: dict[str, Filter] = {
    "device": _words(lambda names, row: [row.device], _devices),
    "on_npu": _flag(lambda row: row.on_npu),
}
KERNEL_FILTERS: dict[str, Filter] = {
    **_COMMON,
    **_PLACED,
    "kind": _words(lambda names, row: labels(row._kernel), _kinds),
    "group": _words(lambda names, row: [row._kernel.work.group], lambda names: GROUPS),
    "dtype": _words(lambda names, row: row.dtypes, _dtypes, demands_all=True),
    "accumulator": _words(lambda names, row: [row.accumulator], _dtypes),
    "weights": _words(
        lambda names, row: [old.tensor.dtype for old, _ in names.level.weights(row._kernel)],
        _dtypes,
    ),
    "expanded": _expanded,
    "layout": _layout,
    "between": _between,
    "updates": _words(lambda names, row: names.level.updates.get(row._kernel, ()), _updatable),
    "in_place": _flag(lambda row: is_in_place(row._kernel)),
    "fused_with": _fused_with,
    "dispatches": _dispatches,
}
DISPATCH_FILTERS: dict[str, Filter] = {
    **_COMMON,
    **_PLACED,
    "kind": _words(
        lambda names, row: [w for k in names.level.inside[row._dispatch] for w in labels(k)], _kinds
    ),
}
TRANSFER_FILTERS: dict[str, Filter] = {
    **_COMMON,
    "source": _words(lambda names, row: [row.source], _sides),
    "destination": _words(lambda names, row: [row.destination], _sides),
    "to_host": _flag(lambda row: row.to_host),
}
