"""Matmul, convolution and attention, sized the same way whichever op they come from."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE, bind_formula
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm, Step, Window
from pytest_npucov.importer.toolkit.effects import kernel, with_steps, with_traits
from pytest_npucov.importer.toolkit.facts import Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.affine import AffineMap


def matmul(
    site: Site,
    reads: Sequence[int],
    gemm: Gemm,
    outputs: Sequence[Tensor] | None = None,
    *,
    bias: bool = False,
    scaled: bool = False,
    loops: Sequence[int] | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Return a matmul's effect. `reads` are the matrices, scales, zero points and, last, a bias."""
    kind = "batch_matmul" if gemm.batch > 1 else "matmul"
    kind = "quantized_matmul" if scaled or _whole_numbers(site, reads) else kind
    formula = _formula(site, reads, gemm, bias)
    if bias and outputs:  # it may spread the product over a larger result
        formula = (*formula[:-1], formula[-1]._replace(runs=outputs[0].elements or 0))
    return kernel(
        site, kind, reads, outputs, gemms=[gemm], formula=formula, loops=loops, writes=writes
    )


def convolution(
    site: Site,
    reads: Sequence[int],
    gemm: Gemm,
    window: Window,
    outputs: Sequence[Tensor] | None = None,
    *,
    bias: bool = False,
    transposed: bool = False,
    loops: Sequence[int] | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Return a convolution's effect. `gemm` is groups, pixels, filters a group, channels x taps."""
    kind = "transposed_conv" if transposed else "conv"
    variant = "transposed" if transposed else ""
    if gemm.batch > 1 and not transposed:
        kind = "depthwise_conv" if gemm.k == math.prod(window.taps) else "grouped_conv"
    if _whole_numbers(site, reads):  # these are all of one kind, so the variant tells them apart
        kind, variant = "quantized_conv", kind.removesuffix("conv").rstrip("_")
    effect = kernel(
        site,
        kind,
        reads,
        outputs,
        gemms=[gemm],
        window=window,
        formula=_formula(site, reads, gemm, bias),
        loops=loops,
        writes=writes,
    )
    return with_traits(effect, Traits(variant=variant)) if variant else effect


def channels_first_convolution(
    site: Site,
    reads: Sequence[int],
    result: Tensor,
    strides: Sequence[int],
    groups: int,
    transposed: bool = False,
    *,
    has_bias: bool,
) -> Effect:
    """Return the effect of a PyTorch or ONNX convolution.

    `reads` are the image, the filters, any others and, last, a bias.
    """
    first, second, *taps = site.shape(reads[1])
    if groups < 1:
        raise Unknown("its number of groups is not a constant")
    if transposed:  # every input pixel is spread over a window of the output
        pixels = math.prod(site.shape(reads[0])) // max(first, 1)
        gemm = Gemm(groups, pixels, second * math.prod(taps), first // groups)
    else:
        pixels = math.prod(static(result.shape)) // max(first, 1)
        gemm = Gemm(groups, pixels, first // groups, second * math.prod(taps))
    window = Window.of(taps, strides)
    return convolution(site, reads, gemm, window, [result], bias=has_bias, transposed=transposed)


def broadcast_gemm(left: Sequence[int], right: Sequence[int]) -> tuple[Gemm, tuple[int, ...]]:
    """Return the GEMM and result shape of NumPy's `matmul`, which broadcasts leading axes."""
    if not left or not right:
        raise Unknown("a matrix operand has no axes")
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    batch = static(broadcast([tuple(left[:-2]), tuple(right[:-2])]))
    m, n = math.prod(rows), math.prod(columns)
    shared = math.prod(right[:-2]) == 1  # one right-hand matrix makes the batch more rows
    count = math.prod(batch)
    gemm = Gemm(1, count * m, n, left[-1]) if shared else Gemm(count, m, n, left[-1])
    return gemm, (*batch, *rows, *columns)


def with_more(effect: Effect, products: Sequence[Gemm]) -> Effect:
    """Return the same effect with further products."""
    work = effect.work and replace(effect.work, gemms=(*effect.work.gemms, *products))
    return replace(effect, work=work)


def with_factors(effect: Effect, alpha: object, beta: object = None) -> Effect:
    """Return a product's effect with a factor on the product, and one on its bias, the last input.

    A factor that is 1, or that is not given as a number, costs nothing.
    """
    if isinstance(alpha, int | float) and alpha != 1:
        effect = with_steps(effect, ["mul"])
    if isinstance(beta, int | float) and beta != 1 and effect.work:
        effect = with_steps(effect, ["mul"], effect.work.inputs[-1].elements)
    return effect


def broadcast_matmul(site: Site, reads: Sequence[int], bias: bool = False) -> Effect:
    left, right = (site.tensor(at).shape or () for at in reads[:2])
    if left and len(right) > 1:  # either side may give the size that they share
        lefts, rights = [*left[:-1], right[-2]], [*right[:-2], left[-1], None]
        site = site.knowing({reads[0]: lefts, reads[1]: rights})
    gemm, shape = broadcast_gemm(site.shape(reads[0]), site.shape(reads[1]))
    return matmul(site, reads, gemm, [refined(site.result, shape)], bias=bias)


def attention(
    site: Site,
    reads: Sequence[int],
    scores: Gemm,
    value_size: int,
    outputs: Sequence[Tensor] | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Return attention's effect. `scores` is QK^T. Both products count in full, masked or not."""
    count = scores.batch * scores.m * scores.n
    formula = bind_formula(WHOLE["softmax"], {"a": (Step("const"), count)}, count, scores.n)
    weighted = Gemm(scores.batch, scores.m, value_size, scores.n)
    return kernel(
        site,
        "attention",
        reads,
        outputs,
        gemms=[scores, weighted],
        formula=(*formula, Step("gemm", (len(formula) - 1,))),
        loops=(*scores, value_size),
        reduced=scores.n,
        writes=writes,
    )


def gemm_by_axes(
    sizes: Sequence[int], left: Collection[int], right: Collection[int], reduced: Collection[int]
) -> Gemm:
    """Return the product over loops of these sizes, given which loops each side depends on."""
    kept = [axis for axis in range(len(sizes)) if axis not in reduced]
    return Gemm(
        batch=product(sizes, (axis for axis in kept if axis in left and axis in right)),
        m=product(sizes, (axis for axis in kept if axis not in right)),
        n=product(sizes, (axis for axis in kept if axis in right and axis not in left)),
        k=product(sizes, reduced),
    )


def product(sizes: Sequence[int], axes: Iterable[int]) -> int:
    return math.prod(sizes[axis] for axis in axes)


def loop_sizes(site: Site, operands: Sequence[int], maps: Sequence[AffineMap]) -> tuple[int, ...]:
    """Return the size of each loop, from whichever operand it indexes directly."""
    if not maps or len(maps) != len(operands):
        raise Unknown("it does not have an indexing map for each operand")
    sizes: list[int | None] = [None] * max(map_.dimensions for map_ in maps)
    for at, map_ in zip(operands, maps, strict=True):
        shape = site.tensor(at).shape if map_.results else ()
        for axis, size in zip(map_.plain, shape or (), strict=False):
            if axis is not None and sizes[axis] is None:
                sizes[axis] = size
    return static(sizes)


def window_of(image: AffineMap, sizes: Sequence[int], reduced: Collection[int]) -> Window | None:
    """Return the sliding window, if the map has subscripts such as `2 * row + tap`."""
    taps, strides = [], []
    for terms in image.terms:
        moving = [axis for axis in terms if axis not in reduced]
        sliding = [axis for axis in terms if axis in reduced]
        if len(moving) == 1 and (sliding or terms[moving[0]] not in (1, None)):
            taps.append(product(sizes, sliding))
            strides.append(terms[moving[0]] or 1)
    return Window(tuple(taps), tuple(strides)) if taps else None


def contraction(
    site: Site,
    reads: Sequence[int],
    sides: tuple[AffineMap, AffineMap],
    sizes: Sequence[int],
    reduced: Collection[int],
    outputs: Sequence[Tensor],
    *,
    scaled: bool = False,
    writes: Sequence[int] = (),
) -> Effect:
    """Return the effect of a sum of products of the first two `reads`, which `sides` index."""
    left, right = sides
    if window_of(right, sizes, reduced) and not window_of(left, sizes, reduced):
        left, right, reads = right, left, [reads[1], reads[0], *reads[2:]]
    gemm = gemm_by_axes(sizes, left.used, right.used, reduced)
    if window := window_of(left, sizes, reduced):
        return convolution(site, reads, gemm, window, outputs, loops=sizes, writes=writes)
    return matmul(site, reads, gemm, outputs, scaled=scaled, loops=sizes, writes=writes)


def _whole_numbers(site: Site, reads: Sequence[int]) -> bool:
    dtypes = [tensor.dtype for at in reads for tensor in site.items(at)][:2]
    return any(dtype.startswith(("i", "ui")) for dtype in dtypes)


def _formula(site: Site, reads: Sequence[int], gemm: Gemm, bias: bool) -> tuple[Step, ...]:
    steps = (Step("input", value=0), Step("input", value=1), Step("gemm", (0, 1)))
    if not bias:
        return steps
    last = sum(len(site.items(at)) for at in reads) - 1
    elements = gemm.batch * gemm.m * gemm.n
    return (*steps, Step("input", value=last), Step("add", (2, 3), elements))
