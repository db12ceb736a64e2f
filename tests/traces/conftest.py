import json
from pathlib import Path

import pytest


@pytest.fixture
def data():
    return Path(__file__).with_name("data")


@pytest.fixture
def write(tmp_path):
    def write(content, name="trace.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


@pytest.fixture
def span():
    def span(name, ts, dur, cat="cpu_op", tid=1, **args):
        return {
            "ph": "X",
            "cat": cat,
            "name": name,
            "pid": 1,
            "tid": tid,
            "ts": ts,
            "dur": dur,
            "args": args,
        }

    return span


@pytest.fixture
def chrome(write):
    return lambda *events: write({"schemaVersion": 1, "traceEvents": list(events)})


@pytest.fixture
def node(span):
    def node(name, op, ts, dur, provider="CPUExecutionProvider", tid=1, **args):
        return span(
            f"{name}_kernel_time", ts, dur, "Node", tid, op_name=op, provider=provider, **args
        )

    return node
