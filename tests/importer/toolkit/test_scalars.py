import pytest

from pytest_npucov.graph.kernel_name import KernelName

ELEMENTS = 3 * 5
RELUS = {
    "maximum": "%y = arith.maximumf %a, %zero : f32",
    "maximum, zero first": "%y = arith.maxnumf %zero, %a : f32",
    "greater": "%c = arith.cmpf ugt, %a, %zero : f32; %y = arith.select %c, %a, %zero : f32",
    "less": "%c = arith.cmpf olt, %a, %zero : f32; %y = arith.select %c, %zero, %a : f32",
    "zero first": "%c = arith.cmpf ole, %zero, %a : f32; %y = arith.select %c, %a, %zero : f32",
    "two zeros": "%z = arith.constant 0.0 : f32; %c = arith.cmpf oge, %a, %z : f32;"
    "%y = arith.select %c, %a, %zero : f32",
    "generic form": '%c = "arith.cmpf"(%a, %zero) <{predicate = 9 : i64}> : (f32, f32) -> i1;'
    "%y = arith.select %c, %a, %zero : f32",
    "tosa": "%top = arith.constant 3.40282347E+38 : f32; %t = arith.minimumf %a, %top : f32;"
    "%y = arith.maximumf %t, %zero : f32",
    "clamp to infinity": "%top = arith.constant 0x7F800000 : f32;"
    "%y = math.clampf %a to [%zero, %top] : f32",
}
CLAMPS = [
    "%t = arith.maximumf %a, %b : f32; %y = arith.minimumf %t, %d : f32",
    "%y = math.clampf %a to [%b, %d] : f32",
    "%c = arith.cmpf ult, %a, %b : f32; %t = arith.select %c, %b, %a : f32;"
    "%e = arith.cmpf ugt, %t, %d : f32; %y = arith.select %e, %d, %t : f32",
]


def described(graph):
    return [(KernelName.of(kernel).label, kernel.work.flops) for kernel in graph.kernels]


@pytest.mark.parametrize("body", RELUS.values(), ids=RELUS)
def test_relu_is_one_step_however_it_is_spelt(generic, body):
    graph = generic("a=mn -> o=mn", f"{body}; linalg.yield %y : f32")
    assert described(graph) == [("relu", ELEMENTS)]
    assert graph.kernels[0].parts[0].work.detail == "max"


@pytest.mark.parametrize("body", CLAMPS)
def test_a_clamp_is_a_maximum_and_a_minimum(generic, body):
    graph = generic("a=mn b=n d=n -> o=mn", f"{body}; linalg.yield %y : f32")
    assert described(graph) == [("elementwise:max+min", 2 * ELEMENTS)]


@pytest.mark.parametrize(
    ("test", "options", "detail"),
    [
        ("ogt, %a, %zero", "%zero, %a", "min"),
        ("oeq, %a, %zero", "%a, %zero", "cmp+select"),
        ("ogt, %a, %zero", "%a, %b", "cmp+select"),
    ],
)
def test_other_choices_are_no_relu(generic, test, options, detail):
    body = f"%c = arith.cmpf {test} : f32; %y = arith.select %c, {options} : f32"
    (kernel,) = generic("a=mn b=mn -> o=mn", f"{body}; linalg.yield %y : f32").kernels
    assert (kernel.work.kind, kernel.work.detail) == ("elementwise", detail)


def test_a_reduction_that_compares_and_selects_is_a_maximum(generic):
    body = "%c = arith.cmpi sgt, %a, %o : i8; %y = arith.select %c, %a, %o : i8"
    graph = generic("a=mn:i8 -> o=m:i8", f"{body}; linalg.yield %y : i8")
    assert described(graph) == [("reduction:reduce_max", ELEMENTS)]
