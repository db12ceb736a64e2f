"""tensor, memref and bufferization: allocation, views and slices."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit import effects, shapes, windows
from pytest_npucov.importer.toolkit.facts import Content, Facts, refined
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.scalars import read_body
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.syntax import integers, items_of, split


def allocate(site: Site) -> Effect:
    sized = site.with_sizes(site.result, range(len(site.operands)))
    return Effect((Facts(sized, Content.UNWRITTEN),))


def dimension(site: Site) -> Effect:
    return effects.scalar(size_along(site.operands[0].tensor, site.integer(1)))


def size_along(tensor: Tensor | None, axis: int | None) -> int | None:
    shape = (tensor.shape if tensor else None) or ()
    return shape[axis] if axis is not None and -len(shape) <= axis < len(shape) else None


def _shape_of(site: Site) -> Effect:
    if not any(site.results):
        return effects.free(site)
    sizes = shapes.source(site)
    return shapes.holding(refined(site.result, [len(sizes)]), sizes)


def _extract(site: Site) -> Effect:
    const, index = site.const(0), site.integer(1)
    if type(const) is tuple:
        is_element = len(site.operands) == 2 and index is not None and 0 <= index < len(const)
        const = const[index or 0] if is_element else None
    return effects.scalar(None if isinstance(const, Content) else const)


def _groups(site: Site) -> list[tuple[int, ...]]:
    """Return a reshape's groups of axes. Each group of the wider tensor is an axis of the other."""
    written = next((item for item in site.op.form.items if items_of(item, "[") is not None), None)
    listed = items_of(site.attribute("reassociation") or written, "[") or ()
    return [integers(run[0]) or () for run in split(listed)]


def _collapse(site: Site) -> Effect:
    source = site.tensor(0).shape or ()
    runs = [[source[axis] for axis in group] for group in _groups(site)]
    sizes = [None if None in run else math.prod(size or 0 for size in run) for run in runs]
    return effects.view(site, refined(site.result, sizes))


def _expand(site: Site) -> Effect:
    given = site.attribute("output_shape", "static_output_shape")
    return effects.view(site, refined(site.result, site.mixed(given, range(1, len(site.operands)))))


def _subscripts(site: Site, name: str, position: int, segment: int) -> tuple[int | None, ...]:
    """Return a slice's offsets, sizes or strides, by name or by their place among its lists."""
    lists = [item for item in site.op.form.items if items_of(item, "[") is not None]
    written = site.attribute(f"static_{name}", name) or next(iter(lists[position:]), None)
    return site.mixed(written, site.segment(segment)) or ()


def sliced(site: Site, tensor: Tensor, segment: int) -> Tensor:
    """Return a slice's type with the sizes that the op gives. Unit axes may have been dropped."""
    sizes = list(_subscripts(site, "sizes", 1, segment))
    rank = len(tensor.shape or ())
    for axis in range(rank + 1):
        wanted = (tensor.shape or ())[axis] if axis < rank else None
        while len(sizes) > rank and sizes[axis : axis + 1] == [1] and wanted != 1:
            del sizes[axis]
    return refined(tensor, sizes)


def put(site: Site, part: int, whole: int) -> Effect:
    """Return the effect of writing a slice into a larger tensor."""
    reads = [part] if site.const(whole) is Content.UNWRITTEN else [part, whole]
    writes = () if site.results else [whole]
    return effects.moved(site, "insert", reads, [site.tensor(whole)], writes)


def _pad(site: Site) -> Effect:
    low = site.mixed(site.attribute("low", "static_low"), site.segment(1)) or ()
    high = site.mixed(site.attribute("high", "static_high"), site.segment(2)) or ()
    effect = windows.padded(site, low, high)
    if not (effect.work and site.op.regions) or len(site.op.regions[0][0].ops) < 2:
        return effect
    # The body works out each element of the border.
    steps = [step.op for step in read_body(site, ()).formula((), 1) if step.runs]
    border = (effect.work.outputs[0].elements or 0) - (site.tensor(0).elements or 0)
    return effects.with_steps(effect, [op for op in steps if op != "load"], max(border, 0))


def _scatter(site: Site) -> Effect:
    """The operands are the updates, the tensor that is updated, and the indices."""
    effect = effects.moved(site, "scatter", site.tensors)
    return effects.scattered(effect, 1, site.tensor(0).elements)


def _extract_slice(site: Site) -> Effect:
    result = sliced(site, site.result, 2)
    offsets, strides = _subscripts(site, "offsets", 0, 1), _subscripts(site, "strides", 2, 3)
    if len(offsets) == 1 and offsets[0] is not None and strides == (1,):
        taken = range(offsets[0], offsets[0] + (result.elements or 0))
        return shapes.picked(site, result, [taken]) or effects.rearranged(site, "slice", result)
    return effects.rearranged(site, "slice", result)


def _insert_slice(site: Site) -> Effect:
    part, offsets = shapes.contents(site, 0), _subscripts(site, "offsets", 0, 2)
    is_run = len(offsets) == 1 and _subscripts(site, "strides", 2, 4) == (1,)
    return (_inserted(site, part, offsets[0]) if part and is_run else None) or put(site, 0, 1)


def _insert(site: Site) -> Effect:
    """Follow one size that is written into a vector. Loops that write data so are uncosted."""
    return _inserted(site, [site.integer(0)], site.integer(2)) or effects.no_rule(site)


def _inserted(site: Site, part: Sequence[int | None], start: int | None) -> Effect | None:
    """Return the effect of writing into a short vector of sizes, or None if it holds data."""
    whole = site.tensor(1)
    count = whole.elements or SHORT + 1
    if start is None or whole.is_float or whole.shape != (count,) or count > SHORT:
        return None
    numbers = list(shapes.contents(site, 1) or [None] * count)
    numbers[start : start + len(part)] = part
    return shapes.holding(whole, numbers) if site.results else None


def _generate(site: Site) -> Effect:
    body = read_body(site, ())
    result = site.with_sizes(site.result, range(len(site.op.form.operands)))
    reads = body.inputs(body.yielded)
    formula = body.formula(reads, result.elements or 0)
    kind = "gather" if reads else "elementwise"
    return effects.kernel(site, kind, reads, [result], formula=formula)


def splat(site: Site) -> Effect:
    result = site.with_sizes(site.result, range(1, len(site.operands)))
    return effects.filled(site, site.const(0), result)


def pack(site: Site) -> Effect:
    """The custom form writes a padding value and tile sizes before the destination."""
    target = site.tensors[1]
    return effects.moved(site, "pack", [0], [site.tensor(target)], () if site.results else [target])


_ALLOCATING = "tensor.empty memref.alloc memref.alloca bufferization.alloc_tensor"
_PASSING_ON = """tensor.cast tensor.bitcast memref.cast memref.assume_alignment
    memref.memory_space_cast bufferization.to_tensor bufferization.to_memref bufferization.to_buffer
    builtin.unrealized_conversion_cast"""
_READDRESSING = "memref.reinterpret_cast memref.reshape memref.transpose memref.view"
_RULES: dict[str, Rule] = {
    **{f"{dialect}.dim": dimension for dialect in ("tensor", "memref")},
    **{f"{dialect}.collapse_shape": _collapse for dialect in ("tensor", "memref")},
    **{f"{dialect}.expand_shape": _expand for dialect in ("tensor", "memref")},
    **dict.fromkeys(_ALLOCATING.split(), allocate),
    **dict.fromkeys(_PASSING_ON.split(), effects.same),
    "tensor.reshape": lambda site: effects.view(site, refined(site.result, site.sizes(1))),
    "tensor.extract": _extract,
    **dict.fromkeys(["tensor.rank", "memref.rank"], lambda site: effects.scalar(None)),
    **dict.fromkeys(_READDRESSING.split(), effects.view),
    "shape.shape_of": _shape_of,
    "tensor.from_elements": lambda site: shapes.holding(site.result, [c for _, c in site.operands]),
    "tensor.splat": splat,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.insert": _insert,
    "tensor.generate": _generate,
    "tensor.parallel_insert_slice": lambda site: put(site, 0, 1),
    "tensor.pad": _pad,
    "tensor.concat": shapes.concatenated,
    "tensor.gather": effects.moves("gather"),
    "tensor.scatter": _scatter,
    "tensor.pack": pack,
    "tensor.unpack": pack,
    "memref.subview": lambda site: Effect((Facts(sliced(site, site.result, 2)),), views=(0,)),
    # Its base buffer has no sizes, and is kept as the memref that an external kernel works on.
    "memref.extract_strided_metadata": lambda site: Effect(site.operands[:1], views=(0,)),
    "memref.dealloc": effects.free,
    "memref.copy": lambda site: effects.moved(site, "copy", [0], [site.tensor(1)], [1]),
}
rule_for = _RULES.get
