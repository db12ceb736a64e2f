"""What no rule reads fails under any policy and is named, and noise passes."""

import pytest

from pytest_npucov.mlir.reading.source import read_source
from tests.fixtures.dumps import Guarded

LENIENT = "allow_improvements = true\nallow_respelling = true\n"
DUMP = """
#code = #hal.executable.target<"llvm-cpu", "elf", {cpu = "znver4", lanes = 64 : i64}>
#config = #acme.config<tiles = [8, 16], order = "rows">
#same = affine_map<(i, j) -> (i, j)>
#turned = affine_map<(i, j) -> (j, i)>
!t = tensor<8x8xf32>
module attributes {acme.cores = 2 : i32} {
  util.global private @device = #hal.device.target<"local", [#code]> : !hal.device
  func.func @main(%x: !t {acme.home = @SRAM}, %w: !t, %o: !t) -> (tensor<4x8xf32> {acme.kept}) {
    %m = linalg.matmul {config = #config} ins(%x, %w : !t, !t) outs(%o : !t) -> !t
    %s = sdy.sharding_constraint %m <@mesh, [{"a"}, {}]> : !t
    %e = linalg.generic {indexing_maps = [#turned, #same], iterator_types = ["parallel", "parallel"]}
        ins(%s : !t) outs(%o : !t) {
    ^bb0(%a: f32, %b: f32):
      %r = math.exp %a fastmath<afn> : f32
      linalg.yield %r : f32
    } -> !t
    %u = acme.mix %e, 3 rounds {engine = @MAC} : (!t, !acme.job<array>) -> !t
    %p = tensor.extract_slice %u[2, 0] [4, 8] [1, 1] : !t to tensor<4x8xf32>
    return %p : tensor<4x8xf32>
  }
}
"""


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"znver4"', '"generic"', "hal.executable.target.cpu znver4 -> generic"),
        ('"llvm-cpu"', '"vmvx"', "hal.executable.target llvm-cpu, elf -> vmvx, elf"),
        ("[8, 16]", "[1, 1]", "config.tiles [8, 16] -> [1, 1]"),
        (" attributes {acme.cores = 2 : i32}", "", "module: acme.cores 2 -> none"),
        ("@SRAM", "@DRAM", "argument: acme.home @SRAM -> @DRAM"),
        (" {acme.kept}", "", "result: acme.kept unit -> none"),
        (" fastmath<afn>", "", "fastmath afn -> none"),
        ("3 rounds", "5 rounds", "acme.mix 3 rounds -> 5 rounds"),
        ("@MAC", "@DSP", "engine @MAC -> @DSP"),
        ("<array>", "<host>", "!acme.job <array> -> <host>"),
        ("[2, 0]", "[3, 0]", "offsets [2, 0] -> [3, 0]"),
        ("[#turned, #same]", "[#same, #same]", "indexing_maps ba->ab -> none"),
        ('sdy.sharding_constraint %m <@mesh, [{"a"}, {}]> : !t', "tensor.cast %m : !t to !t", "sharding <@mesh"),
    ],
)  # fmt: skip
def test_a_change_is_one_finding_and_passes_with_the_line_that_it_gives(tmp_path, old, new, told):
    changed = DUMP.replace(old, new)
    diagnosis = Guarded(tmp_path, DUMP, LENIENT).against(changed)
    assert diagnosis.failed
    (finding,) = [each for each in diagnosis.findings if each.kind == "attribute"]
    assert told in finding.details[0]
    line = finding.details[-1].partition("to pass it: ")[2]
    assert not Guarded(tmp_path, DUMP, LENIENT + line).against(changed).failed


def test_the_keys_of_a_target_are_one_finding(tmp_path):
    changed = DUMP.replace('"znver4", lanes = 64', '"generic", lanes = 16')
    (finding,) = Guarded(tmp_path, DUMP).against(changed).findings
    assert finding.details[-1].endswith('ignore_attributes = ["hal.executable.target.*"]')


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@device", "@other"),
        ("#config", "#renamed"),
        ('tiles = [8, 16], order = "rows"', 'order = "rows", tiles = array<i64: 8, 16>'),
        ("fastmath<afn>", "{fastmath = #arith.fastmath<afn>}"),
        ("%w: !t", "%w: !t {stream.alignment = 64 : index}"),
        ("[#turned, #same]", "[#same, #turned]"),
    ],
)
def test_names_order_spellings_and_hints_pass(tmp_path, old, new):
    assert old in DUMP
    assert not Guarded(tmp_path, DUMP).against(DUMP.replace(old, new)).failed


def test_the_ranges_of_several_numbers_are_noise_too(tmp_path):
    hints = """%n = arith.constant 8 : index
    %h:2 = util.assume.int
        %n<udiv = 4>,
        %n<umin = 0, umax = 64>
      : index, index
    return %p"""
    old = DUMP.replace("return %p", hints)
    new = old.replace("udiv = 4", "udiv = 8").replace("umax = 64", "umax = 99")
    assert not Guarded(tmp_path, old).against(new).figures


def test_the_whole_numbers_of_an_onnx_constant_are_noise_in_the_custom_form(tmp_path):
    text = """func.func @main(%x: tensor<4xi8>) -> tensor<4xf32> {
      %scale = onnx.Constant dense<0.5> : tensor<f32>
      %zero = onnx.Constant dense<3> : tensor<i8>
      %y = "onnx.DequantizeLinear"(%x, %scale, %zero)
          : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    guarded = Guarded(tmp_path, text, level="onnx")
    assert not guarded.against(text.replace("dense<3>", "dense<-7>")).failed


def test_a_sort_is_not_stable_unless_it_says_so(tmp_path):
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = iree_linalg_ext.sort dimension(0) STABILITY outs(%x : tensor<8xf32>) {
      ^bb0(%a: f32, %b: f32):
        %less = arith.cmpf olt, %a, %b : f32
        iree_linalg_ext.yield %less : i1
      } -> tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    guarded = Guarded(tmp_path, text.replace("STABILITY", ""), LENIENT)
    assert not guarded.against(text.replace("STABILITY", "is_stable(false)")).failed
    assert guarded.against(text.replace("STABILITY", "is_stable(true)")).failed


def test_a_description_adds_to_the_noise_of_a_built_in_op(tmp_path):
    (tmp_path / "own.toml").write_text('[[dialect]]\nop = "linalg.*"\nnoise = ["config.order"]\n')
    guard = Guarded(tmp_path, DUMP, 'dialects = ["own.toml"]')
    assert not guard.against(DUMP.replace('"rows"', '"columns"')).failed
    assert guard.against(DUMP.replace("[8, 16]", "[8, 8]")).failed


@pytest.mark.parametrize(
    "dump",
    [
        "sample_models/small_cnn/module.1.input.mlir.gz",
        "sample_models/tiny_decoder/model.torch.mlir.gz",
        "sample_models/tiny_decoder/module.4.global-optimization.mlir.gz",
        "sample_models/tiny_decoder/module.7.stream.mlir.gz",
        "tests/importer/data/llama.flow.mlir.xz",
        "tests/importer/data/net.stablehlo.mlir.xz",
        "tests/importer/data/scan.stream.mlir.xz",
    ],
)
def test_the_generic_form_that_mlir_prints_passes(repository, tmp_path, dump):
    ir = pytest.importorskip("iree.compiler.ir")
    with ir.Context():
        module = ir.Module.parse(read_source(repository / dump)).operation
        custom, generic = (module.get_asm(print_generic_op_form=flag) for flag in (False, True))
    diagnosis = Guarded(tmp_path, custom).against(generic)
    assert [finding.details for finding in diagnosis.findings] == []


LOOP = """
func.func @main(%x: tensor<64xf32>, %w: tensor<64xf32>) -> tensor<64xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 64 : index
  MORE
  %y = arith.addf %x, %w : tensor<64xf32>
  return %y : tensor<64xf32>
}
"""


@pytest.mark.parametrize(
    "more",
    [
        'flow.tensor.trace "x" = [%x : tensor<64xf32>]',
        """%s = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero) -> f32 {
          %v = tensor.extract %x[%i] : tensor<64xf32>
          %t = arith.addf %a, %v : f32
          scf.yield %t : f32
        }""",
    ],
)
def test_printing_a_tensor_and_a_loop_over_its_numbers_are_not_free(tmp_path, more):
    guard = Guarded(tmp_path, LOOP.replace("MORE", ""), LENIENT)
    diagnosis = guard.against(LOOP.replace("MORE", more))
    assert diagnosis.failed
    assert "newly uncosted" in [finding.kind for finding in diagnosis.findings]


def test_a_square_weight_that_is_contracted_along_its_other_axis_fails(tmp_path):
    dump = """!t = tensor<8x8xf32>
    func.func @main(%x: !t, %w: !t) -> !t {
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !t) -> !t
      return %y : !t
    }"""
    (finding,) = Guarded(tmp_path, dump).against(dump.replace("x [0]", "x [1]")).findings
    assert "rhs_contracting_dimensions [0] -> [1]" in finding.details[0]


def test_several_findings_come_with_one_line_that_passes_them_all(tmp_path):
    changed = DUMP.replace('"znver4"', '"generic"').replace("@MAC", "@DSP")
    (note,) = Guarded(tmp_path, DUMP).against(changed).notes
    assert not Guarded(tmp_path, DUMP, note.partition(": ")[2]).against(changed).failed


CUBE = "tensor<4x4x4xf32>"
TURNS = f"""func.func @main(%x: {CUBE} {{acme.home = @SRAM}}, %y: {CUBE} {{acme.home = @DRAM}})
    -> {CUBE} {{
  %a = stablehlo.transpose %x, dims = [1, 0, 2] : ({CUBE}) -> {CUBE}
  %b = stablehlo.transpose %y, dims = [0, 2, 1] : ({CUBE}) -> {CUBE}
  %t = stablehlo.tanh %b : {CUBE}
  %s = stablehlo.subtract %a, %t : {CUBE}
  return %s : {CUBE}
}}"""


def swapped(text, one, other):
    return text.replace(one, "\0").replace(other, one).replace("\0", other)


@pytest.mark.parametrize("values", [("[1, 0, 2]", "[0, 2, 1]"), ("@SRAM", "@DRAM")])
def test_like_ops_or_arguments_may_not_swap_their_attributes(tmp_path, values):
    found = Guarded(tmp_path, TURNS, LENIENT, "stablehlo").against(swapped(TURNS, *values))
    assert found.failed
    (finding,) = found.findings
    assert "swapped" in finding.details[0]


def test_like_ops_may_change_places_with_their_attributes(tmp_path):
    first, second = (line for line in TURNS.splitlines() if "transpose" in line)
    guarded = Guarded(tmp_path, TURNS, level="stablehlo")
    assert not guarded.against(swapped(TURNS, first, second)).failed
