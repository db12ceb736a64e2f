"""The address, the keyboard and narrow screens."""

from dataclasses import replace
from itertools import combinations

import pytest

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.report.outcome import Outcome

VIEW = ".view:not([hidden])"
KERNELS = f'{VIEW} [data-part="kernels"]'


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
        page = opened([outcome], width=width)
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
