"""The torch dialect: finds an op's rule, and holds those for views, scalars and data movement."""

from collections.abc import Callable
from functools import cache

from pytest_npucov.kernels import effects
from pytest_npucov.kernels.dialects import torch_gemms, torch_math
from pytest_npucov.kernels.dialects import torch_shapes as shapes
from pytest_npucov.kernels.dialects.tensor import size_along, take
from pytest_npucov.kernels.facts import Content, Facts, refined
from pytest_npucov.kernels.folding import fold
from pytest_npucov.kernels.site import Effect, Rule, Site, word_of
from pytest_npucov.kernels.work import Tensor

_NAMESPACES = ("aten", "prims", "prim", "torchvision", "quantized_decomposed")
_SCALAR_OPERATIONS = {
    **{name: name for name in "add sub mul neg floordiv max min eq ne lt le gt ge".split()},
    **dict.fromkeys(["Int", "Bool", "item", "_local_scalar_dense", "IntImplicit"], "cast"),
    "remainder": "rem",
    "__not__": "not",
    "sym_max": "max",
    "sym_min": "min",
}
_UNCHANGED = (
    "alias alias_copy detach detach_copy clone contiguous lift_fresh lift_fresh_copy resolve_conj"
    " resolve_neg int_repr _make_per_tensor_quantized_tensor _make_per_channel_quantized_tensor"
    " dropout native_dropout feature_dropout alpha_dropout view_of cpu cuda"
)
_RESHAPES: dict[str, shapes.ShapeRule] = {
    **dict.fromkeys(
        ["view", "view_copy", "_unsafe_view", "reshape", "_reshape_alias"], shapes.given(1)
    ),
    **dict.fromkeys(["view_as", "reshape_as"], lambda site: site.tensor(1).shape),
    **dict.fromkeys(
        ["view_as_real", "view_as_complex", "collapse", "split_dim"], lambda site: None
    ),
    "unsqueeze": shapes.unsqueezed,
    "squeeze": shapes.without_axis,
    "flatten": shapes.flattened,
    "unflatten": shapes.unflattened,
}
_NAMES_BY_MOVEMENT = {
    "gather": "index _unsafe_index take take_along_dim flip roll rot90 unfold im2col as_strided"
    " diagonal diag_embed repeat_interleave masked_select one_hot channel_shuffle",
    "scatter": "scatter scatter_add scatter_reduce index_put _index_put_impl _unsafe_index_put"
    " index_add index_copy index_fill masked_scatter col2im",
    "transpose": "pixel_shuffle pixel_unshuffle movedim",
    "concat": "stack hstack vstack column_stack complex",
    "slice": "real imag",
}
_SHAPED_MOVEMENTS: dict[str, tuple[str, shapes.ShapeRule]] = {
    **dict.fromkeys(["cat", "concat", "concatenate"], ("concat", shapes.concatenated)),
    **dict.fromkeys(["repeat", "tile"], ("broadcast", shapes.repeated)),
    **dict.fromkeys(["pad", "constant_pad_nd"], ("pad", shapes.padded)),
    **{
        f"{mode}_pad{rank}d": ("pad", shapes.padded)
        for mode in ("reflection", "replication")
        for rank in (1, 2, 3)
    },
    "embedding": ("embedding", shapes.looked_up),
    "index_select": ("gather", shapes.selected),
    "gather": ("gather", lambda site: site.tensor(2).shape),
}
# Where the shape comes from, and the value: a number, or the operand that holds it in a list.
_FILLS: dict[str, tuple[shapes.ShapeRule, int | list[int]]] = {
    "zeros": (shapes.given(0), 0),
    "ones": (shapes.given(0), 1),
    "full": (shapes.given(0), [1]),
    "new_zeros": (shapes.given(1), 0),
    "new_ones": (shapes.given(1), 1),
    "new_full": (shapes.given(1), [2]),
    "zero": (shapes.source, 0),
    "zeros_like": (shapes.source, 0),
    "ones_like": (shapes.source, 1),
    "full_like": (shapes.source, [1]),
    "fill": (shapes.source, [1]),
}


def _constant(site: Site) -> Effect:
    if site.op.name.endswith(".none"):
        return effects.scalar(Content.NONE)
    written = site.attribute("value") if site.op.form.is_generic else site.op.form.items[0]
    if isinstance(written, int | float):
        is_bits = isinstance(written, int) and site.op.name.endswith(".float")  # inf and nan
        return effects.scalar(None if is_bits else written)
    word = word_of(written)
    return effects.scalar({"true": True, "false": False}.get(str(word), str(word)))


def _scalar(name: str) -> Rule:
    """Ops such as `add.int` share their names with ops on tensors."""

    def rule(site: Site) -> Effect:
        consts = [facts.const for facts in site.operands]
        return effects.scalar(fold(_SCALAR_OPERATIONS.get(name, ""), consts))

    return rule


def _size(site: Site) -> Effect:
    tensor = site.operands[0].tensor
    if len(site.operands) == 1:
        return effects.scalar(tensor and tensor.shape)
    return effects.scalar(size_along(tensor, site.integer(1)))


def _reshape(shape: shapes.ShapeRule) -> Rule:
    return lambda site: effects.view(site, shapes.result_by(site, shape))


def _transpose(site: Site) -> Effect:
    result = shapes.result_by(site, shapes.permuted)
    try:
        order = [axis for axis in shapes.permutation(site) if shapes.source(site)[axis] != 1]
    except TypeError:
        order = [1, 0]
    if order == sorted(order):  # only unit axes change places
        return effects.view(site, result)
    return effects.moved(site, "transpose", [0], [result])


def _expand(shape: shapes.ShapeRule) -> Rule:
    def rule(site: Site) -> Effect:
        result = shapes.result_by(site, shape)
        if result.elements is not None and result.elements == site.tensor(0).elements:
            return effects.view(site, result)
        return effects.moved(site, "broadcast", [0], [result])

    return rule


def _convert(site: Site) -> Effect:
    source = site.tensor(0)
    result = refined(site.result, source.shape)
    if result.dtype == source.dtype:
        return effects.view(site, result)
    return effects.moved(site, "cast", [0], [result])


def _copy(site: Site) -> Effect:
    """`copy(destination, source)` yields the source in the destination's type."""
    result, source = refined(site.result, site.tensor(0).shape), site.tensor(1)
    if (result.dtype, result.elements) == (source.dtype, source.elements):
        return effects.view(site, result, 1)
    return effects.moved(
        site, "broadcast" if result.dtype == source.dtype else "cast", [1], [result]
    )


def _split(site: Site) -> Effect:
    """The parts of a list get their types, and become a kernel, where it is unpacked."""
    return effects.moved(site, "slice", [0]) if any(site.results) else effects.view(site)


def _unpack(site: Site) -> Effect:
    listed = site.const(0)
    if site.operands[0].tensor is not None:
        return effects.moved(site, "slice", [0], _parts(site))
    if type(listed) is tuple and not any(site.results):
        chosen = (
            listed if len(site.operands) == 1 else [size_along(Tensor(listed, ""), site.integer(1))]
        )
        return Effect(tuple(Facts(None, item) for item in chosen))
    return effects.no_rule(site) if any(site.results) else effects.free(site)


def _parts(site: Site) -> list[Tensor]:
    """An axis that is open in every part, and is not the split one, is the source's."""
    parts, source = [tensor for tensor in site.results if tensor], site.tensor(0)
    sized = [refined(part, source.shape) for part in parts]
    return sized if sum(part.elements or 0 for part in sized) == source.elements else parts


def _movement(kind: str, shape: shapes.ShapeRule) -> Rule:
    return lambda site: effects.moved(site, kind, site.tensors, [shapes.result_by(site, shape)])


def _fill(shape: shapes.ShapeRule, value: int | list[int]) -> Rule:
    def rule(site: Site) -> Effect:
        number = site.const(value[0]) if isinstance(value, list) else value
        return effects.filled(site, number, shapes.result_by(site, shape))

    return rule


def _empty(shape: shapes.ShapeRule) -> Rule:
    return lambda site: Effect((Facts(shapes.result_by(site, shape), Content.UNWRITTEN),))


def _generated(text: str, shape: shapes.ShapeRule) -> Rule:
    return lambda site: effects.computed(
        site, "elementwise", text, [], [shapes.result_by(site, shape)]
    )


def _tensor_from_scalars(site: Site) -> Effect:
    return Effect((Facts(site.result, site.const(0)),))


def _insert(site: Site) -> Effect:
    return effects.moved(site, "insert", [1, 0], [refined(site.result, site.tensor(0).shape)])


def _elements(of: Callable[[Tensor], int | None]) -> Rule:
    return lambda site: effects.scalar(of(site.tensor(0)))


_RULES: dict[str, Rule] = {
    **torch_gemms.RULES,
    **torch_math.RULES,
    **dict.fromkeys(
        _UNCHANGED.split(),
        lambda site: effects.view(site, refined(site.result, site.tensor(0).shape)),
    ),
    **{name: _reshape(shape) for name, shape in _RESHAPES.items()},
    **{
        name: effects.moves(kind)
        for kind, names in _NAMES_BY_MOVEMENT.items()
        for name in names.split()
    },
    **{name: _movement(*how) for name, how in _SHAPED_MOVEMENTS.items()},
    **{name: _fill(*how) for name, how in _FILLS.items()},
    **dict.fromkeys(["transpose", "permute", "t", "numpy_T", "swapaxes"], _transpose),
    **dict.fromkeys(["expand", "broadcast_to"], _expand(shapes.expanded)),
    **dict.fromkeys(["to", "_to_copy", "type_as", "convert_element_type"], _convert),
    **dict.fromkeys(["split", "split_with_sizes", "chunk", "unbind", "tensor_split"], _split),
    **dict.fromkeys(["slice_scatter", "select_scatter", "diagonal_scatter"], _insert),
    **dict.fromkeys(["empty", "empty_strided"], _empty(shapes.given(0))),
    **dict.fromkeys(["tensor", "scalar_tensor", "NumToTensor"], _tensor_from_scalars),
    **dict.fromkeys(["rand", "randn", "randint"], _generated("special(k)", shapes.given(0))),
    **dict.fromkeys(
        ["rand_like", "randn_like", "bernoulli", "uniform"], _generated("special(k)", shapes.source)
    ),
    **dict.fromkeys(["size", "sym_size"], _size),
    **dict.fromkeys(["numel", "sym_numel"], _elements(lambda tensor: tensor.elements)),
    **dict.fromkeys(
        ["_assert_tensor_metadata", "_assert_scalar", "_assert_async", "dtype", "device", "layout"],
        effects.free,
    ),
    "dim": _elements(lambda tensor: None if tensor.shape is None else len(tensor.shape)),
    "expand_as": _expand(lambda site: site.tensor(1).shape),
    "slice": lambda site: take(site, shapes.result_by(site, shapes.sliced)),
    "narrow": lambda site: take(site, site.result),
    "select": lambda site: take(site, shapes.result_by(site, shapes.without_axis)),
    "copy": _copy,
    "empty_like": _empty(shapes.source),
    "new_empty": _empty(shapes.given(1)),
    "arange": _generated("k * k + k", shapes.counted),
    "iota": _generated("k * k + k", lambda site: (site.integer(0),)),
    "linspace": _generated("k * k + k", lambda site: (site.integer(2),)),
    "eye": _generated("cmp(k)", lambda site: None),
}


def is_known(name: str) -> bool:
    _, namespace, base, *_ = *name.split("."), "", ""
    if namespace == "constant":
        return base in ("int", "float", "bool", "str", "none", "device", "number")
    names = (base, base.removesuffix("_").removesuffix("_copy"))
    return namespace in _NAMESPACES and any(n in _RULES or n in _SCALAR_OPERATIONS for n in names)


@cache
def rule_for(name: str) -> Rule | None:
    """By the name without its namespace, its overload and the `_` of an in-place op."""
    _, _, rest = name.partition("torch.")
    namespace, _, rest = rest.partition(".")
    if not name.startswith("torch.") or namespace not in (*_NAMESPACES, "constant"):
        return None
    if namespace == "constant":
        return _constant
    base = rest.partition(".")[0]
    on_tensors = _RULES.get(base) or _RULES.get(base.removesuffix("_").removesuffix("_copy"))
    on_scalars = _scalar(base)

    def rule(site: Site) -> Effect:
        if site.results == (None,) and (base in _SCALAR_OPERATIONS or not site.tensors):
            return on_scalars(site)
        if on_tensors is not None and (site.tensors or any(site.results)):
            return on_tensors(site)
        return effects.no_rule(site) if site.tensors or any(site.results) else effects.free(site)

    return rule


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        [
            "torch_c.from_builtin_tensor",
            "torch_c.to_builtin_tensor",
            "torch.tensor_static_info_cast",
            "torch.copy.to_tensor",
            "torch.copy.to_vtensor",
            "torch.derefine",
            "torch.prim.unchecked_cast",
            *(f"torch_c.{way}_{type_}" for way in ("to", "from") for type_ in ("i1", "i64", "f64")),
        ],
        effects.same,
    ),
    **dict.fromkeys(["torch.prim.ListUnpack", "torch.aten.__getitem__.t"], _unpack),
    **dict.fromkeys(["torch.bind_symbolic_shape", "torch.overwrite.tensor.contents"], effects.free),
}
