"""Decides where one statement ends, and which braces hold a region.

Printed IR has one op a line, but people wrap ops and put several on a line. So the evidence is in
the tokens: results, open brackets, a finished signature, a word or mark that wants something after
it. Layout decides only where they leave it open.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.op_names import PLAIN_DIALECTS, QUALIFIED, dialect_of, full_name
from pytest_npucov.mlir.syntax import STRING, BadSyntax

_RESULT = r"%(?>\s*+:\s*+\d++)?+"
_RESULTS = rf"{_RESULT}(?>\s*+,\s*+{_RESULT})*+\s*+=\s*+"
_WORD = r"[A-Za-z_][\w$.]*+"
_BARE = rf"(?:{'|'.join(QUALIFIED)}|yield)(?![\w$.])"
_NAME = r"(?:[!#](?>[\w$.]++|-(?!>))++|\^?[\w$.]++)"
_DOTTED = r"[A-Za-z_][\w$]*+\.[\w$.]++"
_GENERIC = rf"{STRING}(?=\s*+\([\s%,]*+\))"
_OP_NAME = rf"(?:{_DOTTED}|{_BARE}|{_GENERIC})"

_HEAD = re.compile(rf"{_RESULTS}({STRING}|{_WORD})|({_OP_NAME})|({_WORD})")
_ALIAS = re.compile(r"[#!][\w$.-]++\s*+=(?![=>])")
_BLOCK = re.compile(r"\^[-\w$.]++")
_COLON = re.compile(r"\s*+:")
_STARTS = re.compile(rf"{_RESULTS}{_OP_NAME}|{_OP_NAME}(?!\s*+=)")
_STARTS_BARE = re.compile(rf"{_RESULTS}(?!(?:max|min|affine_map)\b)[A-Za-z_]")
_ASSIGNS = re.compile(rf"{_RESULT}\s*+=\s*+{_OP_NAME}")
_SURELY_AN_OP = re.compile(rf"\s*+{_RESULTS}{_OP_NAME}")
_SURELY_AN_END = re.compile(rf"\s*+(?:{_RESULTS}{_OP_NAME}|\}})")
_NEXT_LINE = re.compile(r"\n\s*+(?:(\w++)\.[\w$.]++(?!\s*+[=,}]))?")
_REGION = re.compile(rf"\s*+(?:\^|{_RESULTS}[A-Za-z_\"]|{_OP_NAME}\s*+(?![=,}}]))")
_BARE_REGION = re.compile(rf"[^\S\n]*+\n\s*+{_WORD}\s*+(?![=,:]|\}}\s*+[:=])")
_LONE_NAME = re.compile(rf"(\s*+)({_OP_NAME})?\s*+\}}\s*+([:=]|ins\b)?")
# Brackets that hold no others are passed over whole, only for speed.
_FLAT = r'\[[^][(){}<>"]*+\]|\([^][(){}<>"]*+\)'
_FLAT_ANGLES = r"<[\w\s,.?*]*+(?:>|(?>(?<= )= [\w\s,.?*]++)++>(?!=))"
_TOKEN = re.compile(rf"\s*+({STRING}|{_NAME}(?:<[\w\s,.?*\[\]]*+>)?|[-=]>|[<>]=|{_FLAT}|\S)")
_BRACKET = re.compile(
    rf'(?>[^][(){{}}<>"=-]++|{STRING}|[-=]>?|[<>]=|{_FLAT_ANGLES}|{_FLAT}|(?<=>)\{{%\}})*+(.)', re.S
)
_PARENS = re.compile(rf'(?>[^()"]++|{STRING})*+([()])')

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NEVER_FIRST = frozenset("([{<,:=-@0123456789")
_WANT_MORE = frozenset({"=", ",", ":", "->", "=>", "applies", "to", "into", "as", "attributes"})
_GO_ON = _WANT_MORE | {"loc", "ins", "outs", "else", "do", "step", "iter_args"}
_WRAP_A_NAME = ("operator", "ukernel")
_HAVE_A_BODY = ("func", "module", "initializer")
_END_A_BODY = ("return", "yield", "terminator")
_TOO_DEEP = f"brackets are nested more than {limits.NESTING_DEPTH} deep"


class Kind(Enum):
    OP = auto()
    """An op, up to its end or its first region."""
    TAIL = auto()
    """From the `}` of a region to the end of the op, or to its next region."""
    BLOCK = auto()
    ALIAS = auto()


class Inside(NamedTuple):
    """The dialect and the open brackets of an op at the point where one of its regions opens."""

    dialect: str
    brackets: str
    is_generic: bool


def starts_op_on_new_line(text: str, at: int) -> bool:
    """Tell whether a line ends at `at`, and the next is a `}` or surely starts an op."""
    known = _NEXT_LINE.match(text, at)
    if known is None:
        return False
    return known[1] in PLAIN_DIALECTS or _SURELY_AN_END.match(text, at) is not None


class SegmentSearch:
    """The search for the end of one segment."""

    def __init__(self, text: str, start: int, before: Inside | None, parent: str | None) -> None:
        """`before` is given at the `}` of a region; `parent` is the dialect of the op around."""
        self._text, self._start, self._before = text, start, before
        self._is_top_level = parent is None
        self._parent = parent or "builtin"
        self._open = [(bracket, -1) for bracket in before.brackets] if before else []
        self._dialect = before.dialect if before else "builtin"
        self._is_generic = before is not None and before.is_generic
        self._has_signature = before is not None
        self._name = ""
        self._previous = "}"
        self._column: int | None = None
        self.borrowed = ""
        """The dialect that a bare name takes from the op around it."""

    def find(self) -> tuple[Kind, int, Inside | None]:
        """Return the segment's kind, its end, and the op's state if a region opens there."""
        text, start = self._text, self._start
        if self._before is not None:
            return Kind.TAIL, *self._run(start + 1)
        head = _HEAD.match(text, start)
        if head and not (head[3] and self._parent in PLAIN_DIALECTS):
            self._previous = self._name = name = head[1] or head[2] or head[3]
            self._is_generic = name[0] == '"'
            if not (self._is_generic or "." in name or name in QUALIFIED):
                self.borrowed = self._parent
            self._dialect = dialect_of(name if self._is_generic else full_name(name, self._parent))
            return Kind.OP, *self._run(head.end())
        if alias := _ALIAS.match(text, start):
            self._previous = "="
            return Kind.ALIAS, self._run(alias.end(), regions=False)[0], None
        if end := self._block_label_end(start):
            return Kind.BLOCK, end, None
        if text[start] == "}":
            raise BadSyntax("this '}' closes nothing", start)
        is_last = text[text.index("\n", start) :].isspace() and not self._is_top_level
        raise BadSyntax("the file ends inside this op" if is_last else "expected an op", start)

    def _run(self, position: int, regions: bool = True) -> tuple[int, Inside | None]:
        text, still_open = self._text, self._open
        furthest = self._start + limits.STATEMENT_CHARACTERS
        while found := (_BRACKET if still_open else _TOKEN).match(text, position):
            token, at = found[1], found.start(1)
            may_end = not still_open and token[0] not in _NEVER_FIRST
            if may_end and self._ends_before(token, position, at):
                return position, None
            if found.end() > furthest:
                raise self._too_long()
            if token in _CLOSING:
                if token == "{" and regions and self._opens_region(position, at):
                    brackets = "".join(bracket for bracket, _ in still_open)
                    return at + 1, Inside(self._dialect, brackets, self._is_generic)
                still_open.append((token, at))
                if len(still_open) > limits.NESTING_DEPTH:
                    raise BadSyntax(_TOO_DEEP, at)
            elif still_open:
                bracket, opened = still_open.pop()
                if token != _CLOSING[bracket]:
                    if opened < 0:  # before a region
                        raise BadSyntax(f"expected {_CLOSING[bracket]!r} before this", at)
                    raise BadSyntax(f"this {bracket!r} is closed by a {token!r}", opened)
            elif token in (")", "]", ">"):
                raise BadSyntax(f"this {token!r} closes nothing", at)
            elif token == ":":
                self._has_signature = True
            self._previous, position = token, found.end()
        if still_open and len(text) > furthest:
            raise self._too_long()
        if still_open and still_open[-1][1] >= 0:
            bracket, opened = still_open[-1]
            raise BadSyntax(f"the file ends before this {bracket!r} is closed", opened)
        if still_open or self._previous in _WANT_MORE:
            raise BadSyntax("the file ends inside this op", self._start)
        return position, None

    def _too_long(self) -> BadSyntax:
        size = f"{limits.STATEMENT_CHARACTERS >> 20} MiB"
        if self._open and self._open[0][1] >= 0:
            bracket, opened = self._open[0]
            return BadSyntax(f"this {bracket!r} is not closed within {size}", opened)
        return BadSyntax(f"this op is longer than {size} without weights", self._start)

    def _opens_region(self, gap: int, at: int) -> bool:
        """Tell whether the `{` holds ops, and not attributes or sizes."""
        text, brackets = self._text, [bracket for bracket, _ in self._open]
        if self._is_generic:
            return brackets == ["("] and text[gap:at].strip() in ("", ",")
        if brackets not in ([], ["("]):
            return bool(_SURELY_AN_OP.match(text, at + 1))
        if _REGION.match(text, at + 1):
            return True
        if brackets or self._previous in _WANT_MORE:
            return False
        lone = _LONE_NAME.match(text, at + 1)
        if lone is None:
            return self._dialect not in PLAIN_DIALECTS and bool(_BARE_REGION.match(text, at + 1))
        space, name, signature = lone.groups()
        if name is None:
            return not signature
        # `{ x.y }` is a unit attribute, or an op without operands.
        return (
            name.lower().endswith(_END_A_BODY)
            or dialect_of(name) == self._dialect == "transform"
            or self._name.endswith(_HAVE_A_BODY)
            or ("\n" in space and not signature and self._previous != "}")
        )

    def _ends_before(self, token: str, gap: int, at: int) -> bool:
        """Tell whether the op ends before the token, which follows blanks from `gap` to `at`."""
        text, first = self._text, token[0]
        if self._previous in _WANT_MORE:
            if first == "}" or (first == "%" and _ASSIGNS.match(text, at)):
                raise BadSyntax(f"something must follow this {self._previous!r}", gap - 1)
            return False
        if first == "%":
            if _STARTS.match(text, at):
                return True
            return bool(_STARTS_BARE.match(text, at)) and (
                self._has_signature or self._outdent(gap, at) >= 0
            )
        if first in "#!":
            may_define = self._is_top_level or "\n" in text[gap:at]
            return may_define and bool(_ALIAS.match(text, at))
        if first == "^":
            end = self._block_label_end(at)  # `unwind ^bb2 : () -> ()` only mentions a block
            return bool(end) and (not text[end - 2].isspace() or "\n" in text[gap:at])
        if first == '"':
            return bool(_STARTS.match(text, at)) and self._is_generic_op(token, gap, at)
        if first.isalpha() or first == "_":
            if _STARTS.match(text, at):
                return self._is_custom_op(token, gap, at)
            return self._is_bare_op(token, gap, at)
        return first == "}"

    def _is_generic_op(self, token: str, gap: int, at: int) -> bool:
        """Tell whether `"x.y"(%a)` starts an op. It may also be a name that this op wraps."""
        if self._previous is self._name:
            wraps = any(word in self._name for word in _WRAP_A_NAME)
            return "." in token and not wraps and self._outdent(gap, at) >= 0
        return "." in token or self._has_signature or self._outdent(gap, at) >= 0

    def _is_custom_op(self, token: str, gap: int, at: int) -> bool:
        """Tell whether `x.y` starts an op. It may also be a keyword of an unknown dialect."""
        return (
            self._dialect in PLAIN_DIALECTS
            or self._has_signature
            or token == "return"
            or dialect_of(token) in PLAIN_DIALECTS
            or dialect_of(token) == self._dialect
            or self._outdent(gap, at) >= 0
        )

    def _is_bare_op(self, token: str, gap: int, at: int) -> bool:
        """Tell whether a word without a dialect starts an op, going by where it stands."""
        if token in _GO_ON:
            return False
        # Nothing but a location follows these, so that other text is refused, not swallowed.
        if self._is_generic or (self._before is not None and self._dialect == "builtin"):
            return True
        may_be_whole = self._has_signature or self._dialect not in PLAIN_DIALECTS
        return may_be_whole and self._parent not in PLAIN_DIALECTS and self._outdent(gap, at) == 0

    def _outdent(self, gap: int, at: int) -> int:
        """Return how far left of the op the token starts its line, or -1 if it starts no line."""
        newline = self._text.rfind("\n", gap, at)
        if newline < 0:
            return -1
        if self._column is None:
            self._column = self._start - self._text.rfind("\n", 0, self._start)
        return self._column - (at - newline)

    def _block_label_end(self, at: int) -> int:
        """Return where `^name(...):` ends, or 0 if this is only a mention of a block."""
        text = self._text
        name = _BLOCK.match(text, at)
        if name is None:
            return 0
        position, depth = name.end(), 0
        following = _TOKEN.match(text, position)
        while following and following[1][0] == "(":
            paren = _PARENS.match(text, position)
            if paren is None:
                raise BadSyntax("the file ends before this '(' is closed", following.start(1))
            position, depth = paren.end(), depth + (1 if paren[1] == "(" else -1)
            if depth > limits.NESTING_DEPTH:
                raise BadSyntax(_TOO_DEEP, position - 1)
            if position - at > limits.STATEMENT_CHARACTERS:
                raise self._too_long()
            if depth == 0:
                break
        colon = _COLON.match(text, position)
        return colon.end() if colon else 0
