"""The names of kernel kinds, the same at every level, and the group that each is in."""

GEMM = "gemm"

KINDS_BY_GROUP: dict[str, tuple[str, ...]] = {
    GEMM: (
        "matmul",
        "batch_matmul",
        "quantized_matmul",
        "conv",
        "depthwise_conv",
        "grouped_conv",
        "transposed_conv",
        "quantized_conv",
        "attention",
        "unfused_attention",
        "mx_fp8_linear",
        "dynamic_int8_matmul",
        "recurrent",
    ),
    "activation": ("gelu", "silu", "relu", "sigmoid", "activation"),
    "normalisation": ("layer_norm", "rms_norm", "batch_norm", "group_norm"),
    "softmax": ("softmax",),
    "arithmetic": ("elementwise", "reduction", "scan", "rope"),
    "memory": (
        "transpose",
        "broadcast",
        "copy",
        "slice",
        "insert",
        "concat",
        "pad",
        "pack",
        "fill",
        "gather",
        "scatter",
        "cast",
        "dma",
    ),
    "pooling": ("pool",),
    "interpolation": ("interpolate",),
    "embedding": ("embedding",),
    "roi": ("roi",),
    "quantisation": ("quantize", "dequantize"),
    "other": ("sort", "fft", "collective", "unknown"),
}

GROUPS = tuple(KINDS_BY_GROUP)
GROUP_OF = {kind: group for group, kinds in KINDS_BY_GROUP.items() for kind in kinds}
