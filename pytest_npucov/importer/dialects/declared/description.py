"""What an op of an accelerator's dialect does, as a target file or a hook tells it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pytest_npucov.graph.formula import parse_formula
from pytest_npucov.graph.kinds import GEMM, GROUP_OF, GROUPS
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import STEPS, Gemm
from pytest_npucov.support.errors import suggest
from pytest_npucov.support.tables import Table

KEYS = ("kind", "operands", "layout", "formula", "group", "bytes", "gemms")
NO_WORK = ("free", "view")

MATMULS = ("matmul", "batch_matmul", "quantized_matmul", "mx_fp8_linear", "dynamic_int8_matmul")
CONVOLUTIONS = ("conv", "depthwise_conv", "grouped_conv", "quantized_conv")
ATTENTIONS = ("attention", "unfused_attention")

_ANY_ROLES = ("input", "output", "ignore")
_MATMUL_ROLES = ("lhs", "lhs_transposed", "rhs", "rhs_transposed", "bias", "scale")
_ATTENTION_ROLES = ("query", "key", "key_transposed", "value", "value_transposed")
# The roles that a kind needs, in their default order, and all that it can have.
_ROLES = {
    **dict.fromkeys(MATMULS, (("lhs", "rhs"), _MATMUL_ROLES)),
    **dict.fromkeys(CONVOLUTIONS, (("image", "filter"), ("image", "filter", "bias", "scale"))),
    **dict.fromkeys(ATTENTIONS, (("query", "key", "value"), _ATTENTION_ROLES)),
}
_NEED_A_FORMULA = ("elementwise", "activation", "reduction", "pool", "scan", "fft", "sort", "roi")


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
    """Only numbers, truth values, strings, lists of whole numbers and dictionaries are here."""


@dataclass(frozen=True)
class Description:
    kind: str
    operands: tuple[str, ...] = ()
    """The role of each tensor operand. Those that are not listed are inputs."""
    layout: str = ""
    formula: str = ""
    group: str | None = None
    """The group of the kind, if the kind is not built in."""
    bytes: int | str | None = None
    """What a transfer moves, or the attribute that says so."""
    gemms: tuple[Gemm, ...] = ()


def read_description(table: Table) -> Description:
    kind = table.require("kind").text("kind") or ""
    formula, gemms = _formula(table), _gemms(table)
    is_own = kind not in GROUP_OF and kind not in NO_WORK
    if kind == "unknown" or (is_own and not (formula or gemms or "group" in table)):
        known = suggest(kind, {*GROUP_OF, *NO_WORK} - {"unknown"})
        raise table.error("kind", f"cannot be {kind!r}", f"{known} A new kind needs a formula.")
    if is_own and not re.fullmatch(r"[a-z][a-z0-9_]*", kind):
        raise table.error("kind", f"cannot be {kind!r}", "Use small letters, digits and _.")
    group = table.text("group", GROUPS)
    if group and not is_own:
        raise table.error("group", f"is fixed for the kind {kind}", "Remove it.")
    group = (group or (GEMM if gemms else "other")) if is_own else None
    needed, possible = ((), ()) if gemms else _ROLES.get(kind, ((), ()))
    if (group or GROUP_OF.get(kind)) == GEMM and not (gemms or needed):
        remedy = "Describe the op with a hook that returns its gemms."
        raise table.error("kind", f"is {kind}, whose sizes do not follow from roles", remedy)
    if not (formula or gemms) and (kind in _NEED_A_FORMULA or (is_own and group != "memory")):
        raise table.error("formula", "is missing", 'Say what is computed, as in "max(a + b, 0)".')
    if formula and (needed or kind in NO_WORK or kind == "dma"):
        raise table.error("formula", f"does not apply to the kind {kind}", "Remove it.")
    roles = table.texts("operands", (*possible, *_ANY_ROLES)) or needed
    for role in needed:
        if [given.removesuffix("_transposed") for given in roles].count(role) != 1:
            raise table.error("operands", f"must name one {role}", "List each operand's role.")
    layout = _layout(table, "image" in needed)
    return Description(kind, roles, layout, formula, group, _bytes(table, kind), gemms)


def _formula(table: Table) -> str:
    text = table.text("formula")
    if text is None:
        return ""
    try:
        terms = parse_formula(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = f"is no formula: {getattr(error, 'msg', error)}"
        raise table.error("formula", cause, 'Write it as in "a / (1 + exp(-a))".') from None
    for term in terms:
        if term.args and term.op not in STEPS:
            raise table.error("formula", f"calls {term.op}", suggest(term.op, STEPS))
    return text


def _gemms(table: Table) -> tuple[Gemm, ...]:
    listed = table.data.get("gemms", ())

    def is_gemm(sizes: object) -> bool:
        if not isinstance(sizes, list | tuple) or len(sizes) != len(Gemm._fields):
            return False
        return all(type(size) is int and size >= 0 for size in sizes)

    if not isinstance(listed, list | tuple) or not all(map(is_gemm, listed)):
        remedy = "Give a list of [batch, m, n, k], all whole numbers."
        raise table.error("gemms", f"is {listed!r}", remedy)
    return tuple(Gemm(*sizes) for sizes in listed)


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


def _bytes(table: Table, kind: str) -> int | str | None:
    if "bytes" in table and kind != "dma":
        raise table.error("bytes", 'is only for the kind "dma"', "Remove it.")
    is_name = isinstance(table.data.get("bytes"), str)
    return table.text("bytes") if is_name else table.integer("bytes")
