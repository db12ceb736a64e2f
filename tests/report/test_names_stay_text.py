"""One failing pytest run over a dump with awkward layer and op names, read in every format."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

NAMES = [
    "<script>alert(1)</script>",
    "</script><!--",
    "<a href='#top'>link</a>",
    "a|b",
    "=cmd()",
    "\x1b[31mred",
    "%{x}$y$",
    "`@someone",
]
SHOWN = [name.replace("\x1b", "\\x1b") for name in NAMES]
MARKUP = 'a:not(.modebar-btn, [href^="#model="]), b:not(.tiles b), script, img, iframe'
OTHER_HOVER_BOX = """([chart, last]) => {
  const text = chart.querySelector(".hovertext")?.textContent;
  return text !== last && text;
}"""


def dump(dtype, with_ops):
    x = f"tensor<8x8x{dtype}>"
    lines = [f"func.func @main(%x0: {x}) -> {x} {{"]
    for n, name in enumerate(name.replace("\x1b", "\\1B") for name in NAMES):
        lines += [
            f'%w{n} = flow.tensor.constant #flow.parameter.named<"model"::"{name}.weight"> : {x}',
            f"%x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {x}, {x}) outs(%x0 : {x}) -> {x}",
            f'%y{n} = "{name}.op"(%x{n + 1}) : ({x}) -> {x}' * with_ops,
        ]
    return "\n".join([*lines, f"return %x{len(NAMES)} : {x}", "}", ""])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("plotly")
    folder = tmp_path_factory.mktemp("names")
    (folder / "npucov.toml").write_text('[models.net]\npath = "."\n')

    def run(text, *flags):
        (folder / "module.4.global-optimization.mlir").write_text(text)
        command = [sys.executable, "-m", "pytest", "--npucov", "-v", "--color=no", *flags]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    assert run(dump("bf16", False), "--npucov-update").returncode == 0
    formats = ("term-missing", "markdown", "html", "csv", "json")
    done = run(
        dump("f32", True), "--junitxml=junit.xml", *(f"--npucov-report={f}" for f in formats)
    )
    assert done.returncode == 1
    (folder / "terminal.txt").write_text(done.stdout + done.stderr)
    return folder


def test_the_terminal(folder):
    text = (folder / "terminal.txt").read_text()
    assert "\x1b" not in text
    assert [name for name in SHOWN if f"{name}.op" not in text] == []


def test_json_keeps_them_exactly(folder):
    level = json.loads((folder / "npucov.json").read_text())["models"]["net"]["levels"][
        "global-opt"
    ]
    assert set(NAMES) <= set(level["layers"])


def test_csv(folder):
    with (folder / "npucov.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert {row["layer"] for row in rows} >= {*SHOWN, "'=cmd()"} - {"=cmd()"}
    assert "'=cmd().op" in {row["op"] for row in rows}
    assert not [cell for row in rows for cell in row.values() if cell[:1] in tuple("=+-@")]


def test_junit_is_well_formed_and_carries_the_figures(folder):
    tree = ElementTree.parse(folder / "junit.xml")
    failures = "".join(failure.text for failure in tree.iter("failure"))
    assert [name for name in SHOWN if name not in failures] == []
    assert not list(tree.iter("script"))
    properties = {entry.get("name"): entry.get("value") for entry in tree.iter("property")}
    assert properties["npucov.global-opt.gemm_flops"] == str(len(NAMES) * 2 * 8**3)
    assert properties["npucov.coverage.uncosted_count"] == str(len(NAMES))


def test_markdown(folder, github):
    text = (folder / "npucov.md").read_text(encoding="utf-8")
    tree = github(text)
    assert "\x1b" not in text
    assert not {element.tag for element in tree.iter()} & {"a", "script", "em"}
    in_cells = "".join(code.text for code in tree.findall(".//td/code"))
    assert [name for name in SHOWN if name not in in_cells] == []


def test_html_and_its_hover_boxes(folder, opened, chart):
    page = opened(folder / "npucov.html")
    labels = chart(page, "sankey").locator(".node-label").all_text_contents()
    assert {f"{name}.op" for name in SHOWN} <= set(labels)
    assert set(page.locator(".tree .leaf").all_text_contents()) == set(SHOWN)
    assert set(page.locator(".kernels td:nth-child(2)").all_text_contents()) >= set(SHOWN)
    story = page.locator(".story").text_content()
    assert [name for name in SHOWN if name not in story] == []
    assert page.locator("main").locator(MARKUP).count() == 0
    for name in SHOWN[-3:]:
        folded = name.replace("{", "{{").replace("}", "}}")
        page.locator(".story a").get_by_text(folded, exact=True).first.dispatch_event("click")
        page.locator(".chosen").get_by_text(name, exact=True).wait_for()

    for element in (chart(page, name) for name in ("sankey", "timeline")):
        seen = [""]
        for shape in element.locator(".node-rect, .point").all():
            shape.hover(force=True)
            told = page.wait_for_function(OTHER_HOVER_BOX, arg=[element.element_handle(), seen[-1]])
            seen.append(told.json_value())
            assert element.locator(MARKUP).count() == 0
        assert [name for name in SHOWN if name not in "".join(seen)] == []
