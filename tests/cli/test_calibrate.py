import json
from pathlib import Path

import pytest

from pytest_npucov.cli import main
from pytest_npucov.npu.target.loading import load_target


def write_trace(name, shapes, slowdown=1, with_shapes=True):
    """Matmuls on a host of 2 us a call, 40 GFLOP/s and 10 GB/s."""
    events = []
    for index, (m, n, k) in enumerate(shapes):
        dur = slowdown * (2 + (2 * m * n * k / 40 + 4 * (m * k + k * n + m * n) / 10) / 1e3)
        args = (
            {"Input Dims": [[m, k], [k, n]], "Input type": ["float", "float"]}
            if with_shapes
            else {}
        )
        events.append(
            {
                "ph": "X",
                "cat": "cpu_op",
                "name": "aten::mm",
                "ts": index * 10**6,
                "dur": dur,
                "args": args,
            }
        )
    Path(name).write_text(json.dumps({"traceEvents": events}))


@pytest.fixture(autouse=True)
def traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trace("a.json", [(1, 512, 512), (256, 256, 256), (4, 4, 4)])
    write_trace("b.json", [(2, 1024, 256), (128, 512, 512), (8, 8, 2)])
    write_trace("slow.json", [(64, 300, 200)], slowdown=2)
    write_trace("bare.json", [(8, 8, 8)], with_shapes=False)
    Path("engine.json").write_text('[{"count": 1}, {"name": "Conv_0", "timeMs": 1}]')


def test_the_error_is_on_a_trace_that_the_fit_did_not_see(capsys):
    assert (
        main(
            [
                "calibrate",
                "a.json",
                "b.json",
                "--check",
                "slow.json",
                "-o",
                "host.toml",
                "--format",
                "json",
            ]
        )
        == 0
    )
    (held_out,) = json.loads(capsys.readouterr().out)["held_out"]
    assert (held_out["file"], held_out["covered_share"]) == ("slow.json", 1)
    assert (
        held_out["error"]
        == held_out["gemm_shapes"]["64x300x200"]["error"]
        == pytest.approx(-0.5, abs=0.005)
    )
    assert "#   slow.json: -50.0%" in Path("host.toml").read_text()


def test_without_a_check_each_trace_is_left_out_in_turn(capsys):
    assert main(["calibrate", "a.json", "b.json", "slow.json", "-o", "host.toml"]) == 0
    text = capsys.readouterr().out
    assert "each left out of the fit in turn" in text
    assert ["slow.json", "-50.0%", "100.0%"] in [line.split() for line in text.splitlines()]


def test_the_file_is_a_target_that_keeps_the_rest_of_its_base(tmp_path):
    Path("ours.toml").write_text(
        'extends = "ee194"\nlaunch_cycles = 77\n[host.gemm_gflops]\ni8 = 123\n'
    )
    assert (
        main(["calibrate", "a.json", "b.json", "--target", "ours.toml", "-o", "out/host.toml"]) == 0
    )
    target = load_target("out/host.toml", tmp_path)
    assert (target.host.gemm_gflops["f32"], target.host.gb_per_s) == pytest.approx(
        (40, 10), rel=0.01
    )
    assert (target.launch_cycles, target.host.gemm_gflops["i8"]) == (77, 123)


def test_an_existing_file_is_replaced_only_by_force(capsys):
    Path("host.toml").write_text("mine")
    words = ["calibrate", "a.json", "b.json", "-o", "host.toml"]
    assert (main(words), Path("host.toml").read_text()) == (2, "mine")
    assert main([*words, "--force"]) == 0
    assert "[host]" in Path("host.toml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "has no trace to try the fit on"),
        (["--check", "./a.json"], "is given twice"),
        (["bare.json"], "record_shapes=True"),
        (["engine.json"], "has no op that ran on the CPU"),
        (["b.json", "-o", "b.json", "--force"], "is one of the inputs"),
    ],
)
def test_a_fit_that_would_mean_nothing_is_refused(capsys, words, message):
    assert main(["calibrate", "-o", "host.toml", "a.json", *words]) == 2
    assert message in capsys.readouterr().err
    assert not Path("host.toml").exists()
