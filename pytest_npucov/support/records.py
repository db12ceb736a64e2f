"""Checks JSON that was read from a file against the TypedDict that describes it."""

import json
import math
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pytest_npucov.support.errors import NpucovError


def parse_json(text: str, file: str, remedy: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        lines = text.split("\n")
        conflict = next((n for n, line in enumerate(lines, 1) if line.startswith("<<<<<<<")), None)
        if conflict:
            raise NpucovError(f"{file}:{conflict}", "has a merge conflict", remedy) from None
        cause = f"is not valid JSON: {error.msg}" if text.strip() else "is empty"
        raise NpucovError(f"{file}:{error.lineno}:{error.colno}", cause, remedy) from None
    except (RecursionError, ValueError):
        raise NpucovError(file, "is not JSON that npucov wrote", remedy) from None


def misfit(value: object, kind: Any) -> str | None:
    """Where `value` is not of this type, as `.levels.torch is missing`. Extra keys are fine."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        misfits = [misfit(value, option) for option in arguments]
        return misfits[0] if all(misfits) else None
    if origin is Literal:
        return None if value in arguments else " has a value that is not known"
    if is_typeddict(kind) and isinstance(value, dict):
        if missing := kind.__required_keys__ - value.keys():
            return f".{min(missing)} is missing"
        members = ((key, value[key], type_) for key, type_ in _fields(kind) if key in value)
    elif origin is dict and isinstance(value, dict):
        members = ((key, item, arguments[1]) for key, item in value.items())
    elif origin is list and isinstance(value, list):
        members = ((str(at), item, arguments[0]) for at, item in enumerate(value))
    else:
        plain = {float: (int, float), None: (NoneType,)}.get(kind, (kind,))
        if isinstance(value, float) and not math.isfinite(value):
            return " is not a finite number"
        return None if kind is Any or type(value) in plain else " is of the wrong type"
    for key, item, type_ in members:
        if (type(item) is not type_ or type_ is float) and (found := misfit(item, type_)):
            return f".{key}{found}"
    return None


@cache
def _fields(kind: type) -> list[tuple[str, Any]]:
    return list(get_type_hints(kind).items())
