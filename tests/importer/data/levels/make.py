"""Compile short programs with seeded sizes, and keep five levels of the build.

    python tests/importer/data/levels/make.py

Needs iree-turbine and iree-base-compiler. Data tiling is on, and each binding is one tensor.
"""

import lzma
import random
import subprocess
import tempfile
from pathlib import Path

import torch
from iree.turbine import aot
from torch.nn import functional

SEED = 20
LEVELS = ("torch", "input", "global-optimization", "flow", "stream")
FLAGS = """--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu
    --iree-llvmcpu-target-cpu=znver4 --iree-opt-data-tiling --iree-dispatch-creation-data-tiling
    --iree-scheduling-optimize-bindings=false --compile-to=stream --dump-compilation-phases-to=.
    -o module.out""".split()


def programs():
    n, m, k = random.Random(SEED).sample(range(17, 48), 3)
    data, image, table = torch.ones, torch.ones(1, 4, n, n), torch.ones(1000, m)
    rows, picks = torch.zeros(5, dtype=torch.int64), torch.zeros(5, m, dtype=torch.int64)
    return {
        "product": (lambda a, b: (a @ b).relu(), data(n, k), data(k, m)),
        "products": (lambda a, b, c: a @ b @ c, data(3, n, k), data(3, k, m), data(3, m, 5)),
        "convolution": (lambda x, w: functional.conv2d(x, w, None, 2), image, data(6, 4, 3, 3)),
        "max_pool": (lambda x: functional.max_pool2d(x, 5, 1, 2), image),
        "average_pool": (lambda x: functional.avg_pool2d(x, 3, 1), image),
        "norm": (lambda x, w: functional.layer_norm(x, [m], w, w + 1), data(n, m), data(m)),
        "cumsum": (lambda x: x.cumsum(1), data(n, m)),
        "scaled_sum": (lambda a, b: a.add(b, alpha=3), data(n, m), data(n, m)),
        "glu": (functional.glu, data(n, 2 * m)),
        "mask": (lambda x, y: torch.where(y, x, 0.0) > 1, data(n, m), data(n, m) > 0),
        "transpose": (lambda x: x.permute(2, 0, 1), data(n, m, k)),
        "attention": (
            lambda q, kv: functional.scaled_dot_product_attention(q, kv, kv + 1),
            *(data(1, 2, n, 16), data(1, 2, m, 16)),
        ),
        "embedding": (lambda t, i: functional.embedding(i, t), table, rows),
        "gather": (lambda t, i: t.gather(0, i), table, picks),
        "update": (lambda t, i, u: t.index_put([i], u), table, rows, data(5, m)),
        "accumulate": (lambda t, i, u: t.index_put([i], u, True), table, rows, data(5, m)),
    }


def main():
    builder = aot.FxProgramsBuilder(torch.nn.Module())
    for name, (function, *arguments) in programs().items():
        export = builder.export_program(name=name, args=tuple(arguments))
        export(lambda _, *tensors, function=function: function(*tensors))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.0.torch.mlir").write_text(str(aot.export(builder).mlir_module))
        subprocess.run(["iree-compile", "module.0.torch.mlir", *FLAGS], cwd=folder, check=True)
        for level in LEVELS:
            (dump,) = Path(folder).glob(f"*.{level}.mlir")
            Path(__file__).with_name(f"{level}.mlir.xz").write_bytes(
                lzma.compress(dump.read_bytes())
            )


if __name__ == "__main__":
    main()
