"""Work that the compiler cut into tiles for the NPU's ops.

The slices around such an op only address its tiles, so they are neither copies nor fallbacks. The
tiles of one product are joined into a composite, which is the product that earlier levels have:

    for m, n:  c[m, n] = npu.matmul(a[m, :32], b[:32, n]) ... npu.matmul(a[m, 32:], b[32:, n])

is one matmul of `a` by `b`. It is still simulated tile by tile.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.tensor import Tensor, spell_shape
from pytest_npucov.graph.traits import merged
from pytest_npucov.graph.work import Gemm, Step

_TAKING = ("tensor.extract_slice",)
_PUTTING = ("tensor.insert_slice", "tensor.parallel_insert_slice")

_Readers = Mapping[Buffer, Sequence[Kernel]]


def join_tiles(graph: Graph) -> None:
    moves = [k for k in graph.kernels if k.op in (*_TAKING, *_PUTTING)]
    moves = [k for k in moves if k.inputs and not (k.lowered or k.on_host or k.uncosted)]
    if not moves:
        return
    readers: dict[Buffer, list[Kernel]] = {}
    for kernel in graph.kernels:
        for buffer in kernel.inputs:
            readers.setdefault(buffer, []).append(kernel)
    addressing = _addressing(moves, readers, set(graph.outputs))
    for kernel in addressing:
        kernel.work, kernel.lowered = replace(kernel.work, is_free=True), True
    if addressing and not graph.all_dispatches:
        graph.kernels = _with_whole_products(graph, addressing, readers)


def _addressing(moves: Sequence[Kernel], readers: _Readers, results: set[Buffer]) -> set[Kernel]:
    """Return the moves of tiles: those beside an op of the NPU that repeat, in a loop or not."""
    series: dict[Kernel, object] = {}
    for kernel in moves:
        work = kernel.work
        if kernel.op in _TAKING:
            users = readers.get(kernel.outputs[0], ())
            if users and all(user.lowered for user in users) and kernel.outputs[0] not in results:
                series[kernel] = kernel.inputs[0], work.outputs, users[0].work.kind
        elif (maker := kernel.inputs[0].producer) and maker.lowered:
            before = kernel.inputs[-1].producer
            series[kernel] = series.get(before, kernel) if before else kernel
    lengths = Counter(series.values())
    found = set()
    for kernel, key in series.items():
        is_whole = kernel.work.inputs[0].elements == kernel.work.outputs[0].elements
        if kernel.trips > 1 or lengths[key] > 1 or is_whole:
            found.add(kernel)
    return found


def _with_whole_products(graph: Graph, addressing: set[Kernel], readers: _Readers) -> list[Kernel]:
    products: dict[object, list[Kernel]] = {}
    for kernel in graph.kernels:
        is_matmul = len(kernel.work.gemms) == 1 and kernel.work.window is None
        if kernel.lowered and is_matmul and len(kernel.inputs) > 1 and not kernel.uncosted:
            left, right = (_whole(kernel, at, addressing)[0] for at in (0, 1))
            products.setdefault((left, right, kernel.entry, kernel.engine), []).append(kernel)
    position = {kernel: at for at, kernel in enumerate(graph.kernels)}
    instead: dict[Kernel, Kernel | None] = {}
    for tiles in products.values():
        around = [buffer.producer for tile in tiles for buffer in tile.inputs[:2]]
        around += [user for tile in tiles for user in readers.get(tile.outputs[0], ())]
        own = set(tiles)
        moves = [kernel for kernel in around if kernel and _is_a_move_of(kernel, own, addressing)]
        members = {*tiles, *moves}
        parts = sorted(members, key=position.__getitem__)
        inner = [buffer for part in parts[:-1] for buffer in part.outputs]
        is_closed = all(members.issuperset(readers.get(buffer, ())) for buffer in inner)
        if not (moves and is_closed and set(inner).isdisjoint(graph.outputs)):
            continue
        if whole := _product(tiles, parts, addressing):
            instead |= {**dict.fromkeys(parts), parts[-1]: whole}
    return list(filter(None, (instead.get(kernel, kernel) for kernel in graph.kernels)))


def _is_a_move_of(kernel: Kernel, tiles: set[Kernel], addressing: set[Kernel]) -> bool:
    """The insert that made an operand belongs to the product before."""
    if kernel not in addressing:
        return False
    return (kernel.inputs[0].producer in tiles) == (kernel.op in _PUTTING)


def _whole(tile: Kernel, at: int, addressing: set[Kernel]) -> tuple[Buffer, Tensor]:
    """Return the buffer that an operand is a tile of, with the type in which it is seen."""
    maker = tile.inputs[at].producer
    if maker and maker in addressing and maker.op in _TAKING:
        return maker.inputs[0], maker.work.inputs[0]
    return tile.inputs[at], tile.work.inputs[at]


def _product(
    tiles: Sequence[Kernel], parts: Sequence[Kernel], addressing: set[Kernel]
) -> Kernel | None:
    """Return the product that these parts make, or None if their tiles do not add up to one."""
    first, last = tiles[0], parts[-1]
    operands = [_whole(first, at, addressing) for at in (0, 1)]
    left, result = operands[0][1], last.work.outputs[0]
    shape = [size or 0 for size in result.shape or ()]
    if len(shape) < 2 or not left.shape:
        return None
    gemm = Gemm(math.prod(shape[:-2]), shape[-2], shape[-1], left.shape[-1] or 0)
    done = sum(tile.work.gemm_flops * tile.trips for tile in tiles)
    if not (done and gemm.flops) or done % gemm.flops or any(t.work.other_flops for t in tiles):
        return None
    for tile in tiles:  # what it accumulates onto, if that comes from outside
        for buffer, tensor in zip(tile.inputs[2:], tile.work.inputs[2:], strict=False):
            if buffer.producer not in parts and (buffer.producer or buffer.role != "computed"):
                operands.append((buffer, tensor))
    kind = first.work.kind
    if kind in ("matmul", "batch_matmul"):
        kind = "batch_matmul" if gemm.batch > 1 else "matmul"
    buffers, inputs = zip(*operands, strict=True)
    work = replace(first.work, kind=kind, inputs=inputs, outputs=(result,))
    work = replace(work, gemms=(gemm,), loops=tuple(gemm), formula=(Step("gemm"),))
    whole = Kernel.composite(work, tuple(parts), buffers, last.outputs)
    whole.trips, whole.line = done // gemm.flops, first.line
    shapes = dict.fromkeys(spell_shape(tile.work.sizes) for tile in tiles)
    whole.attributes = merged([*whole.attributes, ("tile", " ".join(shapes))])
    return whole
