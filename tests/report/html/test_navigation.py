"""The address, the keyboard and narrow screens."""

import re
from dataclasses import replace
from itertools import combinations

import pytest

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.report.history import HistoryStep
from pytest_npucov.report.html.history_chart import history_chart, history_html
from pytest_npucov.report.html.trace_chart import chart_html
from pytest_npucov.report.outcome import Outcome
from pytest_npucov.report.overview import finding_text
from pytest_npucov.report.totals import KEYS

VIEW = ".view:not([hidden])"
KERNELS = f'{VIEW} [data-part="kernels"]'
NARROW = 390
WIDEST = """Math.max(...[...document.querySelectorAll("main *:not(svg *)")]
    .map(element => element.getBoundingClientRect().right))"""


@pytest.fixture
def models(drifted):
    return [replace(drifted, name="first"), replace(drifted, name="a b&c")]


def test_the_address_holds_the_view_and_the_filters_by_name(opened, models):
    page = opened(models)
    page.select_option("#chooser", "a b&c on npu")
    page.click(f'{VIEW} .tree tr:has([title="layers"]) a')
    page.fill(f"{KERNELS} input", "bf16")
    page.select_option(f"{KERNELS} select", "NPU")
    page.click(f"{KERNELS} th:has-text('line') button")
    address = page.evaluate("location.hash")
    assert address == (
        "#model=a+b%26c&target=npu&part=kernels&layer=layers&search=bf16&place=NPU&sort=-line"
    )

    later = opened(models[::-1], address)  # the next run has its models in another order
    later.locator(f"{KERNELS} .scope", has_text="in layers").wait_for()
    assert later.inner_text("#chooser option:checked") == "a b&c on npu"
    layers = later.locator(f"{KERNELS} td:nth-child(2)").all_inner_texts()
    assert layers == ["layers.3.proj", "layers.1.proj", "layers.0.proj"]

    later.evaluate("location.hash = 'model=gone'")
    later.get_by_text("This report has no view of gone.").wait_for()


def test_the_keyboard_goes_from_a_finding_to_its_layer_and_back(opened, models):
    page = opened(models)
    link = page.locator(".cause a").last
    link.press("Enter")
    page.locator(f'{VIEW} .chosen:focus [title="layers.2.proj"]').wait_for()
    page.reload(wait_until="domcontentloaded")
    page.locator(f'{VIEW} .chosen:focus [title="layers.2.proj"]').wait_for()
    assert page.inner_text("#chooser option:checked") == "a b&c on npu"
    page.go_back()
    link.and_(page.locator(":focus")).wait_for()
    assert 0 < link.bounding_box()["y"] < 800
    page.keyboard.press("Tab")  # the changed figures
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "pytest --store"


# Slanted labels have boxes that overlap although their letters do not.
LABELS = """chart => [...chart.querySelectorAll("text")]
    .filter(text => text.textContent && !/rotate\\(-40/.test(text.getAttribute("transform")))
    .map(text => ({ text: text.textContent, ...text.getBoundingClientRect().toJSON() }))"""


def test_on_a_narrow_screen_nothing_covers_a_label_or_a_heading(opened, chart, repository):
    manifest = manifest_of(Model(settings_for(repository / "sample_models" / "tiny_decoder")))
    for width in (600, 390):
        outcome = Outcome("decoder", "analysed", lambda: manifest)
        page = opened([outcome], width=width, draws=True)
        page.locator(".tree td").first.wait_for()
        height = page.evaluate("document.documentElement.scrollHeight")
        for name in ("pareto", "sankey", "roofline", "groups", "timeline"):
            labels = chart(page, name).evaluate(LABELS)
            assert len(labels) > 5
            assert [
                (a["text"], b["text"])
                for a, b in combinations(labels, 2)
                if min(a["right"], b["right"]) - max(a["left"], b["left"]) > 1
                and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 2
            ] == []
        # A place is kept in pixels, so drawing must not move anything.
        assert page.evaluate("document.documentElement.scrollHeight") == height
        page.click('[data-jump="layers"]')
        heading, bar = page.locator("h2:focus"), page.locator("nav").bounding_box()
        assert heading.inner_text() == "Layers"
        assert 0 <= heading.bounding_box()["y"] - bar["y"] - bar["height"] < 40
        assert page.evaluate("document.documentElement.scrollWidth") == width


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
