"""Recurrent layers that a front end writes as one op."""

from collections.abc import Sequence

from pytest_npucov.graph.formula import bind_formula
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Step
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.site import Effect, Site

# What each gate does to each of its values, besides the products.
_GATE = "a / (1 + exp(-(a + k))) + k"


def recurrence(
    site: Site, weights: Sequence[Sequence[int]], rows: int, outputs: Sequence[Tensor]
) -> Effect:
    """Return the effect of multiplying `rows`, one for each step of a sequence, by each weight."""
    gemms = [Gemm(1, rows, columns, depth) for columns, depth in weights]
    gates = sum(gemm.m * gemm.n for gemm in gemms) // 2
    formula = bind_formula(_GATE, {"a": (Step("gemm"), gates)}, gates)
    return effects.kernel(site, "recurrent", site.tensors, outputs, gemms=gemms, formula=formula)
