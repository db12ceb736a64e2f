"""What a finding says: its kind, level, layers, kernels, cost and line."""

import pytest

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.differences.deltas import block_of
from pytest_npucov.guard.policy import Policy
from pytest_npucov.report.diagnosis import diagnosis_text
from tests.fixtures.manifests import ADD, MATMUL, OTHER, TRANSPOSE, K, compare, model

F32 = "matmul f32 8x64x64"
PACK = K("pack f32 8x64", flops=0)


def told(changes):
    return [(change.count, change.kernel) for change in changes]


@pytest.mark.parametrize(
    ("layer", "block"),
    [
        ("layers.3.mlp.0", "layers.3"),
        ("a.1.b.2.c", "a.1.b.2"),
        ("stem.0", "stem.0"),
        ("head.fc", "head.fc"),
        ("", ""),
    ],
)
def test_a_layer_is_in_the_innermost_repeated_block(layer, block):
    assert block_of(layer) == block


def test_a_finding_has_the_first_level_the_layers_the_kernels_the_cost_and_the_line():
    def built(first):
        return model(OTHER, first, earlier={"torch": [OTHER, MATMUL], "input": [OTHER, first]})

    found = compare(
        built(MATMUL), built(MATMUL.but(name=F32, flops=1100, cycles=1500, host="no f32"))
    )
    (finding,) = found.findings
    assert (found.first_level, found.unchanged_levels, found.layers) == (
        "input",
        ["torch"],
        [MATMUL.layer],
    )
    assert (finding.kind, finding.also, finding.level, finding.later_levels) == (
        "dtype",
        ["fell back to the host"],
        "input",
        ["stream"],
    )
    assert told(finding.kernels) == [(1, F32), (-1, MATMUL.name)]
    assert [change.host_reason for change in finding.kernels] == ["no f32", None]
    assert (finding.flops, finding.simulated_ms, finding.file, finding.line) == (
        100,
        0.5,
        "dump.mlir",
        2,
    )
    assert (finding.fallbacks, finding.simulated_ms_by_target) == ([], {})
    assert found.notes == [
        "The model as exported (torch) is the same, so the compiler or its flags changed."
    ]
    (change,) = found.layer_changes
    assert (change.layer, change.level, change.old, change.new, change.simulated_ms) == (
        MATMUL.layer,
        "stream",
        {MATMUL.name: 1},
        {F32: 1},
        0.5,
    )


def test_baselines_alone_give_the_same_finding_without_a_line():
    old, new = model(MATMUL), model(MATMUL, TRANSPOSE)
    (alone,) = diagnose(*(baselines_of(side, Policy()) for side in (old, new)), Policy()).findings
    (whole,) = compare(old, new).findings
    assert (alone.file, alone.line, whole.line) == (None, None, 2)
    assert (alone.kernels, alone.simulated_ms) == (whole.kernels, whole.simulated_ms)


def test_blocks_that_changed_alike_are_one_finding_and_the_costliest_comes_first():
    layers = [MATMUL.but(layer=f"layers.{n}.proj") for n in range(4)]
    extra = [
        TRANSPOSE.but(layer=f"layers.{n}.proj", name=f"transpose bf16 {n + 2}x8") for n in range(3)
    ]
    found = compare(
        model(*layers), model(*layers, *extra, ADD.but(layer="layers.3.proj", cycles=301))
    )
    assert [(f.layers, f.simulated_ms) for f in found.findings] == [
        (["layers.3.proj"], 0.301),
        (["layers.{0..2}.proj"], 0.3),
    ]
    assert found.layers == [f"layers.{n}.proj" for n in (3, 0, 1, 2)]


def test_an_unknown_cost_comes_first_and_has_no_time():
    unknown = K("unknown:acme.magic f32 (8)->(8)", OTHER.layer, flops=None)
    first, _ = compare(model(MATMUL, OTHER), model(MATMUL, ADD, OTHER, unknown)).findings
    assert (first.kind, first.simulated_ms, first.kernels[0].uncosted_reason) == (
        "newly uncosted",
        None,
        "no rule",
    )


def test_a_neighbour_that_only_gained_a_cast_is_not_named():
    up, down, norm = (
        MATMUL.but(layer=f"layers.0.{name}") for name in ("mlp.up", "mlp.down", "norm")
    )
    new = model(
        up.but(name=F32), down.but(name=F32), norm, K("cast bf16->f32 8x64", norm.layer, flops=0)
    )
    assert compare(model(up, down, norm), new).findings[0].layers == ["layers.0.mlp"]


def test_an_only_cause_has_what_it_costs_other_layers_too():
    assert (
        compare(model(MATMUL, OTHER), model(MATMUL, ADD, OTHER.but(cycles=1400)))
        .findings[0]
        .simulated_ms
        == 0.5
    )


def test_an_earlier_level_explains_a_later_one_only_if_the_same_kernels_changed():
    copy = K("copy f32 8", flops=0)
    old = model(MATMUL, PACK, PACK, earlier={"input": [MATMUL]})
    packs, copies = compare(
        old, model(MATMUL, copy.but(cycles=1), earlier={"input": [MATMUL, copy]})
    ).findings
    assert (packs.level, told(packs.kernels), packs.simulated_ms) == (
        "stream",
        [(-2, PACK.name), (1, copy.name)],
        -0.199,
    )
    assert (copies.level, copies.later_levels, copies.simulated_ms) == ("input", [], 0)


def test_a_kernel_that_computes_ties_the_levels_however_many_copies_come_with_it():
    old = model(MATMUL, earlier={"input": [MATMUL]})
    new = model(MATMUL, ADD, PACK.but(trips=9), earlier={"input": [MATMUL, ADD]})
    assert [(f.level, f.later_levels, f.simulated_ms) for f in compare(old, new).findings] == [
        ("input", ["stream"], 1)
    ]


def test_a_shared_kernel_that_changes_hands_is_no_cause_of_its_own():
    old = model(MATMUL, TRANSPOSE, OTHER, earlier={"input": [MATMUL, OTHER]})
    new = model(
        MATMUL,
        ADD,
        OTHER,
        TRANSPOSE.but(layer=OTHER.layer),
        earlier={"input": [MATMUL, ADD, OTHER]},
    )
    assert [finding.layers for finding in compare(old, new).findings] == [[MATMUL.layer]]


def pair(layer, add_in):
    return [
        MATMUL.but(layer=f"{layer}.proj", dispatch=layer),
        ADD.but(layer=layer, dispatch=add_in or layer, written=1000),
    ]


def test_lost_fusion_names_the_kernel_the_dispatch_that_it_left_and_the_cost():
    old = model(*pair("layers.0", None), *pair("layers.1", None), transient=100)
    apart = [k.but(cycles=k.cycles + 50) for k in (*pair("layers.0", "a"), *pair("layers.1", "b"))]
    found = compare(old, model(*apart, transient=2100))
    lost, memory = found.findings
    assert (lost.kind, lost.also, lost.layers, lost.line) == (
        "fusion lost",
        [],
        ["layers.{0,1}"],
        1001,
    )
    assert lost.details == [f"2 x {ADD.name} left the dispatch of {MATMUL.name}"]
    assert (lost.dispatches, lost.traffic_bytes, lost.simulated_ms) == (2, 2000, 0.2)
    assert (memory.kind, memory.layers) == ("memory", ["layers.{0,1}"])
    assert memory.details == [
        "transient memory 100 B -> 2.1 kB",
        f"+2 buffers of 1 kB, written by {ADD.name}",
    ]
    assert diagnosis_text("net", found).splitlines()[:4] == [
        "net: dispatches 2 -> 4; simulated latency 2.2 -> 2.4 ms; transient memory 100 B -> 2.1 kB",
        "  first differs at stream",
        "  fusion lost at stream in layers.{0,1} (+2 dispatches, +2 kB of traffic, +0.2 ms simulated)",
        f"    2 x {ADD.name} left the dispatch of {MATMUL.name}",
    ]
    gained, memory = compare(model(*apart, transient=2100), old).findings
    assert (gained.kind, gained.dispatches) == ("fusion gained", -2)
    assert gained.details == [f"2 x {ADD.name} joined the dispatch of {MATMUL.name}"]
    assert memory.details[1] == f"-2 buffers of 1 kB, written by {ADD.name}"


def test_a_kernel_is_taken_to_have_left_the_nearest_dispatch_that_had_one_like_it():
    conv = K("conv f32 8x8x9 window 3x3", "layers.1.conv", dispatch="layers.1")
    old = model(*pair("layers.0", None), conv, pair("layers.1", None)[1])
    new = model(
        *pair("layers.0", "a"), conv, pair("layers.1", "b")[1].but(name="elementwise:add bf16 512")
    )
    assert sorted(compare(old, new).findings[0].details) == [
        f"elementwise:add bf16 512 left the dispatch of {conv.name}",
        f"{ADD.name} left the dispatch of {MATMUL.name}",
    ]


def test_a_kernel_that_leaves_a_dispatch_of_another_block_is_one_finding():
    add = ADD.but(layer="layers.1")
    old = model(MATMUL.but(dispatch="a"), add.but(dispatch="a"))
    (finding,) = compare(
        old, model(MATMUL.but(dispatch="a", written=30), add.but(dispatch="b"))
    ).findings
    assert (finding.kind, finding.layers, finding.traffic_bytes) == (
        "fusion lost",
        ["layers.1"],
        30,
    )


def test_a_new_kernel_with_a_new_dispatch_is_no_lost_fusion():
    old = pair("layers.0", None)
    (finding,) = compare(
        model(*old), model(*old, ADD.but(layer="layers.0", dispatch="new"))
    ).findings
    assert (finding.kind, finding.details, finding.dispatches) == ("op count", [], 1)


def test_a_command_is_a_kernel_but_no_dispatch():
    fill = K("fill i8 64", flops=0, dispatch="command")
    (finding,) = compare(
        model(MATMUL.but(dispatch="a")), model(MATMUL.but(dispatch="a"), fill)
    ).findings
    assert (told(finding.kernels), finding.dispatches, finding.traffic_bytes) == (
        [(1, fill.name)],
        0,
        10,
    )


def test_a_composite_over_more_dispatches_has_lost_fusion():
    one, two = (model(K("softmax f32 8x64", dispatch="a")) for _ in range(2))
    two.levels["stream"].all_dispatches *= 2
    two.levels["stream"].dispatches = 2
    assert [
        (f.kind, f.details) for pair in ((one, two), (two, one)) for f in compare(*pair).findings
    ] == [
        ("fusion lost", ["softmax f32 8x64 is split over more dispatches"]),
        ("fusion gained", ["softmax f32 8x64 is split over fewer dispatches"]),
    ]


def test_a_pad_that_becomes_a_fill_and_a_copy_has_left_its_reader():
    conv, pad = (
        K("conv f32 8x8x9 window 3x3", dispatch="a"),
        K("pad f32 10x10", flops=0, dispatch="a"),
    )
    fused, apart = (
        model(conv, pad),
        model(
            conv,
            K("fill i8 400", flops=0, dispatch="command"),
            K("insert f32 8x8", flops=0, dispatch="b"),
        ),
    )
    assert compare(fused, apart).findings[0].details == [
        f"{pad.name} left the dispatch of {conv.name}"
    ]
    assert compare(apart, fused).findings[0].details == [
        f"{pad.name} joined the dispatch of {conv.name}"
    ]


def test_a_kernel_that_changes_its_dispatch_is_told_with_both():
    gelu, cast = K("gelu f32 8x64", dispatch="b"), K("cast bf16->f32 8x64", flops=0)
    old = model(MATMUL.but(dispatch="a"), gelu, cast.but(dispatch="b"))
    (finding,) = compare(
        old, model(MATMUL.but(dispatch="a", cycles=1100), gelu, cast.but(dispatch="a"))
    ).findings
    assert (finding.kind, finding.details) == (
        "fusion changed",
        [f"{cast.name} moved from the dispatch of {gelu.name} to that of {MATMUL.name}"],
    )


def test_fusion_that_follows_from_an_earlier_change_is_still_told():
    gelu = K("gelu f32 8", "layers.0", dispatch="layers.0")
    old = model(*pair("layers.0", None), earlier={"input": pair("layers.0", None)})
    new = model(*pair("layers.0", "a"), gelu, earlier={"input": [*pair("layers.0", None), gelu]})
    (finding,) = compare(old, new).findings
    assert (finding.level, finding.also, finding.dispatches) == ("input", ["fusion lost"], 1)
    assert finding.details == [f"{ADD.name} left the dispatch of {MATMUL.name} at stream"]


def test_a_dispatch_that_only_moves_more_is_a_cause_if_nothing_else_changed():
    old, more = (
        model(MATMUL.but(dispatch="a"), OTHER.but(dispatch="b")),
        MATMUL.but(dispatch="a", written=5000, cycles=1100),
    )
    (finding,) = compare(old, model(more, OTHER.but(dispatch="b"))).findings
    assert (finding.kind, finding.details) == (
        "dispatches",
        [
            f"-1 x the dispatch of {MATMUL.name}, which moves 10 B",
            f"+1 x the dispatch of {MATMUL.name}, which moves 5 kB",
        ],
    )
    (finding,) = compare(
        old, model(more, OTHER.but(dispatch="b"), ADD.but(layer=OTHER.layer, dispatch="c"))
    ).findings
    assert (finding.layers, finding.traffic_bytes) == ([OTHER.layer], 5000)


@pytest.mark.parametrize(
    ("change", "kind", "details"),
    [
        (
            {"transient": 1_000_001},
            "memory",
            [
                "transient memory 1,000,000 -> 1,000,001 bytes",
                "no buffer came or went, so the compiler orders, aligns or packs them otherwise",
            ],
        ),
        ({"state": 2000}, "memory", ["state memory 0 B -> 2 kB"]),
        ({"moved": 2000}, "memory", ["data moved between devices 0 B -> 2 kB"]),
        (
            {"peak": 2000},
            "memory",
            [
                "simulated peak memory 1 kB -> 2 kB",
                "the kernels are the same, so their order keeps other buffers live at once",
            ],
        ),
        (
            {"partitions": 2},
            "dataflow",
            ["the kernels are the same, but they are placed, or pass their results, otherwise"],
        ),
    ],
)
def test_a_failure_without_other_kernels_still_has_a_cause(change, kind, details):
    (finding,) = compare(
        model(MATMUL, transient=10**6), model(MATMUL, **{"transient": 10**6} | change)
    ).findings
    assert (finding.kind, finding.level, finding.file, finding.details) == (
        kind,
        "stream",
        "dump.mlir",
        details,
    )


def test_a_kernel_that_the_target_no_longer_takes_is_a_finding_with_the_reason():
    found = compare(
        model(ADD, OTHER), model(ADD, OTHER.but(host="too wide", cycles=3000), fingerprint="b")
    )
    (finding,) = found.findings
    assert (finding.kind, finding.layers, finding.line, finding.simulated_ms) == (
        "fell back to the host",
        [OTHER.layer],
        2,
        2,
    )
    assert [(k.count, k.kernel, k.host_reason, k.target) for k in finding.fallbacks] == [
        (1, OTHER.name, "too wide", "")
    ]
    assert found.layers == [OTHER.layer]
    assert found.notes == [
        "The target npu changed since the baseline was stored; that is not the compiler's doing."
    ]


def test_a_kernel_that_only_replaces_another_on_the_host_did_not_fall_back():
    old, new = (model(MATMUL, K(name, host="no sort")) for name in ("sort f32 8", "sort f32 9"))
    (finding,) = compare(old, new).findings
    assert (finding.kind, finding.also, finding.kernels[-1].host_reason) == ("shape", [], "no sort")


def test_with_several_targets_each_cost_names_its_own_and_a_fallback_on_the_second_is_told():
    old = model(MATMUL, second=[MATMUL])
    found = compare(old, model(MATMUL, ADD, second=[MATMUL, ADD.but(host="no add", cycles=900)]))
    (finding,) = found.findings
    assert (finding.also, finding.simulated_ms_by_target) == (
        ["fell back to the host"],
        {"npu": 0.1, "second": 0.9},
    )
    text = " ".join(diagnosis_text("net", found).split())
    assert "+0.1 ms simulated on npu, +0.9 ms simulated on second" in text
    assert "on the host of second: no add" in text
    assert "simulated latency on second 1 -> 1.9 ms" in text


def test_another_release_of_npucov_or_another_level_of_coverage_is_named():
    (note,) = compare(model(MATMUL, analysis=0), model(MATMUL, ADD)).notes
    assert note.startswith("npucov changed: the baseline is from its analysis version 0")
    moved = model(MATMUL.but(cycles=1), earlier={"input": [MATMUL]})
    assert compare(model(MATMUL, at="input"), moved).notes == [
        "Coverage and the profile were taken at input, and are now taken at stream."
    ]


def test_levels_keep_the_teams_own_order():
    old, new = (
        model(*kernels, at="asm", earlier={"top": [MATMUL], "mid": kernels})
        for kernels in ([MATMUL], [MATMUL, ADD])
    )
    found = compare(old, new)
    assert (found.levels, found.first_level, found.unchanged_levels) == (
        ["top", "mid", "asm"],
        "mid",
        ["top"],
    )
    assert found.notes[0].startswith("The model as exported (top) is the same")
