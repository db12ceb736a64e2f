"""The manifest's JSON Schema, made from its TypedDicts and their docstrings.

`python -m pytest_npucov.manifest.json_schema` rewrites the published file.
"""

import ast
import inspect
import json
import sys
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.support.files import shown, write_text

FILE = Path(__file__).with_name("manifest.schema.json")
_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}

_Schema = dict[str, Any]


def schema_text(root: type = Manifest) -> str:
    """No object is closed, since a later release may add keys to any of them."""
    definitions: dict[type, _Schema] = {}
    body = _record(root, definitions)
    named = {kind.__name__: schema for kind, schema in definitions.items()}
    if len(named) < len(definitions):
        raise TypeError("two of the manifest's TypedDicts have one name")
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pytest-npucov manifest",
        **body,
        "$defs": dict(sorted(named.items())),
    }
    return json.dumps(schema, indent=2) + "\n"


def _of(kind: Any, definitions: dict[type, _Schema]) -> _Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        if kind not in definitions:
            definitions[kind] = {}  # it may refer to itself
            definitions[kind] = _record(kind, definitions)
        return {"$ref": f"#/$defs/{kind.__name__}"}
    if origin in (UnionType, Union):
        if all(option in _PLAIN for option in arguments):
            return {"type": [_PLAIN[option] for option in arguments]}
        return {"anyOf": [_of(option, definitions) for option in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _of(arguments[0], definitions)}
    if origin is dict and arguments[0] is str:
        return {"type": "object", "additionalProperties": _of(arguments[1], definitions)}
    if kind not in _PLAIN:
        raise TypeError(f"JSON has no {kind!r}")
    return {"type": _PLAIN[kind]}


def _record(kind: Any, definitions: dict[type, _Schema]) -> _Schema:
    fields = get_type_hints(kind)
    texts = _field_docstrings(kind)
    return {
        **_described(kind.__doc__),
        "type": "object",
        "required": [name for name in fields if name in kind.__required_keys__],
        "properties": {
            name: _described(texts.get(name)) | _of(field, definitions)
            for name, field in fields.items()
        },
    }


def _described(text: str | None) -> _Schema:
    return {"description": " ".join(text.split())} if text else {}


def _field_docstrings(kind: type) -> dict[str, str]:
    """Python keeps neither these nor, before 3.12, a TypedDict's bases; the source has both."""
    module = sys.modules[kind.__module__]
    texts: dict[str, str] = {}
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
            for base in (getattr(module, ast.unparse(base), None) for base in node.bases):
                texts |= _field_docstrings(base) if base and is_typeddict(base) else {}
            for field, after in pairwise(node.body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    texts[ast.unparse(field.target)] = ast.literal_eval(after.value)
    return texts


if __name__ == "__main__":
    write_text(FILE, schema_text())
    print(f"wrote {shown(FILE)}")
