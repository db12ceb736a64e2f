"""What each setting lets through, figure by figure."""

import pytest

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Baselines, Key, MeasuredBaseline, TraceBaseline
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.policy import Policy
from tests.fixtures.manifests import (
    ADD,
    IMPROVE,
    LENIENT,
    MATMUL,
    OTHER,
    TRANSPOSE,
    compare,
    kinds,
    model,
    policy_of,
    statuses,
)

BOTH = model(MATMUL, OTHER)


def test_the_same_model_has_no_drift():
    found = compare(BOTH, model(OTHER, MATMUL))
    assert (found.failed, found.figures, found.findings, found.first_level) == (False, [], [], None)


def test_a_shape_that_is_only_flattened_is_the_same_kernel():
    flat = ADD.but(name="elementwise:add bf16 512", dispatch="a")
    assert compare(model(ADD.but(dispatch="a")), model(flat)).figures == []


@pytest.mark.parametrize("name", ["matmul bf16->f32 64x8x64", "elementwise:add bf16 8x65"])
def test_another_size_is_another_kernel(name):
    old = MATMUL if "matmul" in name else ADD
    assert kinds(compare(model(old), model(old.but(name=name)))) == [["shape"]]


def test_each_check_fails_on_its_own_figures():
    found = compare(BOTH, model(MATMUL, OTHER, ADD.but(host="no add")))
    assert {
        (f.check, f.target, f.level, f.kind, f.subject, f.old, f.new, f.is_detail)
        for f in found.figures
    } == {
        ("census", "", "stream", "op count", "test.elementwise", 0, 1, False),
        ("kernels", "", "stream", "op count", "elementwise:add kernels", 0, 1, True),
        ("kernels", "", "stream", "FLOPs", "other_flops", 0, 100, False),
        ("layers", "", "stream", "op count", "elementwise:add kernels", 0, 1, True),
        ("coverage", "npu", "stream", "coverage", "NPU coverage", 100, 100 * 2000 / 2100, False),
        ("coverage", "npu", "stream", "fell back to the host", "fallbacks", 0, 1, False),
        (
            "coverage",
            "npu",
            "stream",
            "fell back to the host",
            "elementwise:add on the host",
            0,
            1,
            True,
        ),
        ("profile", "npu", "stream", "latency", "simulated latency", 2, 2.1, False),
        ("profile", "npu", "stream", "energy", "simulated energy", 0.002, 0.0021, False),
    }
    assert set(statuses(found).values()) == {"failed"}


def test_a_kernel_that_changes_its_layer_leaves_the_census_and_the_kernels_alone():
    found = compare(
        model(MATMUL, OTHER, TRANSPOSE), model(MATMUL, OTHER, TRANSPOSE.but(layer=OTHER.layer))
    )
    assert {figure.check for figure in found.figures} == {"layers", "profile"}


WEIGHT = ("layers.0.proj", "weight", "i8")
# A figure, its tolerance, and two models in which it differs by 200 of 1,000 or by 1 of 5.
FIGURES = [
    ("simulated energy", "energy", model(MATMUL), model(MATMUL, energy=1200)),
    ("simulated latency", "latency", model(MATMUL), model(MATMUL.but(cycles=1200), energy=1000)),
    ("simulated peak memory", "memory", model(MATMUL), model(MATMUL, peak=1200)),
    ("NPU partitions", "partitions", model(MATMUL, partitions=5), model(MATMUL, partitions=6)),
    ("transient_bytes", "memory", model(MATMUL, transient=1000), model(MATMUL, transient=1200)),
    ("state_bytes", "memory", model(MATMUL, state=1000), model(MATMUL, state=1200)),
    ("transfer_bytes", "memory", model(MATMUL, moved=1000), model(MATMUL, moved=1200)),
    (
        "weight_bytes",
        "memory",
        model(MATMUL, weights=[(*WEIGHT, 1000)]),
        model(MATMUL, weights=[(*WEIGHT, 1200)]),
    ),
    ("gemm_flops", "flops", model(MATMUL), model(MATMUL.but(flops=1200))),
    ("other_flops", "flops", model(ADD.but(flops=1000)), model(ADD.but(flops=1200))),
    (
        "load_time_gemm_flops",
        "flops",
        model(ADD, MATMUL.but(load_time=True)),
        model(ADD, MATMUL.but(load_time=True, flops=1200)),
    ),
    (
        "dispatches",
        "dispatches",
        model(*(ADD.but(dispatch=name) for name in "abcdee")),
        model(*(ADD.but(dispatch=name) for name in "abcdef")),
    ),
]


@pytest.mark.parametrize(
    ("subject", "quantity", "less", "more"), FIGURES, ids=[row[0] for row in FIGURES]
)
def test_a_figure_passes_only_by_its_own_tolerance_or_as_an_improvement(
    subject, quantity, less, more
):
    others = ", ".join(f'{name} = "99%"' for name in {row[1] for row in FIGURES} - {quantity})
    assert statuses(compare(less, more, f"{IMPROVE}tolerance = {{ {others} }}")) == {
        subject: "failed"
    }
    assert statuses(compare(less, more, f'tolerance.{quantity} = "19%"')) == {subject: "failed"}
    assert statuses(compare(less, more, f'tolerance.{quantity} = "20%"')) == {subject: "tolerated"}
    assert statuses(compare(more, less)) == {subject: "failed"}
    assert statuses(compare(more, less, IMPROVE)) == {subject: "improved"}
    assert compare(less, more).findings != []


@pytest.mark.parametrize("figure", ["state", "moved"])
def test_state_or_a_transfer_that_is_new_is_a_rise_from_zero(figure):
    (found,) = compare(model(MATMUL), model(MATMUL, **{figure: 8}), "tolerance.memory = 8").figures
    assert (found.old, found.new, found.status) == (0, 8, "tolerated")


def test_a_figure_that_becomes_unknown_fails_whatever_the_settings():
    assert statuses(compare(model(MATMUL, transient=8), model(MATMUL), LENIENT)) == {
        "transient_bytes": "failed"
    }


@pytest.mark.parametrize(
    ("peak", "status"), [(1100, "ignored"), (900, "ignored"), (1101, "failed"), (899, "failed")]
)
def test_a_peak_that_moves_by_the_order_of_ops_alone_is_drift_above_a_tenth(peak, status):
    assert statuses(compare(BOTH, model(MATMUL, OTHER, peak=peak))) == {
        "simulated peak memory": status
    }


@pytest.mark.parametrize("change", [{"fingerprint": "b"}, {"cost_model": 3}])
def test_a_small_move_of_the_peak_is_drift_on_another_target(change):
    found = compare(BOTH, model(MATMUL, OTHER, peak=1001, **change))
    assert statuses(found) == {"simulated peak memory": "failed"}
    assert [note.endswith("that is not the compiler's doing.") for note in found.notes] == [True]


def test_a_small_move_of_the_peak_is_drift_when_kernels_changed_for_the_worse():
    worse, better = model(MATMUL, TRANSPOSE, peak=1001), model(MATMUL, peak=1002)
    assert statuses(compare(model(MATMUL), worse, IMPROVE))["simulated peak memory"] == "failed"
    assert statuses(compare(worse, better))["simulated peak memory"] == "failed"
    assert not compare(worse, better, IMPROVE).failed


@pytest.mark.parametrize(
    ("allowed", "status"),
    [(1, "failed"), (2, "tolerated"), ('"50%"', "tolerated"), ('"49%"', "failed")],
)
def test_a_tolerance_on_ops_counts_the_kernels_of_one_label(allowed, status):
    old, new = (model(MATMUL, TRANSPOSE.but(trips=count)) for count in (4, 6))
    assert statuses(compare(old, new, f"tolerance.ops = {allowed}"))["transpose kernels"] == status


def test_a_kernel_that_goes_in_one_layer_does_not_pay_for_one_that_comes_in_another():
    old = model(MATMUL, OTHER, TRANSPOSE, TRANSPOSE)
    new = model(MATMUL, OTHER, TRANSPOSE.but(layer=OTHER.layer))
    found = statuses(compare(old, new, IMPROVE))
    assert (found["transpose kernels"], found["simulated latency"]) == ("failed", "failed")


@pytest.mark.parametrize(
    ("allowed", "status"), [('"10%"', "tolerated"), ('"9%"', "failed"), (100, "tolerated")]
)
def test_a_tolerance_on_flops_lets_a_shape_change_by_that_much(allowed, status):
    wider = MATMUL.but(name="matmul bf16->f32 8x70x64", flops=1100)
    assert (
        statuses(compare(model(MATMUL), model(wider), f"tolerance.flops = {allowed}"))[
            "matmul kernels"
        ]
        == status
    )


@pytest.mark.parametrize(("shape", "status"), [("66x8", "tolerated"), ("6400x8", "failed")])
def test_a_kernel_without_flops_is_sized_by_its_elements(shape, status):
    new = model(TRANSPOSE.but(name=f"transpose bf16 {shape}"))
    assert (
        statuses(compare(model(TRANSPOSE), new, 'tolerance.flops = "10%"'))["transpose kernels"]
        == status
    )


def test_a_tolerance_on_flops_adds_no_kernel():
    new = model(MATMUL, MATMUL.but(name="matmul bf16->f32 1x1x1", flops=2))
    assert (
        statuses(compare(model(MATMUL), new, 'tolerance.flops = "10%"'))["matmul kernels"]
        == "failed"
    )


def test_another_dtype_of_the_same_width_is_within_no_tolerance():
    assert compare(model(MATMUL), model(MATMUL.but(name="matmul f16->f32 8x64x64")), LENIENT).failed


@pytest.mark.parametrize("fewer", [BOTH, model(MATMUL, OTHER, earlier={"input": [MATMUL]})])
def test_a_level_or_a_layer_that_comes_or_goes_always_fails(fewer):
    more = model(MATMUL, OTHER, earlier={"input": [MATMUL, OTHER]})
    what = "level" if fewer is BOTH else "layer"
    for old, new, way, figures in (
        (fewer, more, "added", (0, 1)),
        (more, fewer, "removed", (1, 0)),
    ):
        found = compare(old, new, LENIENT)
        assert (found.failed, found.first_level, kinds(found)) == (
            True,
            "input",
            [[f"{what} {way}"]],
        )
        assert {(f.kind, f.old, f.new) for f in found.figures if f.quantity == what} == {
            (f"{what} {way}", *figures)
        }


RESPELT = model(MATMUL.but(op="linalg.generic"), OTHER)


def test_other_ops_for_the_same_kernels_fail_as_a_respelling():
    found = compare(BOTH, RESPELT, IMPROVE)
    assert (found.failed, found.is_respelling, found.findings) == (True, True, [])
    assert set(statuses(compare(BOTH, RESPELT, "allow_respelling = true")).values()) == {
        "tolerated"
    }


@pytest.mark.parametrize("more", [{"transient": 9}, {"energy": 1}])
def test_with_any_other_change_it_is_no_respelling(more):
    new = model(MATMUL.but(op="linalg.generic"), OTHER, **{"transient": 8} | more)
    found = compare(model(MATMUL, OTHER, transient=8), new, "allow_respelling = true")
    assert (found.failed, found.is_respelling) == (True, False)


def test_an_improvement_elsewhere_does_not_pass_a_respelling():
    old = model(MATMUL, OTHER, TRANSPOSE.but(layer=OTHER.layer))
    assert statuses(compare(old, RESPELT, IMPROVE), "census") == {
        "linalg.generic": "failed",
        "test.matmul": "improved",
        "test.transpose": "improved",
    }


def test_bookkeeping_is_only_compared_on_request():
    old, new = (model(MATMUL, ops={"arith.constant": count}) for count in (1, 2))
    assert compare(old, new).figures == []
    assert statuses(compare(old, new, "bookkeeping = true")) == {"arith.constant": "failed"}
    policy = policy_of("bookkeeping = true")
    (note,) = diagnose(baselines_of(old, Policy()), baselines_of(old, policy), policy).notes
    assert "stored without bookkeeping ops" in note


def waits(count):
    return model(
        MATMUL, ops={"npu.wait": count} if count else {}, npu_ops=["npu.wait"] * bool(count)
    )


@pytest.mark.parametrize("left", [1, 0])
def test_a_wait_that_is_gone_passes_only_by_a_rule_to_ignore_it(left):
    found = compare(waits(2), waits(left), LENIENT)
    assert (found.failed, found.is_respelling, kinds(found)) == (True, False, [["NPU op count"]])
    assert found.findings[0].details == [f"npu.wait: 2 -> {left}"]
    assert not compare(waits(2), waits(left), 'ignore_ops = "npu.wait"').failed


def test_one_more_wait_is_no_respelling_but_may_be_tolerated():
    assert compare(waits(1), waits(2), "allow_respelling = true").failed
    assert not compare(waits(1), waits(2), "tolerance.ops = 1").failed


def test_a_change_of_device_is_drift_and_an_improvement_only_where_it_pays():
    cpu, npu = MATMUL.but(device="cpu"), MATMUL.but(device="npu")
    found = compare(model(npu), model(cpu), IMPROVE)
    assert statuses(found) == {"kernels on another device": "failed"}
    assert found.findings[0].details == ["1 kernel moved from the device @npu to the device @cpu"]
    assert not compare(model(npu), model(cpu), "tolerance.fallbacks = 1").failed
    assert not compare(model(cpu.but(host="on @cpu")), model(npu), IMPROVE).failed


def test_one_of_several_layers_that_changes_its_device_is_named():
    old = model(MATMUL.but(device="npu"), OTHER.but(device="npu"))
    found = compare(old, model(MATMUL.but(device="npu"), OTHER.but(device="cpu")))
    assert (kinds(found), found.layers) == ([["device"]], [OTHER.layer])


def test_the_only_device_is_no_drift_until_it_gets_a_name_of_its_own():
    assert compare(model(MATMUL), model(MATMUL.but(device="__device_0"))).figures == []
    (finding,) = compare(model(MATMUL), model(MATMUL.but(device="cpu"))).findings
    assert finding.details == ["1 kernel moved from the device without a name to the device @cpu"]


def traces(settings, old, new):
    old, new = (
        Baselines({Key("measured"): MeasuredBaseline(1, 2, [], side)}) for side in (old, new)
    )
    return diagnose(old, new, policy_of(settings))


def test_an_op_that_a_trace_shows_on_another_device_is_never_an_improvement():
    old, new = ({"ort": TraceBaseline({device: {"Conv": 2}})} for device in ("npu", "cpu"))
    found = traces(LENIENT, old, new)
    assert statuses(found) == {"Conv on cpu": "failed", "Conv on npu": "failed"}
    assert (found.first_level, kinds(found), found.figures[0].kind) == (
        None,
        [["measured"]],
        "measured",
    )
    assert found.findings[0].details == ["Conv on cpu: 0 -> 2", "Conv on npu: 2 -> 0"]
    assert not traces('ignore_ops = "Conv"', old, new).failed
    assert [(f.level, f.subject, f.new) for f in traces(LENIENT, old, {}).figures] == [
        ("ort", "trace", 0)
    ]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [(1.0, 1.1, "tolerated"), (1.0, 1.11, "failed"), (None, 1.0, "failed")],
)
def test_measured_time_is_held_to_its_own_tolerance(old, new, status):
    sides = ({"ort": TraceBaseline({}, ms)} for ms in (old, new))
    assert statuses(traces('tolerance.measured_latency = "10%"', *sides)) == {
        "measured latency": status
    }


def test_a_check_whose_baseline_is_missing_is_left_to_the_caller_and_the_others_still_fail():
    new = baselines_of(model(MATMUL, OTHER, TRANSPOSE), Policy())
    for missing, left in (("layers", "kernels"), ("kernels", "layers")):
        old = baselines_of(BOTH, Policy())
        del old[Key(missing)]
        found = diagnose(old, new, Policy())
        assert {f.check for f in found.figures if f.status == "failed"} == {
            "census",
            left,
            "profile",
        }
        assert [(k.kernel, k.count) for k in found.findings[0].kernels] == [(TRANSPOSE.name, 1)]


def test_each_entry_point_has_totals_of_its_own():
    from pytest_npucov.manifest.schema import EntryData

    old, new = model(MATMUL), model(MATMUL)
    old.levels["stream"].entries = {"a": EntryData(1, 0, 1), "b": EntryData(2, 0, 2)}
    new.levels["stream"].entries = {"a": EntryData(2, 0, 2), "b": EntryData(1, 0, 1)}
    assert statuses(compare(old, new, f"{IMPROVE}tolerance.dispatches = 1")) == {
        "gemm_flops of @a": "failed",
        "gemm_flops of @b": "improved",
        "dispatches of @a": "tolerated",
        "dispatches of @b": "tolerated",
    }
