"""The words of a comparison and of a choice, in each front end."""

import pytest

from pytest_npucov.graph.stored.flattening import flatten
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import parse_module

F, B = "tensor<8xf32>", "tensor<8xi1>"
TF, TB = "!torch.vtensor<[8],f32>", "!torch.vtensor<[8],i1>"
ONNX = {"gt": "Greater", "lt": "Less", "ge": "GreaterOrEqual", "le": "LessOrEqual"}
TOSA = {"gt": "greater", "ge": "greater_equal"}
MIRRORED = {"lt": "gt", "le": "ge"}


def generic(result, operands, types, body):
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(types))
    scalars = [f"%s{n}: {'i1' if type_ == B else 'f32'}" for n, type_ in enumerate(types)]
    return f"""%{result}_out = tensor.empty() : {types[-1]}
      %{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}} ins({operands} : {", ".join(types[:-1])}) outs(%{result}_out : {types[-1]}) {{
      ^bb0({", ".join(scalars)}):
        %true = arith.constant true
        %y = {body}
        linalg.yield %y : {"i1" if types[-1] == B else "f32"}
      }} -> {types[-1]}"""


def tosa_compare(how, left, right):
    if how in MIRRORED:  # TOSA has only the two that say "greater"
        how, left, right = MIRRORED[how], right, left
    return f"%t = tosa.{TOSA[how]} %{left}, %{right} : ({F}, {F}) -> {B}"


# The types, and how each writes a comparison, a negation and a choice.
FRONT_ENDS = {
    "torch": (
        (TF, TB),
        lambda how, a, b: f"%t = torch.aten.{how}.Tensor %{a}, %{b} : {TF}, {TF} -> {TB}",
        f"%n = torch.aten.logical_not %t : {TB} -> {TB}",
        lambda operands: f"%r = torch.aten.where.self {operands} : {TB}, {TF}, {TF} -> {TF}",
    ),
    "onnx": (
        (TF, TB),
        lambda how, a, b: (
            f'%t = torch.operator "onnx.{ONNX[how]}"(%{a}, %{b}) : ({TF}, {TF}) -> {TB}'
        ),
        f'%n = torch.operator "onnx.Not"(%t) : ({TB}) -> {TB}',
        lambda operands: (
            f'%r = torch.operator "onnx.Where"({operands}) : ({TB}, {TF}, {TF}) -> {TF}'
        ),
    ),
    "tosa": (
        (F, B),
        tosa_compare,
        f"%n = tosa.logical_not %t : ({B}) -> {B}",
        lambda operands: f"%r = tosa.select {operands} : ({B}, {F}, {F}) -> {F}",
    ),
    "stablehlo": (
        (F, B),
        lambda how, a, b: f"%t = stablehlo.compare {how.upper()}, %{a}, %{b} : ({F}, {F}) -> {B}",
        f"%n = stablehlo.not %t : {B}",
        lambda operands: f"%r = stablehlo.select {operands} : {B}, {F}",
    ),
    "linalg": (
        (F, B),
        lambda how, a, b: generic(
            "t", f"%{a}, %{b}", [F, F, B], f"arith.cmpf o{how}, %s0, %s1 : f32"
        ),
        generic("n", "%t", [B, B], "arith.xori %s0, %true : i1"),
        lambda operands: generic("r", operands, [B, F, F, F], "arith.select %s0, %s1, %s2 : f32"),
    ),
}


@pytest.fixture(params=FRONT_ENDS)
def graph_of(request):
    """Returns the graph of `a gt b ? c d`. `not` may stand before it, and the choice may be left out."""
    (data, truth), compare, negate, choose = FRONT_ENDS[request.param]

    def build(text):
        test, _, choices = text.partition(" ? ")
        left, how, right = test.removeprefix("not ").split()
        lines, last, type_ = [compare(how, left, right)], "%t", truth
        if test.startswith("not "):
            lines.append(negate)
            last = "%n"
        if choices:
            lines.append(choose(", %".join([last, *choices.split()])))
            last, type_ = "%r", data
        arguments = ", ".join(f"%{name}: {data}" for name in "abcd")
        head = f"func.func @main({arguments}) -> {type_} {{"
        module = parse_module("\n".join([head, *lines, f"return {last} : {type_}", "}"]))
        return analyse(build_graph(module))

    return build


def words(graph):
    """Return the words on the ways from each argument to the result."""
    found = {}

    def follow(node, later):
        if not node.inputs:
            found.setdefault(node.id, set()).update(later)
        for at, source in enumerate(node.inputs):
            own = node.work.steps[at].split() if node.work.steps else ()
            follow(source, {*later, *own})

    follow(flatten(graph)[0][-1], ())
    return found


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a gt b ? c d", "b lt a ? c d"),
        ("a gt b ? c d", "a le b ? d c"),
        ("a gt b ? c d", "not a gt b ? d c"),
        ("a ge b", "not a lt b"),
    ],
)
def test_spellings_of_one_choice_have_the_same_words(graph_of, one, other):
    assert words(graph_of(one)) == words(graph_of(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a gt b ? c d", "a lt b ? c d"),
        ("a gt b ? c d", "b gt a ? c d"),
        ("a gt b ? c d", "a gt b ? d c"),
        ("a gt b ? c d", "not a gt b ? c d"),
        ("a gt b", "a le b"),
        ("a gt b", "a ge b"),
    ],
)
def test_another_choice_has_other_words(graph_of, one, other):
    assert words(graph_of(one)) != words(graph_of(other))


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("a gt b ? a b", "max"),
        ("a le b ? b a", "max"),
        ("a lt b ? a b", "min"),
        ("a ge b ? b a", "min"),
    ],
)
def test_a_choice_between_the_compared_values_is_a_maximum_or_a_minimum(graph_of, text, step):
    graph = graph_of(text)
    (kernel,) = graph.kernels
    assert (kernel.work.kind, kernel.work.detail, kernel.work.flops) == ("elementwise", step, 8)
    assert list(words(graph).values()) == [{step}, {step}]
