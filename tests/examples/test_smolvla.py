"""Tests for one model, to copy and adapt. The figures come from SmolVLA's architecture."""

import pytest

pytestmark = pytest.mark.npucov("smolvla_fp8")

CAMERAS, VISION_LAYERS, PATCHES, WIDTH = 3, 12, 1024, 768


def test_the_export_keeps_vision_attention_fused(op_census, layer_decomposition):
    calls = CAMERAS * VISION_LAYERS
    assert op_census["torch"]["torch.aten.scaled_dot_product_attention"] == calls
    assert layer_decomposition["*.vision_model"].kernels["attention"] == calls
    assert layer_decomposition["*.vision_model"].kernels["unfused_attention"] == 0


@pytest.mark.parametrize("level", ["torch", "input", "global-opt"])
def test_each_vision_mlp_is_two_fp8_linears_and_a_gelu(layer_decomposition, level):
    mlps = layer_decomposition.of_class("SmolVLMVisionMLP").at(level)
    assert len(mlps) == VISION_LAYERS
    for mlp in mlps:
        assert mlp.kernels == {"mx_fp8_linear": 2 * CAMERAS, "gelu": CAMERAS}
        assert mlp.gemm_flops == CAMERAS * 2 * (2 * PATCHES * WIDTH * 4 * WIDTH)


def test_no_vision_layer_differs_from_the_others(layer_decomposition):
    assert len(layer_decomposition["*.vision_model.encoder.layers.*"].variants()) == 1


def test_the_vision_encoders_gemms_are_on_the_npu(npu_coverage):
    fallbacks = npu_coverage.within("*.vision_model.encoder").fallbacks
    assert {fallback.kind for fallback in fallbacks}.isdisjoint({"mx_fp8_linear", "attention"})


def test_norms_and_activations_survive_lowering(layer_decomposition):
    kernels = layer_decomposition[""].at("input").kernels_with_parts
    assert kernels["layer_norm"] == 75
    assert kernels["rms_norm"] == 64
    assert kernels["gelu"] == 36
    assert kernels["softmax"] == 23


def test_every_other_expert_layer_attends_to_the_text_model(layer_decomposition):
    across = layer_decomposition.of_family("cross_attention")
    assert (
        across.paths
        == layer_decomposition["*.lm_expert.layers.{1,3,5,7,9,11,13,15}.self_attn"].paths
    )


def test_the_compiler_drops_what_nothing_reads_of_the_last_text_layer(layer_decomposition):
    last = layer_decomposition["*.text_model.layers.15"]
    assert last.at("torch").gemm_flops - last.at("input").gemm_flops == 4_665_143_040


def test_no_more_fp8_weights_are_expanded_at_load_time(layer_decomposition):
    expanded = [weight for weight in layer_decomposition[""].weights if weight.expanded]
    assert {(w.stored_dtype, *w.resident_dtypes) for w in expanded} == {("f8E4M3FN", "bf16")}
    assert len(expanded) <= 145
