"""The examples in the pages on targets and dispatches."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from pytest_npucov.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert blocks
    return blocks


@pytest.mark.parametrize("text", examples("targets.md", "toml"), ids=lambda text: text.split()[0])
def test_each_target_loads(target_of, built_in, text):
    assert target_of(text).fingerprint != built_in("default").fingerprint


@pytest.mark.parametrize("command", "".join(examples("dispatch.md", "sh")).splitlines())
def test_each_command_succeeds(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)[1:]) == 0


def test_the_python_example_holds():
    (code,) = examples("dispatch.md", "python")
    names = {}
    exec(code, names)
    assert names["best"].fits


def test_the_page_on_describing_an_npu_runs_as_written(tmp_path, monkeypatch, capsys):
    page = "describe-my-npu.md"
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("my-npu.toml", "better.toml"), examples(page, "toml"), strict=True):
        Path(name).write_text(text)
    Path("build/net").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "data/vela/resnet8.tosa.mlir.xz", "build/net")
    for command in "".join(examples(page, "sh")).splitlines():
        assert main(shlex.split(command)[1:]) == 0
    printed = capsys.readouterr().out
    assert "What a data sheet does not give is assumed" in printed
    assert printed.endswith(examples(page, "text")[0])
    assert main(["targets", "better.toml", "--model", "build/net", "--format", "json"]) == 0
    keys = [each["key"] for each in json.loads(capsys.readouterr().out)["assumptions"]]
    assert "matrix.rows" in keys
    assert "launch_cycles" not in keys
