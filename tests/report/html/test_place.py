"""The reader's place after Back, Tab and a reload, in Chromium and in Firefox."""

import itertools
import shutil
from dataclasses import replace

import pytest

from pytest_npucov.report.html.page import run_html
from pytest_npucov.report.outcome import Run

VIEW = ".view:not([hidden])"
KERNELS = f'{VIEW} [data-part="kernels"]'
PATIENCE_S = 180
VISITS = itertools.count()
SETTLED = "!!document.querySelector('[data-settled]')"  # the page shows what the address names
FOCUS_SHOWS = """(() => {
  const focused = document.activeElement, box = focused.getBoundingClientRect();
  const bar = document.getElementById("views"), under = bar.getBoundingClientRect();
  const top = focused.closest(".view") && under.top <= 0 ? under.bottom : 0;
  const right = focused.matches("tr") ? box.left : box.right;
  return box.top >= top - 1 && box.bottom <= innerHeight + 1 && box.left >= 0 && right <= innerWidth;
})()"""


class Reader:
    """What the tests do in either browser. Each step waits until the page has followed it."""

    def open(self, address="", width=1280):
        """Another query makes it a new page, which knows nothing of the last test's."""
        query = f"?{next(VISITS)}"
        self.visit(self.url + query + address, width)
        self.wait(f"location.search === {query!r} && {SETTLED}")

    def reload(self):
        self.refresh()
        self.wait(SETTLED)

    def back(self):
        left = self.run("location.href")
        self.go_back()
        self.wait(f"location.href !== {left!r} && {SETTLED}")

    def of(self, selector, expression):
        return self.run(f"document.querySelector({selector!r}).{expression}")

    def box(self, selector):
        return self.of(selector, "getBoundingClientRect().toJSON()")

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(e => e.innerText)")

    def press(self, key):
        self.send(key)
        self.wait(SETTLED)

    def enter(self, selector):
        self.of(selector, "focus()")
        self.press("Enter")

    def click(self, selector):
        """A driver's own click would scroll first."""
        box = self.box(selector)
        self.click_at(int(box["left"]) + 8, int(box["top"] + box["height"] / 2))
        self.wait(SETTLED)

    def has_focus(self, selector):
        return self.run(f"document.activeElement.matches({selector!r}) && {FOCUS_SHOWS}")


class Chromium(Reader):
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.run, self.refresh, self.go_back = page.evaluate, page.reload, page.go_back
        self.send, self.click_at = page.keyboard.press, page.mouse.click

    def visit(self, url, width):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(url)

    def wait(self, condition):
        self.page.wait_for_function(f"() => {condition}", timeout=PATIENCE_S * 1000)


class Firefox(Reader):
    def __init__(self, client, url):
        self.client, self.url = client, url
        self.refresh, self.go_back = client.refresh, client.go_back

    def run(self, expression):
        return self.client.execute_script(f"return {expression}")

    def visit(self, url, width):
        self.client.set_window_rect(width=width, height=800)  # it is never narrower than 500
        self.client.navigate(url)

    def wait(self, condition):
        from marionette_driver import Wait

        Wait(self.client, PATIENCE_S, interval=0.02).until(lambda _: self.run(condition))

    def send(self, keys):
        from marionette_driver.keys import Keys

        names = [name.replace("Arrow", "ARROW_").upper() for name in keys.split("+")]
        sequence = self.client.actions.sequence("key", "keyboard")
        for name in names:
            sequence.key_down(getattr(Keys, name))
        for name in reversed(names):
            sequence.key_up(getattr(Keys, name))
        sequence.perform()

    def click_at(self, x, y):
        mouse = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).click().perform()


@pytest.fixture(scope="module")
def failing(outcome_of, mlp, drifted):
    """Four models fail. `deep` has 120 layers and two targets."""
    targets = 'targets = ["npu.toml", "default"]'
    deep = outcome_of(mlp(120, other={60: "f32"}), mlp(120), "deep", targets)
    return Run([deep, *(replace(drifted, name=name) for name in ("second", "third", "fourth"))])


@pytest.fixture(scope="module")
def url(failing, html_without_charts, tmp_path_factory):
    path = tmp_path_factory.mktemp("place") / "report.html"
    path.write_text(html_without_charts(failing), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def in_chromium(browser, url):
    with browser.new_context(offline=True) as context:
        yield Chromium(context.new_page(), url)


@pytest.fixture(scope="module")
def in_firefox(url, tmp_path_factory):
    """Playwright drives only its own build of Firefox, and Marionette any."""
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no firefox on PATH")
    folder = tmp_path_factory.mktemp("firefox")
    places = {"workspace": str(folder), "gecko_log": str(folder / "gecko.log")}
    client = marionette.Marionette(bin=program, headless=True, port=0, **places)
    client.start_session()
    yield Firefox(client, url)
    client.quit(in_app=False)
    client.cleanup()


@pytest.fixture(params=["in_chromium", "in_firefox"])
def reader(request):
    return request.getfixturevalue(request.param)


def test_back_returns_to_the_row_and_then_to_the_finding(reader):
    reader.open()
    fourth = ".story:nth-of-type(4)"
    reader.enter(f"{fourth} > summary")
    reader.of(f"{fourth} .cause a", "focus()")
    at_link = reader.box(f"{fourth} .cause a")
    reader.press("Enter")
    assert reader.has_focus(".chosen")
    assert reader.of("#chooser", "value") == "fourth on npu"
    at_row = reader.box(f"{VIEW} .chosen")

    reader.click('[data-jump="kernels"]')
    assert reader.has_focus(f"{KERNELS} h2")
    reader.back()
    assert reader.box(f"{VIEW} .chosen") == pytest.approx(at_row, abs=1)
    assert reader.has_focus('[data-jump="kernels"]')

    reader.reload()  # the fourth story is closed in a new page
    reader.back()
    assert reader.has_focus(f"{fourth} .cause a")
    assert reader.box(f"{fourth} .cause a") == pytest.approx(at_link, abs=1)


@pytest.mark.parametrize("width", [1280, 390])
def test_tab_moves_nothing_within_the_bar_and_hides_nothing_under_it(reader, width):
    reader.open("#model=deep&part=kernels", width)
    scroll = reader.run("scrollY")
    reader.of("#chooser", "focus()")
    for _ in reader.texts("[data-jump]:not([hidden])"):
        reader.press("Tab")
        assert reader.has_focus("[data-jump]")
        assert reader.run("scrollY") == scroll > 0
    reader.press("Tab")
    assert reader.has_focus(f"{VIEW} *")

    # The control before this one is inside the window, but under the bar.
    branch = f'{VIEW} [title="layers.30"] .branch'
    reader.of(branch, "focus()")
    reader.run(f"scrollBy(0, {reader.box(branch)['top'] - reader.box('nav')['bottom'] - 6})")
    reader.press("Shift+Tab")
    assert reader.has_focus('tr:has([title="layers.29"]) a')


def test_open_branches_outlast_a_reload_and_a_visit_elsewhere(reader):
    reader.open("#model=deep&part=layers&layer=layers.60.proj")
    reader.enter('[title="layers.3"] .branch')
    reader.enter('[title="layers.90"] .branch')
    address = reader.run("location.hash")
    assert address == "#model=deep&target=npu&part=layers&open=layers.90"
    reader.run("scrollBy(0, 70)")

    def place():
        assert reader.has_focus('[title="layers.90"] .branch')
        return reader.texts(f"{VIEW} .tree td:first-child"), round(reader.box(".chosen")["top"])

    before = place()
    reader.reload()
    assert place() == before
    reader.visit("about:blank", 1280)
    reader.back()
    assert place() == before

    reader.open(address)  # as a link, it opens that one layer
    assert reader.has_focus('.chosen:has([title="layers.90"])')
    assert reader.texts(".chosen + tr .leaf") == ["proj"]


def test_show_more_goes_to_the_first_new_row_and_outlasts_a_reload(reader):
    reader.open("#model=deep&part=kernels")
    reader.enter(f"{KERNELS} .further")
    assert reader.has_focus(f"{KERNELS} tbody tr:nth-child(26)")
    scroll = reader.run("scrollY")
    reader.reload()
    assert (len(reader.texts(f"{KERNELS} tbody tr")), reader.run("scrollY")) == (100, scroll)
    assert reader.has_focus(f"{KERNELS} tbody tr:nth-child(26)")


def test_on_a_narrow_screen_both_sides_open_in_view_and_are_labelled(reader):
    reader.open("#model=second&part=layers", 390)
    badge = f"{VIEW} button.badge"
    reader.of(badge, "scrollIntoView({block: 'end'})")
    reader.of(f"{VIEW} .scroll:has(.tree)", "scrollTo(1000, 0)")
    reader.enter(badge)
    assert reader.has_focus(badge)
    assert reader.texts(".side-title") == ["Old, at global-opt", "New, at global-opt"]
    assert reader.texts(".sides .how") == ["on the NPU", "on the host"]
    box, (width, height) = reader.box(".sides"), reader.run("[innerWidth, innerHeight]")
    assert 0 <= box["left"] < box["right"] <= width
    assert box["bottom"] <= height + 1


def test_another_view_opens_at_the_same_part_without_the_search(reader):
    reader.open("#model=deep&part=kernels&layer=layers.99&search=layers.99&sort=line")
    reader.of("#chooser", "focus()")
    for view, count in (("deep on default", "1 kernel"), ("second on npu", "4 kernels")):
        reader.press("ArrowDown")
        assert reader.has_focus("#chooser")
        assert reader.texts(f"#chooser :checked, {KERNELS} .count") == [view, count]
        assert reader.of(f"{KERNELS} input", "value") == ""
        assert 0 <= reader.box(KERNELS)["top"] - reader.box("nav")["bottom"] < 10

    reader.of(f'{VIEW} [data-part="roofline"]', "scrollIntoView()")  # the address says kernels
    reader.press("ArrowDown")
    assert reader.run("location.hash") == "#model=third&target=npu&part=roofline&sort=line"


def test_a_link_to_a_layer_that_is_gone_says_so(in_chromium):
    reader = in_chromium
    reader.open("#model=second&part=layers&layer=layers.{7..9}.proj")
    assert reader.texts("#stray") == ["second has no layer layers.{7..9}.proj."]
    assert reader.has_focus('[data-part="layers"] h2')
    assert 0 < reader.box("#stray")["top"] < 100
    reader.enter(f'{VIEW} [title="layers.1"] .branch')
    assert reader.of("#stray", "hidden")


def test_firefox_searches_and_draws(in_firefox, drifted, tmp_path):
    reader, path = in_firefox, tmp_path / "report.html"
    pytest.importorskip("plotly")
    path.write_text(run_html(Run([drifted])), encoding="utf-8")
    reader.visit(path.as_uri(), 600)
    reader.wait(SETTLED)
    reader.client.find_element("css selector", "input").send_keys("layers.{0,3}.proj")
    assert reader.texts(".count") == ["2 kernels"]
    reader.enter('[data-jump="timeline"]')
    reader.wait("!!document.querySelector('[data-chart=timeline][data-drawn]')")
    assert reader.of('[data-chart="timeline"] .xtitle', "textContent") == "simulated ms"
