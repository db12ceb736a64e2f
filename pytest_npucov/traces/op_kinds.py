"""From the name of a profiled op to the kind of kernel that it is."""

import re
from functools import lru_cache

from pytest_npucov.graph.kinds import GEMM, GROUP_OF

UNKNOWN = "unknown"

# Whole names, without their namespace, in lower case and with underscores between words.
_VIEWS = """
    view view_as unsafe_view reshape reshape_as reshape_alias flatten unflatten squeeze unsqueeze
    as_strided alias detach identity t transpose permute swapaxes movedim numpy_t m_t expand
    expand_as broadcast_to broadcast_tensors slice select narrow split split_with_sizes chunk
    unsafe_split unsafe_chunk tensor_split unbind unfold diagonal view_as_real view_as_complex
    empty empty_like empty_strided new_empty new_empty_strided resize_as set lift_fresh
    resolve_conj resolve_neg result_type item local_scalar_dense is_nonzero size shape dropout
    feature_dropout record_stream reinterpret_tensor no_op meshgrid nnpack_available
"""
_NAMES = {
    "matmul": "mm addmm addmv mv dot addr inner tensordot einsum fc addmm_activation",
    "batch_matmul": "bmm baddbmm addbmm bilinear trilinear",
    "relu": "clamp_min threshold",
    "activation": """tanh hardtanh clip elu selu celu softplus softsign mish glu hardswish
        hard_swish hardshrink softshrink shrink activation swiglu""",
    "elementwise": """add sub rsub subtract mul multiply div divide true_divide floor_divide neg
        abs sign sgn pow square sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p erf erfc
        sin cos tan asin acos atan atan2 sinh cosh floor ceil round trunc frac mod fmod remainder
        maximum minimum clamp clamp_max lerp addcmul addcdiv where masked_fill eq ne lt le gt ge
        equal less greater less_or_equal greater_or_equal and or xor not logical_and logical_or
        logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not bit_shift isnan
        isinf isfinite is_na_n is_inf nan_to_num tril triu trilu diff outer polar bias_add scale
        element_wise point_wise pointwise unary native_dropout bias_dropout real_div add_v2""",
    "reduction": """sum mean prod max min amax amin aminmax all any argmax argmin arg_max arg_min
        var std var_mean std_mean norm linalg_norm linalg_vector_norm logsumexp count_nonzero""",
    "scan": "cumsum cum_sum cumprod cummax cummin",
    "transpose": """transpose permute t shuffle reorder_input reorder_output pixel_shuffle
        pixel_unshuffle depth_to_space space_to_depth channel_shuffle""",
    "broadcast": "expand expand_as broadcast_to repeat repeat_interleave tile",
    "slice": "slice select narrow split split_with_sizes chunk unbind",
    "concat": "cat concat concatenate concatenation stack hstack vstack",
    "fill": """fill zero zeros zeros_like ones ones_like full full_like new_zeros new_ones new_full
        arange range linspace eye scalar_tensor constant constant_of_shape one_hot""",
    "gather": """index index_select unsafe_index take take_along_dim masked_select nonzero non_zero
        compress""",
    "scatter": "index_put index_put_impl index_copy index_add index_fill",
    "cast": "to to_copy type_as cast cast_like",
    "copy": "copy clone contiguous roll flip im2col col2im reformat " + _VIEWS,
    "sort": "sort argsort topk top_k unique unique2 kthvalue",
}
# A name that is listed twice has the first kind, which is the more exact.
_KIND_OF = {name: kind for kind, names in reversed(_NAMES.items()) for name in names.split()}
_IDLE_NAMES = frozenset((*_VIEWS.split(), "resize", "to", "type_as", "contiguous"))

# Words within a name, for the many variants that back ends add. The first that fits decides.
_WORDS = tuple(
    (kind, re.compile(rf"(?:^|_)(?:{words})(?:\d+_?d?|\d*)(?:_|$)"))
    for kind, words in (
        (UNKNOWN, r"nccl|c10d|gloo|all_reduce|prepack|sdp_choice|evaluate_function"),
        ("attention", r"attention|f?mha|flash_(?:attn|fwd|bwd)|transformer_encoder_layer"),
        ("transposed_conv", r"conv_transpose|deconv(?:olution)?"),
        ("conv", r"q?conv(?:olution)?|fprop|[dw]grad|[ishf]cudnn|winograd|correlation"),
        ("batch_matmul", r"bmm|baddbmm"),
        ("matmul", r"mat_?mul|matrix_multiply|(?:add)?mm|fully_connected|lstm|gru|rnn|mo_e"),
        ("matmul", r"(?!fbgemm)[a-z0-9]{0,12}gem[mv][a-z0-9]*|cijk|nvjet"),
        ("dequantize", r"dequant(?:ize)?"),
        ("quantize", r"quant(?:ize)?|choose_qparams"),
        ("interpolate", r"upsample|interpolate|grid_sampler?"),
        ("roi", r"roi|nms|non_max_suppression"),
        ("embedding", r"embedding|embed_layer_normalization"),
        ("rms_norm", r"rms_?norm(?:alization)?|simplified_layer_normalization"),
        ("layer_norm", r"layer_?norm(?:alization)?"),
        ("batch_norm", r"batch_?norm(?:alization)?|bn_fw"),
        ("group_norm", r"(?:group|instance)_?norm(?:alization)?|normalization|lrn"),
        ("softmax", r"soft_?max"),
        ("pool", r"(?:max|avg)?pool(?:ing)?"),
        ("matmul", r"(?<!q_)q?linear"),  # last of the GEMMs: QLinearAdd, upsample_linear1d
        ("gelu", r"gelu"),
        ("silu", r"silu|swish"),
        ("elementwise", r"add_relu|foreach|q_linear_(?:add|mul|where)"),
        ("relu", r"[pr]?relu"),
        ("sigmoid", r"(?:hard)?sigmoid"),
        ("reduction", r"reduce"),
        ("dma", r"memcpy"),
        ("fill", r"memset"),
        ("concat", r"concat|cat_array"),
        ("pad", r"pad(?:ding)?"),
        ("gather", r"gather"),
        ("scatter", r"scatter"),
        ("copy", r"copy"),
        ("elementwise", r"elementwise"),
        ("fft", r"[ir]*fftn?|dft|stft"),
    )
)
# Where a word means something else than in the tables.
_EXCEPTIONS = {
    "aten::resize_": "copy",
    "Resize": "interpolate",
    **dict.fromkeys(("Max", "Min", "Sum", "Mean"), "elementwise"),
}
_ROTARY = re.compile(r"rotary|(?:^|_)rope(?:_|$)")
_FUSED = re.compile(
    r"(?:^|_)(?:fused|fusion|skip|attention|bias_(?:gelu|softmax|dropout|split)|fast_gelu|"
    r"quick_gelu|embed_layer|(?:add|linear|conv\w*)_relu|addmm_activation|encoder_layer|"
    r"dynamic_quantize_(?:mat_mul|lstm)|integer_to_float)(?:_|$)"
)
# torch.compile names a kernel after all the ops that it came from, even the GEMM whose bias
# is all that it adds. Only its templates hold a GEMM.
_COMPILED = re.compile(r"(?:triton_(?:poi|red|per|for|spl)|(?:graph_\d+_)?cpp)_fused_(.*)")


def words_of(name: str) -> str:
    """`aten::_log_softmax`, `LogSoftmax` and `log-softmax` as `log_softmax`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str:
    """A kind of `kernels.kinds`; "unknown" for a name that tells nothing."""
    if name in _EXCEPTIONS:
        return _EXCEPTIONS[name]
    if compiled := _COMPILED.fullmatch(name):
        return vector_kind(compiled[1])
    bare, whole = words_of(name.rpartition("::")[2]), words_of(name)
    if listed := _KIND_OF.get(bare.removesuffix("_backward")):
        return listed
    if _ROTARY.search(whole) and "attention" not in whole:
        return "rope"
    namespace = name.partition("::")[0]
    # A namespace such as `quantized` or `fbgemm` says nothing about the op.
    words = whole if namespace in ("autograd", "c10d", "nccl") else bare
    return next((kind for kind, pattern in _WORDS if pattern.search(words)), UNKNOWN)


def vector_kind(name: str) -> str:
    """The kind of a fused kernel that is known to hold no GEMM."""
    words = words_of(name)
    kinds = (kind for kind, pattern in _WORDS if pattern.search(words))
    return next((kind for kind in kinds if GROUP_OF[kind] not in (GEMM, "other")), "elementwise")


def is_gemm(kind: str) -> bool:
    return GROUP_OF[kind] == GEMM


def is_fused(name: str) -> bool:
    """Whether the name is that of several ops in one."""
    return bool(_FUSED.search(words_of(name))) and "sdp_choice" not in name


def moves_no_data(name: str) -> bool:
    """Whether PyTorch's op of this name is a view, or leaves any copying to an op in it."""
    return words_of(name.rpartition("::")[2]) in _IDLE_NAMES
