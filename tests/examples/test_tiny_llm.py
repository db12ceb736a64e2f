"""Tests for a language model, to copy and adapt. Each runs once for each context length."""

import pytest

pytestmark = pytest.mark.npucov("tiny_llm")


def test_the_cache_holds_keys_and_values_in_f16(npu_model, npu_profile):
    layers, heads, head_width = 2, 2, 64
    for_each_token = layers * 2 * heads * head_width * 2
    assert npu_profile.decoding.kv_cache_bytes == npu_model.sizes["ctx"] * for_each_token


def test_decoding_waits_for_memory_and_not_for_arithmetic(npu_profile):
    assert npu_profile.decoding.decode_bound == "memory"


def test_it_is_still_fast_enough_at_low_power(npu_model, npu_profile):
    least = {128: 5_000, 2048: 1_500}[npu_model.sizes["ctx"]]
    assert npu_profile.at("low").decoding.tokens_per_second > least


def test_no_weight_is_expanded_again_for_each_token(npu_profile):
    assert [each for each in npu_profile.expansions if not each.load_time] == []
