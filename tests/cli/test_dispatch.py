import csv
import json

import pytest

from pytest_npucov.cli import main
from pytest_npucov.tuning import verify

SMALL = "matmul --m 100 --n 80 --k 70"
MODEL = """
func.func @main(%x: tensor<8x16xbf16>, %w: tensor<16x16xbf16>, %i: tensor<1x3x9x11xf32>, %f: tensor<4x3x3x3xf32>) -> (tensor<8x16xbf16>, tensor<1x4x4x5xf32>) {
  %e = tensor.empty() : tensor<8x16xbf16>
  %0 = linalg.matmul ins(%x, %w : tensor<8x16xbf16>, tensor<16x16xbf16>) outs(%e : tensor<8x16xbf16>) -> tensor<8x16xbf16>
  %1 = linalg.matmul ins(%0, %w : tensor<8x16xbf16>, tensor<16x16xbf16>) outs(%e : tensor<8x16xbf16>) -> tensor<8x16xbf16>
  %o = tensor.empty() : tensor<1x4x4x5xf32>
  %2 = linalg.conv_2d_nchw_fchw {strides = dense<2> : vector<2xi64>} ins(%i, %f : tensor<1x3x9x11xf32>, tensor<4x3x3x3xf32>) outs(%o : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %1, %2 : tensor<8x16xbf16>, tensor<1x4x4x5xf32>
}
"""


@pytest.fixture
def dispatch(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words, status=0):
        try:
            got = main(["dispatch", *words.split()])
        except SystemExit as stop:
            got = stop.code
        printed = capsys.readouterr()
        assert got == status, printed.err
        return json.loads(printed.out) if "json" in words else printed.out + printed.err

    return run


@pytest.mark.parametrize(
    ("dataflow", "cycles"),
    [
        ("ws", 5 * 10 * (32 + 8 + 100 - 2)),
        ("is", 5 * 13 * (32 + 8 + 80 - 2)),
        ("os", 7 * 10 * (16 + 8 + 70 - 2)),
    ],
)
def test_array_and_dataflow_override_the_target(dispatch, dataflow, cycles):
    report = dispatch(f"{SMALL} --array 16x8 --dataflow {dataflow} --tile 100x80x70 --format json")
    assert report["dispatches"][0]["compute_cycles"] == cycles


def test_a_tile_that_does_not_fit_is_marked_and_costed(dispatch):
    words = "matmul --m 4096 --n 4096 --k 4096 --tile 4096x4096x4096"
    first = dispatch(f"{words} --format json")["dispatches"][0]
    assert (first["fits"], first["compute_cycles"]) == (False, 64 * 64 * (128 + 64 + 4096 - 2))
    assert "too big" in dispatch(words)


def test_a_range_includes_its_end_and_each_operation_is_ranked(dispatch):
    rows = list(
        csv.DictReader(dispatch("matmul --m 64:320:128 --n 256 --k 128 --format csv").splitlines())
    )
    assert list(dict.fromkeys(row["m"] for row in rows)) == ["64", "192", "320"]
    cycles = [int(row["cycles"]) for row in rows if row["m"] == "320"]
    assert cycles == sorted(cycles)
    assert cycles[0] < cycles[-1]


def test_a_filter_keeps_the_names_that_match(dispatch):
    report = dispatch(f"{SMALL} --filter tile64x.*stages2 --format json")
    assert {(d["tile_m"], d["stages"]) for d in report["dispatches"]} == {(64, 2)}


def test_a_convolution_is_its_im2col_product(dispatch):
    words = "conv --batch 2 --height 9 --width 12 --channels 3 --filters 8 --stride 2 --fuse relu"
    (best,) = dispatch(f"{words} --top 1 --verify --format json")["dispatches"]
    assert (best["m"], best["n"], best["k"]) == (2 * 4 * 5, 8, 27)
    assert (best["fused"], best["verified"]) == (True, True)


def test_a_wrong_schedule_fails_the_command(dispatch, monkeypatch):
    program = verify.program
    monkeypatch.setattr(verify, "program", lambda d: list(program(d))[:-1])
    assert "WRONG" in dispatch(f"{SMALL} --top 1 --verify", status=1)


def test_emit_writes_a_file_for_each_operation_and_iree_runs_it(dispatch, tmp_path):
    pytest.importorskip("iree.compiler")
    report = dispatch(
        "batch_matmul --batch 2 --m 4,8 --n 4 --k 4 --dtype i8 --emit out --run --format json"
    )
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["batch_matmul_2x4x4x4_i8.mlir", "batch_matmul_2x8x4x4_i8.mlir"]
    assert [operation["cpu_run"]["passed"] for operation in report["operations"]] == [True, True]


def test_an_operation_that_the_target_refuses_says_so(dispatch):
    assert "although matmul needs f8E4M3FN inputs, not f32" in dispatch(
        f"{SMALL} --target ee194 --dtype f32"
    )


def test_a_model_gives_its_distinct_shapes(dispatch, tmp_path):
    (tmp_path / "m.mlir").write_text(MODEL)
    assert [
        (o["name"], o["count"]) for o in dispatch("--model m.mlir --format json")["operations"]
    ] == [
        ("matmul_8x16x16_bf16", 2),
        ("conv_1x9x11x3_filter3x3x4_stride2x2_f32", 1),
    ]
    assert "has no batch_matmul" in dispatch("batch_matmul --model m.mlir", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs an operation"),
        ("matmul --m 8", "Give --n, --k"),
        ("matmul --m 0 --n 8 --k 8", "'0' is not a whole number"),
        ("matmul --m 9:1:1 --n 8 --k 8", "is not a range"),
        ("matmul --m 1:99:1 --n 1:99:1 --k 8", "9,801 combinations"),
        (f"{SMALL} --filters 3", "--filters: does not apply to matmul"),
        (f"{SMALL} --tile 8x8", "not three sizes"),
        (f"{SMALL} --tile 8x8x64 --split-k 3", "only 2 tiles"),
        (f"{SMALL} --filter (", "no regular expression"),
        (f"{SMALL} --filter nothing", "matches no dispatch"),
        (f"{SMALL} --dtype int8", "Did you mean 'i8'"),
        (f"{SMALL} --power-state turbo", "no power state 'turbo'"),
        ("conv --height 2 --width 9 --channels 1 --filters 1", "3x3 window over a 2x9 input"),
    ],
)
def test_bad_usage_is_explained(dispatch, words, message):
    assert message in dispatch(words, status=2)


def test_a_dynamic_model_is_swept_at_the_shapes_that_are_given(dispatch, tmp_path):
    x, w = "!torch.vtensor<[?,16],f32>", "!torch.vtensor<[16,16],f32>"
    (tmp_path / "m.mlir").write_text(
        f"func.func @main(%x: {x}, %w: {w}) -> {x} {{\n"
        f"  %0 = torch.aten.mm %x, %w : {x}, {w} -> {x}\n  return %0 : {x}\n}}"
    )
    shapes = "--input-shape 5x16 --input-shape 16x16"
    (operation,) = dispatch(f"--model m.mlir {shapes} --format json")["operations"]
    assert operation["name"] == "matmul_5x16x16_f32"
    assert "only with --model" in dispatch(f"{SMALL} {shapes}", status=2)
