"""tensor, memref and bufferization: allocation, views and slices."""

import math
from collections.abc import Sequence

from pytest_npucov.kernels import effects
from pytest_npucov.kernels.dialects.linalg import pack
from pytest_npucov.kernels.facts import Content, Facts, refined
from pytest_npucov.kernels.site import Effect, Rule, Site
from pytest_npucov.kernels.work import Tensor
from pytest_npucov.mlir.syntax import integers, items_of, split


def allocate(site: Site) -> Effect:
    sized = site.with_sizes(site.result, range(len(site.operands)))
    return Effect((Facts(sized, Content.UNWRITTEN),))


def dimension(site: Site) -> Effect:
    tensor, axis = site.operands[0].tensor, site.integer(1)
    return effects.scalar(size_along(tensor, axis))


def size_along(tensor: Tensor | None, axis: int | None) -> int | None:
    shape = (tensor.shape if tensor else None) or ()
    return shape[axis] if axis is not None and -len(shape) <= axis < len(shape) else None


def _extract(site: Site) -> Effect:
    const, index = site.const(0), site.integer(1)
    if type(const) is tuple:
        const = const[index] if index is not None and 0 <= index < len(const) else None
    return effects.scalar(None if isinstance(const, Content) else const)


def _from_elements(site: Site) -> Effect:
    numbers = tuple(facts.const for facts in site.operands)
    return Effect((Facts(site.result, numbers[0] if len(numbers) == 1 else numbers),))


def _groups(site: Site) -> list[tuple[int, ...]]:
    """The reassociation of a reshape: which axes of the wider tensor make each of the other."""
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


def sliced(site: Site, tensor: Tensor, segment: int) -> Tensor:
    """A slice's type with the sizes that the op gives. Unit axes may have been dropped."""
    lists = [item for item in site.op.form.items if items_of(item, "[") is not None]
    given = site.attribute("static_sizes", "sizes") or (lists[1] if len(lists) > 1 else None)
    sizes = list(site.mixed(given, site.segment(segment)) or ())
    rank = len(tensor.shape or ())
    for axis in range(rank + 1):
        wanted = (tensor.shape or ())[axis] if axis < rank else None
        while len(sizes) > rank and sizes[axis : axis + 1] == [1] and wanted != 1:
            del sizes[axis]
    return refined(tensor, sizes)


def take(site: Site, result: Tensor, source: int = 0) -> Effect:
    """A slice, which is only a view when it takes everything."""
    whole = result.elements is not None and result.elements == site.tensor(source).elements
    if whole or site.const(source) is Content.UNWRITTEN:
        return effects.view(site, result, source)
    return effects.moved(site, "slice", [source], [result])


def put(site: Site, part: int, whole: int) -> Effect:
    """A slice written into a larger tensor."""
    reads = [part] if site.const(whole) is Content.UNWRITTEN else [part, whole]
    return effects.moved(
        site, "insert", reads, [site.tensor(whole)], () if site.results else [whole]
    )


def _pad(site: Site) -> Effect:
    source = site.tensor(0).shape or ()
    low = site.mixed(site.attribute("low", "static_low"), site.segment(1)) or ()
    high = site.mixed(site.attribute("high", "static_high"), site.segment(2)) or ()
    sizes = [_total(parts) for parts in zip(source, low, high, strict=False)]
    return effects.moved(site, "pad", [0], [refined(site.result, sizes)])


def joined(result: Tensor, parts: Sequence[Tensor], axis: int | None) -> Tensor:
    """The type of a concatenation."""
    shapes = [part.shape for part in parts if part.shape and part.elements != 0]
    if axis is None or not shapes or any(part.shape is None for part in parts):
        return result
    for shape in shapes:
        sizes = list(shape)
        sizes[axis] = _total([other[axis] for other in shapes])
        result = refined(result, sizes)
    return result


def _concat(site: Site) -> Effect:
    axis = site.integers("dim") or (None,)
    result = joined(site.result, [site.tensor(at) for at in site.tensors], axis[0])
    return effects.moved(site, "concat", site.tensors, [result])


def _total(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else sum(size or 0 for size in sizes)


def _splat(site: Site) -> Effect:
    result = site.with_sizes(site.result, range(1, len(site.operands)))
    return effects.filled(site, site.const(0), result)


def _subview(site: Site) -> Effect:
    return Effect((Facts(sliced(site, site.result, 2)),), views=(0,))


RULES: dict[str, Rule] = {
    **{f"{dialect}.dim": dimension for dialect in ("tensor", "memref")},
    **{f"{dialect}.cast": effects.same for dialect in ("tensor", "memref")},
    **{f"{dialect}.collapse_shape": _collapse for dialect in ("tensor", "memref")},
    **{f"{dialect}.expand_shape": _expand for dialect in ("tensor", "memref")},
    **dict.fromkeys(
        ["tensor.empty", "memref.alloc", "memref.alloca", "bufferization.alloc_tensor"], allocate
    ),
    **dict.fromkeys(
        ["tensor.bitcast", "memref.assume_alignment", "memref.memory_space_cast"], effects.same
    ),
    **dict.fromkeys(
        ["bufferization.to_tensor", "bufferization.to_memref", "bufferization.to_buffer"],
        effects.same,
    ),
    "builtin.unrealized_conversion_cast": effects.same,
    "tensor.reshape": lambda site: effects.view(site, refined(site.result, site.sizes(1))),
    "tensor.extract": _extract,
    "tensor.rank": lambda site: effects.scalar(None),
    "tensor.from_elements": _from_elements,
    "tensor.splat": _splat,
    "tensor.extract_slice": lambda site: take(site, sliced(site, site.result, 2)),
    "tensor.insert_slice": lambda site: put(site, 0, 1),
    "tensor.parallel_insert_slice": lambda site: put(site, 0, 1),
    "tensor.pad": _pad,
    "tensor.concat": _concat,
    "tensor.gather": effects.moves("gather"),
    "tensor.scatter": effects.moves("scatter"),
    "tensor.pack": pack,
    "tensor.unpack": pack,
    "memref.subview": _subview,
    "memref.dealloc": effects.free,
    "memref.copy": lambda site: effects.moved(site, "copy", [0], [site.tensor(1)], [1]),
}
