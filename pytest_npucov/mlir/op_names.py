"""The names of ops, as far as reading depends on them."""

# Ops that print without their dialect. Any other bare name takes that of the op around it.
QUALIFIED = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
    "call_indirect": "func.call_indirect",
}

# Dialects known to have no keyword with a dot in it, and to drop no prefix within their regions
# but on the ops above. Any other dialect may do either, so there layout has to decide.
PLAIN_DIALECTS = frozenset(
    """
    affine arith async bufferization builtin cf check chlo complex flow func gpu hal index
    iree_codegen iree_encoding iree_gpu iree_linalg_ext iree_tensor_ext iree_vector_ext linalg llvm
    math memref mhlo ml_program onnx pcf quant scf shape spirv stablehlo stream tensor tm_tensor
    torch torch_c tosa transform util vector vm
    """.split()
)


def full_name(name: str, parent_dialect: str) -> str:
    if "." in name or name[0] == "^":
        return name
    return QUALIFIED.get(name) or f"{parent_dialect}.{name}"


def dialect_of(name: str) -> str:
    return name.lstrip('"').partition(".")[0]
