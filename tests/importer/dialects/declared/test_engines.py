import pytest

from pytest_npucov.support.errors import NpucovError

T = "tensor<8xf32>"
TABLES = """engines = ["array", "dsp"]
[[dialect]]
op = "acme.relu"
kind = "relu"
[[dialect]]
op = "acme.relu"
when.on = "array"
engine = "array"
[[dialect]]
op = "acme.relu"
when.on = "cpu"
engine = "host"
[[dialect]]
op = "acme.task"
kind = "container"
engine = "dsp"
"""


def test_an_op_has_its_own_engine_or_that_of_the_op_around_it(dialect, graph_of):
    body = f"""acme.task {{
      %0 = math.exp %a : {T}
      %1 = acme.relu %a : {T}
      %2 = acme.relu %a {{on = "array"}} : {T}
      %3 = acme.relu %a {{on = "cpu"}} : {T}
    }}
    %4 = acme.relu %a : {T}"""
    graph = graph_of(f"%a: {T}", body, dialect=dialect(TABLES))
    assert graph.engines == ["array", "dsp"]
    assert [kernel.engine for kernel in graph.kernels] == ["dsp", "dsp", "array", "", ""]
    assert [kernel.on_host for kernel in graph.kernels] == [False, False, False, True, False]
    assert [kernel.lowered for kernel in graph.kernels] == [True, True, True, False, True]


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ('op = "a.b"\nengine = "dsp"', "npu.toml:3: dialect.engine cannot be 'dsp'"),
        ('engines = ["dsp", "host"]', "lists the host"),
        ('engines = ["dsp", "dsp"]', "has 'dsp'"),
        ('op = "a.b"\nengine = "host"\nplacement = "npu"', "contradicts the placement npu"),
    ],
)
def test_an_engine_must_be_listed_once(tables, said, dialect):
    with pytest.raises(NpucovError, match=said):
        dialect(tables)


def test_a_hook_may_name_only_a_listed_engine(dialect, graph_of):
    hook = "def describe(op):\n    return {'kind': 'relu', 'engine': 'dps'}"
    own = dialect('op = "acme.relu"\nhook = "hooks.py:describe"\nengines = ["dsp"]', hook)
    with pytest.raises(NpucovError, match="has the engine 'dps'"):
        graph_of(f"%a: {T}", f"%0 = acme.relu %a : {T}", dialect=own)
