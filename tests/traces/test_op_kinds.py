import pytest

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.traces.op_kinds import is_fused, kind_of

NAMES = {
    "gemm": """aten::linear aten::_slow_conv2d_forward aten::conv_transpose2d quantized::linear_dynamic
        aten::_scaled_dot_product_flash_attention_for_cpu aten::_int_mm MatMulNBits QLinearConv QGemm
        GemmFastGelu GroupQueryAttention DynamicQuantizeMatMul FusedConv triton_tem_fused_addmm_3 LSTM""",
    "activation": "aten::gelu aten::silu_ aten::leaky_relu aten::hardswish BiasGelu HardSigmoid PRelu triton_poi_fused_convolution_relu_1",
    "normalisation": "aten::native_batch_norm aten::_fused_rms_norm SkipSimplifiedLayerNormalization InstanceNormalization",
    "softmax": "aten::_log_softmax aten::_safe_softmax Softmax",
    "arithmetic": "aten::add_ aten::tanh Tanh Max aten::mean ReduceMean QLinearAdd Erf RotaryEmbedding cpp_fused_addmm_mul_0",
    "memory": "aten::view aten::resize_ aten::constant_pad_nd aten::_to_copy GatherND MemcpyToHost ReorderInput",
    "pooling": "aten::max_pool2d_with_indices GlobalAveragePool",
    "interpolation": "aten::upsample_linear1d aten::upsample_bilinear2d Resize GridSample",
    "embedding": "aten::embedding_bag EmbedLayerNormalization",
    "roi": "torchvision::roi_align torchvision::nms NonMaxSuppression",
    "quantisation": "aten::quantize_per_tensor DequantizeLinear DynamicQuantizeLinear",
    "other": "mylib::frobnicate aten::topk c10d::allreduce_ fbgemm::bounds_check quantized::linear_prepack convert_layout",
}


@pytest.mark.parametrize("group", NAMES)
def test_ops_fall_into_the_groups_of_simulated_kernels(group):
    assert {name: GROUP_OF[kind_of(name)] for name in NAMES[group].split()} == dict.fromkeys(
        NAMES[group].split(), group
    )


def test_contrib_and_compiled_ops_are_fused_and_plain_ones_are_not():
    names = [
        "SkipLayerNormalization",
        "BiasGelu",
        "Attention",
        "triton_poi_fused_add_0",
        "MatMul",
        "aten::addmm",
    ]
    assert [is_fused(name) for name in names] == [True] * 4 + [False] * 2
