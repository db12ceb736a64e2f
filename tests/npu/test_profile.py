import json

import pytest

from pytest_npucov.npu.profile import Profile, kernel_throughput
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.support.errors import NpucovError

# In cycles of a microsecond; test_simulate.py derives them.
MATMUL, ON_HOST, CROSSINGS = 163, 420, 228
TOTAL = 3 * MATMUL + ON_HOST + CROSSINGS


@pytest.fixture
def profile(net, toy):
    x = net.map("sort", "cmp", net.matmul(net.input(8, 8), 8, layer="net.a"), layer="net.b")
    net.matmul(x, 8, layer="net.b.c", trips=2)
    net.map("sort", "cmp", net.input(8), layer="net.loop", uncosted="run-time trip count")
    return Profile(simulate(net.graph, toy), measured="traces")


def test_the_totals(profile):
    microjoules, ops = 2 * 3 * MATMUL + 10 * (ON_HOST + CROSSINGS), 3 * 1024 + 64
    assert (profile.cycles, profile.latency_ms) == (TOTAL, TOTAL / 1000)
    assert profile.energy_mj == pytest.approx(microjoules / 1000)
    assert profile.gops == pytest.approx(ops / TOTAL / 1000)
    assert profile.gops_per_watt == pytest.approx(ops / microjoules / 1000)
    assert profile.utilisation == 3 * 8 / TOTAL
    assert profile.gemm_percent == pytest.approx(100 * 3 * MATMUL / TOTAL)
    assert (profile.report().event_count, profile.report().peak_watts) == (4, 10)
    assert "1 uncosted left out" in repr(profile)


def test_transfers_are_a_group_of_their_own_in_the_layer_that_causes_them(profile):
    times = {group: report.total_time_us for group, report in profile.by_group().items()}
    assert times == {"gemm": 3 * MATMUL, "other": ON_HOST, "transfer": CROSSINGS}
    assert profile.by_layer()["net.b"].total_time_us == ON_HOST + CROSSINGS


def test_a_part_keeps_its_selection_in_another_power_state(profile):
    assert profile.cycles == TOTAL
    part = profile.within("net.b").within("*.c").at("slow")
    assert (part.cycles, part.latency_ms, part.measured) == (
        2 * MATMUL,
        4 * MATMUL / 1000,
        "traces",
    )
    assert (part.uncosted, profile.power_state) == ([], "fast")


def test_the_host_is_no_slower_when_the_npu_is(profile):
    assert profile.at("slow").by_kind()["sort"].total_time_us == ON_HOST


def test_a_part_with_only_uncosted_kernels_has_no_time(profile):
    with pytest.raises(NpucovError, match="only uncosted kernels: run-time trip count"):
        profile.within("net.loop")


def test_the_heaviest_kernels_gather_their_instances(profile):
    assert [(entry.name, entry.cycles) for entry in profile.heaviest(5)] == [
        ("sort bf16 8x8", ON_HOST + CROSSINGS),
        ("matmul bf16 8x8x8", 3 * MATMUL),
    ]


def test_a_kernel_on_its_own_runs_once(profile, net, toy):
    speed = kernel_throughput(net.graph.kernels[2], toy)
    assert (speed.cycles, speed.ops, speed.watts) == (MATMUL, 1024, 2)
    with pytest.raises(NpucovError, match="is uncosted"):
        kernel_throughput(net.last, toy)


def test_the_timeline_has_a_track_for_each_device_and_no_gaps(profile, tmp_path):
    profile.write_timeline(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert [(tracks[e["tid"]], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("npu", 0, MATMUL),
        ("link", MATMUL, CROSSINGS),
        ("host", MATMUL + CROSSINGS, ON_HOST),
        ("npu", TOTAL - 2 * MATMUL, 2 * MATMUL),
    ]
