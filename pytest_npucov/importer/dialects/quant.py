"""The casts of the `quant` dialect, between real numbers, quantised types and their storage."""

from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.site import Rule

QUANTIZE = computing.applying("quantize", "cast(min(max(round(a / k) + k, k), k))")
DEQUANTIZE = computing.applying("dequantize", "cast(a - k) * k")


def _on_tensors(rule: Rule) -> Rule:
    return lambda site: rule(site) if any(site.results) else effects.free(site)


_RULES = {"quant.qcast": QUANTIZE, "quant.dcast": DEQUANTIZE, "quant.scast": effects.same}
rule_for = {name: _on_tensors(rule) for name, rule in _RULES.items()}.get
