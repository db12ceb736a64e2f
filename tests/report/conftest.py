import functools
import json
import shutil

import pytest

from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.project.config import read_config
from pytest_npucov.report.html import embedding
from pytest_npucov.report.html.page import run_html
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.totals import totals_of

# 2 x 16 x 16 cells at 500 MHz are 512 GOPS, and 8 bytes a cycle are 4 GB/s.
TARGET = """
[[kernel]]
kind = "matmul"
dtypes = ["bf16"]
[matrix]
count = 2
rows = 16
cols = 16
[matrix.rate]
bf16 = 1
[memory]
dram_bytes_per_cycle = 8
[power.only]
mhz = 500
watts = 1
"""
NO_PLOTLY = """Plotly = {
  newPlot: (chart, data, layout) => Object.assign(chart, { innerHTML: "<svg></svg>", layout }),
  purge: (chart) => chart.replaceChildren(),
};"""


def onnx_runtime_trace():
    """One run of 1,000 us: 600 in a MatMul of 8x64x64, 100 in one without shapes, 200 in a Relu."""
    shapes = {
        "input_type_shape": [{"float": [8, 64]}, {"float": [64, 64]}],
        "output_type_shape": [{"float": [8, 64]}],
    }
    nodes = [("MatMul", 10, 600, shapes), ("MatMul", 620, 100, {}), ("Relu", 730, 200, {})]
    span = {"ph": "X", "pid": 1, "tid": 1}
    events = [
        span
        | {"cat": "Node", "name": f"n{ts}_kernel_time", "ts": ts, "dur": dur}
        | {"args": {"op_name": op, "provider": "CPUExecutionProvider", **more}}
        for op, ts, dur, more in nodes
    ]
    return [*events, span | {"cat": "Session", "name": "model_run", "ts": 0, "dur": 1000}]


@pytest.fixture(scope="session")
def outcome_of(tmp_path_factory):
    """The outcome of a dump, as compared with the dump `before` if there is one."""

    def analysed(text, name, config):
        folder = tmp_path_factory.mktemp("model")
        (folder / "npu.toml").write_text(TARGET)
        (folder / "trace.json").write_text(json.dumps(onnx_runtime_trace()))
        (folder / "module.4.global-optimization.mlir").write_text(text)
        (folder / "npucov.toml").write_text(
            f'target = "npu.toml"\n[models.{name}]\npath = "."\n{config}'
        )
        settings = read_config(folder / "npucov.toml").models[name]
        return manifest_of(Model(settings)), settings.policy

    def make(text, before=None, name="net", config=""):
        manifest, policy = analysed(text, name, config)
        if before is None:
            return Outcome(name, "passed", lambda: manifest)
        stored = baselines_of(analysed(before, name, config)[0], policy)
        diagnosis = diagnose(stored, baselines_of(manifest, policy), policy, manifest)
        verdict = "failed" if diagnosis.failed else "passed"
        return Outcome(
            name,
            verdict,
            lambda: manifest,
            diagnosis,
            update_command="pytest --store",
            before=totals_of(stored),
        )

    return make


@pytest.fixture(scope="session")
def drifted(outcome_of, mlp):
    """Of four layers of 65,536 FLOPs, the third has gone to the host."""
    return outcome_of(mlp(4, other={2: "f32"}), before=mlp(4))


@pytest.fixture(scope="session")
def uncosted(outcome_of, mlp):
    return outcome_of(mlp(tail='  %y = "acme.magic"($X) : ($T) -> $T'), name="odd")


@pytest.fixture(scope="session")
def unread():
    problem = "build/lost: is not there\n  Make the dumps first."
    return Outcome("lost", "failed", lambda: None, problems=[problem])


@pytest.fixture(scope="session")
def github():
    """Markdown as the tree that GitHub's own parser makes of it, raw HTML included."""
    from html.parser import HTMLParser
    from xml.etree.ElementTree import TreeBuilder

    cmarkgfm = pytest.importorskip("cmarkgfm")

    def parse(text):
        builder, parser = TreeBuilder(), HTMLParser()
        parser.handle_starttag = lambda tag, attributes: builder.start(tag, dict(attributes))
        parser.handle_endtag, parser.handle_data = builder.end, builder.data
        unsafe = cmarkgfm.Options.CMARK_OPT_UNSAFE
        extensions = ["table", "autolink", "strikethrough"]
        parser.feed(
            f"<div>{cmarkgfm.markdown_to_html_with_extensions(text, unsafe, extensions)}</div>"
        )
        return builder.close()

    return parse


# Not for the session: a thread can have only one Playwright at a time.
@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("plotly")
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        # A test runs little of Plotly, so compiling all of it ahead does not pay.
        flags = ["--disable-gpu", "--js-flags=--max-lazy"]
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="session")
def html_without_charts():
    """A run's page with a Plotly that only notes its calls. Compiling the real one is most of a load."""

    def html(run):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(embedding, "_plotly", lambda: NO_PLOTLY)
            return run_html(run)

    return html


@pytest.fixture(scope="module")
def tab(browser):
    """Gives a tab, and the list of its faults. A new one costs a second, so the tests share them."""

    @functools.cache
    def tab_(has_script):
        allowed = ["clipboard-read", "clipboard-write"]
        options = {"offline": True, "java_script_enabled": has_script, "permissions": allowed}
        page, faults = browser.new_context(**options).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))

        def note(request):
            is_page = request.is_navigation_request() and request.url.startswith("file:")
            if not (is_page or request.url.startswith("blob:")):
                faults.append(request.url)

        page.on("request", note)
        page.set_default_timeout(180_000)  # on a busy machine, compiling Plotly can take a minute
        return page, faults

    return tab_


@pytest.fixture
def opened(tab, tmp_path, html_without_charts):
    """Opens a file or some outcomes. Any request, dialog or error in the page fails the test.

    The charts of outcomes are really drawn only with `draws`.
    """
    found = []

    def open_(what, address="", width=1280, color_scheme="light", has_script=True, draws=False):
        path = what
        if isinstance(what, list):
            path = tmp_path / f"report{len(found)}.html"
            html = run_html if draws else html_without_charts
            path.write_text(html(Run(what)), encoding="utf-8")
        page, faults = tab(has_script)
        found.append(faults)
        if page.locator("[data-drawn]").count():
            page.goto("about:blank")  # or the last test's charts would be drawn again
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=color_scheme)
        page.goto(path.as_uri() + address, wait_until="domcontentloaded")
        return page

    yield open_
    faults = [fault for own in found for fault in own]
    for own in found:
        own.clear()
    assert faults == []


@pytest.fixture(scope="session")
def chart():
    """Scrolls to a chart of the chosen view, and waits until it is drawn."""

    def find(page, name):
        element = page.locator(f'.view:not([hidden]) [data-chart="{name}"]')
        element.scroll_into_view_if_needed()
        element.and_(page.locator("[data-drawn]")).wait_for()
        return element

    return find
