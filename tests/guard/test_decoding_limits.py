"""The budgets of a language model, on figures that the test states."""

import pytest
from msgspec.structs import replace

from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Evidence
from pytest_npucov.npu.decoding import Decoding
from pytest_npucov.support.errors import NpucovError
from tests.fixtures.manifests import MATMUL, K, model, policy_of

FIGURES = Decoding("read", "step", 50.0, 20.0, 4096, True, "compute", "memory")
UNKNOWN = K("unknown:acme.magic f32 (8)->(8)", flops=None, op="acme.magic")
NAME_THEM = 'Name them in the config: entry = { prefill = "...", decode = "..." }'


def broken(budget, decoding=FIGURES, kernels=(MATMUL,), more="", **figures):
    manifest = model(*kernels, **figures)
    manifest.targets["npu"].decoding = decoding
    return broken_limits(
        manifest, "npu", policy_of(f"{more}\nbudget.{budget}"), Evidence(True, True)
    )


@pytest.mark.parametrize(
    ("met", "missed", "said"),
    [
        (
            "tokens_per_second = 50",
            "tokens_per_second = 60",
            "simulated decoding is 50 tokens/s, under the budget of 60 tokens/s",
        ),
        (
            "first_token_ms = 20",
            "first_token_ms = 10",
            "simulated time to the first token is 20 ms, over the budget of 10 ms",
        ),
        (
            "kv_cache_bytes = 4096",
            "kv_cache_bytes = 4000",
            "the KV cache is 4,096 bytes, over the budget of 4,000 bytes",
        ),
        (
            'prefill_bound = "compute"',
            'prefill_bound = "memory"',
            "simulated prefill is compute-bound, not memory-bound",
        ),
        (
            'decode_bound = "memory"',
            'decode_bound = "compute"',
            "simulated decoding is memory-bound, not compute-bound",
        ),
    ],
)
def test_a_budget_that_is_just_met_passes_and_a_tighter_one_fails(met, missed, said):
    assert (broken(met), broken(missed)) == ([], [said])


def test_more_tokens_than_the_budget_asks_for_pass():
    assert broken("tokens_per_second = 10") == []


def test_the_model_must_fit_the_devices_memory():
    assert broken("fits_in_memory = true", peak=10**9) == []
    assert broken("fits_in_memory = false", peak=2 * 10**9) == []
    assert broken("fits_in_memory = true", peak=2 * 10**9) == [
        "simulated peak memory is 2,000,000,000 bytes, over the device's 1,000,000,000 bytes"
    ]


@pytest.mark.parametrize(
    ("budget", "role", "if_named"),
    [
        ("tokens_per_second = 1", "decode step", "no kernel of @step has a known cost"),
        ("first_token_ms = 1", "prefill", "no kernel of @read has a known cost"),
        ("kv_cache_bytes = 1", "decode step", "no KV cache of known size is found in @step"),
        ('prefill_bound = "memory"', "prefill", "no kernel of @read has a known cost"),
        ('decode_bound = "memory"', "decode step", "no kernel of @step has a known cost"),
    ],
)
def test_a_figure_that_is_not_known_fails_its_budget_and_says_why(budget, role, if_named):
    lead = f"budget.{budget.split()[0]} cannot be checked:"
    unnamed = f"{lead} no entry point is known to be the {role}. {NAME_THEM}"
    assert broken(budget, None) == [unnamed]
    blank = Decoding("read", "step", None, None, None, True, None, None)
    assert broken(budget, blank) == [f"{lead} {if_named}"]


def test_an_uncosted_kernel_is_named_as_the_reason_for_a_missing_figure():
    blank, kernels = replace(FIGURES, tokens_per_second=None), (MATMUL, UNKNOWN)
    (said,) = broken("tokens_per_second = 1", blank, kernels)
    assert said.startswith(
        "budget.tokens_per_second cannot be checked with 1 uncosted, such as acme"
    )
    (said,) = broken("tokens_per_second = 1", blank, kernels, "allow_uncosted = true")
    assert said.endswith("no kernel of @step has a known cost")
    assert broken("latency_ms = 1", None, (UNKNOWN,)) == [
        "budget.latency_ms cannot be checked: no kernel has a known cost"
    ]


@pytest.mark.parametrize("budget", ['decode_bound = "disk"', "fits_in_memory = 1"])
def test_a_budget_of_the_wrong_kind_is_refused(budget):
    with pytest.raises(NpucovError, match=budget.split()[0]):
        policy_of(f"budget.{budget}")
