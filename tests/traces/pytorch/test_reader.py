import json

import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.pytorch import reader as pytorch
from pytest_npucov.traces.reading import read_trace

REAL = pytest.mark.parametrize("name", ["block", "convnet"])


def truth_of(data, name):
    return json.loads((data / f"{name}.truth.json").read_text())


@REAL
def test_self_times_and_counts_are_those_of_pytorchs_own_table(data, name):
    truth, profile = truth_of(data, name), read_trace(data / f"{name}.json.gz")
    assert {n: op.self_us for n, op in profile.ops.items()} == pytest.approx(
        truth["self_us"], abs=0.01
    )
    assert {n: op.count * truth["runs"] for n, op in profile.ops.items()} == truth["calls"]
    assert (profile.flow, profile.iterations, profile.warmup) == ("pytorch", 2, 1)


@REAL
def test_top_level_times_are_pytorchs_totals_of_the_outermost_ops(data, name):
    profile = read_trace(data / f"{name}.json.gz", attribution="top-level")
    times = {name: op.self_us for name, op in profile.ops.items()}
    assert times == pytest.approx(truth_of(data, name)["top_level_us"], abs=0.01)
    assert profile.attribution == "top-level"


@REAL
@pytest.mark.parametrize("attribution", ["self", "top-level"])
def test_nested_gemm_ops_count_their_flops_once(data, name, attribution):
    profile = read_trace(data / f"{name}.json.gz", attribution=attribution)
    assert profile.by_group()["gemm"].total_ops == truth_of(data, name)["gemm_flops"]
    assert "other" not in profile.by_group()


def test_gemm_shapes_are_spelt_as_the_simulator_spells_them(data):
    block = read_trace(data / "block.json.gz").by_gemm_shape()
    assert set(block) == {"12x96x32", "4x12x12x8", "4x12x8x12", "12x64x32", "12x32x64"}
    assert set(read_trace(data / "convnet.json.gz").by_gemm_shape()) == {
        "256x8x27 window 3x3 stride 2x2",
        "4x256x2x18 window 3x3",
        "64x16x8 window 2x2 stride 2x2",
        "1x10x4",
    }


def test_a_schedules_steps_or_an_annotation_mark_the_iterations(data):
    assert read_trace(data / "convnet.json.gz").step == "ProfilerStep"
    assert read_trace(data / "block.json.gz").step == "inference"


def test_ops_nest_within_their_own_thread_only(chrome, span):
    profile = read_trace(
        chrome(
            span("aten::relu", 20, 30, tid=2), span("aten::mm", 0, 100), span("aten::copy_", 10, 5)
        )
    )
    assert {n: op.self_us for n, op in profile.ops.items()} == {
        "aten::mm": 95,
        "aten::relu": 30,
        "aten::copy_": 5,
    }
    assert (profile.latency_ms, profile.unattributed_ms) == (0.1, 0)


def test_nanoseconds_survive_timestamps_counted_from_1970(write):
    event = '{{"ph":"X","cat":"cpu_op","name":"{}","pid":1,"tid":1,"ts":{},"dur":{}}}'.format
    events = [
        event("aten::linear", "1712195498370123.001", "0.100"),
        event("aten::mm", "1712195498370123.011", "0.090"),
    ]
    profile = read_trace(write(f"[{','.join(events)}]".encode()))
    assert profile.ops["aten::linear"].self_us == 0.01


def test_top_level_looks_through_autograd_and_compiled_regions(chrome, span):
    path = chrome(
        span("Torch-Compiled Region: 0/0", 0, 100),
        span("aten::linear", 10, 50),
        span("aten::copy_", 20, 10),
    )
    ops = read_trace(path, attribution="top-level").ops
    assert {n: op.self_us for n, op in ops.items()} == {
        "Torch-Compiled Region: 0/0": 50,
        "aten::linear": 50,
    }


def test_an_annotation_around_each_layer_is_not_an_iteration(chrome, span):
    layers = [span("layer", ts, 9, "user_annotation") for ts in (10, 20, 30)]
    path = chrome(
        span("aten::embedding", 0, 5), *layers, *(span("aten::mm", ts, 5) for ts in (11, 21, 31))
    )
    guessed = read_trace(path)
    assert (guessed.step, guessed.ops["aten::mm"].count) == ("", 3)
    assert "Nothing marks iterations" in guessed.notes[0]
    told = read_trace(path, step="layer", warmup=0)
    assert (told.iterations, told.ops["aten::mm"].count, told.outside_ms) == (3, 1, 0.005)
    with pytest.raises(NpucovError, match="Did you mean 'layer'"):
        read_trace(path, step="layers")


def test_shapes_that_never_repeat_are_dropped_and_their_time_is_kept(chrome, span, monkeypatch):
    monkeypatch.setattr(pytorch, "MOST_SITES", 2)
    monkeypatch.setattr("pytest_npucov.traces.recording.MOST_SITES", 2)
    shapes = [
        {"Input Dims": [[m, 2], [2, 2]], "Input type": ["float", "float"]} for m in range(1, 9)
    ]
    profile = read_trace(
        chrome(*(span("aten::mm", 10 * n, 5, **args) for n, args in enumerate(shapes)))
    )
    assert (len(profile.by_gemm_shape()), profile.ops["aten::mm"].self_us) == (3, 40)
    assert "Shapes are kept" in profile.notes[0]


@pytest.fixture
def gpu_trace(chrome, span):
    """Kernels run long after their launch, and their `External id` names the wrong op."""
    wrong = {"External id": 2}
    return chrome(
        span("ProfilerStep#1", 0, 100, "user_annotation"),
        span("aten::linear", 0, 40, **{"External id": 1}),
        span("aten::addmm", 5, 20),
        span("cudaLaunchKernel", 10, 2, "cuda_runtime", correlation=7),
        span("cudaMemsetAsync", 14, 30, "cuda_runtime", correlation=8),
        span("aten::relu", 50, 10, **wrong),
        span("cuLaunchKernel", 52, 2, "cuda_driver", correlation=9),
        span("aten::view", 70, 10),
        span("cudaGraphLaunch", 90, 2, "cuda_runtime", correlation=10),
        span("sgemm_128", 100, 200, "kernel", tid=7, correlation=7, **wrong),
        span("Memset (Device)", 300, 10, "gpu_memset", tid=7, correlation=8, **wrong),
        span("void vectorized<4>(int)", 320, 30, "kernel", tid=7, correlation=9),
        span(
            "void cutlass::Kernel<cutlass_80_s1688gemm_64x64>(Params)",
            340,
            60,
            "kernel",
            tid=8,
            correlation=10,
        ),
        span("ProfilerStep#1", 100, 300, "gpu_user_annotation", tid=7),
    )


def test_kernels_belong_to_the_op_around_their_launch(gpu_trace):
    profile = read_trace(gpu_trace)
    assert {n: (op.self_us, op.group, op.devices) for n, op in profile.ops.items()} == {
        "aten::addmm": (210, "gemm", {"gpu": 1}),
        "aten::relu": (30, "activation", {"gpu": 1}),
        "cutlass_80_s1688gemm_64x64": (60, "gemm", {"gpu": 1}),
    }
    assert profile.clock == "device"
    assert "1 of 4 device events" in profile.notes[0]
    assert read_trace(gpu_trace, attribution="top-level").ops["aten::linear"].self_us == 210


def test_a_gpu_iteration_lasts_until_its_last_kernel_and_overlap_is_busy_once(gpu_trace):
    profile = read_trace(gpu_trace)
    assert (profile.latency_ms, profile.unattributed_ms) == (0.4, 0.11)


def test_kernels_alone_are_a_profile(chrome, span):
    profile = read_trace(
        chrome(span("volta_sgemm_32x32", 0, 30, "Kernel"), span("Memcpy HtoD", 40, 10, "Memcpy"))
    )
    assert profile.group_shares == {"gemm": 0.75, "memory": 0.25}


def test_events_of_an_unknown_device_are_named(chrome, span):
    profile = read_trace(chrome(span("aten::mm", 0, 5), span("run", 0, 50, "npu_events")))
    assert "1 events of the category 'npu_events' are not read." in profile.notes
