from fractions import Fraction

import pytest

from pytest_npucov.guard.policy import QUANTITIES, Policy, Tolerance, given_floor, read_expectations
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import Table, read_table
from tests.fixtures.manifests import policy_of


@pytest.mark.parametrize(
    ("distance", "allowed"),
    [(0, True), (10, True), (-10, True), (11, False), (-11, False), (13, False)],
)
def test_the_larger_of_a_number_and_a_share_counts_and_they_do_not_add_up(distance, allowed):
    assert Tolerance(Fraction(3), Fraction(1, 10)).allows(100, distance) is allowed
    assert Tolerance(Fraction(10), Fraction(3, 100)).allows(100, distance) is allowed


def test_without_a_tolerance_nothing_is_allowed():
    assert not Policy().tolerance("ops").allows(10**9, 1)


@pytest.mark.parametrize(
    ("written", "absolute", "relative"),
    [
        ("2", 2, 0),
        ("0", 0, 0),
        ("0.1", Fraction(1, 10), 0),
        ('"5%"', 0, Fraction(1, 20)),
        ('[" 0.5 % ", 7]', 7, Fraction(1, 200)),
    ],
)
def test_a_tolerance_is_read_exactly(written, absolute, relative):
    policy = policy_of(f"tolerance = {{ ops = {written} }}")
    assert policy.tolerances == {"ops": (absolute, relative)}


def test_one_share_sets_every_tolerance_but_that_of_measured_time():
    assert policy_of('tolerance = "3%"').tolerances == dict.fromkeys(
        QUANTITIES, (0, Fraction(3, 100))
    )
    assert policy_of("tolerance.measured_latency = 1").tolerance("measured_latency").absolute == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tolerance = 2", "npucov.toml:1: tolerance is 2\n  Give a share such as"),
        ('tolerance = "much"', "tolerance is 'much'\n  Give a number of zero or more"),
        ("tolerance.ops = -1", "tolerance.ops is -1"),
        ("tolerance.ops = inf", "tolerance.ops is inf"),
        ("tolerance.ops = true", "tolerance.ops is True"),
        ("tolerance.opps = 1", "Did you mean 'ops'"),
        ("fail_under = 101", "up to 100"),
        ("budget.time = 1", "budget.time is not a known key"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(text, words):
    with pytest.raises(NpucovError, match=words):
        policy_of(text)


def test_a_models_settings_replace_the_top_ones_one_by_one_and_add_their_rules():
    top = policy_of(
        'tolerance = {ops = 1, flops = 2}\nignore_ops = "a.*"\nfail_under = 50\nallow_respelling = true\n'
        "allow_improvements = true\nbudget = {fallbacks = 1, partitions = 2}"
    )
    own = {
        "tolerance": {"ops": 5},
        "ignore_layers": ["head"],
        "allow_improvements": False,
        "budget": {"fallbacks": 0},
    }
    policy = top.refined_by(Table(own, "own.toml"), is_global=False)
    assert policy.tolerances == {"ops": (5, 0), "flops": (2, 0)}
    assert policy.ignored == (
        ("ignore_ops", "a.*", "npucov.toml:2", True),
        ("ignore_layers", "head", "own.toml", False),
    )
    assert (policy.fail_under, policy.budgets) == (50, {"fallbacks": 0, "partitions": 2})
    assert (policy.allow_improvements, policy.allow_respelling, policy.allow_uncosted) == (
        False,
        True,
        False,
    )
    assert top.refined_by(Table({"fail_under": 0}, ""), is_global=False).fail_under == 0


@pytest.mark.parametrize(
    ("key", "name", "ignored"),
    [
        ("ignore_layers", "layers.1", True),
        ("ignore_layers", "layers.1.mlp", True),
        ("ignore_layers", "layers.10", False),
        ("ignore_layers", "odd[0]", True),
        ("ignore_ops", "layers.1", False),
        ("ignore_ops", "a.b", True),
        ("ignore_ops", "a.b.c", False),
    ],
)
def test_a_rule_for_a_layer_covers_what_is_below_it(key, name, ignored):
    assert (
        policy_of('ignore_layers = ["layers.1", "odd[0]"]\nignore_ops = "?.b"').ignores(key, name)
        is ignored
    )


def test_the_command_lines_floor_replaces_the_configs_and_is_a_percentage():
    policy = policy_of("fail_under = 50")
    assert [
        policy.with_floor(given_floor(floor, "--f")).fail_under for floor in (None, 0, 100)
    ] == [50, 0, 100]
    for floor in (-0.5, 100.5):
        with pytest.raises(NpucovError, match=f"--f: is {floor}\n  Give a percentage"):
            given_floor(floor, "--f")


def expected(tmp_path, text):
    (tmp_path / "c.toml").write_text(f"[input]\n{text}")
    return read_expectations(read_table(tmp_path / "c.toml"))


@pytest.mark.parametrize(
    ("text", "bounds"),
    [
        ('"a.b" = 3', (3, 3)),
        ("a.b = 0", (0, 0)),
        ("a.b = [1, 4]", (1, 4)),
        ("a.b = {min = 2}", (2, None)),
        ("a.b = {max = 2}", (0, 2)),
    ],
)
def test_an_expected_count_is_exact_or_a_range(tmp_path, text, bounds):
    ((level, op, *found, place),) = expected(tmp_path, text)
    assert (level, op, tuple(found), place[-8:]) == ("input", "a.b", bounds, "c.toml:2")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = {}", "input.a expects nothing\n  Give a count"),
        ("a = [3, 2]", "input.a.max is 2"),
        ("a = [1]", "Give a whole number"),
    ],
)
def test_an_expectation_that_nothing_can_meet_or_break_is_refused(tmp_path, text, words):
    with pytest.raises(NpucovError, match=words):
        expected(tmp_path, text)
