"""Patterns: formulas that name a group of kernels, as users and built_in.toml write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_npucov.graph.formula import Term, parse_formula
from pytest_npucov.graph.kinds import GROUP_OF, GROUPS
from pytest_npucov.graph.work import PREDICATES, REDUCING_STEPS, TRANSCENDENTAL_STEPS
from pytest_npucov.support.errors import suggest
from pytest_npucov.support.tables import Table, read_table

ANY_CONSTANT, ANYTHING = "k", "_"

# How many arguments each function takes; None is any number.
STEPS: dict[str, int | None] = {
    **dict.fromkeys([*REDUCING_STEPS, *TRANSCENDENTAL_STEPS], 1),
    **dict.fromkeys("neg abs round slice load maybe pointwise".split(), 1),
    **dict.fromkeys("add sub mul div rem pow shift max min cmp logic gemm concat".split(), 2),
    **dict.fromkeys(PREDICATES, 2),
    "select": 3,
    "either": None,
}
_MOST_TERMS = 100
_NAME_LISTS = ("weights", "activations", "along_reduction")


@dataclass(frozen=True)
class Pattern:
    """One way in which a composite kernel can be spelled."""

    kind: str
    formula: str
    group: str | None = None
    weights: tuple[str, ...] = ()
    """Names that do not depend on the model's inputs. What prepares them joins the composite."""
    activations: tuple[str, ...] = ()
    along_reduction: tuple[str, ...] = ()
    """Names that hold one element for each of those that a reduction folds into one."""
    dtypes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    with_casts: bool = False
    """A cast that widens the data first, and one that narrows it again, join the composite."""
    detail: str = ""
    """The one step that an `elementwise` composite amounts to."""

    @property
    def names(self) -> tuple[str, ...]:
        """The operands in the order in which they first appear. The first is the data."""
        return _names(parse_formula(self.formula))

    @property
    def calls(self) -> frozenset[str]:
        """The kinds of whole kernels that it is made of."""
        return frozenset(t.op for t in parse_formula(self.formula) if t.args and t.op not in STEPS)


def read_patterns(tables: Sequence[Table]) -> tuple[Pattern, ...]:
    """Read a user's `[[patterns]]` tables. Each may call the kinds of those before it."""
    patterns: list[Pattern] = []
    for table in tables:
        patterns.append(_read_pattern(table, {*GROUP_OF, *(known.kind for known in patterns)}))
    return tuple(patterns)


@cache
def built_in_patterns() -> tuple[Pattern, ...]:
    return read_patterns(read_table(Path(__file__).with_name("built_in.toml")).tables("patterns"))


def _read_pattern(table: Table, kinds: set[str]) -> Pattern:
    table.allow("kind", "formula", "group", *_NAME_LISTS, "dtypes", "with_casts", "detail")
    table.require("kind", "formula")
    kind, formula = table.text("kind") or "", table.text("formula") or ""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", kind):
        remedy = "Use lower-case letters, digits and underscores, as in `swiglu`."
        raise table.error("kind", f"is {kind!r}", remedy)
    group = table.text("group", GROUPS)
    if group and GROUP_OF.get(kind, group) != group:
        raise table.error("group", f"of {kind} is always {GROUP_OF[kind]!r}", "Leave it out.")
    names = _names(_read_formula(table, formula, kinds))
    weights, activations, along = (table.texts(key, names) or () for key in _NAME_LISTS)
    if both := sorted({*weights} & {*activations}):
        raise table.error("activations", f"and weights both hold {both[0]!r}", "Keep it in one.")
    dtypes = table.table("dtypes").allow(*names)
    globs = tuple((name, dtypes.texts(name) or ()) for name in sorted(dtypes))
    with_casts = bool(table.flag("with_casts"))
    detail = table.text("detail", ("max", "min")) or ""
    return Pattern(kind, formula, group, weights, activations, along, globs, with_casts, detail)


def _read_formula(table: Table, formula: str, kinds: set[str]) -> tuple[Term, ...]:
    example = 'Write a Python expression, such as "silu(gate) * up".'
    try:
        terms = parse_formula(formula)
    except SyntaxError as error:
        raise table.error("formula", f"cannot be read: {error.msg}", example) from None
    except (ValueError, RecursionError, MemoryError):
        raise table.error("formula", "cannot be read", example) from None
    if len(terms) > _MOST_TERMS:
        remedy = "Split it into patterns that call each other by kind."
        raise table.error("formula", f"has more than {_MOST_TERMS} terms", remedy)
    for term in terms:
        if term.leaf is not None:
            continue
        if term.op not in STEPS and term.op not in kinds:
            remedy = suggest(term.op, {*STEPS, *kinds})
            raise table.error("formula", f"calls {term.op}(), which is not known", remedy)
        count = STEPS.get(term.op, 1)
        if len(term.args) != (count or max(len(term.args), 1)):
            cause = f"gives {term.op}() {len(term.args)} arguments"
            raise table.error("formula", cause, f"Give it {count or 'one or more'}.")
        optional = sum(terms[arg].op == "maybe" for arg in term.args)
        if optional > (term.op in ("add", "sub", "mul", "div")):
            where = "on both sides of" if optional > 1 else "inside"
            remedy = "Add it to, or multiply it with, something that is always there."
            raise table.error("formula", f"has maybe() {where} {term.op}()", remedy)
    if not _names(terms) or _may_be_idle(terms, len(terms) - 1):
        raise table.error("formula", "does no work in one of its forms", example)
    return terms


def _may_be_idle(terms: Sequence[Term], at: int) -> bool:
    """Whether a term can be a bare operand, which every kernel's result would match."""
    term = terms[at]
    if term.op in ("either", "pointwise") or any(terms[arg].op == "maybe" for arg in term.args):
        return any(_may_be_idle(terms, arg) for arg in term.args if terms[arg].op != "maybe")
    return term.leaf is not None or term.op == "maybe"


def _names(terms: Sequence[Term]) -> tuple[str, ...]:
    names = (str(term.leaf) for term in terms if term.op == "name")
    return tuple(name for name in names if name not in (ANY_CONSTANT, ANYTHING))
