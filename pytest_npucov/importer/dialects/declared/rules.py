"""Costs an op of an accelerator's dialect from its description."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_npucov.graph.formula import WHOLE, parse_formula
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import REDUCING_STEPS, Gemm, Step, Window, Work
from pytest_npucov.importer.dialects.declared.description import (
    ATTENTIONS,
    CONVOLUTIONS,
    MATMULS,
    Description,
    DialectOp,
)
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import DYNAMIC, Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.site import Declined, Effect, Rule, Site, word_of
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.syntax import Node, String, integers, items_of

_FORMULAS = {
    **WHOLE,
    "group_norm": WHOLE["layer_norm"],
    "rope": "a * b + move(a) * c",
    "interpolate": "load(a)",
}


def rule_by(describe: Callable[[DialectOp], Description | None]) -> Rule:
    def rule(site: Site) -> Effect:
        description = describe(dialect_op(site))
        if description is None:
            raise Declined
        return described(site, description)

    return rule


def dialect_op(site: Site) -> DialectOp:
    form = site.op.form
    texts = [item.text for item in form.items[:1] if isinstance(item, String)]
    symbol = form.wrapped_name or next(iter([*texts, *site.op.symbols]), "")
    operands = tuple(t and t.for_hook() for t, _ in site.operands[: len(form.operands)])
    results = tuple(t and t.for_hook() for t in site.results)
    return DialectOp(form.name, symbol, operands, results, _plain_values(form.attributes))


def _plain_values(attributes: Mapping[str, Node]) -> dict[str, object]:
    values = {name: _plain(node) for name, node in attributes.items()}
    return {name: value for name, value in values.items() if value is not None}


def _plain(node: Node) -> object:
    if isinstance(node, int | float):
        return node
    if (inside := items_of(node, "{")) is not None:
        return _plain_values(dict(entries(inside)))
    if (numbers := integers(node)) is not None:
        return numbers
    if node in ("true", "false", "unit"):
        return node != "false"
    return word_of(node) or None


def described(site: Site, description: Description) -> Effect:
    if description.kind == "free":
        return effects.free(site)
    if description.kind == "view":
        return effects.view(site, source=site.tensors[0])
    try:
        effect = _cost(_Use(site, description))
    except Unknown as reason:
        effect = effects.uncosted(site, str(reason), description.kind)
    work = effect.work and replace(effect.work, custom_group=description.group)
    return replace(effect, work=work, lowered=True)


@dataclass(frozen=True)
class _Use:
    """An op together with the roles of its operands."""

    site: Site
    description: Description

    @cached_property
    def roles(self) -> dict[int, str]:
        listed, tensors = self.description.operands, self.site.tensors
        if len(listed) > len(tensors):
            raise Unknown(f"it has {len(tensors)} tensor operands, but {len(listed)} roles")
        outs = self.site.mentioned(self.site.attribute("outs"))
        unlisted = {at: "output" if at in outs else "input" for at in tensors}
        return unlisted | dict(zip(tensors, listed, strict=False))

    def having(self, *roles: str) -> list[int]:
        """Return the positions of the operands in these roles, in the order of the roles."""
        return [
            at
            for wanted in roles
            for at, role in self.roles.items()
            if role.removesuffix("_transposed") == wanted
        ]

    def matrices(self, at: int) -> tuple[int, ...]:
        shape = self.site.shape(at)
        is_flipped = self.roles[at].endswith("_transposed")
        return (*shape[:-2], *reversed(shape[-2:])) if is_flipped else shape

    @cached_property
    def outputs(self) -> list[Tensor]:
        declared = [tensor for tensor in self.site.results if tensor]
        outputs = declared or [self.site.tensor(at) for at in self.having("output")]
        if not outputs:
            raise Unknown('it has no tensor result, and no operand in the role "output"')
        return outputs

    @property
    def writes(self) -> list[int]:
        return [] if any(self.site.results) else self.having("output")


def _cost(use: _Use) -> Effect:
    site, description, kind = use.site, use.description, use.description.kind
    if kind == "dma":
        return _transfer(use)
    if description.gemms:
        return _given_gemms(use)
    if kind in MATMULS:
        return _matmul(use)
    if kind in CONVOLUTIONS:
        return _convolution(use)
    if kind in ATTENTIONS:
        return _attention(use)
    text = description.formula or _FORMULAS.get(kind)
    if text is None:
        return effects.moved(site, kind, use.having("input"), use.outputs, use.writes)
    return _computed(use, text)


def _transfer(use: _Use) -> Effect:
    site, size = use.site, use.description.bytes
    if isinstance(size, str):
        given = site.integers(size)
        if not given or given[0] < 0:
            raise Unknown(f"it has no attribute {size} that counts bytes")
        size = given[0]
    if size is None:
        sized = [*filter(None, site.results), *map(site.tensor, use.having("input", "output"))]
        size = sized[0].bytes if sized else None
    if size is None:
        raise Unknown(DYNAMIC if site.tensors else "nothing says how many bytes it moves")
    return transfer(site, size, use.having("input"), use.writes)


def transfer(
    site: Site, size: int, reads: Sequence[int] = (), writes: Sequence[int] = ()
) -> Effect:
    """Return the effect of a DMA that moves `size` bytes."""
    made = [*filter(None, site.results)] or [site.tensor(at) for at in writes]
    effect = effects.kernel(site, "dma", reads, made, writes=writes)
    inputs = effect.work.inputs if effect.work else ()
    work = Work("dma", inputs, tuple(made), "i8", loops=(size,), transfer_bytes=size)
    return replace(effect, results=effects.free(site).results, work=work, lowered=True)


def _given_gemms(use: _Use) -> Effect:
    description = use.description
    reads, formula = use.having("input"), (Step("gemm"),)
    scalar = _computed(use, description.formula).work if description.formula else None
    return effects.kernel(
        use.site,
        description.kind,
        reads,
        use.outputs,
        gemms=description.gemms,
        formula=scalar.formula if scalar else formula,
        writes=use.writes,
    )


def _matmul(use: _Use) -> Effect:
    reads = use.having("lhs", "rhs", "scale", "input", "bias")
    left, right = map(use.matrices, reads[:2])
    if left[-1:] != right[-2:][:1]:
        raise Unknown("the sizes of its matrices do not fit each other")
    gemm, shape = gemms.broadcast_gemm(left, right)
    result = refined(use.outputs[0], shape)
    if result.elements != math.prod(shape):
        raise Unknown(f"its result is {result}, which is not the product of its operands")
    effect = gemms.matmul(
        use.site,
        reads,
        gemm,
        [result],
        bias=bool(use.having("bias")),
        scaled=bool(use.having("scale")),
        writes=use.writes,
    )
    if use.description.kind in ("matmul", "batch_matmul") or effect.work is None:
        return effect  # named by its sizes and types, like the op that it was lowered from
    return replace(effect, work=replace(effect.work, kind=use.description.kind))


def _convolution(use: _Use) -> Effect:
    site, reads = use.site, use.having("image", "filter", "scale", "input", "bias")
    image_axes, filter_axes = use.description.layout.split("_")
    shapes = site.shape(reads[0]), site.shape(reads[1]), static(use.outputs[0].shape)
    if [len(shape) for shape in shapes] != [len(image_axes), len(filter_axes), len(image_axes)]:
        raise Unknown(f"its operands do not have the layout {use.description.layout}")
    image, filters, result = (
        dict(zip(axes, shape, strict=True))
        for axes, shape in zip((image_axes, filter_axes, image_axes), shapes, strict=True)
    )
    spatial = [axis for axis in image_axes if axis not in "nc"]
    channels = filters["c"] if "c" in filters and "f" in filters else 1
    groups = image["c"] // max(channels, 1)
    if result["c"] != filters.get("f", filters.get("c")) or not groups or result["c"] % groups:
        raise Unknown(f"its operands do not have the layout {use.description.layout}")
    taps = tuple(filters[axis] for axis in spatial)
    pixels = math.prod(size for axis, size in result.items() if axis != "c")
    gemm = Gemm(groups, pixels, result["c"] // groups, channels * math.prod(taps))
    window = Window.of(taps, site.integers("strides", "stride"))
    bias = bool(use.having("bias"))
    return gemms.convolution(site, reads, gemm, window, use.outputs, bias=bias, writes=use.writes)


def _attention(use: _Use) -> Effect:
    reads = use.having("query", "key", "value", "input")
    query, key, value = map(use.matrices, reads[:3])
    if min(len(query), len(key), len(value)) < 2 or (query[-1], key[-2]) != (key[-1], value[-2]):
        raise Unknown("its query, key and value do not fit each other")
    scores = Gemm(math.prod(query[:-2]), query[-2], key[-2], query[-1])
    outputs = [refined(use.outputs[0], (*query[:-1], value[-1])), *use.outputs[1:]]
    return gemms.attention(use.site, reads, scores, value[-1], outputs, use.writes)


def _computed(use: _Use, text: str) -> Effect:
    """Cost a formula. One that reduces does so into a smaller result, or along the last axis."""
    site, kind, reads = use.site, use.description.kind, use.having("input")
    outputs, reduced, elements = use.outputs, 1, None
    folds = any(term.op in REDUCING_STEPS for term in parse_formula(text))
    if not folds or GROUP_OF.get(kind) in ("softmax", "normalisation"):
        shape = broadcast([site.tensor(at).shape for at in reads])
        outputs = [refined(outputs[0], shape), *outputs[1:]]
    if folds:
        shape = site.shape(reads[0])
        elements, kept = math.prod(shape), math.prod(static(outputs[0].shape))
        reduced = elements // kept if 0 < kept < elements else (shape or (1,))[-1]
    return computing.computed(
        site, kind, text, reads, outputs, reduced=reduced, elements=elements, writes=use.writes
    )
