"""Baselines of the first analysis are judged on what they hold, and still catch what they did."""

import pytest

from pytest_npucov.guard.baselines import records as stored
from pytest_npucov.guard.baselines.earlier import comparable
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Baselines, Key
from pytest_npucov.guard.diagnosis import diagnose
from tests.fixtures.manifests import MATMUL, TRANSPOSE, K, kinds, model, policy_of, statuses

HEAD = (1, 1, sorted(stored.CHECKS))
CLAMP = K("elementwise:max+min f32 8", op="linalg.generic", flops=16, host="no clamp")
WRITTEN = "elementwise:cmp+select f32 8"
HOISTED = TRANSPOSE.but(load_time=True)


def first_analysis(level="global-opt", **totals):
    """What the first release stored for a matmul, a clamp on the host and a hoisted transpose."""
    kernels = stored.LevelKernels(
        {"gemm_flops": 1000, "other_flops": 32, "load_time_gemm_flops": 0, **totals},
        {
            MATMUL.name: stored.KernelTotal(1, 1000, "test.matmul"),
            WRITTEN: stored.KernelTotal(1, 32, "linalg.generic"),
        },
        {HOISTED.name: stored.KernelTotal(1, 0, "test.transpose")},
        {},
    )
    layer = stored.LayerGroup([MATMUL.layer], {MATMUL.name: 1, WRITTEN: 1}, {HOISTED.name: 1})
    ops = {"test.matmul": 1, "linalg.generic": 1, "test.transpose": 1, "linalg.fill": 7}
    return Baselines(
        {
            Key("census"): stored.CensusBaseline(*HEAD, {level: ops}),
            Key("kernels"): stored.KernelsBaseline(*HEAD, {level: kernels}),
            Key("layers"): stored.LayersBaseline(*HEAD, {level: [layer]}),
            Key("coverage", "npu"): stored.CoverageBaseline(
                *HEAD, "a", level, 1000, 1032, {WRITTEN: stored.HostTotal(1, "no")}
            ),
            Key("profile", "npu"): stored.ProfileBaseline(
                *HEAD, "a", 1, level, 1.0, 5, 5, 5, 1, {MATMUL.layer: 5}
            ),
        }
    )


def today(*kernels):
    """The same model as it is analysed now, with traits, weights and a stream level."""
    matmul, *others = kernels or (MATMUL, CLAMP, HOISTED)
    early = [matmul.but(traits={"layout": "mk_kn"}), *others]
    return model(matmul.but(dispatch="a"), earlier={"global-opt": early}, transient=64)


def judged(old, manifest, settings=""):
    policy = policy_of(settings)
    return diagnose(old, baselines_of(manifest, policy), policy, manifest)


def test_the_same_dumps_pass_and_only_the_profile_is_left_out():
    old, manifest = first_analysis(), today()
    assert judged(old, manifest).figures == []
    compared, _ = comparable(old, baselines_of(manifest, policy_of()), manifest)
    assert old.keys() - compared.keys() == {Key("profile", "npu")}
    assert old == first_analysis()


def test_a_wider_dtype_and_its_fallback_still_fail_at_the_old_level():
    found = judged(
        first_analysis(),
        today(MATMUL.but(name="matmul f32 8x64x64", host="no f32"), CLAMP, HOISTED),
    )
    assert (found.first_level, kinds(found)) == ("global-opt", [["dtype", "fell back to the host"]])
    assert statuses(found, "coverage") == dict.fromkeys(
        ["NPU coverage", "fallbacks", "matmul on the host"], "failed"
    )
    assert found.notes[0].startswith("npucov changed")


def test_other_op_counts_show_that_the_dumps_changed_and_not_npucov():
    found = judged(
        first_analysis(),
        today(MATMUL, CLAMP, HOISTED, HOISTED, CLAMP.but(name="elementwise:max f32 8")),
    )
    assert (found.failed, found.notes) == (True, [])
    assert {(f.subject, f.old, f.new) for f in found.figures if f.check == "layers"} == {
        ("transpose kernels at load time", 1, 2),
        ("elementwise:select kernels", 1, 2),
    }


@pytest.mark.parametrize(("fills", "failed"), [(7, False), (8, True)])
def test_ops_that_are_bookkeeping_now_are_compared_with_the_other_bookkeeping(fills, failed):
    old, manifest = first_analysis(), today()
    old[Key("census")].bookkeeping = {"global-opt": {"arith.constant": 2}}
    manifest.levels["global-opt"].op_counts |= {"linalg.fill": fills, "arith.constant": 2}
    manifest.levels["global-opt"].bookkeeping_ops += ["linalg.fill", "arith.constant"]
    assert judged(old, manifest, "bookkeeping = true").failed is failed
    assert not judged(old, manifest).failed


def test_inside_dispatches_the_products_and_the_count_of_dispatches_are_compared():
    old = first_analysis("stream", dispatches=1, load_time_dispatches=0)
    split = CLAMP.but(name="elementwise:max f32 8", layer="other", dispatch="a")
    assert judged(old, model(MATMUL.but(dispatch="a"), split, HOISTED)).figures == []
    found = judged(old, model(MATMUL.but(name="matmul f32 8x64x64", dispatch="b"), split, HOISTED))
    assert statuses(found) == {"dispatches": "failed", "matmul kernels": "failed"}


def test_a_level_without_dispatches_that_is_new_still_fails():
    manifest = model(MATMUL, CLAMP, HOISTED, at="global-opt", earlier={"input": [MATMUL]})
    assert kinds(judged(first_analysis(), manifest)) == [["level added"]]


def test_two_sets_of_the_first_analysis_are_compared_whole():
    old, new = (first_analysis("stream", dispatches=1) for _ in range(2))
    new[Key("profile", "npu")].simulated_cycles = 6
    new[Key("layers")].levels["stream"][0].per_call[WRITTEN] = 2
    assert statuses(diagnose(old, new, policy_of())).keys() == {
        "simulated latency",
        "elementwise:select kernels",
    }


def test_without_a_manifest_coverage_at_another_level_is_left_out_whichever_side_is_earlier():
    old, new = first_analysis(), baselines_of(today(), policy_of())
    for sides in ((old, new), (new, old)):
        assert {key.check for key in comparable(*sides, None)[0]} == {"census", "kernels", "layers"}
        assert diagnose(*sides, policy_of()).figures == []
