"""The package's regular expressions avoid what some Python that it supports matches wrongly.

Before 3.11.5, a possessive repeat keeps what its last, failed round had passed over: `(?:ab?c)*+`
matches all of "aca". An atomic group goes back when it fails, so `(?>ab?c)*+` is right everywhere,
and means the same. A group that captures inside a possessive repeat is wrong in later releases too.
"""

import ast
import re
from importlib import import_module
from pathlib import Path
from re import _parser

import pytest

import pytest_npucov
from pytest_npucov.mlir import grammar

ONE_CHARACTER = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}


def nodes(tree):
    """Yield the name and the argument of each node of a parsed expression, however deep."""
    if isinstance(tree, _parser.SubPattern):
        for code, argument in tree:
            yield code.name, argument
            yield from nodes(argument)
    elif isinstance(tree, tuple | list):
        for part in tree:
            yield from nodes(part)


def is_portable(pattern, flags=0):
    for name, argument in nodes(_parser.parse(pattern, flags)):
        if name != "POSSESSIVE_REPEAT":
            continue
        body = argument[2]
        if len(body) != 1 or body[0][0].name not in {*ONE_CHARACTER, "ATOMIC_GROUP"}:
            return False
        if any(inner == "SUBPATTERN" and group[0] for inner, group in nodes(body)):
            return False
    return True


def compiled_in(value):
    if isinstance(value, re.Pattern):
        yield value.pattern, value.flags
    elif isinstance(value, dict):
        yield from compiled_in(list(value.items()))
    elif isinstance(value, tuple | list):
        for part in value:
            yield from compiled_in(part)


def written_in(source, constants):
    """Yield the patterns of calls such as `re.match(...)`, with 1 for what is no constant."""
    for call in ast.walk(ast.parse(source)):
        if not (isinstance(call, ast.Call) and re.fullmatch(r"re\.\w+", ast.unparse(call.func))):
            continue
        written = call.args[0]
        flags = re.VERBOSE if "VERBOSE" in ast.unparse(call) else 0
        if isinstance(written, ast.Constant):
            yield written.value, flags
        elif isinstance(written, ast.Name) and isinstance(constants.get(written.id), str):
            yield constants[written.id], flags
        elif isinstance(written, ast.JoinedStr):
            pieces = [
                part.value
                if isinstance(part, ast.Constant)
                else str(constants.get(ast.unparse(part.value), 1))
                for part in written.values
            ]
            yield "".join(pieces), flags


def test_no_pattern_of_the_package_is_one_that_an_early_python_matches_wrongly():
    package = Path(pytest_npucov.__file__).parent
    patterns = {(terminal.pattern.to_regexp(), 0) for terminal in grammar._parser().terminals}
    for file in package.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if re.search(r"^import re$", source, re.M):
            parts = file.relative_to(package.parent).with_suffix("").parts
            constants = vars(import_module(".".join(parts).removesuffix(".__init__")))
            patterns.update(compiled_in(constants), written_in(source, constants))
    assert len(patterns) > 100
    assert [pattern for pattern, flags in patterns if not is_portable(pattern, flags)] == []


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"(?:(?!<a)[<b])*+", False),
        (r"x|(?=(?:ab?c){0,3}+)", False),
        (r"(?>(a)|b)++", False),
        (r"(?>(?!<a)[<b])*+", True),
        (r"(\w++)\s*+(?:ab)*", True),
    ],
)
def test_a_possessive_repeat_must_be_of_one_character_or_an_atomic_group(pattern, expected):
    assert is_portable(pattern) is expected
