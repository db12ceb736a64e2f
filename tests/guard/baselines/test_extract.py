"""What the baselines hold of a manifest, and how they are written and read."""

import json

import pytest
from msgspec import to_builtins

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Key, keys_for
from pytest_npucov.guard.baselines.store import Stored, baseline_text
from tests.fixtures.manifests import ADD, MATMUL, OTHER, TRANSPOSE, K, model, policy_of

THIRD = MATMUL.but(
    layer="layers.2.proj",
    traits={"layout": "odd"},
    device="cpu",
    host="on @cpu",
    dispatch="c",
    trips=2,
)
MANIFEST = model(
    MATMUL.but(dispatch="a", device="npu", traits={"layout": "usual"}, trips=3),
    ADD.but(dispatch="a", device="npu", trips=3),
    OTHER.but(dispatch="b", device="npu", traits={"layout": "usual"}, trips=3),
    ADD.but(layer=OTHER.layer, dispatch="b", device="npu", trips=3),
    THIRD,
    TRANSPOSE.but(layer="", load_time=True, dispatch="load"),
    K("fill i8 4", "", flops=None, dispatch="command", host="unknown"),
    earlier={"torch": [MATMUL]},
    weights=[(THIRD.layer, "weight", "i8", 64), (THIRD.layer, "", "f32", 2)],
    ops={"arith.constant": 4, "npu.wait": 1},
    npu_ops=["npu.wait"],
    transient=128,
    state=32,
    moved=16,
    energy=77,
    basis="devices",
)
HEAD = {
    "format": 1,
    "analysis": MANIFEST.analysis,
    "checks": ["census", "coverage", "kernels", "layers", "measured", "profile"],
}
ORDER = {"order": ["torch", "stream"]}


def stored(check, target="", settings=""):
    return to_builtins(baselines_of(MANIFEST, policy_of(settings))[Key(check, target)])


def test_the_census_keeps_bookkeeping_apart_and_only_on_request():
    ops = {
        "npu.wait": 1,
        "test.matmul": 3,
        "test.elementwise": 2,
        "test.transpose": 1,
        "test.fill": 1,
    }
    assert stored("census") == HEAD | ORDER | {
        "levels": {"torch": {"test.matmul": 1}, "stream": ops},
        "npu_ops": ["npu.wait"],
    }
    assert stored("census", settings="bookkeeping = true")["bookkeeping"] == {
        "torch": {},
        "stream": {"arith.constant": 4},
    }


def test_an_op_that_only_wraps_others_is_counted_by_what_it_wraps():
    manifest = model(MATMUL, ops={"torch.operator": 2})
    manifest.levels["stream"].wrapped_counts = {"onnx.Conv": 2}
    assert baselines_of(manifest, policy_of())[Key("census")].levels["stream"] == {
        "test.matmul": 1,
        "onnx.Conv": 2,
    }


def test_the_kernels_are_counted_by_name_with_their_usual_traits():
    assert stored("kernels")["levels"]["stream"] == {
        "totals": {
            **{
                "gemm_flops": 8000,
                "other_flops": 600,
                "load_time_gemm_flops": 0,
                "dispatches": 8,
                "load_time_dispatches": 1,
            },
            **{"transient_bytes": 128, "weight_bytes": 66, "state_bytes": 32, "transfer_bytes": 16},
        },
        "per_call": {
            MATMUL.name: {
                "count": 8,
                "flops": 8000,
                "op": "test.matmul",
                "traits": {"layout": "usual"},
            },
            ADD.name: {"count": 6, "flops": 600, "op": "test.elementwise"},
            "fill i8 4": {"count": 1, "flops": None, "op": "test.fill"},
        },
        "load_time": {TRANSPOSE.name: {"count": 1, "flops": 0, "op": "test.transpose"}},
        "uncosted": {"test.fill": 1},
        "devices": {"cpu": 2, "npu": 12},
    }


def test_layers_that_hold_the_same_are_folded():
    assert stored("layers")["levels"]["stream"] == [
        {
            "layers": [""],
            "per_call": {"fill i8 4": 1},
            "load_time": {TRANSPOSE.name: 1},
            "dispatches": {"fill i8 4 (command)": {"count": 1, "read": 0, "written": 10}},
        },
        {
            "layers": ["layers.2.proj"],
            "per_call": {MATMUL.name: 2},
            "variants": [{"kernel": MATMUL.name, "count": 2, "traits": {"layout": "odd"}}],
            "totals": {"gemm_flops": 2000, "weight_bytes": 66},
            "weights": ["- f32 2", "weight i8 64"],
            "devices": {"cpu": 2},
            "dispatches": {MATMUL.name: {"count": 2, "read": 0, "written": 20}},
        },
        {
            "layers": ["layers.{0,1}.proj"],
            "per_call": {MATMUL.name: 3, ADD.name: 3},
            "totals": {"gemm_flops": 3000, "other_flops": 300},
            "devices": {"npu": 6},
            "dispatches": {f"{MATMUL.name} + {ADD.name}": {"count": 3, "read": 0, "written": 30}},
        },
    ]


def test_coverage_and_the_profile_are_shared_out_to_the_layers():
    assert stored("coverage", "npu") == HEAD | {
        **{
            "target": "a",
            "level": "stream",
            "npu_flops": 6600,
            "total_flops": 8600,
            "basis": "devices",
        },
        "on_host": {
            MATMUL.name: {"count": 2, "reason": "on @cpu"},
            "fill i8 4": {"count": 1, "reason": "unknown"},
        },
        "on_host_by_layer": {
            "layers.2.proj": {"count": 2, "flops": 2000},
            "": {"count": 1, "flops": 0},
        },
    }
    assert stored("profile", "npu") == HEAD | {
        **{
            "target": "a",
            "cost_model": 2,
            "level": "stream",
            "simulated_mhz": 1.0,
            "simulated_cycles": 8600,
        },
        **{"simulated_energy_nj": 77, "simulated_peak_memory_bytes": 1000, "partitions": 1},
        "simulated_cycles_by_layer": {"layers.{0,1}.proj": 3300, "layers.2.proj": 2000},
    }


def test_a_model_of_unknown_cost_stores_no_zero():
    profile = baselines_of(model(MATMUL.but(flops=None)), policy_of())[Key("profile", "npu")]
    assert (
        profile.simulated_cycles,
        profile.simulated_energy_nj,
        profile.simulated_peak_memory_bytes,
    ) == (None, None, None)


def test_a_kernel_that_only_says_where_data_lies_is_not_guarded():
    manifest = model(
        MATMUL.but(dispatch="a"),
        K("concat f32 8", flops=0, cycles=0, dispatch="a", host="no concat"),
    )
    manifest.levels["stream"].works[1].is_free = True
    del manifest.levels["stream"].op_counts["test.concat"]
    assert baselines_of(manifest, policy_of()) == baselines_of(
        model(MATMUL.but(dispatch="a")), policy_of()
    )


@pytest.fixture
def folder(tmp_path):
    for key, baseline in baselines_of(MANIFEST, policy_of()).items():
        (tmp_path / f"{key}.json").write_text(baseline_text(baseline))
    return tmp_path


def test_baselines_are_read_back_as_they_were_and_other_files_are_passed_over(folder):
    for name in ("notes.json", "census.npu.json", "profile.json"):
        (folder / name).write_text("{")
    found = Stored.read(folder, "")
    assert (found.documents, found.damaged) == (baselines_of(MANIFEST, policy_of()), {})
    assert (found.documents.levels, found.documents.targets) == (["torch", "stream"], ["npu"])
    assert list(Stored.read(folder, "", keys_for(["npu", "other"], True)).documents) == keys_for(
        ["npu"], False
    )


def test_each_count_has_a_line_of_its_own():
    text = baseline_text(
        {
            "b": {"x": {"y": {"k" * 300: {"count": 1, "op": "a"}, "z": [1, 2]}}},
            "a": [],
            "c": ["p" * 130, "q" * 130],
        }
    )
    assert text.splitlines() == [
        *("{", '  "a": [],', '  "b": {', '    "x": {', '      "y": {'),
        *(
            f'        "{"k" * 300}": {{"count": 1, "op": "a"}},',
            '        "z": [1, 2]',
            "      }",
            "    }",
            "  },",
        ),
        *('  "c": [', f'    "{"p" * 130}",', f'    "{"q" * 130}"', "  ]", "}"),
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        (
            "layers",
            "{0,1}",
            "{1..0}",
            "layers.json: has the layers 'layers.{1..0}.proj', which cannot be unfolded",
        ),
        (
            "profile.npu",
            "{0,1}",
            "{0,",
            "profile.npu.json: has the layers 'layers.{0,.proj', which cannot be unfolded",
        ),
        (
            "coverage.npu",
            "layers.2",
            "layers.}",
            "coverage.npu.json: has the layers 'layers.}.proj', which cannot be unfolded",
        ),
        ("census", '"format": 1', '"format": "1"', "census.json: is not as npucov writes it"),
        ("kernels", "{", "<<<<<<< ours", "kernels.json:1: has a merge conflict"),
    ],
)
def test_a_damaged_baseline_is_named_with_the_remedy_and_the_others_are_read(
    folder, name, old, new, words
):
    path = folder / f"{name}.json"
    path.write_text(path.read_text().replace(old, new, 1))
    found = Stored.read(folder, "Update.")
    ((key, error),) = found.damaged.items()
    assert (str(key), words in str(error), error.remedy, len(found.documents)) == (
        name,
        True,
        "Update.",
        4,
    )
    assert not found.predates(key)


def test_a_missing_baseline_is_excused_only_if_its_check_did_not_exist_yet(folder):
    (folder / "layers.json").unlink()
    assert not Stored.read(folder, "").predates(Key("layers"))
    census = json.loads((folder / "census.json").read_text()) | {"checks": ["census"]}
    (folder / "census.json").write_text(json.dumps(census))
    found = Stored.read(folder, "")
    assert (found.predates(Key("layers")), found.predates(Key("kernels"))) == (True, False)
