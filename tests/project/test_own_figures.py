"""`figures.NAME`: a team's own numbers, from their files to the verdict and the reports."""

import json
import os
import shutil
import tomllib

import pytest

from pytest_npucov.project.own_figures import refined_figures, with_own_figures
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import Table

LATENCY = 'figures.latency = { file = "run.json", key = "ms", unit = "ms", tolerance = "5%" }\n'


def read(folder, keys, text, name="n"):
    (folder / "f").write_bytes(text.encode())
    table = Table(tomllib.loads(f"figures.{name} = {{ {keys} }}"), "npucov.toml")
    return with_own_figures({}, refined_figures({}, table, False), folder)[name].value


@pytest.mark.parametrize(
    ("keys", "text", "value"),
    [
        ("", "12345", 5),
        ('column = "Spilled bytes"', "Name,Spilled bytes\na,100\nb,50\n", 150),
        ('column = "B"', "\ufeffReport\r\n\r\na; b \r\nx;1,5\r\n;\r\ny;2\r\n", 3.5),
        ('column = "b"', 'a,b\nx,"1,234,567"\n', 1234567),
        ('column = "b"', "a,b\nx,1\ny,2\nTotal,3\n", 3),
        ('column = "b"', "a,b\nx,1\ny,2\nsum,4\n", 7),
        ('column = "b"', "b\n1\n1\n", 2),
        ('column = "b"', "a,b\nx,0.33\ny,0.33\nz,0.33\ntotal,1.00\n", 1),
        ('column = "b"', "n,a,b\n1,x,1\n2,y,2\n3,Grand Total,3\n", 3),
        ('column = "b"', "a,c,b\nx,5,1\ny,5,2\n,10,3\n", 3),
        ('key = "a.1.b"', '{"a": [0, {"b": -2.5}]}', -2.5),
        ('key = "stats.dma.in"', '{"stats": {"dma.in": "7"}}', 7),
        (r"pattern = '^took ([\d.]+) s$'", "start\r\ntook 1.5 s\r\ntook 1.5 s\r\n", 1.5),
        (r"pattern = '(\S+) cycles'", "178,511 cycles", 178511),
    ],
)
def test_a_number_is_read(tmp_path, keys, text, value):
    assert read(tmp_path, ", ".join(filter(None, ['file = "f"', keys])), text) == value


@pytest.mark.parametrize(
    ("keys", "text", "said"),
    [
        ('file = "g"', "1", "is not there"),
        ('file = "f"', "", "is empty"),
        ('column = "b"', "1", "file is missing"),
        ("tolerance = 1", "1", "the compiler reports no such figure"),
        ('file = "f", column = "b", key = "b"', "1", "is given beside column"),
        ('file = "f", column = "c"', "a,b\nx,1\n", "needs one column called c"),
        ('file = "f", column = "b"', "a,b\n", "has no row"),
        ('file = "f", column = "b"', "a,b\nx,\n", "f:2: has '', which is no number"),
        ('file = "f", column = "b"', "a;b\nx;1,500\n", "thousands or decimals"),
        ('file = "f", column = "b", unit = "B"', "a;b\nx;1.500\n", "thousands or decimals"),
        ('file = "f", column = "b"', "a,b\nx,100\ny,200\ntotal,250\n", "f:4: .* is not the sum"),
        ('file = "f", key = "a"', '{"a": NaN}', "is no number"),
        ('file = "f", key = "a"', '{"a": true}', "is no number"),
        ('file = "f", key = "a.time"', '{"a": {"times": 1}}', "has no key a.time"),
        ('file = "f", key = "a"', '{"a": ', "is not valid JSON"),
        ("file = 'f', pattern = 'x'", "x", "has 0 groups"),
        ("file = 'f', pattern = '('", "x", "is no regular expression"),
        ("file = 'f', pattern = 'x(.)'", "y", "has nothing that matches"),
        ("file = 'f', pattern = 'x(.)'", "x1 x2", "has several numbers"),
        ('file = "f", unit = "<b>"', "1", "unit cannot be"),
    ],
)
def test_what_is_no_figure_is_refused(tmp_path, keys, text, said):
    with pytest.raises(NpucovError, match=said):
        read(tmp_path, keys, text)


@pytest.mark.parametrize("name", ["latency", "cycles"])
@pytest.mark.parametrize(("keys", "said"), [("", "give its size"), (', key = "t"', "a time of 0")])
def test_what_is_no_time_is_refused(tmp_path, name, keys, said):
    with pytest.raises(NpucovError, match=said):
        read(tmp_path, f'file = "f"{keys}', '{"t": 0}', name)


def took(project, ms):
    project.write("run.json", json.dumps({"ms": ms}))


def tiled(project, attribute):
    for file in (project.path / "build/net").iterdir():
        file.write_text(file.read_text().replace("linalg.matmul", f"linalg.matmul {attribute}"))


@pytest.fixture
def timed(project):
    project.configure(LATENCY, "allow_improvements = true")
    took(project, 10)
    project.update()
    return project


def test_a_time_prices_an_attribute(timed):
    tiled(timed, "{acme.tile = 4}")
    took(timed, 20)
    timed.check().stdout.fnmatch_lines(["*latency 10 -> 20 ms*"])
    took(timed, 9.8)  # within its tolerance, so it is only a respelling
    assert timed.check().ret == 1
    took(timed, 5)
    assert timed.check().ret == 0


def test_a_time_pays_for_no_fallback_and_outranks_the_simulation(timed):
    took(timed, 5)
    target = (timed.path / "npu.toml").read_text()
    timed.write("npu.toml", f"launch_cycles = 100000\n{target}")
    assert timed.check().ret == 0
    timed.write("npu.toml", target.replace("bf16", "f32"))
    assert timed.check().ret == 1


def test_a_figure_that_came_went_or_changed_its_unit_is_not_checked_and_so_fails(timed):
    for keys in (
        "",
        LATENCY.replace('unit = "ms"', 'unit = "s"'),
        f'{LATENCY}figures.b.file = "npu.toml"',
    ):
        timed.configure(keys, "allow_improvements = true")
        assert timed.check().ret == 1


def test_more_is_better_and_the_budget_is_then_the_least(project):
    keys = 'figures.busy = { file = "run.json", key = "ms", better = "higher", budget = 50 }'
    project.configure(keys, "allow_improvements = true")
    took(project, 80)
    project.update()
    took(project, 90)
    assert project.check().ret == 0
    took(project, 40)
    project.check().stdout.fnmatch_lines(
        ["*busy 80 -> 40*", "*busy is 40, under the budget of 50*"]
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [("", "*run.json*is stale*"), ('command = "touch build/net/*"', "*did not rewrite run.json*")],
)
def test_a_file_of_an_earlier_build_fails(timed, keys, said):
    timed.configure(LATENCY + keys)
    os.utime(timed.path / "run.json", (0, 1e9))
    result = timed.check()
    assert result.ret == 1
    result.stdout.fnmatch_lines([said])


def test_it_reaches_the_reports_and_the_history(timed, git_in, npucov):
    git = git_in(timed)
    git.commit("Guard the time")
    took(timed, 12)
    timed.check("--npucov-report=markdown:c.md", "--npucov-report=json:r.json", "--junitxml=j.xml")
    assert "| figures.latency |" in (timed.path / "c.md").read_text()
    assert "12 ms (+20%)" in (timed.path / "c.md").read_text()
    assert (
        json.loads((timed.path / "r.json").read_text())["models"]["net"]["figures"]["latency"] == 12
    )
    assert 'name="npucov.figures.latency" value="12"' in (timed.path / "j.xml").read_text()
    timed.update()
    git.commit("Slower")
    steps = json.loads(npucov("history", "--format", "json")[1])
    assert [step["figures.latency"] for step in steps] == [10, 12]
    assert "12 ms" in npucov("history")[1]


def test_a_time_must_be_as_new_as_the_last_dump_that_was_written(timed):
    dumps = sorted((timed.path / "build/net").iterdir())
    timed.write("build/net/module.7.stream.mlir", dumps[-1].read_text())
    for file in (*dumps, timed.path / "run.json"):
        os.utime(file, (0, 1e9))
    timed.check().stdout.fnmatch_lines(["*run.json*is stale*module.7.stream.mlir*"])


def test_a_diff_of_two_folders_reads_the_files_in_each_and_no_other(project, npucov):
    project.configure(LATENCY + 'figures.binary.file = "build/net/a.bin"\n')
    took(project, 10)
    project.write("build/net/a.bin", "12345")
    shutil.copytree(project.path / "build/net", project.path / "old")
    project.write("old/a.bin", "123")
    tiled(project, "{acme.tile = 4}")
    said = npucov("diff", "old", "build/net")[1]
    assert "binary 3 B -> 5 B" in said
    assert "it has no price" in said
