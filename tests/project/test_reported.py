"""Real builds of Synaptics Torq. The answers come from its timelines, and from arithmetic."""

import csv
import json
import re
import shutil
from functools import cache

import pytest
from msgspec.structs import replace

from pytest_npucov import load_model
from pytest_npucov.api.model import manifest_of
from pytest_npucov.graph.reported import ReportedFigure
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Baselines, Key
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Evidence, Policy
from pytest_npucov.report.diagnosis import diagnosis_text
from tests.fixtures.archives import unpacked
from tests.fixtures.manifests import policy_of
from tests.fixtures.samples import SAMPLES

SAMPLE = SAMPLES / "torq_kws"
LENIENT = "allow_improvements = true\nallow_respelling = true\n"
PROFILING = r'(, )?"torq-(async|start-time|end-time)-[a-z-]+" = \d+ : i64(, (?=\}))?'
loaded = cache(load_model)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = unpacked("torq", tmp_path_factory)
    shutil.copytree(SAMPLE, folder / "default")
    return folder


def edited(builds, name, copy, change):
    """A copy of a build, with `change` applied to the text of each dump."""
    if not (builds / copy).exists():
        for file in shutil.copytree(builds / name, builds / copy).glob("*.mlir"):
            file.write_text(change(file.read_text()))
    return copy


def unprofiled(builds, name):
    def change(text):
        return re.sub(PROFILING, "", text).replace("{, ", "{")

    return edited(builds, name, f"{name}-unprofiled", change)


def judged(builds, old, new, settings=LENIENT):
    manifests = [manifest_of(loaded(builds / name)) for name in (old, new)]
    sides = [baselines_of(manifest, Policy()) for manifest in manifests]
    return diagnose(*sides, policy_of(settings), manifests[1])


def timeline(folder):
    with (folder / "timeline.csv").open() as file:
        return list(csv.reader(file))[1:]


@pytest.mark.parametrize("name", ["default", "no-prefetch", "release-2.2.1", "layer-on-host"])
def test_cycles_and_dma_are_those_of_the_timeline(builds, name):
    rows, figures = timeline(builds / name), loaded(builds / name).figures
    assert figures["cycles"] == max(int(row[1]) + int(row[2]) for row in rows)
    assert figures["busy_cycles"] == sum(int(row[1]) for row in rows)
    assert figures["dma_bytes"] == sum(int(row[-1]) for row in rows if row[3].startswith("DMA"))


def test_layers_are_the_names_in_the_locations(builds):
    truth = json.loads((SAMPLE / "truth.json").read_text())["gemm_flops_by_module"]
    for level in manifest_of(loaded(builds / "default")).levels.values():
        assert {k: own.gemm_flops for k, own in level.layers.items() if own.gemm_flops} == truth


@pytest.mark.parametrize(
    ("name", "on_host"),
    [
        ("default", set()),
        ("layer-on-host", {"block.pointwise.conv"}),
        ("host", {"stem.conv", "block.depthwise.conv", "block.pointwise.conv", "classifier.conv"}),
    ],
)
def test_products_run_where_the_compiler_put_them(builds, name, on_host):
    coverage = loaded(builds / name).coverage()
    assert coverage.basis == "reported"
    assert {each.layer for each in coverage.fallbacks if "conv" in each.kind} == on_host


def test_a_model_that_is_all_on_the_host_has_no_coverage(builds):
    assert loaded(builds / "host").coverage().percent == 0


def test_without_names_launches_are_joined_by_file_and_line(builds):
    lines = {}

    def by_line(found):
        return f'loc("kws.mlir":{lines.setdefault(found[1], len(lines) + 2)}:8)'

    def change(text):
        return re.sub(r'loc\("(\w+(?:\.\w+)+)"\)', by_line, text)

    model = loaded(builds / edited(builds, "layer-on-host", "by-line", change))
    assert model.coverage().percent == loaded(builds / "layer-on-host").coverage().percent


def test_without_locations_coverage_is_a_lower_bound_and_a_fallback_still_fails(builds):
    assert loaded(builds / "without-locations").coverage().percent == 100
    model = loaded(builds / "layer-on-host-without-locations")
    assert model.coverage().percent <= loaded(builds / "layer-on-host").coverage().percent
    assert any("--mlir-print-debuginfo" in note for note in model.manifest["notes"])
    assert judged(builds, "without-locations", "layer-on-host-without-locations").failed


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("default", "host", "fell back to the host at executable-targets in"),
        ("default", "layer-on-host", "at executable-targets in block.pointwise.conv"),
        ("default", "no-prefetch", "the engines do the same work, and overlap less"),
        ("default", "release-2.2.1", "block.pointwise.relu: +19,385 cycles of work"),
        ("bf16", "bf16-relu-on-css", "slower engine at executable-targets in block1.pointwise.act"),
    ],
)
def test_a_slowdown_fails_with_its_cause_and_its_reverse_is_an_improvement(builds, old, new, said):
    diagnosis = judged(builds, old, new)
    assert diagnosis.failed
    assert diagnosis.first_level == "executable-targets"
    assert said in " ".join(diagnosis_text("kws", diagnosis).split())
    assert not judged(builds, new, old).failed
    assert judged(builds, new, old, "").is_improvement


def test_fewer_cycles_pay_for_no_fallback(builds):
    def instant(text):
        return re.sub(r'("torq-(?:end-time-cycles|async-bytes)" = )\d+', r"\g<1>1", text)

    diagnosis = judged(builds, "default", edited(builds, "layer-on-host", "instant", instant))
    assert diagnosis.failed
    assert "that is no gain" in diagnosis_text("kws", diagnosis)


def test_work_that_leaves_the_host_pays_for_no_slowdown_elsewhere(builds):
    def slow(text):
        return re.sub(r'("torq-end-time-cycles" = \d+)', r"\g<1>0", text)

    assert judged(builds, "layer-on-host", edited(builds, "default", "slow", slow)).failed


def test_no_time_pays_for_a_product_that_has_no_launch(builds):
    def dropped(text):
        return re.sub(r'.* torq_hl.descriptor "slice_program_torq_hl.depthwise.*\n', "", text)

    found = judged(builds, "release-2.2.1", edited(builds, "default", "dropped", dropped))
    assert found.failed
    assert "lists no launch for it" in " ".join(diagnosis_text("kws", found, True).split())


def test_a_latency_that_kept_every_digit_does_not_outrank_cycles_that_rose(builds):
    def timed(name, ms):
        manifest = manifest_of(loaded(builds / name))
        reported = manifest.reported | {"latency": ReportedFigure(ms, "ms", is_own=True)}
        return baselines_of(replace(manifest, reported=reported), Policy())

    policy = policy_of(LENIENT + 'tolerance.latency = "1%"')
    assert diagnose(timed("default", 10.0), timed("no-prefetch", 10.0), policy).failed
    assert not diagnose(timed("default", 10.0), timed("no-prefetch", 10.01), policy).failed


def test_no_time_pays_for_a_wait_that_is_gone(builds):
    def change(text):
        return re.sub(r"\n *torq_hw.dma_in_wait.*", "", text, count=1)

    diagnosis = judged(builds, "release-2.2.1", edited(builds, "default", "racing", change))
    assert [f.name for f in diagnosis.figures if f.status == "failed"] == ["starts_without_a_wait"]


@pytest.mark.parametrize(
    ("settings", "fails"),
    [
        ('figures.cycles.tolerance = "5%"', False),
        ('tolerance.latency = "5%"', False),
        ('figures.cycles.tolerance = "4%"\ntolerance.latency = "5%"', True),
    ],
)
def test_a_tolerance_on_the_cycles(builds, settings, fails):
    assert judged(builds, "default", "no-prefetch", settings).failed == fails  # 4.6% more


def test_without_profiling_time_is_unknown_and_a_schedule_has_no_price(builds):
    old, new = (unprofiled(builds, name) for name in ("release-2.2.1", "default"))
    assert [loaded(builds / new).figures[name] for name in ("cycles", "dma_bytes")] == [None, None]
    assert judged(builds, old, new).failed
    assert not judged(builds, old, new, 'ignore_attributes = ["code.*"]').failed
    assert judged(builds, "default", new).failed  # its cycles are gone
    assert not judged(builds, unprofiled(builds, "host"), new).failed
    assert judged(builds, new, unprofiled(builds, "no-prefetch")).failed  # only the order differs


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("default", "fail_under = 100\nfigures.cycles.budget = 44503", None),
        ("default", "figures.cycles.budget = 44502", "is 44,503, over the budget of 44,502"),
        ("default", "figures.sram_bytes.budget = 1", "does not report that figure"),
        ("layer-on-host", "fail_under = 90", "under the floor"),
        ("layer-on-host", "figures.cycles.budget = 1e9", "on the host; allow_uncosted"),
        ("bf16-relu-on-css", "budget.slower_engine = 0", "slower engine is 1, over"),
    ],
)
def test_limits_rest_on_the_compiler_and_need_no_target(builds, name, settings, said):
    manifest = manifest_of(loaded(builds / name))
    broken = broken_limits(manifest, "default", policy_of(settings), Evidence(False, False))
    assert [said in line for line in broken] == ([True] if said else [])


def test_a_timeline_is_listed_by_layer(npucov):
    rows = timeline(SAMPLE)
    found = json.loads(npucov("trace", SAMPLE / "timeline.csv", "--format", "json")[1])
    own = sum(int(row[1]) for row in rows if '"stem.conv"' in row[4])
    assert found["layers"]["stem.conv"]["cycles"] == own


def test_a_timeline_of_another_build_is_refused(builds, project):
    shutil.copytree(SAMPLE, project.path / "kws")
    project.write("npucov.toml", '[models.kws]\npath = "kws"\ntraces.torq = "kws/timeline.csv"\n')
    (project.path / "pyproject.toml").unlink()
    project.update()
    shutil.copy(builds / "no-prefetch/timeline.csv", project.path / "kws")
    result = project.check()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*timeline.csv*is of another build*"])


def test_show_gives_the_engines_and_the_compilers_share(npucov):
    own = [row for row in timeline(SAMPLE) if '"stem.' in row[4]]
    arguments = "--layer", "stem", "--no-config", "--format", "json"
    (layer,) = json.loads(npucov("show", SAMPLE, *arguments)[1])["layers"]
    assert layer["reported"]["busy_cycles"] == sum(int(row[1]) for row in own)
    assert {kernel["engine"] for kernel in layer["kernels"]} == {"slice"}


def test_a_layer_is_cut_out_of_the_one_dispatch_with_constant_weights(npucov, tmp_path):
    assert (
        npucov("extract", SAMPLE, "--layer=block.pointwise", "--no-config", "-o", tmp_path)[0] == 0
    )
    (file,) = tmp_path.iterdir()
    assert "arith.constant dense<1> : tensor<48x1x1x24xi8>" in file.read_text()
    assert "flow." not in file.read_text()
    assert load_model(file).figures["gemm_flops"] == 2 * 24 * 20 * 24 * 48


@pytest.mark.parametrize(("name", "fails"), [("default", False), ("host", True)])
def test_a_format_1_baseline_that_had_all_on_the_npu_passes_no_fallback(builds, name, fails):
    old, new = (baselines_of(manifest_of(loaded(builds / n)), Policy()) for n in ("default", name))
    key = Key("coverage", "default")
    by_the_rules = Baselines({key: replace(old[key], format=1, basis="rules")})
    assert diagnose(by_the_rules, new, Policy()).failed == fails
