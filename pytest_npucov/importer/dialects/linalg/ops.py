"""linalg: `generic` and the named ops."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.graph.work import Window
from pytest_npucov.importer.dialects.linalg.splitting import classify_fused
from pytest_npucov.importer.dialects.tensor import pack
from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.facts import Unknown, refined
from pytest_npucov.importer.toolkit.nests import SPATIAL, Nest
from pytest_npucov.importer.toolkit.scalars import Body, read_body, step_of
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site, word_of
from pytest_npucov.importer.toolkit.structured import POOL_VARIANTS, classify, on_sizes, written
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.syntax import items_of, split

# The subscripts of the two inputs and of the result, unless the op gives maps of its own.
_CONTRACTIONS = {
    "dot": "k k ",
    "matvec": "mk k m",
    "vecmat": "k kn n",
    "matmul": "mk kn mn",
    "quantized_matmul": "mk kn mn",
    "matmul_unsigned": "mk kn mn",
    "matmul_transpose_a": "km kn mn",
    "matmul_transpose_b": "mk nk mn",
    "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn",
    "batch_matmul": "bmk bkn bmn",
    "quantized_batch_matmul": "bmk bkn bmn",
    "batch_matmul_transpose_a": "bkm bkn bmn",
    "batch_matmul_transpose_b": "bmk bnk bmn",
    "batch_reduce_matmul": "bmk bkn mn",
    "mmt4d": "MKmk NKnk MNmn",
    "batch_mmt4d": "bMKmk bNKnk bMNmn",
    "contract": "  ",
}
_ELEMENTWISE = {
    **{name: f"{name}(a, b)" for name in ("add", "sub", "mul", "div", "max", "min")},
    **{name: f"{name}(a)" for name in ("exp", "log", "abs", "ceil", "floor", "round", "sqrt")},
    **{name: f"{name}(a)" for name in ("rsqrt", "tanh", "erf", "sin", "cos", "tan")},
    **{
        f"{name}_{sign}": f"{name}(a, b)"
        for name in ("max", "min", "div")
        for sign in ("signed", "unsigned")
    },
    **dict.fromkeys(("acos", "acosh", "asin", "asinh", "atanh"), "special(a)"),
    **dict.fromkeys(("log10", "log1p", "log2"), "log(a)"),
    "atan": "atan(a)",
    "powf": "a ** b",
    "negf": "-a",
    "reciprocal": "1 / a",
    "square": "a * a",
    "select": "select(a, b, c)",
}
_WINDOWED = re.compile(
    r"linalg\.(?:(?P<depthwise>depthwise_)?conv_(?P<rank>[123])d"
    r"(?:_(?P<image>[ngcdhw]{3,6})_(?P<filter>[fgcdhwm]{2,6}))?(?:_q)?"
    r"|pooling_(?P<pooled>[ncdhw]{3,5})_(?P<fold>sum|max|min)(?:_unsigned)?)"
)


def _generic(site: Site) -> Effect:
    kinds = [
        word_of(run[0]) for run in split(items_of(site.attribute("iterator_types"), "[") or ())
    ]
    reduced = frozenset(axis for axis, kind in enumerate(kinds) if kind == "reduction")
    nest = Nest.of(site, site.maps, reduced)
    if len(kinds) != len(nest.sizes):
        raise Unknown("its iterator types do not fit its indexing maps")
    body = read_body(site, nest.operands)
    if not nest.outs:  # its body can only assert, as in a check of indices
        return effects.free(site)
    return on_sizes(nest) or classify_fused(nest, body)


def _nest(site: Site, maps: Sequence[AffineMap]) -> Nest:
    """Return the nest with these maps for the first inputs and the result; others are scalars."""
    *inputs, result = maps
    scalars = [AffineMap(result.dimensions, ())] * (len(site.ins_and_outs[0]) - len(inputs))
    reduced = frozenset(range(result.dimensions)) - result.used
    return Nest.of(site, [*inputs, *scalars, result], reduced)


def _maps(subscripts: Sequence[Sequence[Sequence[tuple[str, int]]]]) -> list[AffineMap]:
    """Maps from subscripts that are sums of (letter, coefficient)."""
    letters = sorted({letter for axes in subscripts for terms in axes for letter, _ in terms})
    letters.sort(key=lambda letter: letter == "k")  # as a matmul's own maps have it: b, m, n, k
    return [
        AffineMap.of(len(letters), [[(letters.index(x), n) for x, n in terms] for terms in axes])
        for axes in subscripts
    ]


def _lettered(*layouts: str) -> list[AffineMap]:
    return _maps([[[(letter, 1)] for letter in layout] for layout in layouts])


def _contraction(site: Site) -> Effect:
    layouts = _CONTRACTIONS[site.op.name.removeprefix("linalg.")].split(" ")
    ins = site.ins_and_outs[0]
    return _nest(site, site.maps or _lettered(*layouts)).contraction(ins[0], ins[1])


def _scaled_contraction(site: Site) -> Effect:
    """Size a contraction in which each side is followed by its scales."""
    left, left_scales, right, right_scales = site.ins_and_outs[0]
    return _nest(site, site.maps).contraction(left, right, [left_scales, right_scales])


def _windowed(site: Site) -> Effect:
    """Size a named convolution or pool, whose name spells its layout."""
    name = _WINDOWED.fullmatch(site.op.name)
    if name is None:
        raise Unknown("its layout is not known")
    image = name["pooled"] or name["image"] or SPATIAL[-int(name["rank"]) :]
    axes = [letter for letter in image if letter in SPATIAL]
    taps = name["filter"] or "".join(axes)
    result = image if name["pooled"] or name["depthwise"] else image.replace("c", "f")
    if "m" in taps:
        result += "m"

    def each(attribute: str) -> tuple[int, ...]:
        given = site.integers(attribute) or (1,)
        return given * len(axes) if len(given) == 1 else given

    strides = dict(zip(axes, each("strides"), strict=True))
    dilations = dict(zip(axes, each("dilations"), strict=True))
    maps = _maps(
        [
            [
                [(x, strides[x]), (x.upper(), dilations[x])] if x in axes else [(x, 1)]
                for x in image
            ],
            [[(x.upper() if x in axes else x, 1)] for x in taps],
            [[(x, 1)] for x in result],
        ]
    )
    nest, ins = _nest(site, maps), site.ins_and_outs[0]
    if not name["pooled"]:
        return nest.contraction(ins[0], ins[1])
    fold = "sum" if name["fold"] == "sum" else f"reduce_{name['fold']}"
    window = Window(site.shape(ins[1]), each("strides"))
    traits = nest.window_traits(ins[0])._replace(variant=POOL_VARIANTS[fold])
    reads = [ins[0], *nest.started]
    effect = computing.pooled(site, f"{fold}(a)", window, nest.outputs, reads)
    return effects.with_traits(replace(effect, writes=nest.written), traits)


def _whole(site: Site, kind: str, text: str, reduced: int = 1) -> Effect:
    ins, outs = site.ins_and_outs
    shape = site.tensor(ins[0]).shape if ins[0] in site.tensors and not site.maps else None
    outputs = [refined(site.tensor(at), shape) for at in outs]
    return computing.computed(site, kind, text, ins, outputs, reduced=reduced, writes=written(site))


def _elementwise(site: Site) -> Effect:
    first = site.op.form.items[0] if site.op.form.items else None
    name = site.word("kind", "fun") or site.op.name.removeprefix("linalg.")
    name = word_of(first) if name == "elementwise" else name
    if name not in _ELEMENTWISE:
        raise Unknown(f"its function {name} has no rule")
    return _whole(site, "elementwise", _ELEMENTWISE[name])


def _softmax(site: Site) -> Effect:
    (axis, *_) = site.integers("dimension") or (None,)
    effect = _whole(site, "softmax", WHOLE["softmax"], computing.axis_size(site, 0, axis))
    return computing.along(effect, [axis])


def _fill(site: Site) -> Effect:
    ins, outs = site.ins_and_outs
    return effects.filled(site, site.const(ins[0]), site.tensor(outs[0]), written(site))


def _axes(site: Site, at: int) -> list[int]:
    return list(range(len(site.shape(at))))


def _indexed(site: Site, rank: int, *subscripts: Sequence[int]) -> Nest:
    """The nest whose ins all have the first subscripts, and whose outs have the second."""
    maps = [AffineMap.of(rank, [[(axis, 1)] for axis in axes]) for axes in subscripts]
    ins, outs = site.ins_and_outs
    reduced = frozenset(range(rank)) - maps[1].used
    return Nest.of(site, [maps[0]] * len(ins) + [maps[1]] * len(outs), reduced)


def _copying(nest: Nest) -> Effect:
    body = Body()
    body.yielded = [body.add("input", value=0)]
    if nest.site.tensor(0).dtype != nest.outputs[0].dtype:
        body.yielded = [body.add("cast", body.yielded)]
    return classify(nest, body)


def _copy(site: Site) -> Effect:
    axes = _axes(site, 0)
    return _copying(_indexed(site, len(axes), axes, site.integers("permutation") or axes))


def _broadcast(site: Site) -> Effect:
    axes, added = _axes(site, 1), site.integers("dimensions") or ()
    return _copying(_indexed(site, len(axes), [n for n in axes if n not in added], axes))


def _map_or_reduce(site: Site) -> Effect:
    ins, outs = site.ins_and_outs
    axes, folded = _axes(site, (*ins, *outs)[0]), site.integers("dimensions") or ()
    nest = _indexed(site, len(axes), axes, [axis for axis in axes if axis not in folded])
    inner = [op.name for region in site.op.regions for op in region[0].ops]
    names = [*site.op.form.attributes, *(inner if len(inner) == 1 else ())]
    step = next(filter(None, map(step_of, names)), None)
    if step is None:
        return classify(nest, read_body(site, nest.operands))
    body = Body()  # the short form, `{ arith.addf }`
    operands = nest.operands if folded else ins
    body.yielded = [body.add(step, [body.add("input", value=at) for at in operands])]
    return classify(nest, body)


def _winograd(site: Site) -> Effect:
    raise Unknown("the cost of a Winograd transform depends on how it is lowered")


def rule_for(name: str) -> Rule | None:
    return _windowed if _WINDOWED.fullmatch(name) else _RULES.get(name)


_RULES: dict[str, Rule] = {
    f"linalg.{name}": rule
    for name, rule in {
        **dict.fromkeys(_CONTRACTIONS, _contraction),
        **dict.fromkeys(
            [*_ELEMENTWISE, "elementwise", "elemwise_unary", "elemwise_binary"], _elementwise
        ),
        **{f"winograd_{part}_transform": _winograd for part in ("filter", "input", "output")},
        "generic": _generic,
        "scaled_contract": _scaled_contraction,
        "map": _map_or_reduce,
        "reduce": _map_or_reduce,
        "softmax": _softmax,
        "fill": _fill,
        "fill_rng_2d": lambda site: _whole(site, "elementwise", "special(k)"),
        "copy": _copy,
        "transpose": _copy,
        "broadcast": _broadcast,
        "pack": pack,
        "unpack": pack,
    }.items()
}
