"""Engines, and what a time in the ops' attributes prices, in a dialect that a user described."""

import json

import pytest

TABLES = """
[[dialect]]
engines = ["array", "dsp", "core"]
[[dialect]]
op = "acme.gemm"
kind = "matmul"
figures.cycles = { sum = "cost" }
noise = ["cost", "on"]
""" + "".join(
    f'[[dialect]]\nop = "acme.gemm"\nwhen.on = "{name}"\nengine = "{name}"\n'
    for name in ("array", "dsp", "core")
)
LENIENT = "allow_improvements = true\nallow_respelling = true\n"
T = "tensor<8x8xf32>"


@pytest.fixture
def judged(project):
    (project.path / "pyproject.toml").unlink()
    project.write("acme.toml", TABLES)

    def judge(old, new, settings=LENIENT):
        config = f'{settings}dialects = ["acme.toml"]\n[models.m]\nfiles.npu = "new.mlir"\n'
        project.write("npucov.toml", config)
        for name, attributes in (("old", old), ("new", new)):
            op = f"%0 = acme.gemm %a, %b {{{attributes}}} : {T}, {T} -> {T}"
            head = f"func.func @main(%a: {T}, %b: {T}) -> {T}"
            project.write("new.mlir", f"{head} {{\n{op}\nreturn %0 : {T}\n}}")
            if name == "old":
                project.update()
        project.check("--npucov-report=json:r.json")
        return json.loads((project.path / "r.json").read_text())["results"]["m"]

    return judge


@pytest.mark.parametrize(("old", "new"), [("array", "dsp"), ("dsp", "core")])
def test_no_cycles_pay_for_a_slower_engine(judged, old, new):
    result = judged(f'on = "{old}", cost = 9', f'on = "{new}", cost = 1')
    assert result["verdict"] == "failed"
    first = result["diagnosis"]["findings"][0]
    assert first["kind"] == "fell back to a slower engine"
    assert first["details"][0].endswith(f"runs on {new}, and ran on {old}")


def test_a_faster_engine_is_an_improvement(judged):
    assert judged('on = "core"', 'on = "dsp"')["verdict"] == "passed"
    assert judged('on = "core"', 'on = "dsp"', "")["diagnosis"]["is_improvement"]


@pytest.mark.parametrize(
    ("cost", "settings", "verdict"),
    [
        (4, "allow_improvements = true\n", "passed"),
        (5, "allow_improvements = true\n", "failed"),
        (5, "allow_respelling = true\n", "passed"),
        (6, LENIENT, "failed"),
    ],
)
def test_the_cycles_in_an_attribute_price_another_tile(judged, cost, settings, verdict):
    assert judged("tile = 8, cost = 5", f"tile = 4, cost = {cost}", settings)["verdict"] == verdict
