import pytest

from pytest_npucov.importer import registry

BODY = "%r = acme.op %a : tensor<4xf32>"


@pytest.fixture(autouse=True)
def buggy(monkeypatch):
    def rule_named(name):
        return (lambda site: site.operands[7]) if name == "acme.op" else None

    monkeypatch.setattr(registry, "rule_named", rule_named)


def test_a_bug_in_a_rule_fails_the_tests(graph_of):
    with pytest.raises(IndexError):
        graph_of("%a: tensor<4xf32>", BODY)


def test_for_a_user_it_is_an_uncosted_kernel_that_blames_npucov(graph_of, monkeypatch):
    monkeypatch.delenv(registry.RAISE_BUGS)
    (kernel,) = graph_of("%a: tensor<4xf32>", BODY).kernels
    assert kernel.uncosted == "npucov's own rule for it failed (IndexError)"
