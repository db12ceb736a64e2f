"""The work of an ATen call. PyTorch records inputs only, so results are worked out."""

import math
import re
from collections.abc import Hashable, Mapping

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer.toolkit.facts import Facts, broadcast
from pytest_npucov.traces import shapes
from pytest_npucov.traces.op_kinds import UNKNOWN, is_gemm, moves_no_data
from pytest_npucov.traces.shapes import DTYPES, shape_from, sizes

SHAPES_KEY = "Input Dims"
TYPES_KEY = "Input type"
VALUES_KEY = "Concrete Inputs"
KINDS_WITH_VALUES = ("conv", "transposed_conv", "pool", "interpolate")
"""The kinds whose work depends on arguments that are not tensors, such as a stride."""

_LIKE_LINEAR = ("mkldnn_linear", "mkldnn::_linear_pointwise")
_SHAPE_KEEPING = ("layer_norm", "rms_norm", "batch_norm", "group_norm", "scatter", "insert", "pad")


def work_of(name: str, kind: str, args: Mapping[str, object]) -> Work | None:
    dims, types, values = (args.get(key) for key in (SHAPES_KEY, TYPES_KEY, VALUES_KEY))
    if not isinstance(dims, list) or not isinstance(types, list):
        return None
    if kind in (UNKNOWN, "gather") or moves_no_data(name):
        return None
    texts = dict(enumerate(values)) if isinstance(values, list) else {}
    operands, listed = [], []
    for at, (dim, spelling) in enumerate(zip(dims, map(str, types), strict=False)):
        shape, dtype = shape_from(dim), DTYPES.get(spelling.lower())
        tensor = Tensor(shape, dtype) if shape is not None and dtype else None
        operands.append(Facts(tensor, _constant(str(texts.get(at)))))
        if spelling == "TensorList" and isinstance(dim, list):
            # The trace does not give the element type of a list.
            listed += [Tensor(shape, "f32") for shape in map(shape_from, dim) if shape]
    inputs = [tensor for tensor, _ in operands if tensor] + listed
    if not inputs:
        return None
    if is_gemm(kind) or kind in (*KINDS_WITH_VALUES, "embedding"):
        op = name.removeprefix("aten::")
        op = "linear" if op in _LIKE_LINEAR else op
        return shapes.by_rule(op, operands, Tensor(None, inputs[0].dtype))
    result = inputs[0]
    if kind == "concat":
        result = result._replace(shape=(sum(math.prod(sizes(tensor)) for tensor in listed),))
    elif kind not in _SHAPE_KEEPING:
        common = () if kind == "reduction" else broadcast([t.shape for t, _ in operands if t])
        result = result._replace(shape=common or ())
    is_only_written = kind in ("copy", "fill") and name.endswith("_")
    return shapes.plain(kind, inputs[is_only_written:], [result])


def _constant(text: str) -> Hashable:
    """Return the value of an argument that was recorded as `True`, `2` or `[1, 1]`."""
    numbers = tuple(map(int, re.findall(r"-?\d{1,9}", text[:200])))
    if "." in text:
        return None
    if text.startswith("["):
        return numbers
    return numbers[0] if numbers else {"True": True, "False": False}.get(text)
