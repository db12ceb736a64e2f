"""Dumps of a plain transformer with any number of layers, for measuring how cost grows."""

import subprocess
import sys
from pathlib import Path

TOKENS, WIDTH, HIDDEN = 128, 256, 1024
INT, NONE, BOOL, LIST = "!torch.int", "!torch.none", "!torch.bool", "!torch.list<int>"
CONSTANTS = f"""
%none = torch.constant.none
%false = torch.constant.bool false
%zero = torch.constant.float 0.0
%eps = torch.constant.float 1.0e-05
%tanh = torch.constant.str "tanh"
%one = torch.constant.int 1
%width = torch.constant.int {WIDTH}
%axes = torch.prim.ListConstruct %width : ({INT}) -> {LIST}"""
SCALARS = {"%none": NONE, "%false": BOOL, "%zero": "!torch.float", "%eps": "!torch.float"}
SCALARS |= {"%tanh": "!torch.str", "%one": INT, "%axes": LIST}


def tensor(*shape):
    return f"!torch.vtensor<[{','.join(map(str, shape))}],f32>"


class Exporter:
    """Writes Torch-MLIR as iree-turbine does."""

    def __init__(self):
        self.globals, self.lines = [], []
        self.types = SCALARS | {"%x": tensor(1, TOKENS, WIDTH)}

    def op(self, name, *operands, result=None):
        value = f"%v{len(self.lines)}"
        self.types[value] = result or self.types[operands[0]]
        signature = f"{', '.join(self.types[o] for o in operands)} -> {self.types[value]}"
        self.lines.append(f"{value} = torch.aten.{name} {', '.join(operands)} : {signature}")
        return value

    def weight(self, name, *shape):
        builtin, value = f"tensor<{'x'.join(map(str, shape))}xf32>", f"%w{len(self.globals)}"
        parameter = f'#flow.parameter.named<"model"::"{name}">'
        self.globals.append(f"util.global private @{name} = {parameter} : {builtin}")
        self.types[value] = tensor(*shape)
        self.lines += [
            f"{value}b = util.global.load @{name} : {builtin}",
            f"{value} = torch_c.from_builtin_tensor {value}b : {builtin} -> {tensor(*shape)}",
        ]
        return value

    def linear(self, name, x, inputs=WIDTH, outputs=WIDTH):
        weights = (
            self.weight(f"{name}.weight", outputs, inputs),
            self.weight(f"{name}.bias", outputs),
        )
        return self.op("linear", x, *weights, result=tensor(1, TOKENS, outputs))

    def norm(self, name, x):
        weights = self.weight(f"{name}.weight", WIDTH), self.weight(f"{name}.bias", WIDTH)
        return self.op("layer_norm", x, "%axes", *weights, "%eps", "%false")

    def layer(self, name, x):
        normed = self.norm(f"{name}.norm1", x)
        heads = [self.linear(f"{name}.attention.{part}", normed) for part in "qkv"]
        options = ("%none", "%zero", "%false", "%none", "%false")
        mixed = self.op("scaled_dot_product_attention", *heads, *options)
        x = self.op("add.Tensor", x, self.linear(f"{name}.attention.out", mixed), "%one")
        wide = self.linear(f"{name}.mlp.up", self.norm(f"{name}.norm2", x), outputs=HIDDEN)
        narrow = self.linear(f"{name}.mlp.down", self.op("gelu", wide, "%tanh"), inputs=HIDDEN)
        return self.op("add.Tensor", x, narrow, "%one")


def make_dumps(folder: Path, layers: int) -> Path:
    exporter, x = Exporter(), "%x"
    for index in range(layers):
        x = exporter.layer(f"layers.{index}", x)
    data = exporter.types[x]
    function = [f"func.func @main(%x: {data}) -> {data} {{{CONSTANTS}", *exporter.lines]
    folder.mkdir()
    source = folder / "model.torch.mlir"
    source.write_text(
        "\n".join(
            ["module @module {", *exporter.globals, *function, f"return {x} : {data}", "}", "}"]
        )
    )
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=generic",
        "--compile-to=global-optimization",
        f"--dump-compilation-phases-to={folder}",
    ]
    compiler = Path(sys.executable).with_name("iree-compile")
    subprocess.run([compiler, source, *flags], stdout=subprocess.DEVNULL, check=True)
    for phase in ("abi", "preprocessing"):
        next(folder.glob(f"*.{phase}.mlir")).unlink()
    return folder
