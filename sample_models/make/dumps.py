"""Exports a model, compiles it to stream, and writes the sample's folder."""

import gzip
import json
import lzma
import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from flops import count_eager, count_graph
from iree.compiler import ir
from iree.turbine import aot

LEVELS = {
    "torch": "model.torch.mlir",
    "input": "module.1.input.mlir",
    "global-opt": "module.4.global-optimization.mlir",
    "stream": "module.7.stream.mlir",
}
FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--compile-to=stream",
    "--dump-compilation-phases-to=.",
]
TOOLS = ("torch", "iree-turbine", "iree-base-compiler")
COMPRESS = {".gz": partial(gzip.compress, mtime=0), ".xz": lzma.compress}
NOT_COUNTED = ("builtin.module", "yield", ".return", ".end")
SCALAR_BODIES = ("linalg.", "iree_linalg_ext.", "tm_tensor.", "tensor.pad", "tensor.generate")


@torch.no_grad()
def write_sample(name, model, inputs, packages=(), suffix=".gz", decompositions=None):
    """Write a sample that has one entry point and fixed shapes."""
    model.eval().requires_grad_(False)
    aot.externalize_module_parameters(model)
    program = torch.export.export(model, inputs, strict=False)
    program = program.run_decompositions(aot.current_aot_decompositions() | (decompositions or {}))
    texts = compile_levels(program)
    eager, live = count_eager(model, inputs), count_graph(program.graph)
    truth = {
        "producer": {tool: version(tool) for tool in (*packages, *TOOLS)},
        "levels": {
            level: {
                "file": LEVELS[level] + suffix,
                # The compiler drops the layers that no output depends on.
                "gemm_flops": (eager if level == "torch" else live).total,
                "op_counts": count_ops(text),
            }
            for level, text in texts.items()
        },
        **count_decisions(texts["stream"]),
        "gemm_flops_by_module": dict(live.by_module),
        "dead_gemm_flops_by_module": dict(eager.by_module - live.by_module),
        "gemm_by_kind": live.kinds(),
    }
    write_folder(name, model, texts, truth, suffix)


@torch.no_grad()
def write_entries(name, model, inputs, dynamic_shapes, lengths):
    """Write a sample with a prefill and a decode step. `inputs` gives their arguments by length."""
    model.eval().requires_grad_(False)
    truth = {
        "producer": {tool: version(tool) for tool in TOOLS},
        "parameter_bytes": dict(
            sum((Counter({str(p.dtype): p.nbytes}) for p in model.parameters()), Counter())
        ),
        "lengths": {
            length: {
                "gemm_flops": {
                    entry: count_eager(model, given).total
                    for entry, given in inputs(length).items()
                },
                "kv_cache_bytes": sum(each.nbytes for each in inputs(length)["decode"][1]),
            }
            for length in lengths
        },
    }
    aot.externalize_module_parameters(model)
    programs = aot.FxProgramsBuilder(model)
    for entry, given in inputs(lengths[0]).items():
        shapes = dynamic_shapes[entry]
        programs.export_program(
            type(model).forward, args=given, dynamic_shapes=shapes, name=entry, strict=False
        )
    texts = compile_levels(programs, import_symbolic_shape_expressions=True)
    write_folder(name, model, texts, truth, ".xz")


def write_folder(name, model, texts, truth, suffix):
    """Write into the folder that the command line names, or else into the sample's own."""
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / name
    folder.mkdir(parents=True, exist_ok=True)
    for level, text in texts.items():
        (folder / (LEVELS[level] + suffix)).write_bytes(COMPRESS[suffix](text))
    (folder / "modules.txt").write_text(f"{model}\n")
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


def compile_levels(program, **options):
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, LEVELS["torch"])
        aot.export(program, **options).save_mlir(source)
        compiler = Path(sys.executable).with_name("iree-compile")
        subprocess.run([compiler, source.name, *FLAGS, "-o", os.devnull], cwd=scratch, check=True)
        return {level: Path(scratch, file).read_bytes() for level, file in LEVELS.items()}


def count_decisions(text):
    """Return the dispatches and transient bytes of one call, as MLIR's own parser sees them."""
    found = {"dispatches": 0, "transient_bytes": 0}

    def visit(op):
        if op.name == "stream.cmd.dispatch":
            found["dispatches"] += 1
        elif op.name == "stream.resource.alloca" and "transient" in str(op.results[0].type):
            found["transient_bytes"] += op.operands[0].owner.attributes["value"].value
        return ir.WalkResult.SKIP if op.name == "util.initializer" else ir.WalkResult.ADVANCE

    module = ir.Module.parse(text, ir.Context())
    module.operation.walk(visit, walk_order=ir.WalkOrder.PRE_ORDER)
    return found


def count_ops(text):
    """The graph-level ops, as MLIR's own parser sees them."""
    counts = Counter()

    def visit(op):
        if not op.name.endswith(NOT_COUNTED):
            counts[op.name] += 1
        return ir.WalkResult.SKIP if op.name.startswith(SCALAR_BODIES) else ir.WalkResult.ADVANCE

    module = ir.Module.parse(text, ir.Context())
    module.operation.walk(visit, walk_order=ir.WalkOrder.PRE_ORDER)
    return dict(sorted(counts.items()))
