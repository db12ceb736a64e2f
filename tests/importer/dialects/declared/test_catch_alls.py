"""A glob may call ops free of cost only where their tensors leave no room for work."""

import pytest

MATRIX = "tensor<8x8xf32>"
PRODUCTS = [
    f'%r = "acme.op"(%a, %b) : ({MATRIX}, {MATRIX}) -> {MATRIX}',
    f'"acme.op"(%a, %b, %b) : ({MATRIX}, {MATRIX}, {MATRIX}) -> ()',
    f'%r = "acme.op"(%a) {{weights = "w"}} : ({MATRIX}) -> tensor<8x4xf32>',
]


@pytest.fixture
def kernels(graph_of, dialect):
    def of(body, table):
        return graph_of(f"%a: {MATRIX}, %b: {MATRIX}", body, dialect=dialect(table)).kernels

    return of


@pytest.mark.parametrize("kind", ["free", "view", "empty", "constant"])
@pytest.mark.parametrize("body", PRODUCTS)
def test_a_glob_cannot_hide_a_product(kernels, kind, body):
    (kernel,) = kernels(body, f'op = "acme.*"\nkind = "{kind}"')
    assert f"only a glob describes it as {kind}" in kernel.work.uncosted


@pytest.mark.parametrize(("symbol", "uncosted"), [("npu_*", 1), ("npu_wait", 0)])
def test_a_glob_of_symbols_cannot_hide_one_either(kernels, symbol, uncosted):
    body = f"%r = acme.run @npu_wait(%a, %b) : ({MATRIX}, {MATRIX}) -> {MATRIX}"
    found = kernels(body, f'op = "acme.run"\nsymbol = "{symbol}"\nkind = "free"')
    assert len(found) == uncosted


@pytest.mark.parametrize("op", ["acme.op", "acme.{op,wait}"])
def test_an_op_that_is_named_is_taken_at_its_word(kernels, op):
    assert kernels(PRODUCTS[0], f'op = "{op}"\nkind = "free"') == []


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("free", '"acme.wait"() : () -> ()'),
        ("free", f'"acme.release"(%a) : ({MATRIX}) -> ()'),
        ("empty", f'%r = "acme.alloc"() : () -> {MATRIX}'),
        ("view", f'%r = "acme.reshape"(%a) : ({MATRIX}) -> tensor<64xf32>'),
    ],
)
def test_a_glob_still_describes_ops_that_cannot_compute(kernels, kind, body):
    assert kernels(body, f'op = "acme.*"\nkind = "{kind}"') == []
