"""The torch dialect: finds an op's rule, and holds those for views, scalars and data movement."""

import math
from collections.abc import Callable

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.dialects.tensor import size_along
from pytest_npucov.importer.dialects.torch import arithmetic as torch_math
from pytest_npucov.importer.dialects.torch import gemms as torch_gemms
from pytest_npucov.importer.dialects.torch import quantisation, scatters, windows
from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.op_table import VIEW, Ops, seen_as
from pytest_npucov.importer.registry import rule_named
from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, refined
from pytest_npucov.importer.toolkit.integers import calculate
from pytest_npucov.importer.toolkit.shapes import ShapeRule, given, holding, result_by, source
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site, word_of

_NAMESPACES = """aten prims prim torchvision quantized_decomposed torchao quant pt2e_quant
    _c10d_functional c10d_functional transformers""".split()
_CONSTANTS = ("int", "float", "bool", "str", "none", "device", "number")
_SCALAR_OPERATIONS = {
    **{name: name for name in "add sub mul neg floordiv max min eq ne lt le gt ge".split()},
    **dict.fromkeys(["Int", "Bool", "item", "_local_scalar_dense", "IntImplicit"], "cast"),
    **dict.fromkeys(["Float", "FloatImplicit", "ScalarImplicit"], "cast"),
    "remainder": "rem",
    "__not__": "not",
    "sym_max": "max",
    "sym_min": "min",
}
_UNCHANGED = (
    "alias alias_copy detach detach_copy clone contiguous lift_fresh lift_fresh_copy resolve_conj"
    " resolve_neg int_repr wait_tensor view_of cpu cuda positive"
)
_RESHAPES: dict[str, ShapeRule] = {
    "view view_copy _unsafe_view reshape _reshape_alias": given(1),
    "view_as reshape_as": lambda site: site.tensor(1).shape,
    "view_as_real view_as_complex ravel atleast_1d atleast_2d collapse split_dim": lambda _: None,
    "unsqueeze": torch_shapes.unsqueezed,
    "squeeze": torch_shapes.squeezed,
    "flatten": torch_shapes.flattened,
    "unflatten": torch_shapes.unflattened,
}
_NAMES_BY_MOVEMENT = {
    "gather": "take take_along_dim rot90 diag bucketize searchsorted affine_grid_generator"
    " unfold im2col as_strided"
    " diagonal diag_embed masked_select one_hot channel_shuffle",
    "scatter": "max_unpool2d max_unpool3d",
    "transpose": "pixel_unshuffle movedim moveaxis mT mH",
    "concat": "hstack vstack column_stack complex",
    "slice": "real imag",
}
_SHAPED_MOVEMENTS: dict[str, tuple[str, ShapeRule]] = {
    "cat concat concatenate": ("concat", torch_shapes.concatenated),
    "repeat tile": ("broadcast", torch_shapes.repeated),
    "repeat_interleave": ("gather", torch_shapes.interleaved),
    "index _unsafe_index": ("gather", torch_shapes.indexed),
    "flip fliplr flipud roll": ("gather", source),
    "stack": ("concat", torch_shapes.stacked),
    "pixel_shuffle": ("transpose", torch_shapes.shuffled),
    "embedding": ("embedding", torch_shapes.looked_up),
    "index_select": ("gather", torch_shapes.selected),
    "gather": ("gather", lambda site: site.tensor(2).shape),
}
# Where the shape comes from, and the value: a number, or the operand that holds it in a list.
_FILLS: dict[str, tuple[ShapeRule, int | list[int]]] = {
    "zeros": (given(0), 0),
    "ones": (given(0), 1),
    "full": (given(0), [1]),
    "new_zeros": (given(1), 0),
    "new_ones": (given(1), 1),
    "new_full": (given(1), [2]),
    "zero": (source, 0),
    "zeros_like": (source, 0),
    "ones_like": (source, 1),
    "full_like": (source, [1]),
    "fill": (source, [1]),
}
# Tensors that are computed from nothing but their indices: the formula, and the shape.
_GENERATED: dict[str, tuple[str, ShapeRule]] = {
    "rand randn randint randperm": ("special(k)", given(0)),
    "rand_like randn_like bernoulli uniform normal_functional exponential random": (
        "special(k)",
        source,
    ),
    "tril_indices triu_indices": ("k * k + k", lambda site: None),
    "hann_window": ("k - k * cos(k)", given(0)),
    "arange": ("k * k + k", torch_shapes.counted),
    "iota": ("k * k + k", lambda site: (site.integer(0),)),
    "linspace": ("k * k + k", lambda site: (site.integer(2),)),
    "eye": ("cmp(k)", lambda site: None),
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


def _size(site: Site) -> Effect:
    tensor = site.operands[0].tensor
    if len(site.operands) == 1:
        return effects.scalar(tensor and tensor.shape)
    return effects.scalar(size_along(tensor, site.integer(1)))


def _reshape(shape: ShapeRule) -> Rule:
    return lambda site: effects.view(site, result_by(site, shape))


def _transpose(site: Site) -> Effect:
    return effects.transposed(site, torch_shapes.permutation(site))


def _rearranging(kind: str, shape: ShapeRule) -> Rule:
    return lambda site: effects.rearranged(site, kind, result_by(site, shape))


def _copy(site: Site) -> Effect:
    """`copy(destination, source)` yields the source in the destination's type."""
    result = refined(site.result, site.tensor(0).shape)
    if result.dtype == site.tensor(1).dtype:
        return effects.rearranged(site, "broadcast", result, 1)
    return effects.moved(site, "cast", [1], [result])


def _split(site: Site) -> Effect:
    """The parts of a list get their types, and become a kernel, where it is unpacked."""
    return (
        effects.moved(site, "slice", [0], _parts(site)) if any(site.results) else effects.view(site)
    )


def _unpack(site: Site) -> Effect:
    listed = site.const(0)
    if site.operands[0].tensor is not None:
        return effects.moved(site, "slice", [0], _parts(site))
    if site.tensors and any(site.results):
        return effects.moved(site, "broadcast", [0])
    if type(listed) is tuple and not any(site.results):
        index = site.integer(1)
        if index is not None and not -len(listed) <= index < len(listed):
            index = None
        chosen = listed if len(site.operands) == 1 else [None if index is None else listed[index]]
        return Effect(tuple(Facts(None, item) for item in chosen))
    return effects.no_rule(site) if any(site.results) else effects.free(site)


def _parts(site: Site) -> list[Tensor]:
    """Return the parts of a split, with unknown sizes taken from the source where they fit."""
    parts, whole = [tensor for tensor in site.results if tensor], site.tensor(0)
    sized = [refined(part, whole.shape) for part in parts]
    return sized if sum(part.elements or 0 for part in sized) == whole.elements else parts


def _movement(kind: str, shape: ShapeRule) -> Rule:
    return lambda site: effects.moved(site, kind, site.tensors, [result_by(site, shape)])


def _fill(shape: ShapeRule, value: int | list[int]) -> Rule:
    def rule(site: Site) -> Effect:
        number = site.const(value[0]) if isinstance(value, list) else value
        return effects.filled(site, number, result_by(site, shape))

    return rule


def _empty(shape: ShapeRule) -> Rule:
    return lambda site: Effect((Facts(result_by(site, shape), Content.UNWRITTEN),))


def _generated(text: str, shape: ShapeRule) -> Rule:
    return lambda site: computing.generated(site, text, result_by(site, shape))


def _tensor_from_scalars(site: Site) -> Effect:
    return Effect((Facts(site.result, site.const(0)),))


def _insert(site: Site) -> Effect:
    return effects.moved(site, "insert", [1, 0], [refined(site.result, site.tensor(0).shape)])


def _elements(of: Callable[[Tensor], int | None]) -> Rule:
    return lambda site: effects.scalar(of(site.tensor(0)))


def _pad(mode: str) -> Rule:
    """Return the rule of a pad. Without a mode, the op has it as its third operand."""

    def rule(site: Site) -> Effect:
        found = Traits(padding_mode=mode or _PADDING_MODES.get(site.const(2), ""))
        return effects.with_traits(_movement("pad", torch_shapes.padded)(site), found)

    return rule


def _collective(variant: str, shape: ShapeRule) -> Rule:
    """Return the rule of an exchange between devices. It counts the bytes of this device."""
    exchange = _movement("collective", shape)

    def rule(site: Site) -> Effect:
        effect = exchange(site)
        if "reduce" in variant:
            effect = effects.with_steps(effect, ["add"], site.tensor(0).elements)
        return effects.with_traits(effect, Traits(variant=variant))

    return rule


def _embedding_bag(site: Site) -> Effect:
    """The rows that the indices pick are read, and are summed into a row for each bag."""
    rows, width = math.prod(site.shape(1)), site.shape(0)[-1:]
    outputs = [refined(site.result, (None, *width))]
    picked = seen_as(site, {0: (rows, *width)})
    count = rows * math.prod(width)
    return computing.computed(picked, "embedding", "load(a) + k", [0, 1], outputs, elements=count)


def _unchanged(site: Site) -> Effect:
    return effects.view(site, refined(site.result, site.tensor(0).shape))


def _dropout(site: Site) -> Effect:
    """It does nothing unless it is told to train, with a probability above zero."""
    if site.const(2) is True and site.const(1) != 0:
        return computing.computed(site, "elementwise", "select(special(k), a * k, 0)", [0])
    return _unchanged(site)


def _rotary(site: Site) -> Effect:
    """torch-mlir keeps ONNX Runtime's rotary embedding as one op, with the same operands."""
    return (rule_named("onnx.RotaryEmbedding") or effects.no_rule)(site)


_FREE = """_assert_tensor_metadata _assert_scalar _assert_async dtype device layout stride
    sym_stride is_floating_point is_contiguous sym_is_contiguous storage_offset sym_storage_offset
    _functional_assert_async _functional_assert_scalar _functional_sym_constrain_range
    _functional_sym_constrain_range_for_size _make_dep_token _linalg_check_errors"""
_PADDING_MODES: dict[object, str] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}
_COLLECTIVES: dict[str, tuple[str, ShapeRule]] = {
    "all_reduce": ("all_reduce", source),
    "all_gather_into_tensor": ("all_gather", torch_shapes.gathered),
    "reduce_scatter_tensor": ("reduce_scatter", torch_shapes.scattered),
    "all_to_all_single": ("all_to_all", lambda site: None),
}
_SPLITS = "split split_with_sizes chunk unbind tensor_split unsafe_split unsafe_chunk"

OPS = Ops(torch_gemms.OPS, torch_math.OPS, quantisation.OPS, scatters.OPS, windows.OPS)
OPS.add(VIEW, {names: _reshape(shape) for names, shape in _RESHAPES.items()})
OPS.add(VIEW, {_UNCHANGED: _unchanged, _FREE: effects.free, "size sym_size": _size})
OPS.add(VIEW, {"dropout native_dropout feature_dropout alpha_dropout": _dropout})
OPS.add(VIEW, {"empty empty_strided": _empty(given(0))}, empty_like=_empty(source))
OPS.add(VIEW, {"new_empty new_empty_strided": _empty(given(1))})
OPS.add(VIEW, {"tensor scalar_tensor NumToTensor": _tensor_from_scalars})
OPS.add(VIEW, {"numel sym_numel": _elements(lambda tensor: tensor.elements)})
OPS.add(VIEW, dim=_elements(lambda tensor: None if tensor.shape is None else len(tensor.shape)))
OPS.add(VIEW, _shape_as_tensor=lambda site: holding(site.result, source(site)))
OPS.add("fill", {name: _fill(*how) for name, how in _FILLS.items()})
OPS.add("elementwise", {names: _generated(*how) for names, how in _GENERATED.items()})
OPS.add("transpose", {"transpose permute t numpy_T swapaxes": _transpose})
OPS.add("broadcast", {"expand broadcast_to": _rearranging("broadcast", torch_shapes.expanded)})
OPS.add("broadcast", expand_as=_rearranging("broadcast", lambda site: site.tensor(1).shape))
OPS.add("broadcast", {"meshgrid broadcast_tensors": effects.view})  # done where it is unpacked
OPS.add(
    "cast", {"to _to_copy type_as convert_element_type _cast_Float _cast_Long": effects.converted}
)
OPS.add("copy", copy=_copy)
OPS.add("slice", {_SPLITS: _split}, slice=_rearranging("slice", torch_shapes.sliced))
OPS.add("slice", narrow=_rearranging("slice", torch_shapes.narrowed))
OPS.add("slice", select=_rearranging("slice", torch_shapes.without_axis))
OPS.add("insert", {"slice_scatter select_scatter diagonal_scatter as_strided_scatter": _insert})
OPS.add("gather", nonzero_static=computing.nonzero)
OPS.add("collective", {name: _collective(*how) for name, how in _COLLECTIVES.items()})
OPS.add("embedding", {"embedding_bag _embedding_bag _embedding_bag_forward_only": _embedding_bag})
OPS.add("pad", pad=_pad(""), constant_pad_nd=_pad("constant"))
for _rank in (1, 2, 3):
    OPS.add("pad", {f"reflection_pad{_rank}d": _pad("reflect")})
    OPS.add("pad", {f"replication_pad{_rank}d": _pad("edge")})
for _kind, _names in _NAMES_BY_MOVEMENT.items():
    OPS.add(_kind, {_names: effects.moves(_kind)})
for _names, (_kind, _shape) in _SHAPED_MOVEMENTS.items():
    OPS.add(_kind, {_names: _movement(_kind, _shape)})


def rule_for(name: str) -> Rule | None:
    """Return an op's rule. Its namespace, its overload and the `_` of `add_` do not matter."""
    _, namespace, base, *_ = *name.split("."), "", ""
    if name in _WHOLE_NAMES or namespace not in _NAMESPACES:
        return _WHOLE_NAMES.get(name)
    on_tensors = OPS.rules.get(base) or OPS.rules.get(base.removesuffix("_").removesuffix("_copy"))
    if on_tensors is None and base not in _SCALAR_OPERATIONS:
        return None

    def rule(site: Site) -> Effect:
        """Ops such as `add.int` share their names with ops on tensors."""
        if site.results == (None,) and (base in _SCALAR_OPERATIONS or not site.tensors):
            consts = [facts.const for facts in site.operands]
            return effects.scalar(calculate(_SCALAR_OPERATIONS.get(base, ""), consts))
        if site.tensors or any(site.results):
            return (on_tensors or effects.no_rule)(site)
        return effects.free(site)

    return rule


_WHOLE_NAMES: dict[str, Rule] = {
    **{f"torch.constant.{type_}": _constant for type_ in _CONSTANTS},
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
    "torch.onnx.rotary_embedding": _rotary,
    "torch._c10d_functional.broadcast": _collective("broadcast", source),
    **dict.fromkeys(["torch.prim.ListUnpack", "torch.aten.__getitem__.t"], _unpack),
    **dict.fromkeys(["torch.bind_symbolic_shape", "torch.overwrite.tensor.contents"], effects.free),
}
