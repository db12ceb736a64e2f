import pytest

from pytest_npucov.mlir import limits

DEEP = limits.NESTING_DEPTH + 1
CHAIN = "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(2000))
DOUBLING = "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(40))

# ‸ stands before the character that the caret must point at.
CASES = {
    "prose": ("‸Dear reader", "expected an op"),
    "prose after the module": ("module {\n  a.b\n}\n‸wrote out.vmfb", "expected an op"),
    "prose after a generic op": ('"a.b"() : () -> ()\n‸done', "expected an op"),
    "a stray brace": ("a.b\n‸}", "this '}' closes nothing"),
    "a stray bracket": ("%long_name = a.b @symbol‸)", "this ')' closes nothing"),
    "a wrong bracket": ("a.b ‸(%x]", "this '(' is closed by a ']'"),
    "a bracket lost around a region": ('"a.b"() ({\n}‸]', "expected ')' before this"),
    "an open bracket": ("a.b ‸[1,\n2", "the file ends before this '[' is closed"),
    "an open region": ("a.f {\n  a.g ‸{\n    a.h %x\n", "the file ends before this '{' is closed"),
    "an open block label": ("a.f {\n^b‸(%x: i1", "the file ends before this '(' is closed"),
    "an open string": ('a.b ‸"x\na.c', "this string is not closed"),
    "a cut string": ('a.b ‸"x', "the file ends inside this string"),
    "a cut name": ("a.b %x, ‸%", "the file ends inside this name"),
    "a cut op": ("a.b\n‸%0 = a.c %x :", "the file ends inside this op"),
    "a cut trailer": ("a.b\n‸{-#\n  x: {", "the file ends before this '{-#' is closed"),
    "half a line": ("%0 = a.b %x ‸:\n%1 = a.c", "something must follow this ':'"),
    "half a last line": ("a.f {\n  a.b %x‸,\n}", "something must follow this ','"),
    "no name": ("a.b ‸@ x", "a name must follow"),
    "no op name": ('‸""() : () -> ()', "this op has no name"),
    "a type for a name": ("‸%0 = tensor<4xf32>", "this op has no name"),
    "a stray character": ('%xyz = a.b "%@#" @f\t‸` 1', "'`' is not expected here"),
    "a stray character after a region": ("a.f {\n  a.g %x\n} %yy ‸`", "'`' is not expected here"),
    "a stray character after a separator": ("a.b\n// -----\n\na.c ‸`", "'`' is not expected here"),
    "a section sign": ('a.b "§" ‸§', "'§' is not expected here"),
    "a pilcrow": ("a.b ‸¶", "'¶' is not expected here"),
    "a block outside": ("‸^b:\na.b", "this block is in no region"),
    "an undeclared dimension": ("a.b ‸affine_map<(i) -> (j)>", "this affine map does not declare j"),
    "a broken alias": ("#m = affine_map<(i) -> (i +‸)>\na.b #m", "')' is not expected here"),
    "an alias cycle": ("#a = ‸[#b]\n#b = [#a]\na.b #a", "the alias #a is defined in terms of itself"),
    "two definitions": ("#a = 1\n‸#a = 2\na.b", "the alias #a is defined twice"),
    "a chain of aliases": (CHAIN + "‸a.b #a2000", "brackets and aliases are nested more than 100 deep"),
    "aliases that double": (DOUBLING.replace("#a17 = ", "#a17 = ‸") + "a.b #a40", "the alias #a17 stands for more than 1 MiB"),
    "deep brackets": ("a.b " + "[" * (DEEP - 1) + "‸[", "brackets are nested more than 100 deep"),
    "deep regions": ("a.b {\n" * (DEEP - 1) + "a.b ‸{\n a.c %x", "regions are nested more than 100 deep"),
    "a deep map": ("a.b ‸affine_map<(i) -> (" + "-" * 999 + "i)>", "this affine map is nested too deeply"),
    "a long op": ('‸a.b "' + "x" * (1 << 20) + '"', "this op is longer than 1 MiB without weights"),
    "a bracket left open for long": ("a.b ‸(\n" + "a.c (%x)\n" * (1 << 18), "this '(' is not closed within 1 MiB"),
    "too many results": ("‸%0:99999999999 = a.b", "this op has more than 65536 results"),
}  # fmt: skip


@pytest.mark.parametrize(("marked", "cause"), CASES.values(), ids=CASES)
def test_an_error_points_at_the_fault(refusal, marked, cause):
    before, after = marked.split("‸")
    lines = before.split("\n")
    error = refusal(before + after)
    assert (error.place, error.cause) == (f"m.mlir:{len(lines)}:{len(lines[-1]) + 1}", cause)
    shown, caret = error.excerpt.split("\n")
    assert shown[caret.index("^")] == after[0]
    assert ("cut short" in error.remedy) == cause.startswith("the file ends")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "is empty"), ("// nothing", "holds no ops"), ("#a = 1\nmodule {\n}", "holds no ops")],
)
def test_a_text_without_ops_is_refused(refusal, text, cause):
    assert refusal(text).cause == cause


def test_nesting_up_to_the_limit_is_read(ops):
    depth = limits.NESTING_DEPTH
    assert len(ops("a.b {\n" * depth + "a.c " + "(" * depth + ")" * depth + "}" * depth)) == DEEP
