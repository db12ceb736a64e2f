import json
from functools import cache
from pathlib import Path

import pytest

from pytest_npucov.analysis.level import analyse
from pytest_npucov.analysis.patterns import read_patterns
from pytest_npucov.kernels.build import build_graph
from pytest_npucov.mlir.reader import parse_module, read_module
from pytest_npucov.support.tables import read_table

SAMPLES = Path(__file__).parents[2] / "sample_models"
FILES = {"torch": "model.torch.*", "input": "*.input.*", "global-opt": "*.global-optimization.*"}


class Sample:
    def __init__(self, name, level):
        (self.path,) = (SAMPLES / name).glob(FILES[level])
        self.truth = json.loads((SAMPLES / name / "truth.json").read_text())
        self.plain = self.build()
        self.graph = analyse(self.plain)

    def build(self):
        """A graph of its own, for a test that changes it."""
        return build_graph(read_module(self.path))


@pytest.fixture(scope="session")
def sample():
    return cache(Sample)


@pytest.fixture(params=FILES)
def level(request):
    return request.param


@pytest.fixture
def patterns_of(tmp_path):
    def read(text):
        (tmp_path / "npucov.toml").write_text(text)
        return read_patterns(read_table(tmp_path / "npucov.toml").tables("patterns"))

    return read


def _torch_text(lines, results):
    """Each line is `result op operands...`. `x`, `y` are inputs and names with a dot weights."""
    square, types = "!torch.vtensor<[8,8],f32>", {"one": "!torch.int", "none": "!torch.none"}
    types |= {"no": "!torch.bool", "zero": "!torch.float"}
    rows = [line.split() for line in lines.strip().split(";")]
    weights = sorted({word for row in rows for word in row[2:] if "." in word})
    body = [
        "%one = torch.constant.int 1",
        "%none = torch.constant.none",
        "%no = torch.constant.bool false",
        "%zero = torch.constant.float 0.0",
    ]
    for name in weights:
        body.append(f"%raw.{name} = util.global.load @__auto.{name} : tensor<8x8xf32>")
        body.append(
            f"%{name} = torch_c.from_builtin_tensor %raw.{name} : tensor<8x8xf32> -> {square}"
        )
    for result, op, *operands in rows:
        operands += {"add.Tensor": ["one"], "linear": ["none"], "softmax.int": ["one", "none"]}.get(
            op, []
        )
        signature = ", ".join(types.get(name, square) for name in operands)
        body.append(
            f"%{result} = torch.aten.{op} %{', %'.join(operands)} : {signature} -> {square}"
        )
    results = results or [rows[-1][0]]
    returned = ", ".join([square] * len(results))
    return "\n".join(
        [
            *(
                f'util.global private @__auto.{name} = #flow.parameter.named<"model"::"{name}"> : tensor<8x8xf32>'
                for name in weights
            ),
            f"func.func @main(%x: {square}, %y: {square}) -> ({returned}) {{",
            *body,
            f"return %{', %'.join(results)} : {returned}",
            "}",
        ]
    )


@pytest.fixture
def analysed():
    def run(lines, patterns=(), results=()):
        return analyse(build_graph(parse_module(_torch_text(lines, results))), patterns)

    return run
