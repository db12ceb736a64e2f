"""What can be said of an op from its name alone."""

import re
from functools import cache

# Patterns for whole names, by what the ops are for.
_BOOKKEEPING = {
    "constants": r"""
        (arith|index|stablehlo|mhlo|chlo|complex)\.constant tosa\.const(_shape)? onnx\.Constant
        torch\.constant\..* torch\.v?tensor\.literal flow\.tensor\.(dynamic_)?constant ub\.poison
        torch\.(aten\.(tensor(\..*)?|scalar_tensor)|prim\.NumToTensor\..*) chlo\.constant_like
        stream\.(tensor|async)\.constant io_parameters\..* flow\.parameter\.load
        top\.(Weight|None) (ttir|ttnn)\.constant
    """,
    "memory that holds nothing yet": r"""
        tensor\.empty memref\.(alloca?|dealloc) bufferization\.alloc_tensor
        flow\.tensor\.(empty|alloca) torch\.aten\.(new_)?empty(_like|_strided|\..*)?
        tpu\.(Out)?Buffer (ttir|ttnn)\.(empty|alloc)
    """,
    "lists": r"""
        torch\.prim\.(List|Tuple)(Construct|Unpack|Index) torch\.aten\.(__getitem__|len|append)\.t
        stablehlo\.(get_tuple_element|tuple)
    """,
    "asserts": r"""
        cf\.assert torch\.runtime\.assert torch\.aten\.(_assert_.*|sym_constrain_range.*)
        torch\.(symbolic_int|bind_symbolic_shape) torch\.prim\.RaiseException
    """,
    "functions, globals and what holds them": r"""
        (builtin|func|ml_program|util|hal)\..* memref\.(get_)?global flow\.(func|call|return)
        (flow|stream)\.executable(\..*)? ttcore\.(device(_module)?|cpu_module|global)
        ttnn\.get_device (top|tpu)\.Yield top\.Input
    """,
    "plumbing": r"""
        onnx\.(NoValue|Return|Yield|EntryPoint|Dim|DimGroup|(Unsqueeze|Squeeze)V11)
        stream\.(resource|timepoint|binding|context|file|parameter|channel)\..*
        stream\.tensor\.(import|export|sizeof) stream\.(yield|return|cmd\.(func|call))
        stream\.(cmd|async)\.(execute|concurrent|serial|flush|invalidate|discard|parameter\..*)
        (flow|iree_tensor_ext)\.dispatch\.(workload\.ordinal|workgroup(_count|\.).*|tie_shape)
        (flow|iree_tensor_ext)\.dispatch\.tensor\.(load|store)
    """,
    "barriers": r"""
        flow\.tensor\.(barrier|tie_shape) iree_tensor_ext\.compute_barrier.*
        stablehlo\.optimization_barrier sdy\.(mesh|propagation_barrier|data_flow_edge)
    """,
    "casts that move no data": r"""
        (tensor|memref)\.cast torch_c\..* torch\.(tensor_static_info_cast|derefine)
        torch\.copy\.to_v?tensor torch\.prim\.unchecked_cast
        bufferization\.to_(tensor|memref|buffer)
    """,
    "views": r"""
        (tensor|memref)\.((collapse|expand)_shape|reshape|bitcast) (flow|stream)\.tensor\.reshape
        memref\.(subview|view|reinterpret_cast|assume_alignment) quant\.scast
        (flow\.tensor|iree_tensor_ext)\.bitcast tosa\.(reshape|identity)
        (stablehlo|mhlo)\.(dynamic_)?reshape onnx\.(Reshape|Flatten|Squeeze|Unsqueeze|Identity)
        torch\.aten\.(_unsafe_view|_reshape_alias|(view|reshape)(_as|_copy)?|ravel|atleast_\dd)
        torch\.aten\.((un)?(squeeze|flatten)|alias|detach|lift_fresh)(_copy)?(\..*)?
        torch\.prims\.(collapse|split_dim|squeeze|view_of) (ttir|ttnn)\.(reshape|(un)?squeeze)
        (top|tpu)\.(Reshape|Squeeze|Unsqueeze|Flatten|View)
    """,
    # Where its result is read as data, it is also a kernel, and is guarded as one.
    "the fill that starts an accumulator": r"linalg\.fill",
    "sizes": r"""
        (tensor|memref)\.(dim|rank) (index|shape)\..* affine\.(apply|min|max) onnx\.(Shape|Size)
        tosa\.(dim|\w+_shape) stablehlo\.[gs]et_dimension_size
        torch\.prim\.(dtype|device|layout|min\.int|max\.int)
        torch\.aten\.(sym_)?(size|numel|dim|stride)(\.int)? torch\.aten\.(Int|Float|Bool)(\..*)?
        torch\.aten\.(item|_local_scalar_dense|__not__|(Int|Float|Scalar)Implicit|sym_(max|min))
        torch\.aten\.(add|sub|mul|div|floordiv|remainder|neg|eq|ne|lt|le|gt|ge)\.(int|float)\w*
        arith\.(index_cast(ui)?|cmpi|(add|sub|mul|and|or|xor|shl|trunc)i|select)
        arith\.((ceil|floor)?div|rem|max|min|shr|ext)[su]i
    """,
}
_PATTERN = "|".join(pattern for text in _BOOKKEEPING.values() for pattern in text.split())
_FIXED_AXES = (
    r"torch\.aten\.(mm|bmm|matmul|linear|addmm|baddbmm|conv\dd|convolution)"
    r"|(torch\.operator\.)?onnx\.(MatMul|Conv)|tosa\.(matmul|conv\dd)"
)


@cache
def is_bookkeeping(op_name: str) -> bool:
    """Tell whether the count of this op says nothing about the work."""
    return re.fullmatch(_PATTERN, op_name) is not None


def is_everywhere(owner: str) -> bool:
    """Tell whether a dump is taken to have this owner of attributes, since no count is kept of it.

    Those are the bookkeeping ops, and `function`, `argument`, `result`, `global` and `module`.
    """
    return "." not in owner or is_bookkeeping(owner)


def has_fixed_axes(op_name: str) -> bool:
    """Tell whether this product always contracts the same axes, and so takes in no transpose."""
    return re.fullmatch(_FIXED_AXES, op_name) is not None


def is_known_op(op_name: str) -> bool:
    """Tell whether the op has a rule, so that its name is not misspelt."""
    # Imported late, because a run that is answered from the cache needs no parser.
    from pytest_npucov.importer import registry
    from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN
    from pytest_npucov.importer.interpret import handlers, symbols

    listed = (handlers.HANDLERS, handlers.BLOCK_ENDS, symbols.DEFINITIONS)
    is_listed = any(op_name in names for names in listed) or BUILT_IN.knows(op_name)
    return is_listed or registry.rule_named(op_name) is not None
