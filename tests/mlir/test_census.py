import json

import pytest

from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.reading.reader import parse_module, read_module
from pytest_npucov.mlir.reading.source import read_source

FILES = ["model.torch", "module.1.input", "module.4.global-optimization"]
FORMS = {
    "custom": {},
    "generic": {"print_generic_op_form": True},
    "debug info": {"enable_debug_info": True},
    "local scope": {"use_local_scope": True, "enable_debug_info": True},
    "elided": {"large_elements_limit": 1, "large_resource_limit": 1},
}


@pytest.mark.parametrize("model", ["small_cnn", "tiny_decoder", "smolvla_fp8"])
def test_the_samples_count_as_their_truth_says(samples, model):
    levels = json.loads((samples / model / "truth.json").read_text())["levels"]
    assert list(levels) == ["torch", "input", "global-opt", "stream"]
    for level in levels.values():
        assert census(read_module(samples / model / level["file"]))[0] == level["op_counts"]


@pytest.mark.parametrize("flags", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("model", ["small_cnn", "tiny_decoder"])
def test_every_printed_form_counts_as_mlir_counts(samples, mlir, model, file, flags):
    text = read_source(samples / model / f"{file}.mlir.gz")
    assert census(parse_module(mlir.reprint(text, **flags)))[0] == mlir.count(text)


def test_bytecode_counts_as_mlir_counts(samples, mlir, tmp_path):
    text = read_source(samples / "small_cnn/module.1.input.mlir.gz")
    mlir.write_bytecode(text, tmp_path / "m.mlirbc")
    assert census(read_module(tmp_path / "m.mlirbc"))[0] == mlir.count(text)


def test_wrapped_names_are_counted_in_both_forms():
    text = """
        %0 = torch.operator "onnx.Conv"(%a) : (i1) -> i1
        %1 = "torch.operator"(%a) <{name = "onnx.Conv"}> : (i1) -> i1
        %2 = iree_codegen.ukernel.generic "mmt4d" ins(%a : i1) -> i1
    """
    assert census(parse_module(text)) == (
        {"iree_codegen.ukernel.generic": 1, "torch.operator": 2},
        {"mmt4d": 1, "onnx.Conv": 2},
    )
