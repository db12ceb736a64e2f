"""A small int8 keyword spotter in TOSA, compiled by Synaptics Torq.

    python torq_kws.py [FOLDER] [FLAG...]

`torq-compile` must be on the PATH. Flags are passed on to it.
"""

import json
import math
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLE = Path(__file__).parent.parent / "torq_kws"
KEPT = ("input", "stream", "executable-targets")
FLAGS = (
    "--mlir-disable-threading",
    "--dump-compilation-phases-to=.",
    "--torq-target-host-triple=native",
    "--torq-enable-profiling",
    "--torq-dump-profiling=timeline.csv",
)


def tensor(shape, dtype):
    return f"tensor<{'x'.join(map(str, shape))}x{dtype}>"


def array(*numbers):
    return f"array<i64: {', '.join(map(str, numbers))}>"


class Writer:
    """Writes ops whose locations name their layers. A value is its name, shape and dtype."""

    def __init__(self):
        self.lines, self.gemm_flops, self.random = [], {}, random.Random(0)

    def add(self, layer, text, shape, dtype):
        name = f"%{len(self.lines)}"
        self.lines.append(f'  {name} = {text} {tensor(shape, dtype)} loc("{layer}")')
        return name, shape, dtype

    def constant(self, layer, shape, dtype, value=None):
        if value is None:
            count = math.prod(shape) * int(dtype[1:]) // 8
            row = bytes(self.random.randrange(1, 9) for _ in range(13))
            value = f'"0x{(row * count)[:count].hex()}"'
        return self.add(layer, f"arith.constant dense<{value}> :", shape, dtype)

    def op(self, layer, name, operands, attributes, shape, dtype):
        names = ", ".join(operand[0] for operand in operands)
        types = ", ".join(tensor(*operand[1:]) for operand in operands)
        return self.add(layer, f"tosa.{name} {names} {{{attributes}}} : ({types}) ->", shape, dtype)

    def convolution(self, layer, x, filters, window, stride=1, has_relu=True):
        """Without `filters` it is depthwise."""
        _, height, width, channels = x[1]
        shape = 1, height // stride, width // stride, filters or channels
        kernel = (filters, window, window, channels) if filters else (window, window, channels, 1)
        self.gemm_flops[f"{layer}.conv"] = 2 * shape[1] * shape[2] * math.prod(kernel)
        zero = self.constant(f"{layer}.conv", [1], "i8", 0)
        weights = self.constant(f"{layer}.conv", kernel, "i8")
        bias = self.constant(f"{layer}.conv", shape[-1:], "i32", 7)
        before = max(window - stride, 0) // 2
        pads = array(*[before, max(window - stride, 0) - before] * 2)
        attributes = f"acc_type = i32, dilation = {array(1, 1)}, pad = {pads}, "
        attributes += f"stride = {array(stride, stride)}"
        name = "conv2d" if filters else "depthwise_conv2d"
        sums = self.op(
            f"{layer}.conv", name, [x, weights, bias, zero, zero], attributes, shape, "i32"
        )
        y = self.rescale(f"{layer}.rescale", sums, zero)
        if not has_relu:
            return y
        limits = "max_val = 127 : i8, min_val = 0 : i8"
        return self.op(f"{layer}.relu", "clamp", [y], limits, shape, "i8")

    def rescale(self, layer, sums, zero):
        channels = sums[1][-1:]
        scales = (
            self.constant(layer, channels, "i32", 1 << 30),
            self.constant(layer, channels, "i8", 38),
        )
        attributes = "input_unsigned = false, output_unsigned = false, per_channel = true, "
        attributes += "rounding_mode = DOUBLE_ROUND, scale32 = true"
        operands = [sums, *scales, self.constant(layer, [1], "i32", 0), zero]
        return self.op(layer, "rescale", operands, attributes, sums[1], "i8")


def network():
    """Return the text, and each convolution's FLOPs."""
    writer, features = Writer(), ("%features", (1, 48, 40, 4), "i8")
    x = writer.convolution("stem", features, 24, 3, stride=2)
    x = writer.convolution("block.depthwise", x, None, 3)
    x = writer.convolution("block.pointwise", x, 48, 1)
    name, *result = writer.convolution("classifier", x, 12, 1, has_relu=False)
    head = f"func.func @main(%features: {tensor(*features[1:])}) -> {tensor(*result)} {{"
    lines = [head, *writer.lines, f"  return {name} : {tensor(*result)}", "}", ""]
    return "\n".join(lines), writer.gemm_flops


def main(folder=SAMPLE, *flags):
    text, gemm_flops = network()
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # The source's path is written into every location, so the compiler runs beside it.
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kws.mlir").write_text(text)
        command = ["torq-compile", "kws.mlir", "-o", "kws.vmfb", "--mlir-print-debuginfo"]
        subprocess.run([*command, *FLAGS, *flags], cwd=scratch, check=True)
        for pattern in (*(f"kws.*.{level}.mlir" for level in KEPT), "timeline.csv"):
            for file in Path(scratch).glob(pattern):
                shutil.copy(file, folder)
    truth = {"gemm_flops_by_module": gemm_flops}
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
