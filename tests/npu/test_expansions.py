"""Quantised weights that the compiler writes out wider. The dumps are IREE 3.14's."""

import json
from pathlib import Path

import pytest

from pytest_npucov import load_model

DATA = Path(__file__).parent / "data/quantised"
WEIGHTS = 4096 * 4096
"""Of the one int4 product, which has an f16 scale for each 128 and as many zero points."""


def profile(name, target="edge-llm", **keys):
    return load_model(DATA / f"{name}.mlir.xz", target, **keys).profile()


def notes(npucov, name, *flags):
    return " ".join(npucov("analyze", DATA / f"{name}.mlir.xz", *flags)[1].split())


def test_expanding_in_each_call_costs_what_fusing_saves(npucov):
    fused, unfused = profile("int4_fused.6.flow"), profile("int4_unfused.6.flow")
    (found,) = unfused.expansions
    assert (found.load_time, found.weights, found.expanded_bytes) == (False, 1, 2 * WEIGHTS)
    assert found.stored_bytes == WEIGHTS // 2 + 2 * 2 * WEIGHTS // 128
    assert found.extra_ms == pytest.approx(unfused.latency_ms - fused.latency_ms, rel=0.02)
    said = notes(npucov, "int4_unfused.6.flow")
    assert "expands 1 quantised weight in each call, from 8.91 MB to 33.6 MB" in said


@pytest.mark.parametrize("name", ["int4_fused.6.flow", "int4_unfused.4.global-optimization"])
def test_nothing_is_said_if_it_is_fused_or_may_yet_be(npucov, name):
    assert profile(name).expansions == []
    assert "expands" not in notes(npucov, name)


def test_expanding_at_load_time_costs_the_wider_reads(repository):
    folder = repository / "sample_models/tiny_llm"
    stored = json.loads((folder / "truth.json").read_text())["parameter_bytes"]["torch.int8"]
    model = load_model(folder / "module.7.stream.mlir.xz", "edge-llm", sizes={"n": 128})
    (found,) = [each for each in model.profile().expansions if each.entry == "decode"]
    assert (found.load_time, found.own_copy, found.expanded_bytes) == (True, False, 2 * stored)
    assert found.extra_ms == pytest.approx(stored / 64e6, rel=0.02)  # at 64 GB/s


def test_a_copy_for_each_entry_point_is_counted_and_told(npucov):
    both = profile("two_copies.7.stream", sizes={"n": 8})
    allocated = 28_311_552  # the initializer's one allocation
    assert sum(each.expanded_bytes for each in both.expansions) == allocated
    assert both.peak_memory_bytes > allocated
    assert "a copy for each entry point" in notes(npucov, "two_copies.7.stream", "--size=n=8")


def test_the_time_is_unknown_where_the_target_has_its_own_cycles(npucov, tmp_path):
    (tmp_path / "costs.py").write_text("def cycles(kernel):\n    return 100\n")
    (tmp_path / "own.toml").write_text('extends = "edge-llm"\n[costs]\nmodel = "costs.py:cycles"\n')
    (found,) = profile("int4_unfused.6.flow", str(tmp_path / "own.toml")).expansions
    assert found.extra_ms is None
    assert "is unknown" in notes(npucov, "int4_unfused.6.flow", f"--target={tmp_path}/own.toml")
