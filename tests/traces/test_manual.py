"""The examples in the page on measured profiles."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "traces.md").read_text()


@pytest.fixture(autouse=True)
def _named_files(tmp_path, monkeypatch, data, write, span, node):
    monkeypatch.chdir(tmp_path)
    for name, source in {"vit": "block", "bert": "block", "resnet": "convnet"}.items():
        shutil.copy(data / f"{source}.json.gz", f"{name}.json.gz")
    write([span("model_run", 0, 9, "Session"), node("fc", "Gemm", 1, 5)], "ort_profile.json")
    write([{"count": 2}, {"name": "fc", "timeMs": 2, "medianMs": 1}], "engine.profile.json")
    layers = {"Layers": [{"Name": "fc", "LayerType": "CaskGemmMatrixMultiply"}]}
    Path("engine.graph.json").write_text(json.dumps(layers))


@pytest.mark.parametrize("command", re.findall(r"(?m)^    npucov (.*)", PAGE))
def test_each_command_succeeds(npucov, command):
    if "--chart" in command:
        pytest.importorskip("plotly")
    status, out, err = npucov(*shlex.split(command))
    assert (status, err) == (0, "")
    assert "gemm" in out


def test_the_python_example_holds(capsys):
    pytest.importorskip("torch")
    (code,) = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    exec(code, {})
    assert "% GEMM in" in capsys.readouterr().out
