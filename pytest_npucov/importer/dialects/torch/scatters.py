"""The torch dialect's updates in place, such as `scatter_add` and `index_put`."""

import math

from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.registry import name_of
from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.facts import Unknown, static
from pytest_npucov.importer.toolkit.shapes import ShapeRule, result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

# Updates in place, each with the shape of the part that it writes.
_SCATTERS: dict[str, ShapeRule] = {
    "scatter scatter_add scatter_reduce": lambda site: source(site, 2),
    "index_put _index_put_impl _unsafe_index_put": torch_shapes.indexed,
    "index_add index_copy index_fill index_reduce": torch_shapes.selected,
    "masked_scatter": lambda site: None,
}
_SCATTER_REDUCTIONS = computing.by_name(
    {"add": "add sum mean", "mul": "multiply prod", "max": "amax", "min": "amin"}
)


def _scatter(written: ShapeRule) -> Rule:
    """Return the rule of an update in place, which costs the part that it writes.

    The last tensor holds the new values, which may be broadcast or only partly used, or else the
    indices at which one number is written.
    """

    def rule(site: Site) -> Effect:
        result, last = result_by(site, source), site.tensors[-1]
        try:
            part = written(site)
        except Unknown:
            part = None
        if part is None and site.items(last)[0].elements == 1:  # a mask may pick every element
            part = result.shape
        updates, seen = None, site
        if part is not None and None not in part:
            updates, given = math.prod(static(part)), site.items(last)[0].elements
            if given is None or given > updates:
                seen = seen_as(site, {last: part})
        effect = effects.moved(seen, "scatter", site.tensors, [result])
        return effects.with_steps(effects.scattered(effect, 0, updates), _combination(site))

    return rule


def _combination(site: Site) -> list[str]:
    """Return the steps by which a scatter joins each update to the old value."""
    name = name_of(site.op.form)
    if "_add" in name or ("index_put" in name and site.const(3) is True):
        return ["add"]
    words = [const for _, const in site.operands if isinstance(const, str)]
    return [_SCATTER_REDUCTIONS.get(word, "simple") for word in words]


def _fold_columns(site: Site) -> Effect:
    """`col2im` adds each element to its place in the image, since blocks may overlap."""
    return effects.with_steps(effects.moved(site, "scatter", [0]), ["add"], site.tensor(0).elements)


OPS = Ops()
OPS.add("scatter", {names: _scatter(written) for names, written in _SCATTERS.items()})
OPS.add("scatter", col2im=_fold_columns)
