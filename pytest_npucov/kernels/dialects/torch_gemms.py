"""The torch dialect's matmuls, convolutions and attention."""

import math
from dataclasses import replace

from pytest_npucov.kernels import effects, gemms
from pytest_npucov.kernels.dialects import torch_shapes
from pytest_npucov.kernels.facts import Shape, Unknown, broadcast, refined, static
from pytest_npucov.kernels.site import Effect, Rule, Site
from pytest_npucov.kernels.work import Gemm


def _linear(site: Site) -> Effect:
    *rows, depth = site.shape(0)
    columns = site.shape(1)[:-1]
    gemm = Gemm(1, math.prod(rows), math.prod(columns), depth)
    result = refined(site.result, (*rows, *columns))
    return gemms.matmul(site, site.tensors, gemm, [result], bias=2 in site.tensors)


def _summed_batches(site: Site) -> Effect:
    batch, m, k = site.shape(1)
    return gemms.matmul(site, [1, 2, 0], Gemm(1, m, site.shape(2)[-1], batch * k), bias=True)


def _scaled(site: Site) -> Effect:
    m, k = site.shape(0)
    gemm = Gemm(1, m, site.shape(1)[-1], k)
    return gemms.matmul(site, site.tensors, gemm, scaled=True)


def _convolution(strides: int, groups: int, transposed: int | bool) -> Rule:
    """By where the op has these operands; `transposed` may also be a fact of the op's name."""

    def rule(site: Site) -> Effect:
        flipped = transposed if isinstance(transposed, bool) else site.const(transposed)
        if flipped is None:
            raise Unknown("whether it is transposed is not a constant")

        def shape(site: Site) -> Shape | None:
            filters, _, *taps = site.shape(1)
            where = range(strides, strides + 3)
            return None if flipped else torch_shapes.slid(site, filters, taps, where)

        return gemms.channels_first_convolution(
            site,
            [0, 1, 2],
            torch_shapes.result_by(site, shape),
            [stride or 1 for stride in site.sizes(strides) or ()],
            site.integer(groups) or 0,
            bool(flipped),
        )

    return rule


def _attention(site: Site) -> Effect:
    *batch, queries, depth = site.shape(0)
    keys, value_size = site.shape(1)[-2], site.shape(2)[-1]
    # Keys may have fewer heads than queries, or queries fewer batches than keys.
    others = zip(batch, site.shape(1)[-2 - len(batch) : -2], strict=False)
    batch = [max(pair) for pair in others] if len(site.shape(1)) == len(batch) + 2 else batch
    scores = Gemm(math.prod(batch), queries, keys, depth)
    outputs = [refined(site.result, (*batch, queries, value_size))]
    effect = gemms.attention(site, site.tensors, scores, value_size, outputs)
    return replace(
        effect, results=effect.results + effects.free(site).results[len(effect.results) :]
    )


def einsum(site: Site, equation: object, reads: list[int]) -> Effect:
    """Operands are contracted from left to right, as PyTorch does without a path."""
    if not isinstance(equation, str):
        raise Unknown("its equation is not a constant")
    shapes = [static(tensor.shape) for at in reads for tensor in site.items(at)]
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise Unknown("its equation does not fit its operands")
    extra = max(
        len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)
    )
    dots = "".join(map(chr, range(0x100, 0x100 + extra)))
    terms = [
        term.replace("...", dots[len(dots) - (len(shape) - len(term) + 3) :])
        for term, shape in zip(terms, shapes, strict=True)
    ]
    once = "".join(sorted(x for x in set(left) if x.isalpha() and left.count(x) == 1))
    output = output.replace("...", dots) if arrow else dots + once
    size: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for letter, n in zip(term, shape, strict=True):
            size[letter] = static(broadcast([(n,), (size.get(letter, 1),)]))[0]
    result = refined(site.result, [size[letter] for letter in output])
    letters, products, held = sorted(size), [], set(terms[0])
    for at, term in enumerate(terms[1:], 1):
        needed = set(output).union(*terms[at + 1 :])
        summed = (held & set(term)) - needed
        sizes = [size[x] if x in summed or x in needed & {*held, *term} else 1 for x in letters]
        sides = [[letters.index(x) for x in side] for side in (held, term, summed)]
        if summed:
            products.append(gemms.gemm_by_axes(sizes, *sides))
        held = (held | set(term)) & needed
    if not products:
        if len(terms) > 1:
            return effects.listed(site, "elementwise", "mul", reads, result)
        sums = result.elements != math.prod(shapes[0])
        if sums:
            return effects.listed(site, "reduction", "sum", reads, result)
        return effects.moved(site, "transpose", reads, [result])
    effect = gemms.matmul(site, reads, products[0], [result])
    return replace(effect, work=effect.work and replace(effect.work, gemms=tuple(products)))


def _bilinear(site: Site) -> Effect:
    features, first, second = site.shape(2)
    rows = math.prod(site.shape(0)[:-1])
    effect = gemms.matmul(
        site, [0, 2, 1, 3], Gemm(1, rows, features * second, first), bias=3 in site.tensors
    )
    products = (Gemm(1, rows, features * second, first), Gemm(rows, 1, features, second))
    return replace(effect, work=effect.work and replace(effect.work, gemms=products))


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        ["matmul", "mm", "bmm", "mv", "dot", "vdot", "_int_mm"],
        lambda site: gemms.broadcast_matmul(site, [0, 1]),
    ),
    **dict.fromkeys(
        ["addmm", "baddbmm", "addmv", "_addmm_activation"],
        lambda site: gemms.broadcast_matmul(site, [1, 2, 0], bias=True),
    ),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], _convolution(3, 6, False)),
    **dict.fromkeys(["convolution", "_convolution"], _convolution(3, 8, 6)),
    **{f"conv_transpose{rank}d": _convolution(3, 6, True) for rank in (1, 2, 3)},
    **dict.fromkeys(
        [
            "scaled_dot_product_attention",
            "_scaled_dot_product_attention_math",
            "_scaled_dot_product_flash_attention",
            "_scaled_dot_product_flash_attention_for_cpu",
            "_scaled_dot_product_efficient_attention",
            "_scaled_dot_product_cudnn_attention",
        ],
        _attention,
    ),
    "linear": _linear,
    "addbmm": _summed_batches,
    "_scaled_mm": _scaled,
    "bilinear": _bilinear,
    "einsum": lambda site: einsum(site, site.const(0), [1]),
}
