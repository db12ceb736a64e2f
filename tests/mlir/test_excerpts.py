import gzip

import pytest

from pytest_npucov.mlir.excerpts import quotable, read_lines

KEPT = [
    "%1 = linalg.conv {strides = dense<[2, 1]> : vector<2xi64>} ins(%a, %b : tensor<8xf32>)",
    "%alloc = memref.alloc() : memref<4xf32>",
    '%2 = torch.operator "onnx.Pad"(%1) {pads = [0 : si64, 1 : si64], eps = 1.0e-05 : f32}',
]


@pytest.mark.parametrize("line", KEPT)
def test_sizes_and_settings_are_quoted_as_they_are(line):
    assert quotable(line) == line


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ("c dense<[0.25, 0.5]> : tensor<2xf32>", "c dense<...> : tensor<2xf32>"),
        ("c dense<[17, -3]> : tensor<2xi8>", "c dense<...> : tensor<2xi8>"),
        ('c dense<"0x0A0B"> : tensor<2xi8>', "c dense<...> : tensor<2xi8>"),
        ("c dense<[0.25,", "c dense<...>"),
        ("c sparse<[[0]], [0.5]> : tensor<2xf32>", "c sparse<...> : tensor<2xf32>"),
        ("q !quant.uniform<i8:f32:0, {0.25:1,0.5:2}>", "q !quant.uniform<i8:f32:0, {...}>"),
        ("a array<f32: 0.25, 0.5>", "a array<f32: ...>"),
        (f"t {{table = {list(range(40))}}}", "t {table = [...]}"),
        ('o {path = "/home/ada/k.o"}', 'o {path = "..."}'),
        ('o {path = "C:\\\\ada\\\\k.o"}', 'o {path = "..."}'),
        ('f(%a: i8 loc("m.py":1:2)) loc(callsite("x)"("m.py":3:4) at #loc1))', "f(%a: i8)"),
        ("op %a // from /home/ada/m.py loc(", "op %a"),
    ],
)
def test_weights_and_paths_are_left_out(line, quoted):
    assert quotable(line) == quoted


def test_lines_keep_their_numbers_across_chunks_and_weights(tmp_path):
    lines = [f"line {number}" for number in range(1, 60_001)]
    lines[1] = f'dense<"0x{"AB" * 400_000}">'
    (file := tmp_path / "dump.mlir.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))
    found = read_lines(file, {2, 30_000, 60_000, 60_001})
    assert found == {2: 'dense<"0x">', 30_000: "line 30000", 60_000: "line 60000"}
