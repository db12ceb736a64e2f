import json
import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from pytest_npucov.cli import main

ROOT = Path(__file__).parents[2]
DECODER = ROOT / "sample_models/tiny_decoder"
COMMANDS = re.findall(r"(?m)^npucov (layers .*)$", (ROOT / "docs/layers.md").read_text())


@pytest.fixture
def run(capsys):
    def layers(*words, status=0):
        assert main(["layers", *map(str, words), "--no-cache"]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return layers


def chain(tmp_path, widths, name="layers"):
    """A list of linear layers with these widths between them."""
    lines = [f"func.func @main(%v0: tensor<4x{widths[0]}xf32>) {{"]
    for n, (k, width) in enumerate(pairwise(widths)):
        weight, result = f"tensor<{k}x{width}xf32>", f"tensor<4x{width}xf32>"
        lines += [
            f'%w{n} = flow.tensor.constant #flow.parameter.named<"model"::"{name}.{n}.weight"> : {weight}',
            f"%e{n} = tensor.empty() : {result}",
            f"%v{n + 1} = linalg.matmul ins(%v{n}, %w{n} : tensor<4x{k}xf32>, {weight}) outs(%e{n} : {result}) -> {result}",
        ]
    (tmp_path / "net.mlir").write_text("\n".join([*lines, "return", "}"]))
    return tmp_path / "net.mlir"


def test_alike_layers_fold_and_one_that_differs_stands_out(run, tmp_path):
    (layers,) = json.loads(run(chain(tmp_path, [8, 8, 8, 8, 16]), "--format", "json"))["tree"][
        "branches"
    ]
    assert [(b["name"], b["count"], b["gemm_flops"], b["differs"]) for b in layers["branches"]] == [
        ("{0..2}", 3, 2 * 4 * 8 * 8, False),
        ("3", 1, 2 * 4 * 8 * 16, True),
    ]
    assert "    3 *" in run(tmp_path / "net.mlir")


def test_depth_cuts_the_tree_but_not_its_sums(run):
    tree = json.loads(run(DECODER, "--depth", 0, "--format", "json"))["tree"]
    truth = json.loads((DECODER / "truth.json").read_text())
    assert (tree["gemm_flops"], tree["branches"]) == (
        sum(truth["gemm_flops_by_module"].values()),
        [],
    )
    assert "q_proj" in run(DECODER)
    assert "q_proj" not in run(DECODER, "--depth", 4)


def test_a_selection_shows_each_level_once_for_alike_layers(run):
    text = run(DECODER, "--class", "LlamaMLP")
    assert text.startswith("model.model.layers.{0,1}.mlp  (each of 2)\n")
    assert re.search(r"(?m)^matmul +24x176x64 +f32 +2 +2 +2 ", text)


def test_the_lowering_says_what_was_hoisted(run):
    assert re.search(r"torch.aten.linear +transpose \(load time\) +15", run(DECODER, "--lowering"))


def test_a_name_cannot_drive_the_terminal(run, tmp_path):
    path = chain(tmp_path, [8, 8], name="a\\1B[2J")
    for text in (run(path), run(path, "--select", "a*")):
        assert "\x1b" not in text
        assert "[2J" in text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--depth", "-1"], "Give 0 or more"),
        (["--level", "inpt"], "Did you mean 'input'"),
        (["--select", "*.mpl"], "'*.mlp'"),
        (["--family", "mpl"], "'mlp'"),
    ],
)
def test_bad_usage_says_what_to_do(run, words, said):
    assert said in run(DECODER, *words, status=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_of_the_manual_succeeds(run, command, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run(*shlex.split(command, comments=True)[1:])


def test_a_share_that_leaves_out_an_uncosted_kernel_is_marked(run, tmp_path):
    file = chain(tmp_path, [8, 8])
    assert re.search(r"(?m)^\(root\) .* 100\.0%$", run(file))
    unknown = "%u = acme.mystery %v1 : tensor<4x8xf32> -> tensor<4x8xf32>\nreturn"
    file.write_text(file.read_text().replace("return", unknown))
    assert re.search(r"(?m)^\(root\) .* 100\.0%\?$", run(file))
