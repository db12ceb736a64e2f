import re
from collections import Counter

import pytest
from msgspec.structs import replace

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.report.history import HistoryStep
from pytest_npucov.report.html import charts
from pytest_npucov.report.html.history_chart import history_chart, history_html
from pytest_npucov.report.html.sankey import sankey
from pytest_npucov.report.html.trace_chart import chart_html
from pytest_npucov.report.overview import finding_text
from pytest_npucov.report.totals import KEYS

NARROW = 390
WIDEST = """Math.max(...[...document.querySelectorAll("main *:not(svg *)")]
    .map(element => element.getBoundingClientRect().right))"""


@pytest.fixture
def manifest(drifted):
    return drifted.load()


def test_the_roof_has_the_targets_peak_and_bandwidth(manifest):
    chart = charts.roofline(manifest.targets["npu"].peak, kernel_table(manifest, "npu").rows)
    roof = next(line for line in chart["data"] if line["name"].startswith("512 GOPS: bf16"))
    assert (roof["x"][1], roof["y"][1:]) == (128, [512, 512])
    assert roof["y"][0] == pytest.approx(4 * roof["x"][0])


def test_a_roofline_point_is_under_the_roof_and_only_of_npu_kernels(manifest):
    points = charts.roofline(manifest.targets["npu"].peak, kernel_table(manifest, "npu").rows)[
        "data"
    ][-1]
    ((intensity,), (gops,)) = points["x"], points["y"]
    # 65,536 FLOPs over the weights' 8,192 bytes, and 1,024 each way for the activations.
    assert intensity == pytest.approx(65_536 / 10_240)
    assert 0 < gops <= 4 * intensity
    assert points["hovertext"][0].startswith("3 x matmul bf16")


def test_the_timeline_is_gapless_and_as_long_as_the_latency(manifest):
    bars = charts.timeline(kernel_table(manifest, "npu").rows)["data"]
    spans = sorted(
        span for bar in bars for span in zip(bar["base"], bar["x"], bar["y"], strict=True)
    )
    ends = [start + length for start, length, _ in spans]
    assert [start for start, *_ in spans] == pytest.approx([0, *ends[:-1]], rel=1e-4)
    assert ends[-1] == pytest.approx(manifest.profile.latency_ms, rel=1e-4)
    npu, transfer, host = range(3)
    assert [track for *_, track in spans if track != transfer] == [npu, npu, host, npu]


def test_a_long_timeline_has_few_bars_and_loses_no_time(manifest):
    row = replace(kernel_table(manifest, "npu").rows[0], simulated_ms=0.5, transfer_ms=0)
    (bars,) = charts.timeline([row] * 20_000)["data"]
    assert len(bars["x"]) <= charts.MOST_SPANS
    assert sum(bars["x"]) == pytest.approx(10_000)


def test_the_pareto_chart_gives_an_uncosted_kind_no_bar(uncosted):
    manifest = uncosted.load()
    chart = charts.pareto(manifest.levels["global-opt"].kinds, kernel_table(manifest, "npu").rows)
    assert chart["layout"]["xaxis"]["ticktext"] == ["matmul", "unknown (uncosted)"]
    assert [series["y"] for series in chart["data"]] == [[pytest.approx(100), None]] * 3


def test_a_history_has_each_change_and_cause_on_a_dark_narrow_screen(opened, drifted, tmp_path):
    unknown = dict.fromkeys(KEYS) | {"analysis": 2, "level": "stream", "transient_bytes": 8}
    old, new = (unknown | {"dispatches": n, "simulated_latency_ms": n / 10} for n in (5, 7))
    found = [finding_text(drifted.diagnosis.findings[0], 4)] * 5
    subject = "<b>Bump</b> the compiler to the release that has no aggressive fusion any more"
    steps = [
        HistoryStep(f"{at}" * 40, "2026-01-02", subject, "net", "npu", *sides, found, [])
        for at, sides in enumerate([(None, old), (old, None), (old, new)])
    ]
    # What is unknown leaves a gap, and what never varies has no line.
    assert [line["y"] for line in history_chart(steps)["data"]] == [[5, None, 7], [0.5, None, 0.7]]
    (tmp_path / "history.html").write_text(history_html(steps), encoding="utf-8")
    page = opened(tmp_path / "history.html", color_scheme="dark", width=NARROW)
    page.locator("[data-drawn]").wait_for()
    assert page.locator(".point").count() == 4
    newest = page.locator(".commit").first
    assert newest.locator("h3").inner_text() == f"{subject} 22222222 2026-01-02"
    assert newest.locator("dd").all_inner_texts() == ["5 → 7", "8 B", "0.7 ms (+40%)"]
    assert newest.locator("dd.worse").count() == 2
    newest.get_by_text("More findings (2)").click()
    assert newest.locator(".cause:visible").count() == 5
    assert page.evaluate(WIDEST) <= NARROW

    page.locator(".modebar-btn").first.press("Tab")
    ring = page.locator(".modebar-btn:focus").evaluate("e => getComputedStyle(e).outlineColor")
    assert min(map(int, re.findall(r"\d+", ring))) > 128


def test_traces_keep_their_names_on_a_narrow_screen(opened, outcome_of, mlp, tmp_path):
    data = outcome_of(mlp(), config='traces.board = "trace.json"').load().measured["board"]
    (tmp_path / "traces.html").write_text(chart_html({"eager": data, "compiled": data}), "utf-8")
    page = opened(tmp_path / "traces.html", width=NARROW)
    page.locator("[data-drawn]").wait_for()
    assert page.evaluate(WIDEST) <= NARROW
    assert page.locator("td:first-child").all_inner_texts() == ["eager", "compiled"]
    header = "e => getComputedStyle(e, '::before').content"
    assert page.get_by_role("cell", name="1 ms").first.evaluate(header) == '"latency"'
    assert page.locator(".ytick tspan:first-child").all_text_contents() == ["eager", "compiled"]


def bands_of(chart):
    names, link = chart["data"][0]["node"]["label"], chart["data"][0]["link"]
    bands = zip(link["source"], link["target"], link["value"], strict=True)
    return {(names[start], names[end]): size for start, end, size in bands}


@pytest.mark.parametrize(("by_flops", "each"), [(False, 1), (True, 65_536)])
def test_the_sankey_splits_a_kind_by_placement(manifest, by_flops, each):
    assert bands_of(sankey(manifest, "npu", by_flops=by_flops)) == {
        ("linalg.matmul", "matmul"): 4 * each,
        ("matmul", "NPU"): 3 * each,
        ("matmul", "host"): each,
    }


@pytest.mark.parametrize("by_flops", [False, True])
def test_what_flows_into_a_kind_flows_out_of_it(repository, by_flops):
    manifest = manifest_of(Model(settings_for(repository / "sample_models" / "tiny_decoder")))
    into, out = Counter(), Counter()
    for (start, end), size in bands_of(sankey(manifest, "default", by_flops=by_flops)).items():
        out[start] += size
        into[end] += size
    kinds = into.keys() & out.keys()
    assert {"matmul", "rms_norm"} <= kinds
    assert {kind: into[kind] for kind in kinds} == {kind: out[kind] for kind in kinds}
