"""A sweep in a config, through pytest and the commands."""

import json
import subprocess

import pytest

from pytest_npucov import NpucovError
from pytest_npucov.project.config import read_config

SWEEP = "sizes = { rows = [8, 32] }"


def dynamic(mlp, **changes):
    text = mlp(**changes).replace("tensor<8x", "tensor<?x").replace("empty()", "empty(%rows)")
    rows = "%c0 = arith.constant 0 : index\n%rows = tensor.dim %x0, %c0 : tensor<?x64xbf16>\n"
    return text.replace("  %zero", f"{rows}  %zero", 1)


@pytest.fixture
def swept(project, mlp):
    def compile(model="net", **changes):
        for phase in ("1.input", "4.global-optimization"):
            project.write(f"build/{model}/module.{phase}.mlir", dynamic(mlp, **changes))

    project.compile = compile
    project.compile()
    project.configure(SWEEP)
    return project


def folders(project):
    return sorted(path.name for path in (project.path / "baselines").iterdir())


def test_each_value_has_its_own_checks_and_baselines(swept):
    swept.update().assert_outcomes(passed=10)
    assert folders(swept) == ["net-rows-32", "net-rows-8"]
    for rows in (8, 32):
        stored = json.loads(swept.baselines()[f"baselines/net-rows-{rows}/coverage.npu.json"])
        assert stored["figures"]["totals"]["flops"] == 2 * 2 * rows * 64 * 64
    swept.compile(layers=3)
    result = swept.check("--npucov-model=net-rows-8", "-rf")
    result.stdout.fnmatch_lines(["FAILED pyproject.toml::net-rows-8::kernels*"])
    result.stdout.no_fnmatch_line("*net-rows-32*")


def test_a_single_value_keeps_the_models_name(swept):
    swept.configure("sizes = { rows = 8 }")
    swept.update()
    assert folders(swept) == ["net"]


def test_the_sweeps_name_selects_every_value(swept):
    swept.configure(f'{SWEEP}\n[tool.npucov.models.net-other]\npath = "build/net"')
    swept.pytester.makepyfile(
        """
        import pytest

        @pytest.mark.npucov("net")
        def test_rows(npu_model):
            assert npu_model.name == f"net-rows-{npu_model.sizes['rows']}"
        """
    )
    swept.update("--npucov-model=net").assert_outcomes(passed=12)
    assert folders(swept) == ["net-rows-32", "net-rows-8"]


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
def test_the_command_runs_once_for_a_sweep(swept, flags):
    swept.configure(f'{SWEEP}\ncommand = "echo {{name}}>> runs.txt; touch build/net/*"')
    swept.update(*flags).assert_outcomes(passed=10)
    assert (swept.path / "runs.txt").read_text().split() == ["net"]


def test_accept_and_prune_work_for_each_value(swept, npucov):
    swept.update()
    swept.compile(layers=3)
    assert swept.check("--npucov-obtained=obtained").ret == 1
    assert npucov("accept", "obtained")[0] == 0
    swept.configure("sizes = { rows = [8] }")
    assert npucov("prune")[0] == 0
    assert folders(swept) == ["net-rows-8"]
    assert swept.check().ret == 0


def test_history_knows_the_values_that_a_sweep_had(swept, npucov):
    swept.update()
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *words], check=True)
    swept.configure("sizes = { rows = [8] }")
    status, out, _ = npucov("history", "--model=net", "--format=csv")
    assert (status, "net-rows-8" in out, "net-rows-32" in out) == (0, True, True)


def test_each_model_of_a_glob_is_swept(swept):
    swept.compile("other")
    swept.write("pyproject.toml", f'[tool.npucov.models.zoo]\npath = "build/*"\n{SWEEP}')
    swept.update()
    config = read_config(swept.path / "pyproject.toml")
    assert sorted(config.models) == folders(swept)
    assert config.select(["zoo-other"]) == ["zoo-other-rows-8", "zoo-other-rows-32"]


def test_several_lists_give_every_combination(swept):
    swept.configure('sizes = { a = [1, 2], b = 3, c = [4] }\ninput_shapes = ["{a}x{b}x{c}"]')
    assert list(read_config(swept.path / "pyproject.toml").models) == ["net-a-1-c-4", "net-a-2-c-4"]


@pytest.mark.parametrize(
    "keys",
    [
        "sizes = {}",
        "sizes = [8]",
        "sizes = { rows = [] }",
        "sizes = { rows = [8, 8] }",
        "sizes = { rows = true }",
        'sizes = { "a/b" = [8] }',
        f"sizes = {{ rows = {list(range(1, 300))} }}",
        'input_shapes = ["{rows}x64"]',
        f'input_shapes = ["8x64"]\n{SWEEP}',
        f'input_shapes = ["{{rows-9}}x64"]\n{SWEEP}',
        "entry = {}",
    ],
)
def test_a_bad_sweep_is_refused_with_its_line(swept, keys):
    swept.configure(keys)
    with pytest.raises(NpucovError, match=r"pyproject.toml:[67]: "):
        read_config(swept.path / "pyproject.toml")


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("--size=rows=5", 5),
        ("--size=n=5 --input-shape={n+1}x64", 6),
        ("--config=pyproject.toml --size=rows=32", 32),
        ("--config=pyproject.toml --size=rows=7 --entry=main", 7),
        ("--config=pyproject.toml --input-shape=3x64", 3),
    ],
)
def test_the_command_line_chooses_a_value(swept, npucov, flags, rows):
    manifest = json.loads(npucov("analyze", "build/net", "--format=json", *flags.split())[1])
    assert manifest["coverage"]["total_flops"] == 2 * 2 * rows * 64 * 64


@pytest.mark.parametrize(
    ("flag", "words"), [("--config=pyproject.toml", "--size rows=8"), ("--size=8", "context=1024")]
)
def test_the_command_line_does_not_guess_a_value(swept, npucov, flag, words):
    status, _, errors = npucov("analyze", "build/net", flag)
    assert (status, words in errors) == (2, True)
