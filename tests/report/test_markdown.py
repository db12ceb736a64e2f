import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as changed

from pytest_npucov.guard.findings import Finding, KernelChange
from pytest_npucov.report.markdown import run_markdown
from pytest_npucov.report.outcome import Outcome, Run

COMMENT_LIMIT = 65_536
OWN_TAGS = set(
    "div h2 h3 p b ul li strong code pre details summary table thead tbody tr th td".split()
)


def rows_of(table):
    return [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]


def outside_code(element):
    inner = (
        "" if element.tag == "code" else (element.text or "") + "".join(map(outside_code, element))
    )
    return f"{inner} {element.tail or ''}"


def records_of(table):
    headers, *rows = rows_of(table)
    return [dict(zip(headers, row, strict=True)) for row in rows]


def test_the_table_comes_first_and_then_the_cause(drifted):
    text = run_markdown(Run([drifted]))
    order = [
        "npucov failed",
        "| model |",
        "**100.0% → 75.0%**",
        "NPU coverage fell from 100.0% to 75.0% of FLOPs",
        "on the host: matmul",
        "`layers.2.proj`",
        "Intended? `pytest --store`",
    ]
    places = [text.index(words) for words in order]
    assert places == sorted(places)


def test_a_cause_is_told_once_for_all_its_models_and_the_costliest_first(outcome_of, mlp, github):
    def grown(name, layers):
        return outcome_of(mlp(layers + 1), before=mlp(layers), name=name)

    def widened(name, width):
        return outcome_of(mlp(8, width, other={2: "f32"}), before=mlp(8, width), name=name)

    outcomes = [grown("large", 20), outcome_of(mlp(), name="same"), grown("larger", 40)]
    outcomes += [widened(f"m{width}", width) for width in range(16, 144, 16)]
    text = run_markdown(Run(outcomes, accepting=lambda names: f"store {len(names)}"))
    tree = github(text)
    widening, growth = (
        fold for fold in tree.findall("details") if fold.find("summary/b") is not None
    )
    assert re.match(r"dtype changed.* in 8 models", "".join(widening.find("summary").itertext()))
    assert "-8 matmul bf16" in widening.find("pre/code").text
    assert [item.text for item in growth.findall("ul/li/code[1]")] == ["large", "larger"]
    assert records_of(tree.find("table"))[-1]["model"] == "same"
    assert text.count("Intended?") == text.count("`store 10`") == 1
    assert len([line for line in text.partition("Intended?")[0].splitlines() if line]) < 50


def test_only_op_counts_need_a_kernel_in_common_and_a_detail_keeps_its_model(drifted):
    def outcome(name, kind, kernel):
        finding = Finding(
            kind,
            "flow",
            kernels=[KernelChange(kernel, 1, kind=kernel.split()[0])],
            details=[f"of {kernel}"],
        )
        return replace(drifted, name=name, diagnosis=changed(drifted.diagnosis, findings=[finding]))

    kernels = {"a": "transpose f32 2x3", "b": "gather f32 4", "c": "transpose f32 5x6"}
    for kind, causes in (("op count", 2), ("moved to call time", 1)):
        text = run_markdown(Run([outcome(name, kind, kernels[name]) for name in kernels]))
        assert text.count("<b>") == causes
        assert "c: of transpose f32 5x6" in text


def test_the_table_has_a_row_for_each_model_and_target(outcome_of, mlp, unread, github):
    both = outcome_of(mlp(), config='targets = ["npu.toml", "default"]')
    rows = records_of(github(run_markdown(Run([both, unread]))).find("table"))
    assert [[row[key] for key in ("model", "target", "NPU FLOPs", "result")] for row in rows] == [
        ["lost", "-", "-", "❌ failed"],
        ["net", "npu", "100.0%", "✅ passed"],
        ["net", "default", "100.0%", "✅ passed"],
    ]


def test_the_share_of_time_stands_beside_that_of_flops_and_both_are_called_assumed(drifted, github):
    manifest = drifted.load()
    cycles = manifest.targets["npu"].kernel_cycles
    text = run_markdown(Run([drifted, replace(drifted, name="twin")]))
    cells = records_of(github(text).find("table"))[0]
    assert float(cells["NPU time"][:-1]) == pytest.approx(
        100 - 100 * cycles[2] / sum(cycles), abs=1
    )
    assert text.count("fusion is assumed, and placement is assumed") == 1


def test_a_model_that_was_not_read_has_its_cause_and_remedy(unread):
    text = run_markdown(Run([unread]))
    assert "is not there" in text
    assert "Make the dumps first." in text


def test_uncosted_work_is_marked_and_explained(uncosted):
    text = run_markdown(Run([uncosted]))
    assert "| 100.0%? | 100.0%? | >" in text
    assert "leaves out kernels whose cost is unknown" in text
    assert "acme.magic" in text


def test_a_problem_of_the_run_fails_it_and_is_told(outcome_of, mlp):
    text = run_markdown(Run([outcome_of(mlp())], problems=["the rule x matches nothing"]))
    assert "failed" in text.splitlines()[0]
    assert "the rule x matches nothing" in text


def test_a_broken_limit_leads_when_the_drift_is_tolerated(drifted):
    figures = [changed(figure, status="tolerated") for figure in drifted.diagnosis.figures]
    diagnosis = changed(drifted.diagnosis, failed=False, first_level=None, figures=figures)
    text = run_markdown(Run([replace(drifted, diagnosis=diagnosis, problems=["over budget"])]))
    assert text.index("over budget") < text.index("within tolerance")
    assert "Intended?" not in text


def test_a_stored_change_is_told_without_the_command(drifted):
    text = run_markdown(Run([replace(drifted, verdict="updated")]))
    assert "NPU coverage fell" in text
    assert "Intended?" not in text


def test_a_hundred_failing_models_keep_their_rows_and_share_one_cause(drifted, github):
    text = run_markdown(Run([replace(drifted, name=f"model-{n}") for n in range(100)]))
    tree = github(text)
    assert len(records_of(tree.find("table")) + records_of(tree.find("details/table"))) == 100
    assert text.count("<b>") == 1
    assert "in 100 models" in text
    assert "Cut to fit" not in text


def test_what_is_cut_is_counted_and_failures_outlast_passes(drifted):
    passed = [Outcome(f"{'模型' * 40}{n}", "passed", lambda: None) for n in range(2000)]
    text = run_markdown(Run([*passed, drifted]))
    assert len(text.encode()) < COMMENT_LIMIT
    assert "layers.2.proj" in text
    assert "| `net` |" in text
    cut = int(re.search(r"table row \(([\d,]+)\)", text)[1].replace(",", ""))
    assert cut + text.count("✅ passed |") == 2000


def test_one_huge_diagnosis_fits_and_says_how_much_more_there_is(drifted):
    finding = changed(drifted.diagnosis.findings[0], layers=["x" * 100_000] * 500)
    found = [changed(finding, level=f"level{n}") for n in range(1000)]
    diagnosis = changed(drifted.diagnosis, findings=found)
    problem = "the command failed\n" + "noise\n" * 10_000 + "the real error"
    text = run_markdown(Run([replace(drifted, diagnosis=diagnosis, problems=[problem])]))
    assert len(text.encode()) < COMMENT_LIMIT
    assert "And 990 more causes" in text
    assert "the real error" in text


def test_a_small_report_is_not_cut(drifted):
    assert "Cut to fit" not in run_markdown(Run([drifted]))


PIECES = ["`", "```", "|", "\\", "\n", " ", ".", "*", "~~", "<b>", "</details>", "[a](b)", "&lt;"]
LIVE = [
    "@someone",
    "#12",
    "GH-12",
    "www.example.com",
    "https://example.com",
    ":x:",
    "$a$",
    "abc1234",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES + LIVE), min_size=1, max_size=6).map("".join))
def test_no_text_makes_markup_a_mention_or_another_cell(drifted, github, text):
    finding = changed(drifted.diagnosis.findings[0], layers=[text], file=text, level=text)
    figures = [changed(figure, subject=text) for figure in drifted.diagnosis.figures]
    diagnosis = changed(drifted.diagnosis, findings=[finding], figures=figures, notes=[text])
    outcome = replace(
        drifted, name=text, diagnosis=diagnosis, problems=[text], notes=[text], update_command=text
    )
    tree = github(run_markdown(Run([outcome], notes=[text], problems=[text])))
    assert {element.tag for element in tree.iter()} <= OWN_TAGS
    assert not [word for word in LIVE if word in outside_code(tree)]
    (_, row) = rows_of(tree.find("table"))
    assert (row[0].strip(), row[1], row[-1]) == (
        text.replace("\n", "\\n").strip(),
        "0 → 1",
        "❌ failed",
    )


@pytest.mark.parametrize("outcomes", [[], [Outcome("net", "not checked", lambda: None)]])
def test_a_run_that_checked_nothing_does_not_say_passed(outcomes):
    text = run_markdown(Run(outcomes))
    assert "not checked" in text.splitlines()[0]
    assert "passed" not in text
