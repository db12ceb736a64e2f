"""From the name of a profiled op to the kind of kernel that it is."""

import re
from functools import lru_cache

from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.importer.dialects.onnx.ops import OPS as ONNX
from pytest_npucov.importer.dialects.torch.ops import OPS as TORCH
from pytest_npucov.importer.op_table import VIEW
from pytest_npucov.importer.toolkit.computing import by_name

UNKNOWN = "unknown"
_LONGEST = 2000
"""How much of a name is read for its words, so that a huge one takes no longer."""

# Whole names that no dump has, in lower case and with underscores between words.
_PROFILER_VIEWS = """resize_as set result_type item local_scalar_dense is_nonzero record_stream
    reinterpret_tensor no_op nnpack_available"""
_PROFILER_NAMES = {
    "matmul": "addr fc",
    "batch_matmul": "trilinear",
    "activation": "activation swiglu",
    "elementwise": "bias_add scale element_wise point_wise unary bias_dropout real_div add_v2",
    "transpose": "shuffle reorder_input reorder_output",
    "concat": "concatenation",
    "fill": "constant",
    "gather": "nonzero non_zero compress",
    "copy": f"reformat {_PROFILER_VIEWS}",
    "sort": "unique unique2 kthvalue",
}
# In a dump these are kernels. At run time they only change strides, or call an op that copies.
_STRIDING = """t transpose permute swapaxes movedim numpy_t m_t expand expand_as broadcast_to
    broadcast_tensors meshgrid slice select narrow split split_with_sizes chunk unsafe_split
    unsafe_chunk tensor_split unbind unfold diagonal as_strided resize to type_as"""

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
        ("elementwise", r"elementwise|pointwise"),
        ("fft", r"[ir]*fftn?|dft|stft"),
    )
)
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
    """Return `aten::_log_softmax`, `LogSoftmax` and `log-softmax` as `log_softmax`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name[:_LONGEST])
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


_KIND_OF = {
    words_of(name): "copy" if kind == VIEW else kind
    for kinds in (by_name(_PROFILER_NAMES), ONNX.kinds, TORCH.kinds)
    for name, kind in kinds.items()
}
_IDLE_NAMES = {words_of(name) for name, kind in TORCH.kinds.items() if kind == VIEW} - {"clone"}
_IDLE_NAMES.update(_PROFILER_VIEWS.split(), _STRIDING.split())


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str:
    """Return the kind that the op has in a dump, or else a guess from the words in its name."""
    if name == "aten::resize_":  # it changes a tensor's sizes, and resamples nothing
        return "copy"
    if ONNX.kinds.get(name, VIEW) != VIEW:  # ONNX's Max is elementwise, and PyTorch's reduces
        return ONNX.kinds[name]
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


def kernel_name(name: str) -> str:
    """Return a C++ signature without its arguments, which run to thousands of characters."""
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    # CUTLASS calls every kernel `Kernel`, and says what it does in the template's argument.
    name = re.sub(r"^cutlass::\w*[Kk]ernel\d*<", "", name)
    return re.split(r"[<>]|(?<=\w)\(", name, maxsplit=1)[0].strip() or name


def vector_kind(name: str) -> str:
    """Return the kind of a fused kernel that is known to hold no GEMM."""
    words = words_of(name)
    kinds = (kind for kind, pattern in _WORDS if pattern.search(words))
    return next((kind for kind in kinds if GROUP_OF[kind] not in (GEMM, "other")), "elementwise")


def is_gemm(kind: str) -> bool:
    return GROUP_OF[kind] == GEMM


def is_fused(name: str) -> bool:
    """Tell whether the name is that of several ops in one."""
    return bool(_FUSED.search(words_of(name))) and "sdp_choice" not in name


def moves_no_data(name: str) -> bool:
    """Tell whether PyTorch's op is a view, or leaves any copying to an op inside it."""
    return words_of(name.rpartition("::")[2]) in _IDLE_NAMES
