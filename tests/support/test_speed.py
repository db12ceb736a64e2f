import gc
import subprocess
import sys

import pytest

from pytest_npucov.support.speed import collector_paused, is_whole_process


@pytest.mark.parametrize("lasting", [False, True])
def test_what_was_made_during_a_pause_can_still_be_collected(lasting):
    frozen = gc.get_freeze_count()
    with collector_paused(lasting=lasting):
        assert not gc.isenabled()
        rings = [[] for _ in range(30_000)]
        for ring in rings:
            ring.append(ring)
    assert gc.isenabled()
    assert gc.get_freeze_count() <= frozen
    del rings, ring
    assert gc.collect() >= 30_000


def test_a_run_from_the_cache_loads_neither_the_parser_nor_numpy(guarded):
    script = (
        "import sys, pytest; status = pytest.main(['--npucov', '-pno:hypothesispytest']); "
        "print(int(status), {'lark', 'numpy', 'jinja2'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "0 set()"


@pytest.mark.skipif(sys.platform != "linux", reason="a script without a file can only be forked")
@pytest.mark.parametrize(("names", "done"), [("abcdefg", "abcdefg"), ("aXbc", "abc"), ("XabX", "")])
def test_each_name_has_one_result_when_jobs_outnumber_workers_or_fail(names, done):
    script = f"""
from pytest_npucov.support import speed
speed._cores, speed._start_method = lambda: 2, lambda: "fork"
with speed.side_by_side(lambda name: {{"X": None}}.get(name, name).encode(), {list(names)}) as results:
    print(sorted(results, key=str))
"""
    expected = [(name, name.encode() if name in done else None) for name in sorted(names)]
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="a script without a file can only be forked")
def test_each_of_two_workers_gets_a_run_of_neighbours_from_its_own_end():
    script = """
from pytest_npucov.support import speed
speed._cores, speed._start_method = lambda: 2, lambda: "fork"
seen = []
def job(name):
    seen.append(name)
    return "".join(seen).encode()
with speed.side_by_side(job, list("abcdefg")) as results:
    print(*[data.decode() for _, data in results])
"""
    runs = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert len(runs) == 7
    assert {"a", "g"} <= set(runs)
    assert all("abcdefg".startswith(run) or "gfedcba".startswith(run) for run in runs)


@pytest.mark.parametrize(
    ("argv", "arguments", "expected"),
    [
        (["bin/pytest", "--npucov"], ["--npucov"], True),
        (["lib/pytest/__main__.py"], [], True),
        (["bin/pytest", "tests"], ["--npucov"], False),
        (["tools/check.py", "--npucov"], ["--npucov"], False),
        ([], [], False),
    ],
)
def test_a_run_inside_another_program_is_not_the_whole_process(
    monkeypatch, argv, arguments, expected
):
    monkeypatch.setattr("sys.argv", argv)
    assert is_whole_process(arguments) is expected
