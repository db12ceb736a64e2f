from collections import Counter

import pytest
from msgspec.structs import replace

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.report.html import charts
from pytest_npucov.report.html.sankey import sankey


@pytest.fixture
def manifest(drifted):
    return drifted.load()


def test_the_roof_has_the_targets_peak_and_bandwidth(manifest):
    chart = charts.roofline(manifest.targets["npu"].peak, kernel_table(manifest, "npu").rows)
    roof = next(line for line in chart["data"] if line["name"].startswith("512 GOPS: bf16"))
    assert (roof["x"][1], roof["y"][1:]) == (128, [512, 512])
    assert roof["y"][0] == pytest.approx(4 * roof["x"][0])


def test_a_roofline_point_is_under_the_roof_and_only_of_npu_kernels(manifest):
    points = charts.roofline(manifest.targets["npu"].peak, kernel_table(manifest, "npu").rows)[
        "data"
    ][-1]
    ((intensity,), (gops,)) = points["x"], points["y"]
    # 65,536 FLOPs over the weights' 8,192 bytes, and 1,024 each way for the activations.
    assert intensity == pytest.approx(65_536 / 10_240)
    assert 0 < gops <= 4 * intensity
    assert points["hovertext"][0].startswith("3 x matmul bf16")


def test_the_timeline_is_gapless_and_as_long_as_the_latency(manifest):
    bars = charts.timeline(kernel_table(manifest, "npu").rows)["data"]
    spans = sorted(
        span for bar in bars for span in zip(bar["base"], bar["x"], bar["y"], strict=True)
    )
    ends = [start + length for start, length, _ in spans]
    assert [start for start, *_ in spans] == pytest.approx([0, *ends[:-1]], rel=1e-4)
    assert ends[-1] == pytest.approx(manifest.profile.latency_ms, rel=1e-4)
    npu, transfer, host = range(3)
    assert [track for *_, track in spans if track != transfer] == [npu, npu, host, npu]


def test_a_long_timeline_has_few_bars_and_loses_no_time(manifest):
    row = replace(kernel_table(manifest, "npu").rows[0], simulated_ms=0.5, transfer_ms=0)
    (bars,) = charts.timeline([row] * 20_000)["data"]
    assert len(bars["x"]) <= charts.MOST_SPANS
    assert sum(bars["x"]) == pytest.approx(10_000)


def test_the_pareto_chart_gives_an_uncosted_kind_no_bar(uncosted):
    manifest = uncosted.load()
    chart = charts.pareto(manifest.levels["global-opt"].kinds, kernel_table(manifest, "npu").rows)
    assert chart["layout"]["xaxis"]["ticktext"] == ["matmul", "unknown (uncosted)"]
    assert [series["y"] for series in chart["data"]] == [[pytest.approx(100), None]] * 3


def bands_of(chart):
    names, link = chart["data"][0]["node"]["label"], chart["data"][0]["link"]
    bands = zip(link["source"], link["target"], link["value"], strict=True)
    return {(names[start], names[end]): size for start, end, size in bands}


@pytest.mark.parametrize(("by_flops", "each"), [(False, 1), (True, 65_536)])
def test_the_sankey_splits_a_kind_by_placement(manifest, by_flops, each):
    assert bands_of(sankey(manifest, "npu", by_flops=by_flops)) == {
        ("linalg.matmul", "matmul"): 4 * each,
        ("matmul", "NPU"): 3 * each,
        ("matmul", "host"): each,
    }


@pytest.mark.parametrize("by_flops", [False, True])
def test_what_flows_into_a_kind_flows_out_of_it(repository, by_flops):
    manifest = manifest_of(Model(settings_for(repository / "sample_models" / "tiny_decoder")))
    into, out = Counter(), Counter()
    for (start, end), size in bands_of(sankey(manifest, "default", by_flops=by_flops)).items():
        out[start] += size
        into[end] += size
    kinds = into.keys() & out.keys()
    assert {"matmul", "rms_norm"} <= kinds
    assert {kind: into[kind] for kind in kinds} == {kind: out[kind] for kind in kinds}
