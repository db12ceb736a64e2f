"""Files that earlier releases stored still open, whole. Each archive is a project as it was."""

import json
import tarfile
from pathlib import Path

import pytest
from msgspec import to_builtins

from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.manifest.storage import parse_manifest
from pytest_npucov.manifest.versions import FORMAT

FOLDER = Path(__file__).parent.parent / "data" / "formats"


@pytest.fixture(params=range(1, FORMAT + 1))
def released(request, project):
    with tarfile.open(FOLDER / f"{request.param}.tar.xz") as archive:
        archive.extractall(project.path, filter="data")
    return project


def test_baselines_open_with_all_that_they_hold(released):
    folder = released.path / "baselines/net"
    stored = Stored.read(folder, "")
    assert stored.damaged == {}
    written = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert {
        str(key): to_builtins(document) for key, document in stored.documents.items()
    } == written
    assert len(written) == 6


def as_far_as(read, written):
    """Return what was read, without the keys that later releases added with a default."""
    if isinstance(written, dict):
        return {key: as_far_as(read[key], value) for key, value in written.items()}
    if isinstance(written, list):
        return [as_far_as(*pair) for pair in zip(read, written, strict=True)]
    return read


def test_a_manifest_opens_and_agrees_with_its_baselines(released, npucov):
    text = (released.path / "manifest.json").read_text()
    written = json.loads(text)
    assert as_far_as(to_builtins(parse_manifest(text, "manifest.json")), written) == written
    assert npucov("diff", "baselines/net", "manifest.json")[:2] == (0, "manifest.json: no drift\n")


def test_the_same_dumps_pass_or_the_difference_is_put_down_to_npucov(released):
    result = released.check()
    result.stdout.fnmatch_lines(["net * default *"])
    assert (
        result.ret == 0
        or "not to the compiler" in " ".join(result.stdout.str().split())
        or "not the compiler's doing" in " ".join(result.stdout.str().split())
    )
