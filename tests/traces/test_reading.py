import gzip
import json
from itertools import accumulate
from types import SimpleNamespace

import ijson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.reading import read_trace
from pytest_npucov.traces.stored import measured_data

OP = b'{"ph":"X","cat":"cpu_op","name":"aten::mm","pid":1,"tid":1,"ts":0,"dur":5}'
TRACE = b'{"traceEvents":[' + OP + b"]}"


@pytest.mark.parametrize(
    "content",
    [
        TRACE,
        gzip.compress(TRACE),
        TRACE.decode().encode("utf-8-sig"),
        b"\n[" + OP + b"]",
    ],
    ids=["plain", "gzip", "bom", "bare list"],
)
def test_a_trace_is_told_by_its_content_however_it_was_saved(write, content):
    assert read_trace(write(content, "anything.bin")).ops["aten::mm"].self_us == 5


def test_a_raw_byte_in_a_name_does_not_lose_the_trace(write):
    assert list(read_trace(write(TRACE.replace(b"mm", b"m\xff"))).ops) == ["aten::m\ufffd"]


BAD = {
    "is not UTF-8 text": TRACE.decode().encode("utf-16"),
    "is empty": b" \n",
    "is an empty list": b"[]",
    "is truncated: the JSON stops after 1 records": TRACE[:-2] + b',{"ph":"X","na',
    "is truncated: the gzip data stops early": gzip.compress(TRACE)[:-12],
    "is damaged gzip data": b"\x1f\x8bnot gzip at all",
    "is not a JSON list or object: it starts 'module": b"module { }",
    "is not valid JSON after 1 records": TRACE[:-2] + b",oops]}",
    "is JSON with no records in 'traceEvents'": b'{"name": "package"}',
    "its records are not a profiler's": b'[1, {"a": 2}]',
    "nests deeper": b"[" * 30000 + b"]" * 30000,
    "--exportTimes, which has no layers": b'[{"startEnqMs": 1, "latencyMs": 2}]',
    "Chrome trace with no op events .it has: v8.": TRACE.replace(b"cpu_op", b"v8"),
    "ONNX Runtime profile with no op events": TRACE.replace(b"cpu_op", b"Session"),
    "TensorRT profile with no layers": b'[{"count": 0}]',
    "the dur of 'aten::mm' is missing": TRACE.replace(b',"dur":5', b""),
    "the ts of 'aten::mm' is 1E.999, which is not a time": TRACE.replace(b'"ts":0', b'"ts":1e999'),
    "no op that takes time": TRACE.replace(b":5", b":0"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_gets_its_cause(write, cause):
    with pytest.raises(NpucovError, match=rf"trace\.json: .*{cause}"):
        read_trace(write(BAD[cause]))


def test_a_missing_file_or_a_folder_cannot_be_read(tmp_path):
    for path in (tmp_path / "none.json", tmp_path):
        with pytest.raises(NpucovError, match="cannot be read"):
            read_trace(path)


def test_layer_info_is_refused_for_another_flow(write):
    with pytest.raises(NpucovError, match="not a TensorRT profile"):
        read_trace(write(TRACE), layer_info=write({"Layers": ["a"]}, "layers.json"))


DIMS = st.lists(st.integers(0, 3), max_size=4)
NAMES = """aten::mm aten::linear aten::conv2d aten::convolution aten::max_pool2d aten::cat aten::embedding
    aten::scaled_dot_product_attention aten::upsample_nearest2d aten::copy_ ProfilerStep#1 model_run n_kernel_time"""
EVENTS = st.fixed_dictionaries(
    {
        "ph": st.just("X"),
        "cat": st.sampled_from(["cpu_op"] * 3 + ["user_annotation", "kernel", "cuda_runtime"]),
        "name": st.sampled_from(NAMES.split()),
        "tid": st.integers(0, 1),
        "ts": st.integers(0, 20),
        "dur": st.integers(-1, 20),
        "args": st.fixed_dictionaries(
            {
                "correlation": st.integers(-1, 2),
                "Input Dims": st.lists(DIMS | st.none(), max_size=3),
                "Input type": st.just(["float"] * 3),
                "Concrete Inputs": st.lists(
                    st.sampled_from(["", "[1, 1]", "0", "2", "True"]), max_size=9
                ),
                "op_name": st.sampled_from(["MatMul", "Conv", "ConvTranspose", "Loop", "Add"]),
                "input_type_shape": st.lists(st.fixed_dictionaries({"float": DIMS}), max_size=2),
                "output_type_shape": st.lists(st.fixed_dictionaries({"float": DIMS}), max_size=1),
            }
        ),
    }
)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(EVENTS, min_size=1, max_size=10), st.booleans(), st.sampled_from(["self", "top-level"])
)
def test_any_events_give_a_clear_error_or_parts_that_sum(write, events, as_onnx, attribution):
    if as_onnx:
        events = [
            e
            | {
                "cat": "Session" if e["tid"] else "Node",
                "name": "model_run" if e["tid"] else "n_kernel_time",
            }
            for e in events
        ]
    try:
        profile = read_trace(write(events), attribution=attribution)
    except NpucovError:
        return
    medians = sum(op.median_us for op in profile.ops.values())
    assert sum(event.duration_us for event in profile.events) == pytest.approx(medians)
    assert sum(profile.group_shares.values()) == pytest.approx(1)
    assert 0 <= profile.unattributed_ms <= profile.latency_ms
    json.dumps(to_builtins(measured_data(profile)), allow_nan=False)


def test_a_long_string_reaches_the_parser_in_few_pieces(tmp_path, monkeypatch):
    """The parser reads an unfinished string again with each piece, so pieces must grow."""
    pieces, parse = [], ijson.items_coro

    def counting(*arguments):
        parser = parse(*arguments)
        send = lambda piece: (pieces.append(len(piece)), parser.send(piece))  # noqa: E731
        return SimpleNamespace(send=send, close=parser.close)

    monkeypatch.setattr(ijson, "items_coro", counting)
    event = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 0, "dur": 5}
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"note": "a" * 2**23, "traceEvents": [event]}))
    assert read_trace(path).ops["aten::mm"].self_us == 5
    assert sum(accumulate(pieces)) < 8 * 2**23
