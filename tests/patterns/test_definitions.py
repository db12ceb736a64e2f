import pickle
import subprocess
import sys

import pytest

from pytest_npucov.support.errors import NpucovError


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('formula = "x +"', "cannot be read"),
        ('formula = "x[0]"', "is no name, number"),
        ('formula = "slu(x) * y"', "Did you mean 'silu'"),
        ('formula = "exp(x, y)"', "gives exp() 2 arguments"),
        ('formula = "exp(maybe(x))"', "maybe() inside exp()"),
        ('formula = "x"', "does no work"),
        ('formula = "x * maybe(y)"', "does no work"),
        ('formula = "either(x, exp(x))"', "does no work"),
        (
            'formula = "exp(x * (maybe(y) + maybe(z))) + exp(maybe(y) * maybe(z))"',
            "maybe() on both",
        ),
        ('formula = "x * w"\nweights = ["v"]', "cannot be 'v'"),
        ('formula = "x * w"\nweights = ["w"]\nactivations = ["w"]', "both hold 'w'"),
        ('formula = "x * w"\ndtypes = { v = "f32" }', "is not a known key"),
        ('formula = "x * w"\ngroup = "activaton"', "Did you mean 'activation'"),
        ("", "formula is missing"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_place(patterns_of, lines, said):
    with pytest.raises(NpucovError) as caught:
        patterns_of(f'[[patterns]]\nkind = "mine"\n{lines}')
    assert said in str(caught.value)
    assert "npucov.toml" in caught.value.place


def test_a_pattern_may_call_one_written_before_it(patterns_of, analysed):
    patterns = patterns_of(
        '[[patterns]]\nkind = "wave"\nformula = "sin(exp(x))"\n'
        '[[patterns]]\nkind = "tide"\nformula = "wave(x) * y"\ngroup = "activation"'
    )
    (kernel,) = analysed(
        "e exp x; s sin e; r mul.Tensor y s", pickle.loads(pickle.dumps(patterns))
    ).kernels
    assert (kernel.work.kind, kernel.work.group) == ("tide", "activation")
    assert kernel.parts[0].work.kind == "wave"


def test_weights_and_dtypes_narrow_a_pattern(patterns_of, analysed):
    def found(conditions, operand):
        patterns = patterns_of(f'[[patterns]]\nkind = "mine"\nformula = "exp(x) * w"\n{conditions}')
        return (
            analysed(f"e exp x; r mul.Tensor e {operand}", patterns).kernels[-1].work.kind == "mine"
        )

    assert found('weights = "w"', "a.weight")
    assert not found('weights = "w"', "y")
    assert found('dtypes = { w = "f3*" }', "y")
    assert not found('dtypes = { w = "i8" }', "y")


def test_reading_patterns_and_classes_needs_no_heavy_import():
    code = (
        "import sys, pytest_npucov.patterns.definitions, pytest_npucov.layers.classes;"
        "assert not {'lark', 'numpy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
