"""The dtypes and scalar steps that a target may name."""

import re

from pytest_npucov.graph.work import MOVING_STEPS, REDUCING_STEPS, TRANSCENDENTAL_STEPS
from pytest_npucov.support.errors import suggest
from pytest_npucov.support.tables import Table

_ARITHMETIC = ("add", "sub", "mul", "div", "rem", "neg", "abs", "max", "min", "sign", "simple")
_ROUNDING_AND_LOGIC = ("round", "floor", "ceil", "cmp", "select", "logic", "shift")
STEPS = tuple(
    sorted(
        {*_ARITHMETIC, *_ROUNDING_AND_LOGIC, *MOVING_STEPS, *REDUCING_STEPS, *TRANSCENDENTAL_STEPS}
    )
)

DTYPES = (
    *("f64", "f32", "tf32", "f16", "bf16", "complex<f32>", "complex<f64>"),
    *("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ", "f8E4M3", "f8E3M4"),
    *("f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"),
    *("i1", "i4", "i8", "i16", "i32", "i64", "ui4", "ui8", "ui16", "ui32", "ui64", "index"),
)
# Spellings from other tools that are too far from MLIR's for a near match to find.
_HINTS = {
    "fp8": "f8E4M3FN",
    "f8": "f8E4M3FN",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "fp4": "f4E2M1FN",
    "half": "f16",
    "float": "f32",
    "double": "f64",
    "bool": "i1",
    "si8": "i8",
}


def dtype_remedy(name: str) -> str | None:
    """Return None for a dtype as MLIR spells it, and else a sentence that suggests one."""
    if name in DTYPES or re.fullmatch(r"u?i(?:[1-9]|[1-5]\d|6[0-4])|![\w.]+\S*", name):
        return None
    hint = {dtype.lower(): dtype for dtype in DTYPES}.get(name.lower()) or _HINTS.get(name.lower())
    return f"Did you mean {hint!r}?" if hint else suggest(name, DTYPES)


def check_dtype(table: Table, key: str, name: str) -> None:
    """Refuse a dtype that no kernel could have, which would silently match nothing."""
    if remedy := dtype_remedy(name):
        raise table.error(key, f"names the unknown dtype {name!r}", remedy)
