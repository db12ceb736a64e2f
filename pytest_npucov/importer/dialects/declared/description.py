"""What an op of a compiler's own dialect does, as a `[[dialect]]` table or a hook tells it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_npucov.graph.formula import parse_formula
from pytest_npucov.graph.kinds import GEMM, GROUP_OF, GROUPS
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import PREDICATES, STEPS, Gemm
from pytest_npucov.support.errors import suggest
from pytest_npucov.support.tables import Table

KEYS = ("kind", "operands", "layout", "formula", "group", "bytes", "gemms", "sizes", "trips")
SHARED_KEYS = (
    *("placement", "engine", "noise", "layer", "defaults", "keywords"),
    *("epilogue", "steps", "uncosted"),
)
PLACEMENTS = ("npu", "host", "source")
LOCATION, CALLSITE = "location", "callsite"

REGIONS = ("container", "dispatch", "loop")
CALLS = ("call", "load_time_call")
NO_WORK = ("free", "view", "empty", "constant", *REGIONS, *CALLS)

MATMULS = ("matmul", "batch_matmul", "quantized_matmul", "mx_fp8_linear", "dynamic_int8_matmul")
CONVOLUTIONS = ("conv", "depthwise_conv", "grouped_conv", "quantized_conv", "transposed_conv")
ATTENTIONS = ("attention", "unfused_attention")
LETTERS = "abcdefgh"
"""The names of an op's inputs, in formulas and in sizes."""

_ANY_ROLES = ("input", "output", "ignore")
_MATMUL_ROLES = ("lhs", "lhs_transposed", "rhs", "rhs_transposed", "bias", "scale")
_ATTENTION_ROLES = ("query", "key", "key_transposed", "value", "value_transposed", "mask")
# The roles that a kind needs, in their default order, and all that it can have.
_ROLES = {
    **dict.fromkeys(MATMULS, (("lhs", "rhs"), _MATMUL_ROLES)),
    **dict.fromkeys(CONVOLUTIONS, (("image", "filter"), ("image", "filter", "bias", "scale"))),
    **dict.fromkeys(ATTENTIONS, (("query", "key", "value"), _ATTENTION_ROLES)),
}
_ALL_ROLES = (*_MATMUL_ROLES, "image", "filter", *_ATTENTION_ROLES, *_ANY_ROLES)
_SIZES = ("result", "window", "strides", "dilations", "padding", "axes", "reduced", "causal")
_NEED_A_FORMULA = ("elementwise", "activation", "reduction", "pool", "scan", "fft", "sort", "roi")
# These kinds need no formula if they have this size.
_SIZED_BY = {"sort": "axes", "roi": "window"}


@dataclass(frozen=True)
class DialectOp:
    """One op of a dump, as a hook is given it."""

    name: str
    symbol: str
    """The name that the op wraps or the function that it calls, or else ""."""
    operands: tuple[Tensor | None, ...]
    """The type of each operand, or None for an operand that is no tensor or memref."""
    results: tuple[Tensor | None, ...]
    attributes: Mapping[str, object]
    """Only numbers, truth values, strings, lists of numbers and dictionaries are here."""
    symbols: tuple[str, ...] = ()
    """All the symbols that it mentions outside its types. `@a::@b` is two."""
    keywords: tuple[str, ...] = ()
    """The word that introduces each operand, as in `weights(%w)`, or else ""."""


@dataclass(frozen=True)
class Shared:
    """The keys that a table without a kind may give to many ops at once. None is "not said"."""

    placement: str | None = None
    noise: tuple[str, ...] = ()
    layer: tuple[str, ...] | None = None
    """Where the op's layer is written: in its location, or in these attributes."""
    epilogue: str | None = None
    """A formula that is applied to the op's result, such as a fused ReLU."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """The values of attributes that the printer may leave out."""
    engine: str | None = None
    """The part of the NPU that runs the op. The host is a placement, and no engine."""
    keywords: tuple[tuple[str, str], ...] = ()
    """Globs of the words that introduce operands, each with the role of those operands."""
    steps: Mapping[str, str] = field(default_factory=dict)
    """Formulas for work besides that of the kind, each with an expression for how often it runs."""
    uncosted: str | None = None
    """Why the op's cost cannot be told. "" says that it can, whatever a later table says."""

    @property
    def all_noise(self) -> tuple[str, ...]:
        """Return the globs of the attributes that are not compared. A layer's name is a name."""
        return (*self.noise, *(self.layer or ()))

    def over(self, other: "Shared") -> "Shared":
        """Return these keys, with those that they leave unsaid taken from `other`."""
        return Shared(
            self.placement or other.placement,
            (*self.noise, *other.noise),
            other.layer if self.layer is None else self.layer,
            self.epilogue or other.epilogue,
            {**other.defaults, **self.defaults},
            other.engine if self.engine is None else self.engine,
            self.keywords or other.keywords,
            {**other.steps, **self.steps},
            other.uncosted if self.uncosted is None else self.uncosted,
        )


@dataclass(frozen=True)
class Description:
    kind: str
    operands: tuple[str, ...] = ()
    """The role of each tensor operand. Those that are not listed are inputs."""
    layout: str = ""
    formula: str = ""
    group: str | None = None
    """The group of the kind, if the kind is not built in."""
    bytes: str | None = None
    """The attribute or the expression that tells what a transfer moves."""
    gemms: tuple[tuple[str, ...], ...] = ()
    """An expression for each size of each product."""
    sizes: tuple[tuple[str, str], ...] = ()
    """Names and their expressions, in the order in which they are worked out."""
    trips: str | None = None
    shared: Shared = field(default_factory=Shared)
    is_catch_all: bool = False
    """The op only fell under a glob, so the author of the table may never have seen it."""

    @property
    def does_work(self) -> bool:
        return self.kind not in NO_WORK or self.group is not None


def read_shared(table: Table) -> Shared:
    defaults = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in dotted(table.table("defaults").data)
    }
    placement, noise = table.text("placement"), table.texts("noise") or ()
    if placement not in (None, *PLACEMENTS):  # the nearest spelling of `cpu` is its opposite
        raise table.error("placement", f"cannot be {placement!r}", "Give npu, host or source.")
    engine = table.text("engine")
    if engine is not None:
        implied = "host" if engine == "host" else "npu"
        if placement not in (None, implied):
            raise table.error("engine", f"contradicts the placement {placement}", "Remove one.")
        placement, engine = implied, None if engine == "host" else engine
    epilogue, words = _formula(table, "epilogue"), table.table("keywords")
    keywords = tuple((word, words.text(word, _ALL_ROLES) or "") for word in words)
    layer, steps, uncosted = table.texts("layer"), _steps(table), table.text("uncosted")
    return Shared(placement, noise, layer, epilogue, defaults, engine, keywords, steps, uncosted)


def _steps(table: Table) -> dict[str, str]:
    own, steps = table.table("steps"), {}
    for formula in own:
        _check_formula(own, formula, formula)
        steps[formula] = _expression(own, formula, own.data[formula])
    return steps


def dotted(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the entries of nested tables with names such as `outer.inner`."""
    for name, value in data.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def read_description(table: Table) -> Description:
    kind = table.require("kind").text("kind") or ""
    formula, gemms = _formula(table, "formula") or "", _gemms(table)
    group = _own_group(table, kind, bool(formula), bool(gemms))
    needed, possible = ((), ()) if gemms else _ROLES.get(kind, ((), ()))
    if (group or GROUP_OF.get(kind)) == GEMM and not (gemms or needed):
        remedy = "Give its gemms, or a hook that returns them."
        raise table.error("kind", f"is {kind}, whose sizes do not follow from roles", remedy)
    sizes = _sizes(table, needed)
    lacks = kind in _NEED_A_FORMULA and _SIZED_BY.get(kind) not in dict(sizes)
    if not (formula or gemms) and (lacks or group not in (None, "memory")):
        raise table.error("formula", "is missing", 'Say what is computed, as in "max(a + b, 0)".')
    if formula and (needed or (kind in NO_WORK and not group) or kind == "dma"):
        raise table.error("formula", f"does not apply to the kind {kind}", "Remove it.")
    only_addresses = table.data.get("bytes") == 0 and GROUP_OF.get(kind) == "memory"
    if "bytes" in table and kind != "dma" and not only_addresses:
        raise table.error("bytes", 'is only for the kind "dma"', "Remove it.")
    if "trips" in table and kind != "loop":
        raise table.error("trips", 'is only for the kind "loop"', "Remove it.")
    return Description(
        kind,
        _roles(table, needed, possible),
        _layout(table, "image" in needed),
        formula,
        group,
        _bytes(table),
        gemms,
        sizes,
        _expression(table, "trips", table.data["trips"]) if "trips" in table else None,
        read_shared(table),
    )


def _own_group(table: Table, kind: str, has_formula: bool, has_gemms: bool) -> str | None:
    """Return the group of a kind that is not built in, and None for one that is."""
    says_work = has_formula or has_gemms or "group" in table
    # A name such as `loop` stays free for a user's own kind of work.
    is_own = kind not in (*GROUP_OF, "free", "view") and (says_work or kind not in NO_WORK)
    if kind == "unknown" or (is_own and not says_work):
        known = suggest(kind, {*GROUP_OF, *NO_WORK} - {"unknown"})
        raise table.error("kind", f"cannot be {kind!r}", f"{known} A new kind needs a formula.")
    if is_own and not re.fullmatch(r"[a-z][a-z0-9_]*", kind):
        raise table.error("kind", f"cannot be {kind!r}", "Use small letters, digits and _.")
    group = table.text("group", GROUPS)
    if group and not is_own:
        raise table.error("group", f"is fixed for the kind {kind}", "Remove it.")
    return (group or (GEMM if has_gemms else "other")) if is_own else None


def _roles(table: Table, needed: tuple[str, ...], possible: tuple[str, ...]) -> tuple[str, ...]:
    choices = (*possible, *_ANY_ROLES)
    roles = table.texts("operands") or needed
    for role in roles:
        if role.removesuffix("?") not in choices:
            raise table.error("operands", f"cannot be {role!r}", suggest(role, choices))
    words = table.table("keywords")
    by_keyword = [words.text(word, choices) or "" for word in words]
    for role in needed:
        listed = [given.removesuffix("_transposed") for given in roles].count(role)
        is_keyword = role in [given.removesuffix("_transposed") for given in by_keyword]
        if listed > 1 or not (listed or is_keyword):
            raise table.error("operands", f"must name one {role}", "List each operand's role.")
    return roles


def _formula(table: Table, key: str) -> str | None:
    text = table.text(key)
    if text is not None:
        _check_formula(table, key, text)
    return text


def _check_formula(table: Table, key: str, text: str) -> None:
    try:
        terms = parse_formula(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = f"is no formula: {getattr(error, 'msg', error)}"
        raise table.error(key, cause, 'Write it as in "a / (1 + exp(-a))".') from None
    for term in terms:
        if term.args and term.op not in STEPS and term.op not in PREDICATES:
            raise table.error(key, f"calls {term.op}", suggest(term.op, STEPS))


def _expression(table: Table, key: str, written: object) -> str:
    """Return a size as an expression. It may be written as a number or a list of numbers too."""
    # Imported late, because a run that is answered from the cache needs no parser.
    from pytest_npucov.importer.dialects.declared.expressions import parse_expression

    text = str(list(written) if isinstance(written, tuple) else written)
    try:
        parse_expression(str(int(written)) if isinstance(written, bool) else text)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = f"has {text!r}, which is no size: {getattr(error, 'msg', error)}"
        raise table.error(key, cause, 'Write it as in "a[1] // group".') from None
    return str(int(written)) if isinstance(written, bool) else text


def _bytes(table: Table) -> str | None:
    written = table.data.get("bytes")
    if isinstance(written, str) and re.fullmatch(r"[\w$.]+", written):
        return written  # an attribute may be called what Python keeps for itself, such as `in`
    if isinstance(written, str):
        return _expression(table, "bytes", written)
    return None if written is None else str(table.integer("bytes"))


def _gemms(table: Table) -> tuple[tuple[str, ...], ...]:
    listed = table.data.get("gemms", ())

    def is_gemm(sizes: object) -> bool:
        if not isinstance(sizes, list | tuple) or len(sizes) != len(Gemm._fields):
            return False
        return all(isinstance(size, str) or (type(size) is int and size >= 0) for size in sizes)

    if not isinstance(listed, list | tuple) or not all(map(is_gemm, listed)):
        remedy = "Give a list of [batch, m, n, k], each a whole number or an expression."
        raise table.error("gemms", f"is {listed!r}", remedy)
    return tuple(tuple(_expression(table, "gemms", size) for size in sizes) for sizes in listed)


def _sizes(table: Table, roles: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """Read `sizes`. A name that means nothing here must be used by another expression."""
    own, known = table.table("sizes"), (*roles, *_SIZES)
    if table.text("kind") in ("rope", "embedding"):
        known += ("rows",)
    sizes = {name: _expression(own, name, own.data[name]) for name in own}
    elsewhere = [str(table.data.get(key, "")) for key in ("gemms", "bytes", "trips", "steps")]
    for name in sizes:
        others = [*elsewhere, *(text for other, text in sizes.items() if other != name)]
        if name not in known and name not in re.findall(r"\w+", " ".join(others)):
            raise own.error(name, "is no size of this kind, and is not used", suggest(name, known))
    return tuple(sizes.items())


def _layout(table: Table, wanted: bool) -> str:
    if not wanted:
        if "layout" in table:
            raise table.error("layout", "is only for convolutions", "Remove it.")
        return ""
    layout = table.require("layout").text("layout") or ""
    image, _, filters = layout.partition("_")
    spatial = set(image) - set("nc")
    fits = spatial and spatial <= set("dhw") and "c" in image
    fits = fits and set(filters) - set("cf") == spatial and set(filters) & set("cf")
    if not fits or len(set(image)) + len(set(filters)) != len(image + filters):
        remedy = 'Name the axes of the image and the filter, as in "nhwc_hwcf" or "nchw_fchw".'
        raise table.error("layout", f"cannot be {layout!r}", remedy)
    return layout
