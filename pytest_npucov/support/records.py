"""Records as JSON. msgspec writes them, and checks those that are read from a file."""

import json
import math
from typing import Any, TypeVar

import msgspec

from pytest_npucov.support.errors import NpucovError

Record = TypeVar("Record")


def to_json(value: object) -> str:
    """Return records as ASCII JSON, which any terminal and any locale can take.

    A part that is JSON already may be given as `msgspec.Raw`.
    """
    try:
        return msgspec.json.encode(value).decode("ascii")
    except UnicodeError:
        data = msgspec.to_builtins(value, enc_hook=lambda raw: json.loads(bytes(raw)))
        return json.dumps(data, separators=(",", ":"))


def from_json(text: str, kind: type[Record]) -> Record:
    """Return the record that `to_json` wrote."""
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:  # a file name that is no Unicode, which only Python's JSON takes
        return msgspec.convert(json.loads(text), kind, str_keys=True)


def parse_json(text: str, file: str, remedy: str) -> Any:
    """Return the data in a user's JSON file, or raise an error that says where it is broken."""
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        lines = text.split("\n")
        conflict = next((n for n, line in enumerate(lines, 1) if line.startswith("<<<<<<<")), None)
        if conflict:
            raise NpucovError(f"{file}:{conflict}", "has a merge conflict", remedy) from None
        cause = f"is not valid JSON: {error.msg}" if text.strip() else "is empty"
        raise NpucovError(f"{file}:{error.lineno}:{error.colno}", cause, remedy) from None
    except OverflowError as error:
        raise NpucovError(file, f"holds {error}, which is not a finite number", remedy) from None
    except (RecursionError, ValueError):
        raise NpucovError(file, "is not JSON that npucov wrote", remedy) from None


def _finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise OverflowError(written)
    return number


def as_record(data: object, kind: type[Record], file: str, remedy: str) -> Record:
    """Return a file's data as a record of this type. Keys that the type lacks are passed over."""
    try:
        return msgspec.convert(data, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise NpucovError(file, f"is not as npucov writes it: {error}", remedy) from None
