"""`npucov extract`. FLOPs are PyTorch's counts or plain arithmetic, and IREE verifies the files."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module

T = "tensor<8x8xf32>"
V = "!torch.vtensor<[8,8],f32>"
MATMUL = 2 * 8 * 8 * 8
SECRET = "0000C03F"


@pytest.fixture
def extract(npucov, tmp_path):
    """Gives each file's entry with its text. A source that is text becomes a dump first."""

    def run(source, *options):
        if isinstance(source, str):
            (tmp_path / "m.mlir").write_text(source)
            source = tmp_path / "m.mlir"
        folder = tmp_path / "out"
        status, out, err = npucov(
            "extract", source, *options, "--no-config", "-o", folder, "--format", "json"
        )
        assert status == 0, err
        return [e | {"text": (folder / e["file"]).read_text()} for e in json.loads(out)["files"]]

    return run


def gemm_flops(text):
    return KernelTable(build_graph(parse_module(text)).kernels).per_call.gemm_flops


def signature(text):
    return re.search(r"func\.func @main\w*(\(.*?)(?: attributes .*| \{)\n", text)[1]


def linear(n, source, weight):
    return f"""
    %e{n} = tensor.empty() : {T}
    %f{n} = linalg.fill ins(%zero : f32) outs(%e{n} : {T}) -> {T}
    %y{n} = linalg.matmul ins(%{source}, %{weight} : {T}, {T}) outs(%f{n} : {T}) -> {T}"""


def named(name):
    return f'flow.tensor.constant #flow.parameter.named<"model"::"{name}.weight"> : {T}'


CHAIN = f"""#unused = affine_map<(d0) -> (d0)>
func.func @main(%x: {T}) -> ({T}, {T}) {{
    %zero = arith.constant 0.0 : f32
    %a = {named("stem")}
    %b = {named("blocks.0.up")}
    %c = {named("blocks.0.down")}{linear(0, "x", "a")}{linear(1, "y0", "b")}{linear(2, "y1", "c")}
    return %y1, %y2 : {T}, {T} loc("/home/ada/m.py":1:2)
}}"""
ONNX = f"""module {{
  func.func @main(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,4],f32> attributes {{torch.onnx_meta.opset_version = 17 : si64, torch.onnx_meta.ir_version = 8 : si64}} {{
    %w = torch.operator "onnx.Constant"() {{torch.onnx.value = dense_resource<_fc.weight> : {T}}} : () -> {V}
    %b = torch.operator "onnx.Constant"() {{torch.onnx.value = dense_resource<_fc.bias> : tensor<8xf32>}} : () -> !torch.vtensor<[8],f32>
    %s = torch.operator "onnx.Constant"() {{torch.onnx.value = dense_resource<"_/shape"> : tensor<2xsi64>}} : () -> !torch.vtensor<[2],si64>
    %0 = torch.operator "onnx.Gemm"(%x, %w, %b) : (!torch.vtensor<[?,8],f32>, {V}, !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32> loc("/home/ada/m.py":1:2)
    %1 = torch.operator "onnx.Reshape"(%0, %s) : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,4],f32>
    %2 = torch.operator "onnx.Relu"(%1) : (!torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32>
    return %2 : !torch.vtensor<[?,4],f32>
  }}
}}
{{-#
  dialect_resources: {{
    builtin: {{
      _fc.weight: "0x08000000{SECRET * 64}",
      _fc.bias: "0x08000000{SECRET * 8}",
      "_/shape": "0x08000000FFFFFFFFFFFFFFFF0400000000000000"
    }}
  }}
#-}}
"""
CALLS = f"""func.func @main(%x: {T}, %w: {T}) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %0:2 = call @twice(%x, %w) : ({T}, {T}) -> ({T}, {T})
  %1 = scf.for %i = %c0 to %c5 step %c1 iter_args(%carried = %0#1) -> ({T}) {{
    %2 = linalg.matmul ins(%carried, %0#0 : {T}, {T}) outs(%w : {T}) -> {T}
    %3:2 = func.call @twice(%2, %w) : ({T}, {T}) -> ({T}, {T})
    scf.yield %3#1 : {T}
  }}
  return %1 : {T}
}}
func.func private @twice(%a: {T}, %b: {T}) -> ({T}, {T}) {{
  %k = arith.constant dense<"0x{SECRET * 64}"> : {T}
  %0 = linalg.matmul ins(%a, %b : {T}, {T}) outs(%k : {T}) -> {T}
  %1 = linalg.transpose ins(%0 : {T}) outs(%b : {T}) permutation = [1, 0]
  return %0, %1 : {T}, {T}
}}"""


@pytest.mark.parametrize("level", ["torch", "global-opt"])
def test_the_distinct_kernels_together_do_the_work_that_pytorch_counts(extract, repository, level):
    sample = repository / "sample_models/tiny_decoder"
    files = extract(sample, "--level", level)
    truth = json.loads((sample / "truth.json").read_text())["levels"][level]
    assert sum(each["count"] * gemm_flops(each["text"]) for each in files) == truth["gemm_flops"]
    assert any(each["count"] > 1 for each in files)
    assert not any("parameter.named" in each["text"] for each in files)


def test_a_kernel_counts_each_call_and_each_trip(extract):
    found = {each["name"]: each["count"] for each in extract(CALLS) if "matmul" not in each["name"]}
    assert list(found.values()) == [1 + 5]
    assert sum(each["count"] * gemm_flops(each["text"]) for each in extract(CALLS)) == 11 * MATMUL


def test_a_layer_takes_what_comes_in_and_returns_all_that_others_read(extract):
    (block,) = extract(CHAIN, "--layer", "blocks.0")
    assert signature(block["text"]) == f"(%input_0: {T}) -> ({T}, {T})"
    assert gemm_flops(block["text"]) == 2 * MATMUL
    assert block["text"].count("linalg.fill") == 2
    assert not re.search("stem|#unused|/home", block["text"])
    (both,) = extract(CHAIN, "--layer", "stem", "--with", "*.up", "--weights", "arguments")
    assert signature(both["text"]) == f"(%input_0: {T}, %weight_1: {T}, %weight_2: {T}) -> {T}"


def test_layers_that_are_alike_are_written_once_with_their_initializers(extract, repository):
    options = ("--level", "global-opt", "--layer", "*.layers.*.mlp")
    (mlp,) = extract(repository / "sample_models/tiny_decoder", *options)
    assert (mlp["count"], mlp["layers"]) == (2, ["model.model.layers.{0,1}.mlp"])
    assert gemm_flops(mlp["text"]) == 3 * 2 * 24 * 64 * 176
    assert mlp["text"].count("util.initializer") == 3


def test_inline_weights_stay_out_and_sizes_stay_in(extract):
    (whole,) = extract(ONNX, "--layer", "(root)", "--weights", "parameters", "--input-shape", "3x8")
    assert '#flow.parameter.named<"model"::"fc.weight">' in whole["text"]
    assert "FFFFFFFFFFFFFFFF04" in whole["text"]
    assert "opset_version = 17 : si64" in whole["text"]
    kernels = extract(ONNX, "--input-shape", "3x8")
    assert [each["input_shapes"] for each in kernels] == [["3x8", "8x8", "8"], ["6x4"]]
    (called,) = extract(CALLS, "--layer", "(root)")
    (ones,) = extract(ONNX, "--layer", "fc", "--weights", "ones")
    assert "are all ones" in called["text"]
    assert ones["text"].count("dense<1.0>") == 2
    for each in (whole, called, ones, *kernels):
        assert not re.search(f"{SECRET}|/home", each["text"])


def test_a_model_that_is_one_dispatch_region_is_cut_inside_it(extract, tmp_path):
    opening = f"    %all:2 = flow.dispatch.region -> ({T}, {T}) {{\n    %e0"
    closing = f"    flow.return %y1, %y2 : {T}, {T}\n    }}\n    return %all#0, %all#1"
    text = CHAIN.replace("    %e0", opening, 1).replace("    return %y1, %y2", closing)
    (tmp_path / "m.1.input.mlir").write_text(text)
    (stem,) = extract(tmp_path / "m.1.input.mlir", "--layer", "stem")
    assert (gemm_flops(stem["text"]), "flow.dispatch" in stem["text"]) == (MATMUL, False)


def test_iree_verifies_the_files(extract, repository):
    tool = shutil.which("iree-opt", path=Path(sys.executable).parent)
    if not tool:
        pytest.skip("IREE is not installed")
    decoder = repository / "sample_models/tiny_decoder"
    generic = subprocess.run(
        [tool, "--mlir-print-op-generic", "--mlir-print-debuginfo", "--split-input-file"],
        input=f"{CHAIN}\n// -----\n{CALLS}",
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split("// -----")
    files = extract(decoder, "--level", "global-opt", "--layer", "*.layers.0")
    for source in (ONNX, CHAIN, CALLS, *generic):
        files += extract(source) + extract(source, "--layer", "", "--weights", "parameters")
    text = "\n// -----\n".join(each["text"] for each in files)
    done = subprocess.run(
        [tool, "--split-input-file"], input=text, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("layer", ["it's $HOME; a*", "-rf", "a\\1Bb"])
def test_the_command_that_ends_a_failure_works_as_printed(npucov, tmp_path, monkeypatch, layer):
    monkeypatch.chdir(tmp_path)
    text = CHAIN.replace("blocks.0.down", layer)
    Path("old one.mlir").write_text(text)
    transposed = f"    %t = linalg.transpose ins(%c : {T}) outs(%e1 : {T}) permutation = [1, 0]\n"
    text = text.replace("    %e2", f"{transposed}    %e2").replace("%y1, %c", "%y1, %t")
    Path("new one.mlir").write_text(text)
    status, out, _ = npucov("diff", "old one.mlir", "new one.mlir", "--no-config")
    words = shlex.split(out.splitlines()[-1].removeprefix("Cut out a reproducer: "))
    assert (status, npucov(*words[1:])[0]) == (1, 0)
    (file,) = Path("reproducers").glob("*/*.mlir")
    assert "linalg.transpose" in file.read_text()
    assert gemm_flops(file.read_text()) == MATMUL


def test_the_command_takes_both_sides_of_a_new_copy_and_repeats_the_options(npucov, tmp_path):
    text = CHAIN.replace("blocks.0.up", "blocks.1.up")
    (old := tmp_path / "old.mlir").write_text(text)
    transposed = f"    %t = linalg.transpose ins(%y1 : {T}) outs(%e1 : {T}) permutation = [1, 0]\n"
    text = text.replace("    %e2", f"{transposed}    %e2").replace("%y1, %c", "%t, %c")
    (new := tmp_path / "new.mlir").write_text(text)
    out = npucov("diff", old, new, "--no-config", "--input-shape", "8x8")[1]
    words = out.splitlines()[-1].split()
    assert {words[words.index(flag) + 1] for flag in ("--layer", "--with")} == {
        "blocks.0.down",
        "blocks.1",
    }
    assert "--no-config --input-shape 8x8 -o" in out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--level stream -o out", "Use --level input"),
        ("--level inptu -o out", "Did you mean 'input'?"),
        ("--layer stem.cnov -o out", "Did you mean 'stem.conv'"),
        ("--with stem -o out", "Give --layer too"),
        ("--layer stem -o dumps", "holds the dumps"),
        ("--layer stem -o mine", "npucov did not write it"),
    ],
)
def test_bad_input_writes_nothing(npucov, repository, tmp_path, monkeypatch, options, said):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(repository / "tests/data/pad_unfused/after", "dumps")
    Path("mine").mkdir()
    Path("mine/stem.mlir").write_text("my own")
    status, _, err = npucov("extract", "dumps", "--no-config", *options.split())
    assert (status, said in err) == (2, True)
    assert [file.read_text() for file in tmp_path.rglob("*.mlir")] == ["my own"]
