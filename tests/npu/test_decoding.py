"""The figures of a language model, their budgets, and the manual's page on them."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from pytest_npucov import NpucovError, load_model, load_target
from pytest_npucov.api.model import manifest_of
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Figures
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Evidence, Policy
from pytest_npucov.support.tables import Table

ROOT = Path(__file__).parents[2]
SAMPLE, DATA = ROOT / "sample_models/tiny_llm", Path(__file__).parent / "data"
STREAM = SAMPLE / "module.7.stream.mlir.xz"
STORED = json.loads((SAMPLE / "truth.json").read_text())["parameter_bytes"]


def chat(path=STREAM, target="edge-llm", **keys):
    return load_model(path, target, **{"sizes": {"n": 128}, **keys})


def policy_of(**keys):
    return Policy().refined_by(Table(keys, "test"), is_global=False)


def broken(model, **budget):
    return broken_limits(
        manifest_of(model), model.target().name, policy_of(budget=budget), Evidence(True, True)
    )


def test_each_figure_is_that_of_its_entry_point_alone():
    found = chat().profile().decoding
    prefill, decode = (chat(entry=entry).profile() for entry in ("prefill", "decode"))
    assert found.first_token_ms == pytest.approx(prefill.latency_ms)
    assert found.tokens_per_second == pytest.approx(1000 / decode.latency_ms)
    assert decode.decoding.first_token_ms is None
    # The step reads every weight as f16, at 64 GB/s.
    assert found.tokens_per_second < 64e9 / (2 * STORED["torch.int8"])


@pytest.mark.parametrize(
    ("dump", "width"),
    [("model.torch", 1), ("module.4.global-optimization", 2), ("module.7.stream", 2)],
)
def test_weights_count_once_and_only_the_larger_call_counts(dump, width):
    path = SAMPLE / f"{dump}.mlir.xz"
    both, *each = (chat(path, entry=entry).profile() for entry in (None, "prefill", "decode"))
    weights = both.peak_memory_bytes - both.peak_activation_bytes
    assert weights == pytest.approx(
        width * STORED["torch.int8"] + STORED["torch.float16"], rel=0.01
    )
    assert both.peak_activation_bytes == max(own.peak_activation_bytes for own in each)


def test_a_cache_may_be_state():
    found = load_model(DATA / "quantised/cache_as_state.7.stream.mlir.xz").profile().decoding
    assert (found.prefill, found.decode) == (None, "decode")
    assert found.kv_cache_bytes == 4 * 2 * 4096 * 64 * 2


@pytest.mark.parametrize(
    ("entry", "cache_bytes"),
    [
        ("batch_of_four", 2 * 4 * 16 * 8 * 4),
        ("masked_write", 2 * 16 * 8 * 4),
        ("with_encoder", 3 * 16 * 8 * 4),
        ("caller_extends", 16 * 8 * 4),
    ],
)
def test_a_decode_step_is_known_by_what_it_does(entry, cache_bytes):
    found = load_model(DATA / "decode_steps.mlir", entry=entry).profile().decoding
    assert (found.decode, found.kv_cache_bytes) == (entry, cache_bytes)


@pytest.mark.parametrize("entry", ["decode", "chunk_of_four", None])
def test_nothing_else_is_taken_for_one(entry):
    model = load_model(DATA / "decode_steps.mlir", entry=entry)
    with pytest.raises(NpucovError, match="entry = "):
        model.profile().decoding  # noqa: B018
    assert "cannot be checked: no entry point" in broken(model, tokens_per_second=0)[0]


def test_a_named_step_without_a_cache_has_no_size_for_it():
    model = load_model(DATA / "decode_steps.mlir", entry={"decode": "decode"})
    assert broken(model, tokens_per_second=1) == []
    assert "no KV cache" in broken(model, kv_cache_bytes=10**9)[0]


@pytest.mark.parametrize(
    ("name", "kept", "exceeded", "words"),
    [
        ("tokens_per_second", 1000, 10**6, "tokens/s, under the budget of 1,000,000 tokens/s"),
        ("first_token_ms", 10, 0.001, "ms, over the budget of 0.001 ms"),
        ("kv_cache_bytes", 131_072, 131_071, "the KV cache is 131,072 bytes"),
        ("decode_bound", "memory", "compute", "decoding is memory-bound, not compute-bound"),
        ("prefill_bound", "memory", "compute", "prefill is memory-bound, not compute-bound"),
    ],
)
def test_each_budget_passes_and_fails(name, kept, exceeded, words):
    assert broken(chat(), **{name: kept}) == []
    assert words in broken(chat(), **{name: exceeded})[0]


def test_a_longer_context_stops_fitting():
    roomy = load_target("edge-llm")
    small = replace(roomy, memory=replace(roomy.memory, dram_bytes=5_000_000), fingerprint="small")
    short, long = (chat(target=small, sizes={"n": n}) for n in (128, 2048))
    assert [model.profile().decoding.fits_in_memory for model in (short, long)] == [True, False]
    assert broken(short, fits_in_memory=True) == broken(long, fits_in_memory=False) == []
    assert "over the device's 5,000,000 bytes" in broken(long, fits_in_memory=True)[0]


@pytest.mark.parametrize(
    "budget",
    [
        {"tokens_per_second": 0},
        {"first_token_ms": 10**9},
        {"kv_cache_bytes": 10**9},
        {"fits_in_memory": True},
        {"decode_bound": "memory"},
    ],
)
def test_no_budget_passes_over_an_unknown_cost(budget):
    unsized = chat(sizes=None, entry={"prefill": "prefill", "decode": "decode"})
    assert "cannot be checked" in broken(unsized, **budget)[0]


def test_a_model_without_its_sizes_is_told_so():
    assert "a size is dynamic" in broken(chat(sizes=None), tokens_per_second=1)[0]


def test_a_tolerance_on_the_sum_does_not_hide_a_slower_decode_step():
    old = baselines_of(manifest_of(chat(sizes={"n": 2048})), Policy())
    new, key = type(old)(old), next(key for key in old if key.check == "profile")
    name, entries = "simulated_latency_ms", old[key].entries
    whole, step = old[key].figures.totals[name], entries["decode"].totals[name]
    new[key] = structs.replace(
        old[key],
        figures=Figures(old[key].figures.totals | {name: whole + step / 4}),
        entries=entries | {"decode": Figures({name: step * 1.25})},
    )
    figures = diagnose(old, new, policy_of(tolerance="5%")).figures
    assert {figure.subject: figure.status for figure in figures} == {
        "simulated latency": "tolerated",
        "simulated latency of @decode": "failed",
    }


@pytest.mark.parametrize("form", ["term", "markdown", "html"])
def test_each_report_has_the_figures_and_the_note(npucov, form):
    options = "--no-config", "--size=n=128", "--target=edge-llm", f"--format={form}"
    out = npucov("analyze", STREAM, *options)[1]
    speed = chat().profile().decoding.tokens_per_second
    for words in ("Language models, simulated", f"{speed:,.0f}", "131 kB", "13 quantised weights"):
        assert words in out


def test_the_manuals_examples_hold(project, npucov):
    page = (ROOT / "docs/language-models.md").read_text()
    configs, (console,), (test, script), (note,) = (
        re.findall(rf"```{language}\n(.*?)```", page, re.S)
        for language in ("toml", "console", "python", "text")
    )
    (project.path / "pyproject.toml").unlink()
    (project.path / "build/chat").mkdir()
    shutil.copy(STREAM, project.path / "build/chat")
    project.pytester.makepyfile(test)
    update, analyze = (shlex.split(line)[2:] for line in console.splitlines())
    project.write("npucov.toml", configs[0])
    project.run(*update).assert_outcomes(passed=2 * 6 + 2)
    project.write("npucov.toml", configs[1])
    project.run(*update, "npucov.toml").assert_outcomes(passed=2 * 5)
    assert note.strip() in " ".join(npucov(*analyze)[1].split())
    exec(script, {})
