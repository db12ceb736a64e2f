"""The manifest's JSON Schema, made from its records and their docstrings.

`python -m pytest_npucov.manifest.json_schema` rewrites the published file.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.support.files import shown, write_text

FILE = Path(__file__).with_name("manifest.schema.json")


def schema_text(root: type = Manifest) -> str:
    """Return the schema. No object is closed, since a later release may add keys to any."""
    definitions = msgspec.json.schema(root)["$defs"]
    for record in _records(msgspec.inspect.type_info(root)):
        for field, text in _field_docstrings(record.cls):
            name = next(each.encode_name for each in record.fields if each.name == field)
            definitions[record.cls.__name__]["properties"][name]["description"] = text
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop(root.__name__),
        "title": "pytest-npucov manifest",
        "$defs": dict(sorted(definitions.items())),
    }
    return json.dumps(schema, indent=2) + "\n"


def _records(node: object) -> Iterator[msgspec.inspect.StructType]:
    if isinstance(node, msgspec.inspect.StructType):
        yield node
    inside = msgspec.structs.astuple(node) if isinstance(node, msgspec.Struct) else node
    for child in inside if isinstance(inside, tuple) else ():
        yield from _records(child)


def _field_docstrings(kind: type) -> Iterator[tuple[str, str]]:
    """Python does not keep the string that follows a field, so it is read from the source."""
    for base in kind.__mro__[: kind.__mro__.index(msgspec.Struct)]:
        (node,) = ast.parse(inspect.getsource(base)).body
        for field, after in pairwise(node.body if isinstance(node, ast.ClassDef) else ()):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                yield ast.unparse(field.target), " ".join(ast.literal_eval(after.value).split())


if __name__ == "__main__":
    write_text(FILE, schema_text())
    print(f"wrote {shown(FILE)}")
