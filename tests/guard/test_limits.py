from types import SimpleNamespace

import pytest

from pytest_npucov.api.census import Census, census_at
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.idle_rules import IdleRules
from pytest_npucov.guard.limits import broken_expectations, broken_limits
from pytest_npucov.guard.policy import Evidence, Expectation, Policy
from pytest_npucov.support.errors import NpucovError
from tests.fixtures.manifests import ADD, MATMUL, OTHER, TRANSPOSE, K, model, policy_of

HALF = model(
    MATMUL.but(dispatch="a"),
    OTHER.but(host="too wide", dispatch="b"),
    energy=3_000_000,
    peak=4096,
    partitions=3,
)
UNKNOWN = K("unknown:acme.magic f32 (8)->(8)", flops=None, op="acme.magic")


def broken(manifest, settings):
    return broken_limits(manifest, "npu", policy_of(settings), Evidence(True, True))


def test_coverage_exactly_at_the_floor_passes():
    assert broken(HALF, "") == broken(HALF, "fail_under = 50") == []
    assert broken(HALF, "fail_under = 50.001") == [
        "NPU coverage is 50.000% of FLOPs, under the floor of 50.001%"
    ]


@pytest.mark.parametrize(
    ("name", "spent", "less", "words"),
    [
        ("latency_ms", 2, 1.5, "simulated latency is 2 ms, over the budget of 1.5 ms"),
        ("energy_mj", 3, 2, "simulated energy is 3 mJ, over the budget of 2 mJ"),
        (
            "memory_bytes",
            4096,
            4095,
            "simulated peak memory is 4,096 bytes, over the budget of 4,095 bytes",
        ),
        ("fallbacks", 1, 0, "the number of fallbacks is 1, over the budget of 0"),
        ("partitions", 3, 2, "the number of NPU partitions is 3, over the budget of 2"),
        ("dispatches", 2, 1, "the number of dispatches is 2, over the budget of 1"),
    ],
)
def test_a_budget_may_be_spent_whole(name, spent, less, words):
    assert broken(HALF, f"budget.{name} = {spent}") == []
    assert broken(HALF, f"budget.{name} = {less}") == [words]


def test_dispatches_are_counted_at_the_last_level_that_has_them():
    early = [MATMUL.but(dispatch="a"), ADD.but(dispatch="b")]
    assert (
        broken(model(MATMUL.but(dispatch="a"), earlier={"flow": early}), "budget.dispatches = 1")
        == []
    )


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("fail_under = 0", "the floor of 0% cannot be checked: there are no FLOPs of known cost"),
        (
            "budget.latency_ms = 9",
            "budget.latency_ms cannot be checked: no kernel has a known cost",
        ),
        ("budget.fallbacks = 9", "budget.fallbacks cannot be checked: no kernel has a known cost"),
        (
            "budget.dispatches = 9",
            "budget.dispatches cannot be checked: no guarded level has dispatches",
        ),
        (
            "budget.measured_latency_ms = 9",
            "budget.measured_latency_ms cannot be checked: the model names no traces",
        ),
    ],
)
def test_a_limit_on_nothing_does_not_pass(limit, words):
    (line,) = broken(model(UNKNOWN), f"{limit}\nallow_uncosted = true")
    assert line.startswith(words)


@pytest.mark.parametrize(
    ("limit", "name"),
    [("fail_under = 10", "the floor of 10%"), ("budget.latency_ms = 9", "budget.latency_ms")],
)
def test_a_limit_does_not_pass_over_an_unknown_cost_in_a_call(limit, name):
    manifest = model(MATMUL, UNKNOWN, UNKNOWN)
    assert broken(manifest, limit) == [
        f"{name} cannot be checked with 2 uncosted, such as acme.magic at dump.mlir:2 (no rule); "
        "allow_uncosted = true checks the rest"
    ]
    assert broken(manifest, f"{limit}\nallow_uncosted = true") == []
    assert broken(model(MATMUL, UNKNOWN.but(load_time=True)), limit) == []


def test_a_floor_of_zero_holds_whatever_is_uncosted_and_a_count_of_dispatches_does_not():
    manifest = model(MATMUL, UNKNOWN.but(dispatch="a"))
    assert broken(manifest, "fail_under = 0") == []
    assert "cannot be checked with 1 uncosted" in broken(manifest, "budget.dispatches = 1")[0]
    assert broken(manifest, "budget.dispatches = 1\nallow_uncosted = true") == []


@pytest.mark.parametrize(
    ("least", "most", "wanted"),
    [
        (2, 2, None),
        (0, None, None),
        (1, 2, None),
        (3, None, "at least 3"),
        (0, 1, "0 to 1"),
        (1, 1, "1"),
    ],
)
def test_an_op_count_must_lie_in_its_range(least, most, wanted):
    found = broken_expectations(
        {"input": {"a.b": 2}}, [Expectation("input", "a.b", least, most, "c:3")]
    )
    assert found == (
        [f"c:3: input has 2 of a.b, and the config expects {wanted}"] if wanted else []
    )


def test_an_expectation_of_a_misspelt_op_is_broken_and_hides_no_other():
    census = Census("net", ["stream"], lambda name: census_at(HALF, name))
    expectations = [
        Expectation("stream", op, 0, 1, "c:3") for op in ("test.matmull", "test.matmul")
    ]
    assert broken_expectations(census, expectations) == [
        "c:3: net at stream has no op 'test.matmull'. Did you mean 'test.matmul'?",
        "c:3: stream has 2 of test.matmul, and the config expects 0 to 1",
    ]


MODEL = model(MATMUL, OTHER, TRANSPOSE.but(load_time=True), ops={"arith.constant": 1})


@pytest.mark.parametrize(
    "rule",
    [
        'ignore_ops = "test.matmul"',
        'ignore_ops = "matmul"',
        'ignore_ops = "transpose"',
        'ignore_ops = "arith.*"',
        'ignore_layers = "layers.1"',
    ],
)
def test_a_rule_may_name_an_op_a_kind_bookkeeping_or_a_layer(rule):
    idle = IdleRules(policy_of(rule).ignored)
    idle.meet_model(MODEL)
    assert idle.rules == []


def test_a_rule_that_matches_nothing_is_refused_with_the_near_names():
    idle = IdleRules(policy_of('ignore_ops = "matmul"\nignore_layers = "layers.2.proj"').ignored)
    idle.meet(baselines_of(MODEL, Policy()))
    with pytest.raises(
        NpucovError,
        match=r"npucov.toml:2: ignore_layers has 'layers.2.proj', which matches nothing\n  Did you mean 'layers.1.proj'",
    ):
        idle.refuse()


def test_each_trace_is_held_to_the_budget_of_measured_time_whatever_is_uncosted():
    manifest = model(UNKNOWN)
    manifest.measured = {
        name: SimpleNamespace(times=SimpleNamespace(latency_ms=ms))
        for name, ms in (("a", 2), ("b", 3))
    }
    assert broken(manifest, "budget.measured_latency_ms = 2") == [
        "measured latency of b is 3 ms, over the budget of 2 ms"
    ]
