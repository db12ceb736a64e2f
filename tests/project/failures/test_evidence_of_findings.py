"""IREE's real dumps of a small CNN, with padding fused into its convolutions and without."""

import json
import lzma
import shutil

import pytest

from pytest_npucov.project.failures import evidence

NAME = "main$async_dispatch_0_slow_memcpy"
COMMAND = "npucov extract m --level input --layer stem.conv -o reproducers/m"


@pytest.fixture
def pair(repository):
    return repository / "tests/data/pad_unfused"


def test_a_failure_names_the_dispatch_and_quotes_the_new_dump_in_each_report(project, pair):
    shutil.copytree(pair / "before", project.path / "m")
    project.write("pyproject.toml", '[tool.npucov.models.m]\npath = "m"')
    project.update()
    shutil.copytree(pair / "after", project.path / "m", dirs_exist_ok=True)
    result = project.check("--npucov-report=markdown:r.md", "--npucov-report=html:r.html")
    dump = lzma.decompress((pair / "after/module.7.stream.mlir.xz").read_bytes()).decode()
    assert f"export public @{NAME} " in dump
    store = f"379: {dump.splitlines()[378].strip()}"
    assert "dispatch.tensor.store" in store
    reports = [(project.path / name).read_text() for name in ("r.md", "r.html")]
    for text in (result.stdout.str(), *reports):
        assert NAME in text
        assert store[:70] in text
        assert COMMAND in text
    assert "tensor<3x64x64xf32>" not in reports[1]  # the page escapes it
    assert result.outlines[-2] == f"Cut out a reproducer: {COMMAND}"
    project.update()
    assert not any(b"slow_memcpy" in text for text in project.baselines().values())


def test_only_a_failure_reads_the_dump_again(project, monkeypatch):
    read = []
    monkeypatch.setattr(evidence, "read_lines", lambda file, _: read.append(file.name) or {})
    project.update()
    assert project.check().ret == 0
    project.compile(other={1: "f32"})
    assert (project.check().ret, read) == (1, ["module.1.input.mlir"])
    project.update()
    assert len(read) == 1


def test_a_manifest_has_no_evidence_since_the_dumps_may_be_of_another_build(npucov, pair, tmp_path):
    npucov("analyze", pair / "after", "--no-config", "--format", "json", "-o", tmp_path / "m.json")
    told = npucov("diff", pair / "before", tmp_path / "m.json", "--no-config", "--format", "json")
    diagnosis = json.loads(told[1])
    assert (diagnosis["findings"][0]["ir"], diagnosis["extract_command"]) == ([], "")
