"""The verdict's three promises, over generated programs and policies, from text to verdict."""

from dataclasses import dataclass, replace

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from tests.fixtures.programs import compare

seeded = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
IDENTITY = "affine_map<(d0, d1) -> (d0, d1)>"


@dataclass(frozen=True)
class Layer:
    """A matmul, then perhaps a bias, a ReLU and needless pairs of transposes."""

    dtype: str = "f16"
    bias: bool = True
    relu: bool = True
    apart: int = 0
    """How many of the ops after the matmul have a dispatch of their own."""
    transposes: int = 0
    unknown: int = 0
    """The size of an op that has no rule, if there is one."""


@dataclass(frozen=True)
class Spelling:
    prefix: str = "v"
    select: bool = False
    reshapes: bool = False
    weights_first: bool = False
    locations: bool = False


class Writer:
    def __init__(self, width, spelling):
        self.width, self.spelling, self.count = width, spelling, 0
        self.x = f"tensor<{width}x{width}xf32>"
        self.weights, self.lines = [], []

    def op(self, text, lines=None):
        self.count += 1
        where = f' loc("model.py":{self.count}:1)' * self.spelling.locations
        name = f"%{self.spelling.prefix}{self.count}"
        (self.lines if lines is None else lines).append(f"{name} = {text}{where}")
        return name

    def weight(self, name, type_):
        text = f'flow.tensor.constant #flow.parameter.named<"model"::"{name}"> : {type_}'
        return self.op(text, self.weights if self.spelling.weights_first else None)

    def dispatch(self, steps, value):
        self.count += 1
        name = f"%{self.spelling.prefix}{self.count}"
        self.lines.append(f"{name} = flow.dispatch.region -> ({self.x}) {{")
        for step in steps:
            value = step(value)
        self.lines += [f"flow.return {value} : {self.x}", "}"]
        return name

    def empty(self):
        return f"outs({self.op(f'tensor.empty() : {self.x}')} : {self.x})"

    def generic(self, inputs, body):
        maps, types = ", ".join([IDENTITY] * (len(inputs) + 1)), ", ".join([self.x] * len(inputs))
        arguments = ", ".join(f"%a{n}: f32" for n in range(len(inputs) + 1))
        return self.op(
            f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}} '
            f"ins({', '.join(inputs)} : {types}) {self.empty()} {{\n^bb0({arguments}):\n{body}\nlinalg.yield %r : f32\n}} -> {self.x}"
        )

    def relu(self, value):
        choice = "%c = arith.cmpf ugt, %a0, %zero : f32\n%r = arith.select %c, %a0, %zero : f32"
        return self.generic(
            [value], choice if self.spelling.select else "%r = arith.maximumf %a0, %zero : f32"
        )

    def layer(self, at, layer, value):
        stored = self.x.replace("f32", layer.dtype)
        weight = self.weight(f"layers.{at}.proj.weight", stored)

        def matmul(value):
            start = self.op(f"linalg.fill ins(%zero : f32) {self.empty()} -> {self.x}")
            return self.op(
                f"linalg.matmul ins({value}, {weight} : {self.x}, {stored}) outs({start} : {self.x}) -> {self.x}"
            )

        steps = [matmul]
        if layer.bias:
            bias = self.weight(f"layers.{at}.proj.bias", self.x)
            steps.append(
                lambda value: self.generic([value, bias], "%r = arith.addf %a0, %a1 : f32")
            )
        steps += [self.relu] * layer.relu
        cut = max(len(steps) - layer.apart, 1)
        for group in [steps[:cut], *([step] for step in steps[cut:])]:
            value = self.dispatch(group, value)
        for _ in range(2 * layer.transposes):
            value = self.dispatch(
                [
                    lambda v: self.op(
                        f"linalg.transpose ins({v} : {self.x}) {self.empty()} permutation = [1, 0]"
                    )
                ],
                value,
            )
        if layer.unknown:
            self.op(f'"acme.magic"({value}) : ({self.x}) -> tensor<{layer.unknown}xf32>')
        if self.spelling.reshapes:
            flat = f"tensor<{self.width**2}xf32>"
            value = self.op(f"tensor.collapse_shape {value} [[0, 1]] : {self.x} into {flat}")
            value = self.op(
                f"tensor.expand_shape {value} [[0, 1]] output_shape [{self.width}, {self.width}] : {flat} into {self.x}"
            )
        return value


def text_of(width, layers, spelling):
    writer, value = Writer(width, spelling), "%x"
    for at, layer in enumerate(layers):
        value = writer.layer(at, layer, value)
    head = [f"func.func @main(%x: {writer.x}) -> {writer.x} {{", "%zero = arith.constant 0.0 : f32"]
    return "\n".join(
        [*head, *reversed(writer.weights), *writer.lines, f"return {value} : {writer.x}", "}"]
    )


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "m.5.dispatch-creation.mlir"

    def analysed(width, layers, spelling=Spelling()):
        path.write_text(text_of(width, layers, spelling))
        return manifest_of(Model(settings_for(path), cached=False))

    return analysed


widths = st.sampled_from([16, 48, 64])
spellings = st.builds(Spelling, st.sampled_from(["v", "t_"]), *[st.booleans()] * 4)
layer = st.builds(
    Layer,
    st.sampled_from(["f8E4M3FN", "f16"]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2),
    st.integers(0, 1),
)
models = st.lists(layer, min_size=2, max_size=4)
QUANTITIES = (
    "ops",
    "flops",
    "dispatches",
    "coverage",
    "fallbacks",
    "partitions",
    "latency",
    "energy",
    "memory",
)


@st.composite
def policies(draw, without=()):
    """Any settings but a tolerance on these quantities."""
    amounts = st.sampled_from(["1", "3", '"5%"', '"60%"', '"100000%"'])
    tolerances = draw(
        st.dictionaries(st.sampled_from([q for q in QUANTITIES if q not in without]), amounts)
    )
    lines = [f"tolerance.{quantity} = {amount}" for quantity, amount in tolerances.items()]
    lines += [
        f"{flag} = true"
        for flag in draw(st.sets(st.sampled_from(["allow_improvements", "allow_respelling"])))
    ]
    return "\n".join(sorted(lines)) + "\n"


# Each is a layer before, the same layer after, and the tolerances that are meant for the change.
HARMS = {
    "wider": lambda layer: (layer, replace(layer, dtype="f32"), ()),
    "no bias": lambda layer: (replace(layer, bias=True), replace(layer, bias=False), ()),
    "unknown grows": lambda layer: (replace(layer, unknown=8), replace(layer, unknown=4096), ()),
    "unfused": lambda layer: (
        replace(layer, relu=True, apart=0),
        replace(layer, relu=True, apart=1),
        ("dispatches",),
    ),
    "transposes": lambda layer: (layer, replace(layer, transposes=layer.transposes + 1), ("ops",)),
}
GAINS = {
    "fused": lambda layer: (
        replace(layer, bias=True, relu=True, apart=2),
        replace(layer, bias=True, relu=True, apart=0),
    ),
    "fewer transposes": lambda layer: (replace(layer, transposes=4), replace(layer, transposes=0)),
    "narrower": lambda layer: (replace(layer, dtype="f32"), replace(layer, dtype="f16")),
}
harms, gains = st.sampled_from(sorted(HARMS)), st.sampled_from(sorted(GAINS))


def two_places(data, layers):
    return data.draw(st.permutations(range(len(layers))))[:2]


def with_layers(layers, changes):
    return [changes.get(at, layer) for at, layer in enumerate(layers)]


@seeded
@given(widths, models, spellings, spellings, policies())
def test_a_harmless_rewrite_never_fails(manifest, width, layers, old, new, policy):
    found = compare(manifest(width, layers, old), manifest(width, layers, new), policy)
    assert (found.failed, found.findings) == (False, [])


@seeded
@given(widths, models, harms, spellings, st.booleans(), st.data())
def test_a_harmful_edit_fails_under_every_policy_that_does_not_name_it(
    manifest, width, layers, harm, spelling, ignores, data
):
    at, elsewhere = two_places(data, layers)
    before, after, named = HARMS[harm](layers[at])
    changes, policy = {at: after}, data.draw(policies(named))
    if ignores:  # and another layer, which is ignored, changes too
        changes[elsewhere] = replace(layers[elsewhere], dtype="f32", transposes=0)
        policy += f'ignore_layers = "layers.{elsewhere}"'
    old, new = (
        manifest(width, with_layers(layers, {at: before})),
        manifest(width, with_layers(layers, changes), spelling),
    )
    found = compare(old, new, policy)
    assert found.failed
    assert any(
        name.startswith(f"layers.{at}") for finding in found.findings for name in finding.layers
    )


@seeded
@given(widths, models, harms, gains, policies(), st.data())
def test_an_unrelated_improvement_never_turns_a_failure_into_a_pass(
    manifest, width, layers, harm, gain, policy, data
):
    at, elsewhere = two_places(data, layers)
    (before, after, _), (slow, fast) = HARMS[harm](layers[at]), GAINS[gain](layers[elsewhere])
    old = manifest(width, with_layers(layers, {at: before, elsewhere: slow}))
    alone = compare(old, manifest(width, with_layers(layers, {at: after, elsewhere: slow})), policy)
    # The peak is one moment of the whole model, so a gain elsewhere may really take it back.
    assume(
        any(f.status == "failed" and f.subject != "simulated peak memory" for f in alone.figures)
    )
    assert compare(
        old, manifest(width, with_layers(layers, {at: after, elsewhere: fast})), policy
    ).failed


@seeded
@given(widths, models, gains, st.data())
def test_an_improvement_alone_passes_when_improvements_are_allowed(
    manifest, width, layers, gain, data
):
    at, _ = two_places(data, layers)
    old, new = (
        manifest(width, with_layers(layers, {at: layer})) for layer in GAINS[gain](layers[at])
    )
    assert (compare(old, new).failed, compare(old, new, "allow_improvements = true").failed) == (
        True,
        False,
    )
