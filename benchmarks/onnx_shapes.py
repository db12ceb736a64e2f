"""Check the result types that the ONNX rules work out against ONNX's own test cases.

    python benchmarks/onnx_shapes.py

Needs onnx. Each of its cases of one op has inputs and expected results. The op is written with no
result types, once as torch-mlir imports it and once as onnx-mlir does, and the rule must find the
expected shape and dtype, or leave the op uncosted. Exits with 1 if a type is wrong.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases

from pytest_npucov.importer.vocabulary import is_known_op

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.fixtures.onnx_ops import DTYPES, IMPORTERS, analysed, tensor_like


def verdict(node, inputs, expected, importer) -> str:
    kernels, results = analysed(node, inputs, expected, importer)
    if reason := next((kernel.uncosted for kernel in kernels if kernel.uncosted), None):
        return f"uncosted: {reason}"
    # The first result is always worked out; another is only wrong if it is stated wrongly.
    pairs = zip(results, map(tensor_like, expected), strict=True)
    for at, (found, wanted) in enumerate(pairs):
        if found != wanted and (not at or (found and found.elements is not None)):
            return f"wrong: result {at} is {found}, not {wanted}"
    return "right"


def main() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    tally: Counter[tuple[str, str]] = Counter()
    for case in cases:
        nodes = case.model.graph.node
        inputs, expected = case.data_sets[0]
        arrays = all(isinstance(x, np.ndarray | np.generic) for x in (*inputs, *expected))
        if len(nodes) != 1 or not arrays or not is_known_op(f"onnx.{nodes[0].op_type}"):
            continue
        is_plain = all(str(x.dtype) in DTYPES for x in (*inputs, *expected))
        if not is_plain or not inputs or any(a.HasField("g") for a in nodes[0].attribute):
            continue
        named = dict(zip([value.name for value in case.model.graph.input], inputs, strict=True))
        for importer in IMPORTERS:
            found = verdict(nodes[0], named, expected, importer)
            tally[importer, found.partition(":")[0]] += 1
            if found != "right":
                print(f"{case.name} ({importer}): {found}")
    for (importer, outcome), count in sorted(tally.items()):
        print(f"{importer}: {count} {outcome}")
    return any(outcome == "wrong" for _, outcome in tally)


if __name__ == "__main__":
    sys.exit(main())
