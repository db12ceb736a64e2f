"""The examples of docs/ci.md and docs/reports.md, run as they are printed."""

import re
import shlex
import subprocess
import sys

import pytest

from pytest_npucov.report.formats import FORMATS


@pytest.mark.parametrize("job", ["GitHub Actions", "GitLab CI"])
def test_a_ci_job_leaves_its_reports_and_a_change_to_accept(job, repository, tmp_path, mlp):
    pytest.importorskip("plotly")
    page = (repository / "docs" / "ci.md").read_text()
    check = re.search(r">-\n +(pytest --npucov\n( +--.*\n)+)", page.partition(f"## {job}")[2])[1]
    accept = re.search(r"^    npucov (accept .*)", page, re.MULTILINE)[1]

    def run(command):
        words = shlex.split(
            command.replace("$GITHUB_STEP_SUMMARY", "summary.md").replace("$BASE", "HEAD")
        )
        return subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, check=False).returncode

    dump = tmp_path / "module.1.input.mlir"
    (tmp_path / "npucov.toml").write_text('[models.net]\npath = "."\n')
    (tmp_path / "summary.md").write_text("An earlier step.\n")
    dump.write_text(mlp(2))
    assert run("pytest --npucov --npucov-update") == 0
    for words in (
        "init -q",
        "add baselines",
        "-c user.name=A -c user.email=a@example.com commit -qm A",
    ):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True)
    dump.write_text(mlp(3))
    assert run(check) == 1
    reports = {path.name for path in (tmp_path / "reports").iterdir()}
    assert reports == {"npucov.md", "npucov.html", "junit.xml", "obtained"}
    comment = (tmp_path / "reports" / "npucov.md").read_bytes()
    appended = b"\n" + comment if job == "GitHub Actions" else b""
    assert (tmp_path / "summary.md").read_bytes() == b"An earlier step.\n" + appended
    assert run(f"pytest_npucov {accept}") == 0
    assert run(check) == 0
    assert "layers.2.proj" in (tmp_path / "reports" / "npucov.md").read_text("utf-8")


def test_the_schema_example_passes(repository, project):
    page = (repository / "docs" / "reports.md").read_text()
    project.write("test_example.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    project.pytester.runpytest_subprocess("test_example.py").assert_outcomes(passed=1)


def test_every_format_is_documented(repository):
    page = (repository / "docs" / "reports.md").read_text()
    assert [name for name in FORMATS if f"\n| `{name}` |" not in page] == []
