import json
import re
import tomllib

import pytest

from pytest_npucov import load_model
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.dialects.declared.description import read_description
from pytest_npucov.importer.dialects.declared.guesses import _BY_WORDS, guess
from pytest_npucov.support.tables import Table

X, W, Y = "tensor<8x64xf32>", "tensor<32x64xf32>", "tensor<8x32xf32>"
DUMP = f"""func.func @main(%x: {X}, %w: {W}) {{
  "acme.repeat"() ({{
    %0 = "acme.fc"(%x, %w) {{tile = 8, src_addr = 64}} : ({X}, {W}) -> {Y} loc("head")
    %1 = "acme.ReLU"(%0) : ({Y}) -> {Y}
    %2 = "acme.relu"(%1) {{note = "a\\nb\\1B"}} : ({Y}) -> {Y}
    %3 = "acme.relu"(%2) : ({Y}) -> {Y}
    %4 = math.exp %3 : {Y}
  }}) {{count = 3}} : () -> ()
  return
}}"""


@pytest.fixture
def starter(project, npucov):
    project.write("m.mlir", DUMP.replace("acme.ReLU", "acme.LeakyRelu"))
    assert npucov("describe", "m.mlir", "-o", "acme.toml")[0] == 0
    return project.path / "acme.toml"


def level(npucov):
    return json.loads(npucov("analyze", "m.mlir", "--dialect=acme.toml", "--format=json")[1])[
        "levels"
    ]["input"]


def test_the_starter_has_the_commonest_op_first_and_what_was_seen(starter):
    text = starter.read_text()
    tables = {table["op"]: table for table in tomllib.loads(text)["dialect"]}
    assert list(tables) == ["acme.relu", "acme.LeakyRelu", "acme.fc", "acme.repeat"]
    assert "# 2 x acme.relu, first at m.mlir:5" in text
    assert "(8x64xf32, 32x64xf32) -> (8x32xf32)\n#   tile = 8" in text
    fc = tables["acme.fc"]
    assert (fc["operands"], fc["noise"], fc["layer"]) == (
        ["lhs", "rhs_transposed"],
        ["src_addr"],
        "location",
    )
    assert (tables["acme.LeakyRelu"]["kind"], "\x1b" in text) == ("activation", False)


def test_nothing_is_costed_until_it_is_confirmed(starter, npucov):
    assert level(npucov)["gemm_flops"] == 0
    assert "guess" in json.dumps(level(npucov)["uncosted"])
    starter.write_text(re.sub(r"(?m)^guess = true\n", "", starter.read_text()))
    assert (level(npucov)["gemm_flops"], level(npucov)["uncosted"]) == (3 * 2 * 8 * 32 * 64, [])
    assert "nothing to describe" in npucov("describe", "m.mlir", "--dialect=acme.toml")[2]


def test_a_file_that_is_there_is_left_alone(starter, npucov):
    starter.write_text("mine")
    assert (npucov("describe", "m.mlir", "-o", "acme.toml")[0], starter.read_text()) == (2, "mine")


def test_every_guess_by_name_is_a_valid_description():
    tensors = [Tensor((4, 4), "f32")] * 3
    for name in [*" ".join(_BY_WORDS).split(), "conv2d", "gemm", "dma"]:
        assert read_description(Table(guess(name, tensors, tensors[:1], {}, False), name)).kind


@pytest.mark.parametrize(
    ("dialect", "placement"), [("ttir", "source"), ("tosa", "source"), ("ttnn", "npu")]
)
def test_an_op_of_a_known_dialect_is_guessed_to_be_where_the_others_are(
    dialect, placement, project, npucov
):
    project.write(
        "m.mlir", f'func.func @f(%x: {X}) {{\n%0 = "{dialect}.novel"(%x) : ({X}) -> {X}\nreturn\n}}'
    )
    (table,) = tomllib.loads(npucov("describe", "m.mlir")[1])["dialect"]
    assert (table["placement"], table["kind"]) == (placement, "unknown")


def test_the_starter_guesses_windows_the_host_and_widths_and_frees_no_writer(project, npucov):
    image, pooled, own = "tensor<1x2x7x7xf32>", "tensor<1x2x3x3xf32>", "memref<8x!acme.q4>"
    project.write(
        "m.mlir",
        f"""func.func @f(%x: {image}, %q: {own}) {{
        %0 = "acme.cpu_maxpool"(%x) {{ksize = [3, 3], node = "stem"}} : ({image}) -> {pooled}
        "acme.run"(%q, %q) : ({own}, {own}) -> ()
        "acme.dealloc"(%q) : ({own}) -> ()
        return\n}}""",
    )
    text = npucov("describe", "m.mlir")[1]
    pool, dealloc, run = tomllib.loads(text)["dialect"]
    assert (pool["placement"], pool["layer"]) == ("host", ["node"])
    assert (dealloc["kind"], run["kind"]) == ("free", "unknown")
    assert '# widths."!acme.q4" = BITS' in text
    project.write("acme.toml", text.replace("\nguess = true\n", "\n", 1))
    assert level(npucov)["other_flops"] == 2 * 3 * 3 * 9


def test_a_wrong_placement_is_not_mended_into_its_opposite(starter, npucov):
    starter.write_text(starter.read_text().replace('= "npu"', '= "cpu"'))
    assert "Give npu, host or source." in npucov("analyze", "m.mlir", "--dialect=acme.toml")[2]


def test_symbols_that_differ_in_a_serial_number_share_a_table(tmp_path, npucov):
    names = ["job_0", "job_1", "job_12", "relu_f16", "relu_f32", "copy_0"]
    ops = "\n".join(f'%{at} = acme.start "{name}" : !acme.job' for at, name in enumerate(names))
    (tmp_path / "m.mlir").write_text(f"func.func @main() {{\n{ops}\nreturn\n}}")
    tables = tomllib.loads(npucov("describe", tmp_path / "m.mlir")[1])["dialect"]
    assert [table["symbol"] for table in tables] == ["job_#", "copy_0", "relu_f16", "relu_f32"]


FIFO = "!amdaie.logicalobjectfifo"
FAR, NEAR = "memref<32x64xi8>", "memref<8x16xi8, 2 : i32>"
ON_A_CORE = f"""func.func @main(%x: {FAR}, %w: memref<16x4xi8, 2>, %y: memref<8x4xi32, 2>) {{
  %l1 = memref.alloc() : {NEAR}
  %0 = amdaie.logicalobjectfifo.from_memref %x, {{}} : {FAR} -> {FIFO}<{FAR}>
  %1 = amdaie.logicalobjectfifo.from_memref %l1, {{}} : {NEAR} -> {FIFO}<{NEAR}>
  scf.forall (%i) in (4) {{
    %2 = amdaie.dma_cpy_nd(%1[] [] [], %0[%i, 0] [8, 16] [64, 1]) : ({FIFO}<{NEAR}>, {FIFO}<{FAR}>)
    %3 = amdaie.core(in : [%2], out : []) {{
      %a = amdaie.logicalobjectfifo.access(%1, Read) : {FIFO}<{NEAR}> -> {NEAR}
      linalg.matmul ins(%a, %w : {NEAR}, memref<16x4xi8, 2>) outs(%y : memref<8x4xi32, 2>)
      amdaie.end
    }}
  }}
  return
}}"""


def test_the_starter_sees_through_a_type_that_holds_a_tensor(tmp_path, npucov):
    (tmp_path / "m.mlir").write_text(ON_A_CORE)
    text = npucov("describe", tmp_path / "m.mlir")[1]
    types, *tables = tomllib.loads(text)["dialect"]
    kinds = {table["op"].rpartition(".")[2]: table["kind"] for table in tables}
    assert types == {"tensor_types": [FIFO]}
    assert kinds == {
        "from_memref": "view",
        "access": "view",
        "dma_cpy_nd": "dma",
        "core": "container",
    }
    assert "# memories = " in text


def test_the_example_for_aie_costs_cores_and_transfers(tmp_path, repository):
    (tmp_path / "m.mlir").write_text(ON_A_CORE)
    model = load_model(tmp_path / "m.mlir", dialects=[repository / "examples/amd-aie.toml"])
    figures = model.manifest["figures"]
    assert (figures["uncosted"], figures["on_host"]) == (0, 0)
    assert (figures["gemm_flops"], figures["off_chip_bytes"]) == (4 * 2 * 8 * 4 * 16, 4 * 8 * 16)
