"""The peer: MLIR's own C++ parser counting the ops of some files, through its Python bindings."""

import sys
from collections import Counter
from pathlib import Path

from iree.compiler import ir

counts = Counter()


def count(op):
    name = op.name
    counts[name] += 1
    has_scalar_body = name.startswith(("linalg.", "iree_linalg_ext.", "tensor.pad"))
    return ir.WalkResult.SKIP if has_scalar_body else ir.WalkResult.ADVANCE


context = ir.Context()
for file in sys.argv[1:]:
    module = ir.Module.parse(Path(file).read_bytes(), context)
    module.operation.walk(count, walk_order=ir.WalkOrder.PRE_ORDER)
print(counts.total())
