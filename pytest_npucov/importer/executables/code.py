"""A small summary of an export's code, which tells a real change from another spelling."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from pytest_npucov.graph.exports import LANES, OPS
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.mlir.census import is_terminator
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Node, Shaped, items_of

_MACHINES = ("llvm", "spirv", "vm")
"""The dialects in which a CPU's, a GPU's or the interpreter's code ends."""
_GENERAL = frozenset(
    "affine arith bufferization builtin cf complex flow func hal index iree_codegen iree_encoding "
    "iree_linalg_ext iree_tensor_ext linalg math memref scf stream tensor ub util vector".split()
)
"""The dialects of no particular machine. An op of any other is an accelerator's."""
_NO_CODE = re.compile(
    r"llvm\.(mlir\..*|intr\.dbg\..*|intr\.assume|func|alloca|getelementptr|(cond_)?br|\w+value)"
    r"|spirv\.(Constant|func)|vm\.(const\..*|func)|iree_codegen\.\w+_buffer"
)
"""Constants, hints, jumps, bindings, addresses and the packing of values become no arithmetic."""
_FLOAT = re.compile(r"b?f\d+\w*")
_FLOAT_PRODUCTS = frozenset(
    "llvm.intr.fmuladd llvm.intr.fma llvm.fmul spirv.FMul spirv.GL.Fma spirv.CL.fma".split()
)
_INTEGER_PRODUCTS = ("llvm.mul", "spirv.IMul")
_CALLS = ("llvm.call", "vm.call", "func.call", "spirv.FunctionCall")
_HASH_DIGITS = 6


def is_machine_op(name: str) -> bool:
    return _dialect(name) in _MACHINES


def summary_of(code: Sequence[Op]) -> dict[str, str]:
    """Return its dialects, its calls, its vectors' width, and the count of each accelerator's op.

    The ops that work on data are in one hash of their counts. Those on whole numbers are not,
    because they work out addresses, which move whenever the order of independent dispatches does.
    """
    forms = Counter([op.form for op in code])
    counts: Counter[str] = Counter()
    for form, count in forms.items():
        if _is_code(form.name) and (_is_accelerators(form.name) or _has_data(form.items)):
            counts[form.name] += count
    names = {form.name for form in forms if _is_code(form.name)}
    found = {OPS: f"{counts.total()} {short_hash(sorted(counts.items()))}"}
    if dialects := set(map(_dialect, names)) - _GENERAL:
        found["code.dialects"] = ", ".join(sorted(dialects))
    for name in sorted(names):
        if _is_accelerators(name):
            found[f"code.{name}"] = str(counts[name])
    if not names.isdisjoint(_CALLS):
        callees = {name for op in code if op.form.name in _CALLS for name in op.symbols}
        found["code.calls"] = ", ".join(sorted(callees))
    if lanes := _mean_lanes(forms):
        found[LANES] = f"{lanes:.1f}".removesuffix(".0")
    return found


def short_hash(items: Sequence[object]) -> str:
    return f"#{hashlib.sha256(repr(items).encode()).hexdigest()[:_HASH_DIGITS]}"


def _dialect(name: str) -> str:
    return name.partition(".")[0]


def _is_accelerators(name: str) -> bool:
    return _dialect(name) not in _GENERAL and not is_machine_op(name)


def _has_data(items: Sequence[Node]) -> bool:
    """Return whether a float, a vector or a tensor is among these types, or in a list of them."""
    for item in items:
        if isinstance(item, Shaped) or (isinstance(item, str) and _FLOAT.fullmatch(item)):
            return True
        if _has_data(items_of(item, "(") or ()):
            return True
    return False


@cache
def _is_code(name: str) -> bool:
    return not (is_bookkeeping(name) or is_terminator(name) or _NO_CODE.fullmatch(name))


def _mean_lanes(forms: Counter[Form]) -> float | None:
    """Return how many elements a multiplication takes at once, on average."""
    products = lanes = 0
    for form, count in forms.items():
        is_float = form.name in _FLOAT_PRODUCTS
        if is_float or form.name in _INTEGER_PRODUCTS:
            own = _lanes(form.items[-1]) if form.items else 1
            if is_float or own > 1:  # a product of two integers is an address
                products += count
                lanes += count * own
    return lanes / products if products else None


def _lanes(type_: Node) -> int:
    if isinstance(type_, Group) and type_.items:
        return _lanes(type_.items[-1])
    return (type_.shape[-1] or 1) if isinstance(type_, Shaped) and type_.shape else 1
