"""Programs for several devices: Shardy's `sdy` dialect, and the collectives of StableHLO."""

from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.stablehlo.formulas import body_steps
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_COLLECTIVES = """all_gather all_reduce all_to_all reduce_scatter collective_permute
    collective_broadcast collective_reduce cross-replica-sum send recv reshard"""
_REDUCING = ("all_reduce", "reduce_scatter", "collective_reduce", "cross-replica-sum")
# These say where data should be, or take the part that a device already has.
_ANNOTATIONS = """sharding_constraint propagation_barrier data_flow_edge func_data_flow_edge
    all_slice sharded_to_unreduced replicated_to_unreduced"""


def _collective(name: str) -> Rule:
    def rule(site: Site) -> Effect:
        effect = effects.moved(site, "collective", site.tensors)
        if name in _REDUCING:  # Shardy's have no body
            elements = sum(t.elements or 0 for at in site.tensors for t in site.items(at))
            steps = body_steps(site) if site.op.regions else ["add"]
            effect = effects.with_steps(effect, steps, elements)
        return effects.with_traits(effect, Traits(variant=name))

    return rule


COLLECTIVES = {name: _collective(name) for name in _COLLECTIVES.split()}
_RULES: dict[str, Rule] = {
    **COLLECTIVES,
    **dict.fromkeys(_ANNOTATIONS.split(), effects.same),
    **dict.fromkeys(["mesh", "sharding_group"], effects.free),
}


def rule_for(name: str) -> Rule | None:
    return _RULES.get(name.removeprefix("sdy."))
