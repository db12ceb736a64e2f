from collections import Counter
from pathlib import Path

import pytest

from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.support.errors import NpucovError


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[2] / "sample_models"


@pytest.fixture
def ops():
    """Every op of a text, parents first."""
    return lambda text: list(parse_module(text).walk())


@pytest.fixture
def names(ops):
    return lambda text: " ".join(op.name for op in ops(text))


@pytest.fixture
def refusal():
    def refuse(text):
        with pytest.raises(NpucovError) as caught:
            parse_module(text, "m.mlir")
        return caught.value

    return refuse


@pytest.fixture(scope="session")
def mlir():
    """MLIR's own parser."""
    ir = pytest.importorskip("iree.compiler.ir")
    context = ir.Context()

    class Parser:
        def reprint(self, text, **flags):
            return ir.Module.parse(text, context).operation.get_asm(**flags)

        def write_bytecode(self, text, path):
            with path.open("wb") as stream:
                ir.Module.parse(text, context).operation.write_bytecode(stream)

        def count(self, text):
            counts = Counter()

            def visit(op):
                if not op.name.endswith(("builtin.module", "yield", ".return", ".end")):
                    counts[op.name] += 1
                is_scalar = op.name.startswith(("linalg.", "iree_linalg_ext.", "tensor.pad"))
                return ir.WalkResult.SKIP if is_scalar else ir.WalkResult.ADVANCE

            module = ir.Module.parse(text, context)
            module.operation.walk(visit, walk_order=ir.WalkOrder.PRE_ORDER)
            return counts

    return Parser()
