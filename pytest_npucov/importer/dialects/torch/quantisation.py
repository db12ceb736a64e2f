"""Quantisation in the torch dialect: the ops of ATen, PT2E and torchao."""

import math
from collections.abc import Callable
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.op_table import VIEW, Ops
from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.facts import Facts, refined, static
from pytest_npucov.importer.toolkit.shapes import source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import quantisation_by

_GroupSize = Callable[[Site], int | None]

_CHOICE = "(reduce_max(a) - reduce_min(a)) / k"
_CHOOSERS = """choose_qparams choose_qparams_symmetric choose_qparams_affine choose_scale_float8
    choose_qparams_per_token choose_qparams_per_token_asymmetric
    _choose_qparams_per_token_asymmetric_impl"""


def _group_at(at: int) -> _GroupSize:
    """Return the finder of a group size that an operand holds. A whole row is no group."""
    return lambda site: None if (site.integer(at),) == source(site)[-1:] else site.integer(at)


def _block(site: Site) -> int | None:
    """Return the group size in torchao's block shape, in which a whole axis is no group."""
    pairs = zip(site.sizes(1) or (), source(site), strict=False)
    parts = [block for block, size in pairs if block and block not in (1, size)]
    return math.prod(parts) if parts else None


def _converting(
    kind: str, scales: int, zero_points: int | None, group_size: _GroupSize = lambda site: None
) -> Rule:
    """Return the rule of an op that has its scales and zero points at these positions."""

    def rule(site: Site) -> Effect:
        data, operands = site.tensor(0), [0, scales, -1 if zero_points is None else zero_points]
        effect = computing.computed(
            site, kind, WHOLE[kind], operands, [refined(site.result, data.shape)]
        )
        found = quantisation_by(site, scales, zero_points, group_size(site))
        # Scales are often f64, which says nothing about the kernel.
        work = effect.work and replace(effect.work, dtype=data.dtype)
        return effects.with_traits(replace(effect, work=work), Traits(quantisation=found))

    return rule


def _dequantize(site: Site) -> Effect:
    """`dequantize` takes only a quantised tensor; its PT2E namesakes take scales as well."""
    carried = site.const(0)
    found = carried if isinstance(carried, Quantisation) else None
    if len(site.operands) > 1:
        found = quantisation_by(site, 1, 2)
    effect = computing.computed(site, "dequantize", "cast(a - k) * k", [0])
    return effects.with_traits(effect, Traits(quantisation=found))


def _quantised_view(site: Site) -> Effect:
    """Integers become a quantised tensor, which carries its quantisation to `dequantize`."""
    result = refined(site.result, site.tensor(0).shape)
    return Effect((Facts(result, quantisation_by(site, 1, 2)),), views=(0,))


def _choose_scales(site: Site) -> Effect:
    """Each scale comes from the least and the greatest of the values that it is for."""
    count = math.prod(static(site.result.shape))
    return computing.computed(
        site,
        "reduction",
        _CHOICE,
        [0],
        list(filter(None, site.results)),
        reduced=math.prod(site.shape(0)) // max(count, 1),
    )


OPS = Ops()
OPS.add("reduction", {_CHOOSERS: _choose_scales})
OPS.add(VIEW, _make_per_tensor_quantized_tensor=_quantised_view)
OPS.add(VIEW, _make_per_channel_quantized_tensor=_quantised_view)
OPS.add("quantize", {"quantize_per_tensor quantize_per_channel": _converting("quantize", 1, 2)})
OPS.add("dequantize", {"dequantize dequantize_per_tensor dequantize_per_channel": _dequantize})
for _kind in ("quantize", "dequantize"):
    OPS.add(
        _kind,
        {
            f"{_kind}_per_token": _converting(_kind, 1, 2),
            f"{_kind}_per_channel_group": _converting(_kind, 1, 2, _group_at(6)),
            f"{_kind}_affine": _converting(_kind, 2, 3, _block),
            f"{_kind}_affine_float8 {_kind}_affine_float8_non_decomposed": _converting(
                _kind, 1, None
            ),
        },
    )
