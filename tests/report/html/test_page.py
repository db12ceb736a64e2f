import copy
import json
import re
import sys
from dataclasses import replace

import pytest

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.report.html.page import run_html
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.support.errors import NpucovError

CHARTS = ("pareto", "sankey", "roofline", "groups", "timeline")
VIEW = ".view:not([hidden])"


def cells(page, selector):
    rows = page.locator(f"{VIEW} {selector} tbody tr")
    rows.first.wait_for()
    return [[cell.strip() for cell in row.split("\t")] for row in rows.all_inner_texts()]


def test_without_plotly_the_error_names_the_extra(drifted, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    with pytest.raises(NpucovError, match=r"needs Plotly(.|\n)*pytest-npucov\[html\]"):
        run_html(Run([drifted]))


def test_the_verdict_and_the_finding_need_no_script(opened, drifted):
    page = opened([drifted], has_script=False)
    assert page.locator("h1").inner_text() == "npucov failed"
    story = page.locator(".story")
    for words in ("fell from 100.0% to 75.0%", "layers.2.proj", "on the host", "pytest --store"):
        assert words in story.inner_text()
    assert story.bounding_box()["y"] < page.locator(".tiles").bounding_box()["y"]


def test_red_is_worse_and_green_is_better(opened, drifted, outcome_of, mlp):
    mended = outcome_of(mlp(4), before=mlp(4, other={2: "f32"}), name="mended")
    page = opened([drifted, mended], has_script=False)

    def hue(selector, style):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
        red, green, _ = map(int, re.findall(r"\d+", colour))
        return "red" if red > green + 8 else "green" if green > red + 8 else "grey"

    assert page.locator(".cause:first-of-type .badge").all_inner_texts() == ["worse", "better"]
    lines = [f".{way} .change.{sign}" for way in ("worse", "better") for sign in ("came", "went")]
    assert [hue(line, "backgroundColor") for line in lines] == ["red", "grey", "grey", "green"]
    assert (hue(".cost .came", "color"), hue(".cost .went", "color")) == ("red", "green")


def test_a_findings_ir_keeps_its_lines_and_what_is_cut_short_opens(opened, drifted):
    diagnosis = copy.deepcopy(drifted.diagnosis)
    finding = diagnosis.findings[0]
    finding.ir = ["7: %0 = linalg.generic {", "8:   linalg.yield %in : tensor<8xf32>"]
    finding.details = [f"detail {n}" for n in range(20)]
    finding.dispatch_names = [f"main_dispatch_{n}" for n in range(9)]
    page = opened([replace(drifted, diagnosis=diagnosis)], has_script=False)
    assert page.inner_text(".ir").splitlines() == finding.ir
    assert "detail 19" not in page.inner_text(".cause")
    for fold in page.locator(".names summary").all():
        fold.click()
    assert "detail 19" in page.inner_text(".cause")
    assert re.findall(r"main_dispatch_\d", page.inner_text(".cause")) == finding.dispatch_names


def test_a_real_model_draws_every_chart_when_it_is_scrolled_to_in_the_colour_scheme(
    opened, chart, repository
):
    manifest = manifest_of(Model(settings_for(repository / "sample_models" / "tiny_decoder")))
    page = opened([Outcome("decoder", "analysed", lambda: manifest)], draws=True)
    chart(page, "pareto")
    assert page.locator('[data-chart="timeline"] svg').count() == 0
    for name in CHARTS:
        assert chart(page, name).locator(".point, .sankey-link").count() > 3
    assert "torch.aten.linear" in chart(page, "sankey").locator(".node-label").all_text_contents()
    page.select_option("[data-widths]", "flops")
    page.locator(".node-label", has_text="embedding").first.wait_for(state="detached")
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    truth = json.loads((repository / "sample_models/tiny_decoder/truth.json").read_text())
    counted = page.inner_text('[data-part="dispatches"] .count')
    assert counted.startswith(f"{truth['dispatches']} dispatches")
    transient = f"{truth['transient_bytes'] / 1000:.3g} kB"
    assert cells(page, '[data-part="memory"]')[0][:2] == ["Transient", transient]
    assert "fusion is the compiler's" in page.inner_text(".basis")

    colours = """() => [document.querySelector(".xtick text").style.fill, getComputedStyle(document.body).color]"""
    tick, light = page.evaluate(colours)
    assert tick == light
    page.emulate_media(color_scheme="dark")
    page.locator(f'[data-chart="pareto"] .xtick text:not([style*="{light}"])').first.wait_for()
    tick, dark = page.evaluate(colours)
    assert tick == dark != light


def test_the_kernel_table_searches_filters_and_sorts(opened, drifted):
    page = opened([drifted])
    assert cells(page, ".kernels")[0][1:3] == ["layers.2.proj", "host"]  # the slowest
    page.click("th:has-text('layer') button")
    assert [row[1] for row in cells(page, ".kernels")] == [f"layers.{n}.proj" for n in range(4)]
    page.fill("input", "MATMUL layers.3")
    assert [row[1] for row in cells(page, ".kernels")] == ["layers.3.proj"]
    page.select_option(".controls select", "host")
    assert page.inner_text(".count") == "0 kernels"


def test_the_tree_opens_at_what_changed_and_leads_to_a_layers_kernels(opened, outcome_of, mlp):
    page = opened([outcome_of(mlp(30, other={2: "f32"}), before=mlp(30))])
    rows = cells(page, ".tree")
    assert rows[0][1:5] == ["30", "1", "254 kB", "1.97 MFLOP"]  # 31 x 8,192; 30 x 65,536
    assert [row[0].split()[0] for row in rows if "changed" in row[0]] == ["proj"]
    assert len(cells(page, ".kernels")) == 25
    page.click(".further")
    assert len(cells(page, ".kernels")) == 30
    page.click('.tree tr:has([title="layers.1"]) .branch')
    assert len(cells(page, ".tree")) == len(rows) + 1
    page.click('.tree tr:has([title="layers.1"]) a')
    page.locator(".scope").wait_for()
    assert [row[1] for row in cells(page, ".kernels")] == ["layers.1.proj"]  # not layers.10

    def found(search):
        page.fill("input", search)
        return sorted(int(row[1].split(".")[1]) for row in cells(page, ".kernels"))

    page.click(".scope")
    page.locator(".scope").wait_for(state="hidden")
    assert found("layers.1") == [1]
    assert found("layers.{0,9..11}.proj") == [0, 9, 10, 11]
    assert found("layers.{1..3}.proj f32, layers.20") == [2, 20]


def test_a_changed_layer_has_its_kernels_side_by_side_and_a_closed_branch_its_cost(
    opened, drifted, outcome_of, mlp
):
    page = opened([drifted])
    page.click(".cause a")
    sides = page.locator(".sides")
    assert sides.locator(".old .change > mark").inner_text() == "1 x matmul bf16 8x64x64"
    assert re.fullmatch(
        r"1 x matmul .*f32.* 8x64x64", sides.locator(".new .change > mark").inner_text()
    )
    assert page.locator(".below").count() == 0
    page.click('[title="layers"] .branch')
    told = re.fullmatch(r"1 layer changed below: \+(.*) ms simulated", page.inner_text(".below"))
    was, now = (
        outcome.load().targets["npu"].kernel_cycles[2] for outcome in (outcome_of(mlp(4)), drifted)
    )
    assert float(told[1]) == pytest.approx((now - was) / 500e3, rel=0.01)


LOOP = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %looped = scf.for %i = %c0 to %c5 step %c1 iter_args(%a = $X) -> ($T) {
    %b = linalg.exp ins(%a : $T) outs(%e0 : $T) -> $T
    %c = "acme.magic"(%b) : ($T) -> $T
    scf.yield %c : $T
  }"""


def test_every_count_has_the_trips_of_a_loop(opened, outcome_of, mlp):
    page = opened([outcome_of(mlp(other={0: "f32"}, tail=LOOP))])
    assert cells(page, ".tree")[0][1:3] == ["12", "11"]
    assert page.inner_text(".count") == "12 kernels in 4 rows"
    assert "11\nof 12" in page.inner_text(".tiles")
    assert cells(page, '[data-part="uncosted"]')[0][2] == "5"
    assert {row[0]: row[1:3] for row in cells(page, ".by-kind")} == {
        "matmul": ["1", "65.5 kFLOP"],
        "elementwise": ["5", "2.56 kFLOP"],  # 5 x 8 x 64
        "unknown": ["5", "unknown"],
        "all kinds": ["11", ">68.1 kFLOP"],
    }


def test_a_zoo_lists_every_model_and_draws_only_the_chosen(opened, chart, drifted, unread):
    passed = [replace(drifted, name=f"m{n}", verdict="passed", diagnosis=None) for n in range(98)]
    page = opened([*passed, unread, drifted])
    assert page.inner_text(".verdict p") == "100 models: 2 failed, 98 passed"
    assert "Make the dumps first." in page.locator(".story").first.inner_text()
    assert page.locator("#summary td:first-child").all_inner_texts()[:3] == ["lost", "net", "m0"]
    chart(page, "pareto")
    page.click("#summary a:text-is('m97')")
    chart(page, "pareto")
    assert page.inner_text("#chooser option:checked") == "m97 on npu"
    assert page.locator(".view[hidden] svg").count() == 0


def test_each_target_has_its_own_view(opened, outcome_of, mlp):
    page = opened([outcome_of(mlp(dtype="f32"), config='targets = ["npu.toml", "default"]')])
    assert page.locator(f"{VIEW} .tiles b").first.inner_text() == "0.0%"
    assert "No kernel with FLOPs" in page.inner_text(f'{VIEW} [data-part="roofline"]')
    page.select_option("#chooser", "net on default")
    page.locator(f'{VIEW} [data-chart="roofline"]').wait_for()
    assert page.locator(f"{VIEW} .tiles b").first.inner_text() == "100.0%"


def test_uncosted_work_is_said_wherever_it_is_left_out(opened, uncosted):
    page = opened([uncosted])
    for part in ("pareto", "layers", "roofline", "gemm", "timeline"):
        text = page.inner_text(f'[data-part="{part}"] p')
        assert "Leaves out 1 uncosted kernel." in text
        assert part in ("pareto", "layers", "gemm") or "Simulated" in page.inner_text(
            f'[data-part="{part}"] h2'
        )
    assert cells(page, '[data-part="uncosted"]')[0][0] == "acme.magic"
    assert cells(page, ".kernels")[0][5:7] == ["unknown", "unknown"]
    assert cells(page, ".tree")[0][4] == ">131 kFLOP"


def test_a_model_of_only_uncosted_work_shows_no_zero(opened, outcome_of, mlp):
    page = opened([outcome_of(mlp(0, tail='  %y = "acme.magic"($X) : ($T) -> $T'))])
    tiles = page.locator(".tiles b").all_inner_texts()
    assert [*tiles[:2], tiles[4]] == ["unknown"] * 3
    assert cells(page, ".tree")[0][4:6] == ["unknown", "unknown"]
    assert page.locator('[data-chart="timeline"]').count() == 0


def test_measured_time_stands_beside_simulated_time(opened, chart, outcome_of, mlp):
    outcome = outcome_of(mlp(), config='traces.board = "trace.json"')
    page, simulated = (
        opened([outcome]),
        outcome.load().profile.cycles_by_group["gemm"] / 500e3,
    )
    groups = {row[0]: row[1:] for row in cells(page, ".by-group")}
    assert [groups[name][1] for name in ("gemm", "activation", "total")] == ["0.7", "0.2", "0.9"]
    assert groups["activation"] == ["-", "0.2", ""]
    shape, rest = cells(page, ".by-shape")
    assert (shape[0], shape[2], rest[:3]) == ("8x64x64", "0.6", ["(not recorded)", "-", "0.1"])
    assert float(shape[1]) == pytest.approx(simulated, rel=0.01)
    assert shape[3] == f"{simulated / 0.6 - 1:+.1%}"
    assert "the time in no op is 0.1 ms" in page.inner_text('[data-part="measured"]')
    ticks = chart(page, "groups").evaluate("chart => chart.layout.yaxis.ticktext")
    assert ticks == ["npu<br>simulated", "board<br>ONNX Runtime, by self time"]


@pytest.mark.parametrize(("width", "is_told"), [(64, False), (32, True)])
def test_a_trace_of_other_shapes_is_pointed_out(outcome_of, mlp, width, is_told):
    pytest.importorskip("plotly")
    outcome = outcome_of(mlp(width=width), config='traces.board = "trace.json"')
    assert ("may be of another model" in run_html(Run([outcome]))) == is_told
