import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

from pytest_npucov.cli import main

BLOCK = Path(__file__).parents[1] / "traces/data/block.json.gz"
NASTY = "=<script>window.hit=1</script>\x1b[2J"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BLOCK, "block.json.gz")
    times = {"Conv_0 + Relu_1": 3, "Softmax_2": 0.6, NASTY: 0.4}
    layers = [{"name": name, "timeMs": 2 * ms, "medianMs": ms} for name, ms in times.items()]
    Path("engine.json").write_text(json.dumps([{"count": 2}, *layers]))


@pytest.fixture
def trace(capsys):
    def trace(*words, status=0):
        assert main(["trace", *words]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return trace


def test_the_table_says_how_time_was_counted_and_ends_in_bars(trace):
    text = trace("block.json.gz", "engine.json", "--attribution", "top-level")
    assert "block.json.gz: measured, PyTorch, by top-level op" in text
    assert "GEMM 75.0% and non-GEMM 25.0% of the 4.000 ms in ops" in text
    assert text.count("(no op)") == 2
    assert f"|{'#' * 38}{'s' * 7}{'?' * 5}|  75.0% GEMM" in text
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 100


def test_unknown_ops_are_named_even_below_the_top(trace):
    assert "of those, in other: =<script>" in trace("engine.json", "--top", "1")


def test_json_is_an_object_for_one_file_and_a_list_for_several(trace):
    truth = json.loads(BLOCK.with_name("block.truth.json").read_text())["self_us"]
    one = json.loads(trace("block.json.gz", "--format", "json"))
    assert {name: op["self_us"] for name, op in one["ops"].items()} == pytest.approx(
        truth, abs=0.01
    )
    both = json.loads(trace("block.json.gz", "engine.json", "--format", "json"))
    assert (both[0], both[1]["file"], both[1]["gemm_share"]) == (one, "engine.json", 0.75)


def test_csv_has_a_row_for_each_op_and_no_formula(trace):
    rows = list(csv.DictReader(trace("engine.json", "--format", "csv").splitlines()))
    assert [(row["op"][:5], row["group"], row["fused"], row["median_us"]) for row in rows] == [
        ("Conv_", "gemm", "true", "3000.0"),
        ("Softm", "softmax", "false", "600.0"),
        ("'=<sc", "other", "false", "400.0"),
        ("(no o", "(no op)", "", ""),
    ]


def test_ops_can_be_regrouped(trace):
    assert (
        json.loads(trace("engine.json", "--group", "=*=gemm", "--format", "json"))["gemm_share"]
        == 0.85
    )


def test_layer_info_goes_to_the_tensorrt_profile_among_others(trace):
    layers = ["Conv_0 + Relu_1", "Softmax_2", {"Name": NASTY, "LayerType": "gemm"}]
    Path("layers.json").write_text(json.dumps({"Layers": layers}))
    printed = trace(
        "block.json.gz", "engine.json", "--layer-info", "layers.json", "--format", "json"
    )
    assert json.loads(printed)[1]["gemm_share"] == 0.85


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--group", "Sofmax_2=gemm"], "matches no op"),
        (["--group", "gemm"], "is not GLOB=GROUP"),
        (["--layer-info", "a", "--layer-info", "b"], "names 2 for 1 TensorRT profiles"),
        (["--chart", "engine.json"], "is one of the traces"),
        (["missing.json"], "missing.json: cannot be read"),
    ],
)
def test_misuse_exits_with_2_and_its_cause(trace, words, message):
    assert message in trace("engine.json", *words, status=2)


def test_the_chart_names_the_extra_that_it_lacks(trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert "pytest-npucov[html]" in trace("engine.json", "--chart", "chart.html", status=2)


def test_the_chart_draws_offline_and_a_file_name_stays_text(trace):
    pytest.importorskip("plotly")
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    shutil.copy("engine.json", "<b>engine.json")
    trace("block.json.gz", "<b>engine.json", "--chart", "chart.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.goto(Path("chart.html").resolve().as_uri())
        page.wait_for_selector(".bartext")
        assert "75.0%" in page.locator(".bartext").all_text_contents()
        assert page.locator("tbody tr").last.inner_text().split("\t") == [
            *("<b>engine.json", "TensorRT on the device, by layer", "2", "4 ms", "4 ms"),
            *("unknown", "75.0%", "25.0%", "softmax, 15.0%"),
        ]
        assert page.locator(".ytick").all_text_contents() == [
            "block.json.gzPyTorch, by self time",
            "<b>engine.jsonTensorRT on the device, by layer",
        ]
