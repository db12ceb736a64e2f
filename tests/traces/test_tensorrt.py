import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.reading import read_trace


def layer(name, median=0.5):
    return {"name": name, "timeMs": 6.0, "averageMs": 0.6, "medianMs": median, "percentage": 1}


def test_a_layer_has_its_median_and_its_sum_over_all_runs(write):
    profile = read_trace(write([{"count": 10}, layer("Conv_0 + Relu_1", 1.5), layer("MaxPool_2")]))
    op = profile.ops["Conv_0 + Relu_1"]
    assert (op.median_us, op.self_us, op.spread_us, op.count) == (1500, 6000, None, 1)
    assert (profile.flow, profile.iterations, profile.latency_ms, profile.gemm_share) == (
        "tensorrt",
        10,
        2,
        0.75,
    )
    assert (profile.unattributed_ms, profile.cpu_fallback_share) == (None, None)


def test_an_old_profile_without_medians_gives_means_and_says_so(write):
    profile = read_trace(
        write([{"count": 4}, {"name": "Gemm_3", "timeMs": 2, "averageMs": 0.5, "percentage": 100}])
    )
    assert profile.latency_ms == 0.5
    assert "times are means" in profile.notes[0]


@pytest.mark.parametrize(
    ("name", "group", "fused"),
    [
        ("stem.weight + QuantizeLinear_2 + Conv_4 + PWN(Clip_6)", "gemm", True),
        ("/block/Add + /block/proj/MatMul_1", "gemm", True),
        ("Reformatting CopyNode for Input Tensor 0 to Conv_4 + Relu_5", "memory", False),
        ("reshape_after_head/MatMul", "memory", False),
        ("/conv1/act/Relu", "activation", False),
        ("conv1.bias + (Unnamed Layer* 7) [Shuffle]", "memory", True),
        ("PWN(PWN(/conv/Sigmoid), /conv/Mul)", "activation", True),
        ("QuantizeLinear_9", "quantisation", False),
        ("{ForeignNode[/norm/ReduceMean.../head/Add]}", "other", True),
        ("{ForeignNode[/q/MatMul.../head/Add]}", "gemm", True),
        ("_gemm_mha_v2_myl2_7", "gemm", True),
        ("__myl_ReshTran_myl0_3", "memory", True),
        ("__myl_AddCasMeaSub_myl0_4", "arithmetic", True),
        ("my_plugin", "other", False),
    ],
)
def test_a_layer_is_grouped_by_what_its_name_says_it_holds(write, name, group, fused):
    op = read_trace(write([{"count": 1}, layer(name)])).ops[name]
    assert (op.group, op.fused) == (group, fused)


def test_layer_info_overrules_names_and_gives_shapes(write):
    def tensor(*sizes):
        return [{"Dimensions": sizes, "Format/Datatype": "Row major linear FP16"}]

    convolution = {
        "Kernel": [3, 3],
        "Stride": [2, 2],
        "Groups": 1,
        "Inputs": tensor(1, 4, 16, 16),
        "Outputs": tensor(1, 8, 8, 8),
    }
    layers = [
        {
            "Name": "stem",
            "LayerType": "CaskConvolution",
            "ParameterType": "Convolution",
            **convolution,
        },
        {"Name": "stem/Conv2D__6", "LayerType": "Shuffle"},
        {
            "Name": "__myl_AddMul_myl0_1",
            "LayerType": "kgen",
            "Metadata": "[ONNX Layer: /MatMul][ONNX Layer: /Add]",
        },
        {"Name": "Node_838", "LayerType": "Reformat", "Origin": "QDQ"},
    ]
    path = write([{"count": 1}, *(layer(entry["Name"]) for entry in layers)])
    profile = read_trace(path, layer_info=write({"Layers": layers}, "layers.json"))
    assert [(e.group, e.shape) for e in profile.events] == [
        ("gemm", "64x8x36 window 3x3 stride 2x2"),
        ("memory", ""),
        ("gemm", ""),
        ("quantisation", ""),
    ]
    assert profile.notes == ()


def test_layer_info_of_bare_names_leaves_the_guess_and_its_note(write):
    profile = read_trace(
        write([{"count": 1}, layer("Conv_0")]), layer_info=write({"Layers": ["Conv_0"]}, "l.json")
    )
    assert profile.gemm_share == 1
    assert "guessed from layer names" in profile.notes[0]


def test_layer_info_of_another_engine_is_refused(write):
    with pytest.raises(NpucovError, match=r"l\.json: lacks 1 of the profile's 1 layers"):
        read_trace(
            write([{"count": 1}, layer("Conv_0")]),
            layer_info=write({"Layers": ["Gemm_1"]}, "l.json"),
        )
