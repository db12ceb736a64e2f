import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_npucov.cli import main
from pytest_npucov.project import passes

SAMPLE = Path(__file__).parents[2] / "sample_models/small_cnn"


def matmul(k=3, name="main", extra=""):
    """2 x 2 x 4 x k FLOPs."""
    a, b, c = f"tensor<2x{k}xf32>", f"tensor<{k}x4xf32>", "tensor<2x4xf32>"
    return f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}{extra}
  return %0 : {c}
}}
"""


def dump(name, text, when="After", suffix=""):
    return f"// -----// IR Dump {when} SomePass{suffix}: {name}{{x=1}} //----- //\n{text}\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Saves each log that is given as text, and runs the command."""
    monkeypatch.chdir(tmp_path)

    def call(*logs, form="json"):
        paths = [log if isinstance(log, Path) else Path(f"{n}.log") for n, log in enumerate(logs)]
        for path, log in zip(paths, logs, strict=True):
            if isinstance(log, str):
                path.write_text(log, encoding="utf-8")
        status = main(["passes", *map(str, paths), "--format", form])
        out, err = capsys.readouterr()
        return status, json.loads(out) if form == "json" and out else out, err

    return call


def test_each_dump_has_its_figures_and_place(run):
    status, report, _ = run(dump("a", matmul(), "Before") + dump("a", matmul(5)))
    keys = ("pass", "when", "scope", "place", "ops", "kernels", "gemm_flops", "uncosted")
    assert status == 0
    assert [[row[key] for key in keys] for row in report["dumps"]] == [
        ["a", "before", "@main", "0.log:1", 2, 1, 48, 0],
        ["a", "after", "@main", "0.log:7", 2, 1, 80, 0],
    ]


@pytest.mark.parametrize(
    ("header", "name", "failed"),
    [
        ("// -----// IR Dump After CSE (cse) //----- //", "cse", False),
        ("// -----// IR Dump After CSE Failed (cse) //----- //", "cse", True),
        ("\x1b[0m// -----// IR Dump After a::B Failed: b-c //----- //", "b-c", True),
        ("// -----// IR Dump After CSE ('func.func' operation: @f) //----- //", "CSE", False),
        ("//\xa0-----// IR\xa0Dump After CSE (cse) //----- //", "cse", False),
        ("// *** IR Dump After Canonicalizer *** //", "Canonicalizer", False),
    ],
)
def test_the_headers_of_all_releases_are_read(run, header, name, failed):
    (row,) = run(f"{header}\n{matmul()}")[1]["dumps"]
    assert (row["pass"], row["failed"]) == (name, failed)


def test_the_table_leaves_out_repeats_and_csv_does_not(run):
    log = dump("one", matmul()) + dump("idle", matmul()) + dump("two", matmul(5))
    text = run(log, form="term")[1]
    assert [line.split()[1] for line in text.splitlines() if "@main" in line] == ["one", "two"]
    rows = csv.DictReader(run(log, form="csv")[1].splitlines())
    assert [row["gemm_flops"] for row in rows] == ["48", "48", "80"]


def test_the_table_leaves_initializers_to_the_module(run):
    initializer = "util.initializer {\n  util.return\n}\n"
    log = dump("inner", initializer)
    assert "inner" in run(log, form="term")[1]
    assert "inner" not in run(log + dump("outer", "module {\n  a.b %x\n}\n"), form="term")[1]


def test_other_output_in_the_log_is_not_counted(run):
    noise = "Stack dump:\n0.\tProgram arguments: (\n" + matmul(9)
    assert run("starting {\n" + dump("a", matmul() + noise))[1]["dumps"][0]["gemm_flops"] == 48


def test_a_text_is_parsed_once_for_both_runs(run, monkeypatch):
    parsed, parse = [], passes.parse_parts
    monkeypatch.setattr(passes, "parse_parts", lambda *given: parsed.append(1) or parse(*given))
    log = dump("a", matmul()) * 2000 + dump("b", matmul(5))  # longer than one read
    status, report, _ = run(log, log)
    assert (status, report["runs"][0]["dumps"], len(parsed)) == (0, 2001, 2)


def test_the_first_pass_that_differs_is_named_with_what_differs(run):
    first = dump("a", matmul()) + dump("b", matmul()) + dump("c", matmul(7))
    second = dump("a", matmul()) + dump("b", matmul(5)) + dump("c", matmul(9))
    status, report, _ = run(first, second)
    assert (status, report["first_pass"]) == (1, "b")
    assert report["differences"][0] == {"what": "gemm_flops", "first": 48, "second": 80}
    assert "The runs part after b, in @main." in run(first, second, form="term")[1]
    assert "b,after,main,gemm_flops,48,80" in run(first, second, form="csv")[1]


BASE = [dump("a", matmul()), dump("a", matmul(4, "g")), dump("b", matmul(5))]
OTHERS = {
    "a constant more": ([*BASE[:2], dump("b", matmul(5, extra="\n  %k = arith.constant 1 : i8"))], None),
    "another order of threads": ([BASE[1], BASE[0], BASE[2]], None),
    "a pass that does nothing": ([BASE[0], dump("idle", matmul()), *BASE[1:]], None),
    "a renamed function": ([text.replace("@main", "@forward") for text in BASE], None),
    "a pass that does something": ([BASE[0], dump("new", matmul(6)), BASE[1], dump("b", matmul(7))], "new"),
    "a pass that stops working": ([*BASE[:2], dump("b", matmul())], "b"),
    "a pass that fails": ([*BASE[:2], dump("b", matmul(5), suffix=" Failed")], "b"),
    "an early end": (BASE[:2], "b"),
    "a pass that undoes another": ([*BASE, dump("undo", matmul())], "undo"),
}  # fmt: skip


@pytest.mark.parametrize(("other", "parting"), OTHERS.values(), ids=OTHERS)
def test_runs_part_only_on_what_matters_whichever_is_first(run, other, parting):
    for logs in ((BASE, other), (other, BASE)):
        status, report, _ = run(*map("".join, logs))
        assert (status, report["first_pass"]) == (int(parting is not None), parting)
        assert bool(report["differences"]) == bool(parting)


def test_a_dump_that_is_cut_short_is_shown_without_figures(run):
    status, report, err = run(BASE[0] + BASE[2][:-9])
    assert status == 2
    assert [row.get("gemm_flops") for row in report["dumps"]] == [48, None]
    assert "0.log:10:" in err


@pytest.mark.parametrize(
    ("logs", "said"),
    [
        ([matmul()], "holds no dumps of passes"),
        ([Path()], "holds no dumps of passes"),
        ([Path("gone.log")], "cannot be read"),
        ([dump("a", "")], "no IR follows this header"),
        ([BASE[0][:-9]] * 2, "the file ends"),
        (["".join(BASE), "".join(BASE)[:-9]], "the file ends"),
        ([BASE[0], dump("a", matmul(), "Before")], "before each pass"),
        ([BASE[0], BASE[0].replace("} //", "} ('func.func' operation) //")], "module-scope"),
    ],
)
def test_what_cannot_be_read_or_compared_is_bad_input(run, logs, said):
    status, _, err = run(*logs)
    assert status == 2
    assert said in err


def test_a_tree_is_read_in_the_order_of_its_passes(run):
    files = {"2_a": "m", "2_9_b": "m/f", "2_10_c": "m/f", "10_d": "m"}
    for name, folder in files.items():
        Path("tree", folder).mkdir(parents=True, exist_ok=True)
        Path("tree", folder, f"{name}.mlir").write_text(dump(name[-1], matmul()))
    assert [row["pass"] for row in run(Path("tree"))[1]["dumps"]] == list("abcd")


def test_a_real_log_and_tree_agree_with_each_other_and_with_pytorch(run):
    pytest.importorskip("iree.compiler")
    Path("m.mlir").write_bytes(gzip.decompress((SAMPLE / "model.torch.mlir.gz").read_bytes()))
    command = [
        Path(sys.executable).with_name("iree-compile"),
        *("m.mlir", "-o", "out.mlir", "--compile-to=global-optimization"),
        *("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
        "--mlir-print-ir-after-all",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    subprocess.run([*command, "--mlir-print-ir-tree-dir=tree"], capture_output=True, check=True)
    status, report, _ = run(log, Path("tree"))
    assert (status, report["runs"][0]["dumps"]) == (0, log.count("IR Dump"))
    truth = json.loads((SAMPLE / "truth.json").read_text())["levels"]["global-opt"]
    last = run(Path("tree"))[1]["dumps"][-1]
    assert (last["gemm_flops"], last["op_counts"]) == (truth["gemm_flops"], truth["op_counts"])
