"""The examples in the pages on targets and dispatches."""

import re
import shlex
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
