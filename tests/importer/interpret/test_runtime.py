"""What a call asks of the runtime, on dumps of IREE 3.14 and 3.4 with the statistics they wrote.

`busy.source` has two products that can run at once, a third, a readback and a fourth.
`calm` is the same without the readback.
"""

import json

import pytest

from tests.fixtures.archives import unpacked


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    return unpacked("runtime", tmp_path_factory)


@pytest.fixture
def figures(dumps, npucov):
    def read(name):
        _, out, _ = npucov("analyze", dumps / f"{name}.mlir", "--no-config", "--format", "json")
        return json.loads(out)["figures"]

    return read


@pytest.fixture
def diff(dumps, npucov, tmp_path):
    def run(before, after, settings=""):
        config = tmp_path / "npucov.toml"
        paths = [dumps / f"{name}.mlir" for name in (before, after)]
        config.write_text(f"{settings}\n[models.m]\npath = {json.dumps(str(paths[1]))}\n")
        status, out, _ = npucov("diff", *paths, "--config", config, "--format", "json")
        return status, {each["kind"]: each for each in json.loads(out)["findings"]}

    return run


@pytest.mark.parametrize("name", ["busy", "busy-generic", "busy-3.4", "busy-serial", "calm"])
def test_the_figures_are_those_of_irees_statistics(name, figures, dumps):
    stated = json.loads((dumps / f"{name}.json").read_text())["stream-aggregate"]
    found = figures(name)
    assert found["executables"] == stated["executable"]["executable-count"]
    assert found["waits"] == stated["synchronization"]["await-count"]
    assert found["submissions"] == stated["execution"]["submission-count"]
    # IREE adds up all that a call allocates, with the four bytes of each float that is read back.
    allocated = found["transient_bytes"] + found["result_bytes"] + 4 * found["readbacks"]
    assert allocated == stated["execution"]["transient-memory-size"]


@pytest.mark.parametrize(("name", "steps"), [("busy", 3), ("busy-generic", 3), ("busy-serial", 4)])
def test_dispatches_that_run_at_once_are_one_step(name, steps, figures):
    assert figures(name)["serial_steps"] == steps


@pytest.mark.parametrize(
    ("name", "size"),
    [("scratch-before", 16384), ("scratch-after", 65536), ("scratch-generic", 65536)],
)
def test_the_callers_scratch_is_transient_memory(name, size, figures):
    assert figures(name)["transient_bytes"] == size


def test_scratch_of_unknown_size_is_not_zero(figures, dumps):
    text = (dumps / "scratch-after.mlir").read_text()
    stated = ", iree.abi.transients.size.constant = 65536 : index"
    (dumps / "unsized.mlir").write_text(text.replace(stated, ""))
    assert figures("unsized")["transient_bytes"] is None


@pytest.mark.parametrize(
    ("pair", "figure", "old", "new", "kind", "tolerance"),
    [
        ("donation", "result_bytes", 0, 1024 * 1024 * 4, "result memory", "memory"),
        ("parameters", "parameter_bytes", 0, 2 << 22, "weight loading at call time", "memory"),
        ("biases", "executables", 1, 12, "executable count", "dispatches"),
    ],
)
def test_a_rise_fails_until_a_tolerance_covers_it(
    pair, figure, old, new, kind, tolerance, figures, diff
):
    sides = f"{pair}-before", f"{pair}-after"
    assert [figures(side)[figure] for side in sides] == [old, new]
    lenient = "allow_improvements = true\nallow_respelling = true\n"
    status, found = diff(*sides, lenient)
    assert (status, list(found)) == (1, [kind])
    assert diff(*sides, f"{lenient}tolerance.{tolerance} = {new}")[0] == 0
    assert diff(*reversed(sides), lenient)[0] == 0


def test_lost_concurrency_is_a_finding(diff):
    status, found = diff("busy", "busy-serial", "allow_respelling = true")
    assert (status, found["concurrency"]["details"]) == (1, ["serial steps 3 -> 4"])


def test_a_readback_is_told_although_its_copies_are_too(diff):
    assert diff("calm", "busy")[1]["host waits"]["details"] == [
        "host waits 1 -> 2",
        "values that the host reads back in mid-call 0 -> 1",
        "submissions to a device 1 -> 2",
    ]


def test_a_level_that_is_not_scheduled_has_none_of_the_figures(figures, dumps):
    (dumps / "source.mlir").write_text((dumps / "busy.source").read_text())
    found = figures("source")
    assert [found[name] for name in ("waits", "executables", "serial_steps")] == [None] * 3
