"""A buffer lies in a named memory, and a move to another has a direction and a cost."""

import json

import pytest

DIALECT = """[[dialect]]
memories = { L1 = "*@L1*", L2 = "*@L2*", DRAM = "*" }
tiles."*tiled*" = [32, 32]
[[dialect]]
op = "acme.relu"
kind = "relu"
"""
SIZE = 2 * 500 * 1024
PLAIN = "tensor<500x1024xf16>"


@pytest.fixture
def compared(tmp_path, npucov):
    """The JSON report of two builds that keep one intermediate under these encodings."""
    (tmp_path / "acme.toml").write_text(DIALECT)

    def run(command, *encodings):
        files = [tmp_path / f"{at}.mlir" for at in range(len(encodings))]
        for file, encoding in zip(files, encodings, strict=True):
            kept = f"tensor<500x1024xf16, {{{encoding}}}>"
            file.write_text(f"""func.func @main(%x: {PLAIN}) -> {PLAIN} {{
              %0 = acme.relu %x {{into = {{{encoding}}}}} : {PLAIN} -> {kept}
              %1 = acme.relu %0 : {kept} -> {PLAIN}
              return %1 : {PLAIN}
            }}""")
        options = ("--dialect", tmp_path / "acme.toml", "--no-cache")
        text = npucov(command, *files, *options, *(["--format", "json"] * (command != "diff")))[1]
        return " ".join(text.split()) if command == "diff" else json.loads(text)["figures"]

    return run


@pytest.mark.parametrize(("fast", "slow"), [("L1", "DRAM"), ("L1", "L2"), ("L2", "DRAM")])
def test_a_spill_is_worse_and_its_reverse_an_improvement(fast, slow, compared):
    spill = compared("diff", f"at = @{fast}", f"at = @{slow}")
    assert f"npu.relu f16 500x1024 writes to {slow}, and wrote to {fast}" in spill
    assert "improvement" not in spill
    assert "it is an improvement" in compared("diff", f"at = @{slow}", f"at = @{fast}")


def test_what_else_an_encoding_says_is_still_compared(compared):
    assert "encoding changed" in compared("diff", "at = @L1, banks = 2", "at = @L1, banks = 4")


def test_a_spill_costs_the_time_of_its_traffic(compared):
    kept, spilled = (compared("analyze", f"at = @{memory}") for memory in ("L1", "DRAM"))
    assert (kept["off_chip_bytes"], spilled["off_chip_bytes"]) == (2 * SIZE, 4 * SIZE)
    more_ms = spilled["simulated_latency_ms"] - kept["simulated_latency_ms"]
    assert more_ms == pytest.approx(2 * SIZE / 50e6, rel=0.02)  # the default target has 50 GB/s


def test_padding_to_tiles_counts_in_bytes(compared):
    assert compared("analyze", "tiled")["off_chip_bytes"] == 2 * SIZE + 2 * (2 * 512 * 1024)
