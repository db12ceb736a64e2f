"""Count the share of each front end's ops that have a rule, and list those that have none.

    python benchmarks/op_coverage.py

Needs onnx, onnxruntime and iree-base-compiler, whose own lists of ops it reads. An op counts if it
has a rule or a handler, or if it only ends a block.
"""

import mmap
import re
from importlib.metadata import version
from pathlib import Path

import onnx
from iree.compiler import _mlir_libs, ir
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from pytest_npucov.importer.vocabulary import is_known_op
from pytest_npucov.mlir.census import is_terminator


def onnx_ops(schemas, domain: str) -> set[str]:
    return {f"onnx.{schema.name}" for schema in schemas if schema.domain == domain}


def iree_ops(dialect: str) -> set[str]:
    """The bindings cannot list a dialect, so names in IREE's library are checked against it."""
    library = max(Path(_mlir_libs.__path__[0]).iterdir(), key=lambda path: path.stat().st_size)
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = {name.decode() for name in re.findall(dialect.encode() + rb"\.\w+", data)}
    context = ir.Context()
    context.load_all_available_dialects()
    return set(filter(context.is_registered_operation, names))


def main() -> None:
    front_ends = {
        "ONNX": ("onnx", onnx_ops(onnx.defs.get_all_schemas(), "")),
        "com.microsoft": ("onnxruntime", onnx_ops(get_all_operator_schema(), "com.microsoft")),
        "TOSA": ("iree-base-compiler", iree_ops("tosa")),
        "StableHLO": ("iree-base-compiler", iree_ops("stablehlo")),
    }
    for title, (package, ops) in front_ends.items():
        missing = sorted(op for op in ops if not (is_known_op(op) or is_terminator(op)))
        ruled = len(ops) - len(missing)
        share = f"{ruled} of {len(ops)}, {100 * ruled // len(ops)}%"
        print(f"{title} ({package} {version(package)}): {share}")
        print("  no rule:", " ".join(op.partition(".")[2] for op in missing))


if __name__ == "__main__":
    main()
