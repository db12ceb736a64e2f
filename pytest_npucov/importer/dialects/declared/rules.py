"""The rule for a described op: its description gives its effect, its placement and its traits."""

from dataclasses import dataclass, field, fields, replace

from pytest_npucov.graph.formula import bind_formula, spell_steps
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Step, Work
from pytest_npucov.importer import registry
from pytest_npucov.importer.dialects.declared import attributes
from pytest_npucov.importer.dialects.declared.costs import cost
from pytest_npucov.importer.dialects.declared.description import CALLS, REGIONS, Description
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.dialects.declared.use import Use
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, Unknown
from pytest_npucov.importer.toolkit.site import Declined, Effect, Rule, Site

GUESSED = "its description is a guess that nobody has confirmed"


@dataclass(frozen=True, slots=True)
class Described(Effect):
    """An effect with its description, which also tells how to walk the op's regions."""

    description: Description = field(default_factory=lambda: Description("unknown"))
    trips: int | None = None
    """How often a loop runs its body, or None if that cannot be told."""
    no_trips: str = "its description has no key trips"
    """Why it cannot be told."""


def rule_by(dialect: Dialect, name: str) -> Rule | None:
    """Return the rule that the tables give for ops of this name, or None if none fits."""
    if not dialect.has_table(name):
        return None

    def rule(site: Site) -> Effect:
        op = attributes.dialect_op(site)
        values = attributes.type_values(site) | attributes.inner_values(site.op)
        values |= attributes.values_of(site.op)
        tensor = next(filter(None, (*op.results, *op.operands)), None)
        values.setdefault("encoding", tensor.encoding if tensor else "")
        values.setdefault("memory", tensor.memory if tensor else "")
        values.setdefault("rank", len(tensor.shape or ()) if tensor else 0)
        if description := dialect.describe(op, values):
            return _described(site, description)
        shared, is_guessed = dialect.shared(op, values), dialect.has_guess(op.name)
        if registry.rule_named(op.name) or not (shared.placement or is_guessed):
            raise Declined
        effect = effects.uncosted(site, GUESSED) if is_guessed else effects.no_rule(site)
        shared = replace(shared, placement=shared.placement or "source")
        return _completed(site, effect, Description("unknown", shared=shared))

    return rule


def _described(site: Site, description: Description) -> Effect:
    use = Use(site, description)
    try:
        effect = cost(use) if description.does_work else _without_work(site, description)
    except Unknown as reason:
        kind = description.kind if description.does_work else "unknown"
        effect = effects.uncosted(site, str(reason), kind)
    found = _completed(site, effect, description)
    try:
        return replace(found, trips=use.count(description.trips)) if description.trips else found
    except Unknown as reason:
        return replace(found, no_trips=str(reason))


def _may_compute(site: Site, kind: str) -> bool:
    """Return whether an op's tensors leave room for work that a kind without any would hide."""
    if len(site.tensors) > 1:  # it may combine them, or write into one of them
        return True
    results = [tensor for tensor in site.results if tensor]
    if not (site.tensors and results):
        return False
    if kind != "view":
        return True
    viewed = site.tensor(site.tensors[0])
    return any(result.elements != viewed.elements for result in results)


def _without_work(site: Site, description: Description) -> Effect:
    kind = description.kind
    # The other kinds run a region or a function, whose ops are costed in their turn.
    if description.is_catch_all and kind not in (*REGIONS, *CALLS) and _may_compute(site, kind):
        raise Unknown(
            f"only a glob describes it as {kind}, yet it may compute on its tensors;"
            " give it a [[dialect]] table by its own name"
        )
    if kind == "view":
        if not (site.tensors and site.results):
            raise Unknown("it is described as a view, but lacks a tensor operand or a result")
        if len(site.results) == 1:
            return effects.view(site, source=site.tensors[0])
        paired = len(site.tensors) == len(site.results)
        sources = site.tensors if paired else site.tensors[:1] * len(site.results)
        return Effect(tuple(map(Facts, site.results)), views=sources)
    if site.op.form.result_types == ("none",):
        return effects.scalar(Content.NONE)
    content = Content.UNWRITTEN if kind == "empty" else None
    return Effect(tuple(Facts(tensor, tensor and content) for tensor in site.results))


def _completed(site: Site, effect: Effect, description: Description) -> Described:
    """Add what holds for every kind: the placement, the epilogue, and what is and is not noise."""
    shared = description.shared
    placement = shared.placement or "npu"
    noise = shared.all_noise
    if description.kind == "constant":
        noise += ("value", "values", site.op.name)  # the last stands for a value without a name
    if work := effect.work:
        work = replace(work, custom_group=description.group)
        if shared.epilogue and not work.uncosted:
            work = _with_epilogue(work, shared.epilogue)
        if "encoding" in shared.noise:
            inputs, outputs = (tuple(map(_unencoded, side)) for side in (work.inputs, work.outputs))
            work = replace(work, inputs=inputs, outputs=outputs)
        effect = replace(effect, work=work, lowered=placement == "npu")
        if None in site.results and any(site.results):  # a result typed `none` takes no output
            made = iter(work.outputs)
            results = tuple(Facts(tensor and next(made, tensor)) for tensor in site.results)
            effect = replace(effect, results=results)
    if "encoding" in shared.noise:
        bare = (Facts(tensor and _unencoded(tensor), const) for tensor, const in effect.results)
        effect = replace(effect, results=tuple(bare))
    given = {member.name: getattr(effect, member.name) for member in fields(Effect)}
    given["noise"] = noise
    return Described(**given, description=description)


def _unencoded(tensor: Tensor) -> Tensor:
    return tensor.annotated("", tensor.quantisation)


def _with_epilogue(work: Work, text: str) -> Work:
    """Append a formula whose `a` is the result of the work so far."""
    elements = (work.outputs[0].elements or 0) if work.outputs else 0
    steps, places = list(work.formula), []
    for step in bind_formula(text, {"a": (Step("input"), elements)}, elements):
        if step.op == "input" and work.formula:
            places.append(len(work.formula) - 1)
        else:
            places.append(len(steps))
            steps.append(step._replace(args=tuple(places[at] for at in step.args)))
    detail = spell_steps(steps) if work.kind == "elementwise" else work.detail
    return replace(work, formula=tuple(steps), detail=detail)
