"""Works out the cost of a described op from its kind, its roles and its sizes."""

import math
from collections.abc import Mapping
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE, parse_formula, steps_in
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import REDUCING_STEPS, Gemm, Step, Window, Work
from pytest_npucov.importer.dialects.declared.description import (
    ATTENTIONS,
    CONVOLUTIONS,
    LETTERS,
    MATMULS,
)
from pytest_npucov.importer.dialects.declared.use import Use
from pytest_npucov.importer.op_table import seen_as
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import DYNAMIC, Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site

_FORMULAS = {
    **WHOLE,
    "group_norm": WHOLE["layer_norm"],
    "rope": "a * b + move(a) * c",
    "interpolate": "load(a)",
}
# With a single input, the scale and the zero point are in its types or attributes.
_WITHOUT_SCALES = {
    "quantize": "cast(min(max(round(a / k) + k, k), k))",
    "dequantize": "cast(a - k) * k",
}


def cost(use: Use) -> Effect:
    shared = use.description.shared
    if shared.uncosted:
        raise Unknown(shared.uncosted)
    effect = _of_its_kind(use)
    for formula, how_often in shared.steps.items():
        if runs := use.count(how_often):
            effect = effects.with_steps(effect, steps_in(formula), runs)
    return effect


def _of_its_kind(use: Use) -> Effect:
    description, kind = use.description, use.description.kind
    if kind == "dma":
        return _transfer(use)
    if description.gemms:
        return _given_gemms(use)
    if by_roles := _BY_ROLES.get(kind):
        return by_roles(use)
    if not description.formula and kind in ("interpolate", "roi") and use.size("window"):
        neighbours = math.prod(use.shape("window"))
        if kind == "roi" and not neighbours:
            raise Unknown(computing.BY_DATA)
        effect = computing.interpolated(use.site, kind, neighbours, use.outputs[0], _inputs(use))
        mode = "cubic" if set(use.shape("window")) == {computing.NEIGHBOURS["cubic"]} else "linear"
        return effects.with_traits(effect, Traits(mode=mode if kind == "interpolate" else ""))
    if not description.formula and kind == "sort":
        axis = next(iter(_axes(use)), None)
        return computing.sorted_along(use.site, _inputs(use), axis, use.outputs)
    if description.formula and kind == "scatter":
        return effects.with_steps(_moved(use), steps_in(description.formula))
    if kind == "embedding" and use.size("rows"):
        return _bags(use) if _folds(description.formula or "a") else _rows_of_tables(use)
    text = description.formula or _FORMULAS.get(kind)
    if not description.formula and len(use.having("input")) == 1:
        text = _WITHOUT_SCALES.get(kind, text)
    if text and len(use.having("input")) > len(LETTERS) == computing.arity(text):
        raise Unknown(f"it has more inputs than the {len(LETTERS)} that a formula can name")
    return _moved(use) if text is None else _computed(use, text)


def _inputs(use: Use) -> list[int]:
    if not (reads := use.having("input")):
        raise Unknown("it has no tensor input")
    return reads


def _moved(use: Use) -> Effect:
    site, kind, reads = use.site, use.description.kind, use.having("input")
    if kind in ("insert", "scatter"):  # what is updated in place is an input too
        reads[1:1] = use.having("output")
    is_source = use.description.shared.placement == "source"
    if is_source and kind in ("slice", "broadcast", "cast") and reads and len(site.results) == 1:
        before, after = site.items(reads[0])[0], use.outputs[0]
        if after.elements and (before.elements, before.dtype) == (after.elements, after.dtype):
            return effects.view(site, source=reads[0])
    effect = effects.moved(site, kind, reads, use.outputs, use.writes)
    if kind == "scatter" and effect.work and effect.work.updated is None and len(reads) > 2:
        # The updates are as many as what they update, so only their order tells the two apart.
        first, result = site.items(reads[0])[0], use.outputs[0]
        if (first.shape, first.dtype) == (result.shape, result.dtype):
            effect = effects.scattered(effect, 1 if use.having("output") else 0, None)
    if effect.work and use.description.bytes == "0":
        return replace(effect, work=replace(effect.work, is_free=True))
    return effect


def _rows_of_tables(use: Use) -> Effect:
    """Cost a lookup whose inputs are a table, the indices, and more tables, such as scales."""
    reads, parts = _inputs(use), {}
    for at in (reads[0], *reads[2:]):
        parts[at] = (use.count("rows"), *use.site.shape(at)[1:])
    effect = effects.moved(_reading(use.site, parts), "embedding", reads, use.outputs, use.writes)
    return effects.with_steps(effect, steps_in(use.description.formula or "a"))


def _bags(use: Use) -> Effect:
    """Cost a lookup whose formula folds the rows that it picks."""
    table = _inputs(use)[0]
    picked = (use.count("rows"), *use.site.shape(table)[1:])
    return computing.computed(
        seen_as(use.site, {table: picked}),
        "embedding",
        use.description.formula,
        use.with_gaps("input"),
        use.outputs,
        elements=math.prod(picked),
        writes=use.writes,
    )


def _folds(formula: str) -> bool:
    return any(term.op in REDUCING_STEPS for term in parse_formula(formula))


def _transfer(use: Use) -> Effect:
    site, written, reads = use.site, use.description.bytes, use.having("input")
    if written and (given := site.integers(written)) and given[0] >= 0:
        size: int | None = given[0]
    elif written:
        size = use.count(written)
    else:
        operands = [site.items(at)[0] for at in use.having("input", "output")]
        sizes = [tensor.bytes for tensor in [*filter(None, site.results)] or operands[:1]]
        size = sum(filter(None, sizes)) if sizes and None not in sizes else None
    if size is None:
        raise Unknown(DYNAMIC if site.tensors else "nothing says how many bytes it moves")
    made = [site.tensor(at) for at in use.writes] or [*filter(None, site.results)]
    effect = effects.kernel(site, "dma", reads, made, writes=use.writes)
    inputs = effect.work.inputs if effect.work else ()
    work = Work("dma", inputs, tuple(made), "i8", loops=(size,), transfer_bytes=size)
    return replace(effect, results=effects.free(site).results, work=work)


def _given_gemms(use: Use) -> Effect:
    description = use.description
    scalar = _computed(use, description.formula).work if description.formula else None
    return effects.kernel(
        use.site,
        description.kind,
        use.having("input"),
        use.outputs,
        gemms=[Gemm(*map(use.count, sizes)) for sizes in description.gemms],
        formula=scalar.formula if scalar else (Step("gemm"),),
        writes=use.writes,
    )


def _matmul(use: Use) -> Effect:
    reads = use.having("lhs", "rhs", "scale", "input", "bias")
    left, right = use.shape("lhs"), use.shape("rhs")
    if left[-1:] != right[-2:][:1]:
        raise Unknown("the sizes of its matrices do not fit each other")
    gemm, shape = gemms.broadcast_gemm(left, right)
    for at in use.having("bias"):  # a bias may spread the product over a larger result
        spread = broadcast([shape, use.site.items(at)[0].shape])
        if spread and None not in spread and math.prod(static(spread)) == use.outputs[0].elements:
            shape = static(spread)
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


def _convolution(use: Use) -> Effect:
    layout, transposed = use.description.layout, use.description.kind == "transposed_conv"
    image_axes, filter_axes = layout.split("_")
    if transposed:  # it is the same product, with the image and the result exchanged
        filter_axes = filter_axes.translate(str.maketrans("cf", "fc"))
    misfit = Unknown(f"its operands do not have the layout {layout}")
    outputs, shapes = use.outputs, [use.shape(role) for role in ("image", "filter", "result")]
    if [len(shape) for shape in shapes] != [len(image_axes), len(filter_axes), len(image_axes)]:
        raise misfit
    image, filters, result = (
        dict(zip(axes, shape, strict=True))
        for axes, shape in zip((image_axes, filter_axes, image_axes), shapes, strict=True)
    )
    read, made = (result, image) if transposed else (image, result)
    channels = filters["c"] if "c" in filters and "f" in filters else 1
    groups = read["c"] // max(channels, 1)
    if made["c"] != filters.get("f", filters.get("c")) or not groups or made["c"] % groups:
        raise misfit
    taps = tuple(filters[axis] for axis in image_axes if axis not in "nc")
    pixels = math.prod(size for axis, size in made.items() if axis != "c")
    n, k = made["c"] // groups, channels * math.prod(taps)
    effect = gemms.convolution(
        use.site,
        use.having("image", "filter", "scale", "input", "bias"),
        Gemm(groups, pixels, k, n) if transposed else Gemm(groups, pixels, n, k),
        _window(use, taps),
        outputs,
        bias=bool(use.having("bias")),
        transposed=transposed,
        writes=use.writes,
    )
    return effects.with_traits(effect, _window_traits(use, len(taps))._replace(layout=layout))


def _window(use: Use, taps: tuple[int, ...]) -> Window:
    return Window.of(taps, use.size("strides") or use.site.integers("strides", "stride"))


def _window_traits(use: Use, rank: int) -> Traits:
    """Return dilations and padding. Padding is one size, one for each axis, or starts and ends."""
    dilations = use.size("dilations") or use.site.integers("dilations", "dilation") or ()
    dilations = dilations * rank if len(dilations) == 1 else dilations
    sizes = use.size("padding") or ()
    sizes = sizes * (2 * rank // len(sizes)) if sizes else ()
    padding = tuple(zip(sizes[:rank], sizes[rank:], strict=False))
    return Traits(
        dilations=dilations if set(dilations) - {1} else (), padding=padding if any(sizes) else ()
    )


def _attention(use: Use) -> Effect:
    reads = use.having("query", "key", "value", "mask", "input")
    query, key, value = map(use.shape, ("query", "key", "value"))
    if min(len(query), len(key), len(value)) < 2 or (query[-1], key[-2]) != (key[-1], value[-2]):
        raise Unknown("its query, key and value do not fit each other")
    scores = Gemm(math.prod(query[:-2]), query[-2], key[-2], query[-1])
    outputs = [refined(use.outputs[0], (*query[:-1], value[-1])), *use.outputs[1:]]
    # A paged cache is a pool, of which only the pages that the sizes stand for are read.
    site = _reading(use.site, dict(zip(use.having("key", "value"), (key, value), strict=True)))
    effect = gemms.attention(site, reads, scores, value[-1], outputs, use.writes)
    by_keyword = [role for _, role in use.description.shared.keywords]
    may_mask = any(role.startswith("mask") for role in (*use.description.operands, *by_keyword))
    causal = use.size("causal")
    traits = Traits(
        mask=bool(use.having("mask")) if may_mask else None,
        causal=None if causal is None else any(causal),
    )
    return effects.with_traits(effect, traits)


def _reading(site: Site, parts: Mapping[int, tuple[int, ...]]) -> Site:
    """Return the site with each of these operands cut to its part, if that is smaller."""
    smaller = {}
    for at, part in parts.items():
        whole = site.items(at)[0].elements
        if whole is None or math.prod(part) < whole:
            smaller[at] = part
    return seen_as(site, smaller)


def _rotary_rows(use: Use) -> dict[int, tuple[int, ...]]:
    """Return the part of the cosines and of the sines that a rotary embedding reads."""
    data, *tables = _inputs(use)[:3]
    shape, parts = use.site.shape(data), {}
    for at in tables:
        table = use.site.shape(at)
        if len(table) < 2 or len(shape) < 2:
            continue
        if use.size("rows"):
            parts[at] = (*table[:-2], use.count("rows"), table[-1])
        elif table[-2] not in shape[:-1]:  # else it has a row for each token, wherever those lie
            parts[at] = (*table[:-2], shape[-2], table[-1])
    return parts


def _axes(use: Use) -> tuple[int, ...]:
    """Return `sizes.axes` as axes of the first input, counted from the end."""
    axes = use.size("axes")
    rank = len(use.site.shape(_inputs(use)[0])) if axes else 0
    if not all(-rank <= axis < rank for axis in axes or ()):
        raise Unknown(f"its axes {list(axes or ())} do not fit its input")
    return tuple(sorted({axis % rank - rank for axis in axes or ()}))


def _computed(use: Use, text: str) -> Effect:
    """Cost a formula.

    One that reduces does so over its `window`, `reduced` or `axes`. Without those it reduces into
    a smaller result, or else along the last axis.
    """
    site, kind, reads = use.site, use.description.kind, use.having("input")
    outputs, reduced, elements, window, traits = use.outputs, 1, None, None, Traits()
    if kind == "rope":
        site = _reading(site, _rotary_rows(use))
    folds = _folds(text)
    if not folds or GROUP_OF.get(kind) in ("softmax", "normalisation"):
        shape = broadcast([site.items(at)[0].shape for at in reads])
        outputs = [refined(outputs[0], shape), *outputs[1:]]
    if folds and use.size("window"):
        window = _window(use, use.shape("window"))
        reduced, traits = math.prod(window.taps), _window_traits(use, len(window.taps))
        elements = math.prod(static(outputs[0].shape)) * reduced
    elif kind == "scan":
        traits = Traits(axes=_axes(use))
    elif folds:
        shape, traits = site.shape(_inputs(use)[0]), Traits(axes=_axes(use))
        elements, kept = math.prod(shape), math.prod(static(outputs[0].shape))
        if use.size("reduced"):
            reduced = use.count("reduced")
        elif traits.axes:
            reduced = math.prod(shape[axis] for axis in traits.axes)
        else:
            reduced = elements // kept if 0 < kept < elements else (shape or (1,))[-1]
    effect = computing.computed(
        site,
        kind,
        text,
        use.with_gaps("input"),
        outputs,
        reduced=reduced,
        elements=elements,
        window=window,
        writes=use.writes,
    )
    return effects.with_traits(effect, traits)


_BY_ROLES = {
    **dict.fromkeys(MATMULS, _matmul),
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(ATTENTIONS, _attention),
}
