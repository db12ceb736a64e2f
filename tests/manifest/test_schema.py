import copy
import json
from functools import reduce
from operator import getitem
from typing import Literal

import pytest
from jsonschema import Draft202012Validator
from msgspec import Struct

from pytest_npucov.api.model import Model
from pytest_npucov.manifest.json_schema import FILE, schema_text
from pytest_npucov.project.config import read_config

PUBLISHED = json.loads(FILE.read_text())
VALIDATOR = Draft202012Validator(PUBLISHED)


@pytest.fixture(scope="module")
def manifests(repository, tmp_path_factory, mlp):
    folder = tmp_path_factory.mktemp("schema")
    (folder / "odd.mlir").write_text(mlp(0, tail='  %y = "acme.magic"($X) : ($T) -> $T'))
    (folder / "npucov.toml").write_text(f"""
        [models.decoder]
        path = '{repository}/sample_models/tiny_decoder'
        traces.cpu = '{repository}/tests/traces/data/block.json.gz'
        [models.cnn]
        path = '{repository}/sample_models/small_cnn'
        targets = ["default", "ee194"]
        [models.uncosted]
        files.global-opt = "odd.mlir"
    """)
    models = read_config(folder / "npucov.toml").models
    return {name: json.loads(json.dumps(Model(models[name]).manifest)) for name in models}


def test_the_published_file_is_up_to_date():
    def unordered(node):
        """Releases of msgspec list the members of a union in different orders."""
        return node | {"anyOf": sorted(node["anyOf"], key=str)} if "anyOf" in node else node

    old, new = (json.loads(t, object_hook=unordered) for t in (FILE.read_text(), schema_text()))
    assert old == new, "Run python -m pytest_npucov.manifest.json_schema"


def test_the_published_file_is_a_json_schema():
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    assert list(meta.iter_errors(PUBLISHED)) == []


@pytest.mark.parametrize("name", ["decoder", "cnn", "uncosted"])
def test_real_manifests_are_valid(manifests, name):
    assert [error.message for error in VALIDATOR.iter_errors(manifests[name])] == []


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("levels", "input", "gemm_flops"), "12"),
        (("levels", "input", "op_counts", "linalg.generic"), 1.5),
        (("levels", "input", "kernels", 0, "trips"), None),
        (("levels", "input", "layers", ""), {}),
        (("lowering", "links", 0, "fate"), "mislaid"),
        (("targets", "default", "kernel_cycles"), {}),
        (("measured", "cpu", "times", "latency_ms"), True),
    ],
)
def test_a_broken_manifest_is_refused_at_the_broken_place(manifests, path, value):
    manifest = copy.deepcopy(manifests["decoder"])
    reduce(getitem, path[:-1], manifest)[path[-1]] = value
    assert {tuple(error.absolute_path) for error in VALIDATOR.iter_errors(manifest)} == {path}


def test_keys_of_a_later_release_are_allowed(manifests):
    manifest = copy.deepcopy(manifests["uncosted"])
    for record in (manifest, manifest["profile"], manifest["levels"]["global-opt"]["kernels"][0]):
        record["new_key"] = [1]
    assert VALIDATOR.is_valid(manifest)


class Base(Struct):
    size: int | None
    """In
    bytes."""


class Box(Base):
    """A box."""

    inner: dict[str, list[Base]]
    lid: Literal["on", "off"] = "on"


def test_docstrings_of_records_and_of_inherited_fields_carry_over():
    schema = json.loads(schema_text(Box))
    assert (schema["description"], schema["required"]) == ("A box.", ["size", "inner"])
    assert schema["properties"]["size"]["description"] == "In bytes."
    assert schema["$defs"]["Base"]["properties"]["size"]["description"] == "In bytes."
