"""The examples in the pages on layers and on writing tests, in a project of their own."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATTERN_TEST = """
@pytest.mark.npucov("tiny_decoder")
def test_the_patterns_apply(layer_decomposition):
    assert layer_decomposition[""].kernels["swiglu"] == 2
    assert layer_decomposition[""].kernels["linear_tanh"] == 0
"""


def examples(page, language):
    return "\n".join(
        re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    )


def test_every_example_passes(tmp_path):
    models = "".join(
        f"[tool.npucov.models.{name}]\npath = '{ROOT / 'sample_models' / name}'\n"
        for name in ("tiny_decoder", "small_cnn")
    )
    assistant = ROOT / "tests/api/query/data/good.stream.mlir.xz"
    models += f"[tool.npucov.models.assistant]\npath = '{assistant}'\n"
    code = examples("writing-tests.md", "python") + PATTERN_TEST
    (tmp_path / "pyproject.toml").write_text(models + examples("layers.md", "toml"))
    (tmp_path / "test_mine.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "-v", "--npucov-update"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert len(re.findall(r"test_mine.py::.* PASSED", done.stdout)) == code.count("def test_")
