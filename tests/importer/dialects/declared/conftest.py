import pytest

from pytest_npucov.importer.dialects.declared.dialect import read_dialect
from pytest_npucov.support.tables import read_table


@pytest.fixture
def dialect(tmp_path):
    def read(table, hook="", heading="[[dialect]]\n"):
        (tmp_path / "hooks.py").write_text(hook)
        (tmp_path / "npu.toml").write_text(heading + table)
        return read_dialect(read_table(tmp_path / "npu.toml").tables("dialect"), tmp_path)

    return read


@pytest.fixture
def generic(graph_of):
    """The one kernel of an op in the generic form. A type of `none` is an absent operand."""

    def build(name, attributes, operands, result, **options):
        def spelt(types):
            return [t if t == "none" else f"tensor<{t}>" for t in types.split()]

        types = spelt(operands)
        arguments = ", ".join(f"%a{at}: {t}" for at, t in enumerate(types) if t != "none")
        values = ", ".join("%none" if t == "none" else f"%a{at}" for at, t in enumerate(types))
        made = f"%r:{len(result.split())} = " if result else ""
        body = f"""%none = "top.None"() : () -> none
        {made}"{name}"({values}) <{{{attributes}}}> : ({", ".join(types)}) -> ({", ".join(spelt(result))})"""
        (kernel,) = graph_of(arguments, body, **options).kernels
        return kernel

    return build
