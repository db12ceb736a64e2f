"""Messages from checks to the controller. They ride on test reports, which reach it under xdist."""

import base64
import zlib
from collections.abc import Generator
from typing import TypedDict

import pytest

from pytest_npucov.api.model import Model, manifest_json
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.plugin.project import model_of
from pytest_npucov.plugin.snapshots import written_by
from pytest_npucov.support.records import from_json

ATTRIBUTE = "npucov"
_MESSAGE = pytest.StashKey["Message"]()


class Message(TypedDict, total=False):
    model: str
    check: str
    """The name of the check. It is empty for a benchmark, and absent for a user's test."""
    manifest: str
    """The manifest as `pack` gives it, unless the controller can take it from the model itself."""
    diagnosis: str
    """The diagnosis as JSON. Only a model's first check sends it."""
    before: str
    """The totals of the stored baselines by target, as JSON."""
    update_command: str
    problems: list[str]
    notes: list[str]
    wrote: dict[str, str]
    """The text of each file that the test stored, by its path from the folder of baselines."""


def message_of(item: pytest.Item) -> Message:
    return item.stash.setdefault(_MESSAGE, Message())


def pack(model: Model) -> str:
    return base64.b64encode(zlib.compress(manifest_json(model).encode(), 1)).decode()


def unpack(packed: str) -> Manifest:
    return from_json(zlib.decompress(base64.b64decode(packed)).decode(), Manifest)


class Courier:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        name = model_of(item)
        if (name or _MESSAGE in item.stash) and (report.when == "call" or report.failed):
            message = message_of(item)
            del item.stash[_MESSAGE]
            if "check" in message and (crash := getattr(report.longrepr, "reprcrash", None)):
                # In CI pytest repeats this message whole in its short summary.
                crash.message = crash.message.partition("\n")[0]
            setattr(report, ATTRIBUTE, message | {"model": name or "", "wrote": written_by(item)})
        return report
