"""Levels that are taken from a log of passes."""

import json
import pickle

import pytest

from pytest_npucov.mlir.logged import dump_path


def function(name, width):
    a, b = f"tensor<8x{width}xbf16>", f"tensor<{width}x{width}xbf16>"
    return f"""func.func @{name}(%a: {a}, %b: {b}) -> {a} {{
  %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%a : {a}) -> {a}
  return %0 : {a}
}}

"""


def log(late_width=16):
    dumps = [
        ("Before Import (import)", function("main", 4)),
        ("After Canonicalizer (canonicalize)", function("main", 8)),
        ("After Canonicalizer (canonicalize)", function("main", late_width)),
        ("After Canonicalizer (canonicalize)", function("other", 32)),
        ("After Plan Failed (plan)", function("main", 64)),
    ]
    return "warning: it begins\n" + "".join(
        f"// -----// IR Dump {h} //----- //\n{t}" for h, t in dumps
    )


def flops(*widths):
    return sum(2 * 8 * width**2 for width in widths)


@pytest.fixture
def logged(project):
    (project.path / "pyproject.toml").unlink()
    project.write("run.log", log())
    return project


def gemm_flops(npucov, *arguments):
    levels = json.loads(npucov("analyze", *arguments, "--format", "json")[1])["levels"]
    return {name: level["gemm_flops"] for name, level in levels.items()}


def test_a_level_is_the_last_dump_of_each_function(logged, npucov):
    levels = ("--level", "early=run.log@before:import", "--level", "late=run.log@canon*")
    assert gemm_flops(npucov, *levels) == {"early": flops(4), "late": flops(16, 32)}
    assert gemm_flops(npucov, "run.log@before:import") == {"input": flops(4)}


def test_a_pipeline_says_where_its_levels_are_in_a_log(logged, npucov):
    passes = 'passes = { a = { before = "import" }, b = { after = "canonicalize" } }'
    logged.write("own.toml", f'levels = ["a", "b"]\n{passes}')
    found = gemm_flops(npucov, "run.log", "--pipeline", "own.toml")
    assert found == {"a": flops(4), "b": flops(16, 32)}


def test_a_finding_gives_the_line_of_the_log(logged):
    early = 'files.early = { log = "run.log", before = "import" }'
    late = 'files.late = { log = "run.log", after = "canonicalize" }'
    logged.write("npucov.toml", f"[models.net]\n{early}\n{late}")
    logged.update()
    logged.write("run.log", log(late_width=24))
    said = logged.check().stdout.str()
    line = 1 + next(
        at for at, text in enumerate(log(24).split("\n")) if "24x24xbf16>) outs" in text
    )
    assert "first differs at late (early is unchanged)" in said
    assert f"run.log:{line}\n" in said


@pytest.mark.parametrize(
    ("moment", "said"),
    [("canonicalise", "Did you mean 'canonicalize'"), ("plan", "the pass plan failed")],
)
def test_a_pass_that_is_missing_or_failed_is_refused(moment, said, logged, npucov):
    status, _, errors = npucov("analyze", f"run.log@{moment}")
    assert (status, said in errors) == (2, True)


def test_a_worker_gets_the_same_moment(logged):
    dump = dump_path("run.log@before:import")
    assert pickle.loads(pickle.dumps(dump)).read_text().split() == function("main", 4).split()
