"""Stores baselines as syrupy snapshots, without the parts of syrupy that could lose one."""

import dataclasses
import inspect
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import syrupy
from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
from syrupy.location import PyTestLocation
from syrupy.types import SerializedData, SnapshotIndex

from pytest_npucov.guard.baselines.store import SNAPSHOTS, baseline_text
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.plugin.project import fail, project_of
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, update_text

_LONGEST_NAME = 150


class _Place(NamedTuple):
    baselines: Path
    stem: str
    """The file's path from `baselines`, without `.json`."""
    assertion: SnapshotAssertion


_PLACE = pytest.StashKey[_Place]()


class BaselineExtension(SingleFileSnapshotExtension):
    """Keeps each assertion in one JSON file, at the place that is stashed on its test."""

    file_extension = _file_extension = "json"  # syrupy 4 has the underscore, here and below
    _write_mode = WriteMode.TEXT
    accepts: Callable[[], bool] | None = None
    """Tells whether the policy lets a difference pass. It is None in a user's test."""

    @classmethod
    def get_location(cls, *, test_location: PyTestLocation, index: SnapshotIndex) -> str:
        place = test_location.item.stash[_PLACE]
        suffix = f".{_file_name(str(index))}" if index else ""
        return str(place.baselines / f"{place.stem}{suffix}.json")

    @classmethod
    def matches_test_location(
        cls, *, test_location: PyTestLocation, snapshot_location: str
    ) -> bool:
        return True

    @classmethod
    def get_snapshot_name(cls, *, test_location: PyTestLocation, index: SnapshotIndex = 0) -> str:
        return test_location.snapshot_name

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        """Find nothing, because syrupy deletes what no test compared, also after a crash."""
        return SnapshotCollections()

    def serialize(self, data: Any, **options: Any) -> SerializedData:
        if self.accepts is not None:
            return baseline_text(data)
        return baseline_text(_plain(data, (), options.get("exclude"), options.get("include")))

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        if serialized_data == snapshot_data:
            return True
        if self.accepts is not None:
            return self.accepts()
        return bool(serialized_data == _laid_out(snapshot_data))

    def diff_lines(
        self, serialized_data: SerializedData, snapshot_data: SerializedData
    ) -> Iterator[str]:
        yield from super().diff_lines(serialized_data, _laid_out(str(snapshot_data)))
        yield "Intended? Run this test again with --npucov-update."

    def read_snapshot_data_from_location(self, *, snapshot_location: str, **_: Any) -> str | None:
        path = Path(snapshot_location)
        try:
            return read_text(path).rstrip() + "\n" if path.exists() else None
        except (NpucovError, OSError):
            return ""  # it matches nothing, and an update repairs it

    _read_snapshot_data_from_location = read_snapshot_data_from_location

    @classmethod
    def write_snapshot(cls, *, snapshot_location: str, snapshots: Any, **_: Any) -> None:
        """Older syrupy calls this after the last test, too late for an error. `store` tells it."""
        for data, *_place in snapshots:
            with suppress(NpucovError):
                update_text(Path(snapshot_location), str(data))


def _laid_out(text: str) -> str:
    """Return JSON as we write it, so that a file still matches after a formatter has been at it."""
    try:
        return baseline_text(json.loads(text))
    except (ValueError, RecursionError):
        return text


def snapshot_at(
    request: pytest.FixtureRequest, stem: str, like: object = None
) -> SnapshotAssertion:
    """Return an assertion on the file `stem`. It takes the options of `like`, if that is one."""
    project = project_of(request.config)
    if not isinstance(like, SnapshotAssertion):  # a project may have its own `snapshot` fixture
        like = inspect.unwrap(syrupy.snapshot)(request)
    assertion: SnapshotAssertion = like.use_extension(BaselineExtension)
    assertion.update_snapshots = project.updating
    assertion.update_new_snapshots_only = project.adding
    request.node.stash[_PLACE] = _Place(project.config.baselines, stem, assertion)
    return assertion


def snapshot_for_test(request: pytest.FixtureRequest, model: str) -> SnapshotAssertion:
    """Return a snapshot named after the test's file and name, whatever pytest's root is."""
    project = project_of(request.config)
    if project.updating or project.adding:
        try:
            project.refuse_update(model, request)
        except NpucovError as error:
            fail(error)
    item, base = request.node, project.config.file.parent
    file = item.path.relative_to(base) if item.path.is_relative_to(base) else Path(item.path.name)
    test = item.nodeid.partition("::")[2].partition("[")[0].replace("::", ".")
    case = item.name.removeprefix(item.originalname).replace(f"[{model}]", "")
    name = ".".join([*file.with_suffix("").parts, test + case])
    stem = f"{model}/{SNAPSHOTS}/{_file_name(name)}"

    def finish() -> None:
        try:
            store(item)
        except NpucovError as error:
            fail(error)

    request.addfinalizer(finish)
    return snapshot_at(request, stem, request.getfixturevalue("snapshot"))


def store(item: pytest.Item) -> None:
    """Make sure that what a test's assertions updated is on the disk, or raise why it is not."""
    for name, text in written_by(item).items():
        update_text(project_of(item.config).config.baselines / name, text)


def written_by(item: pytest.Item) -> dict[str, str]:
    """Return the text that a test's assertions stored, by path from the folder of baselines."""
    place = item.stash.get(_PLACE, None)
    return {
        Path(result.snapshot_location).relative_to(place.baselines).as_posix(): str(
            result.asserted_data
        )
        for result in (place.assertion.executions.values() if place else ())
        if place and (result.created or result.updated)
    }


def _file_name(name: str) -> str:
    """Return `name` as a file name. If it has to change, a checksum keeps it unique."""
    safe = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode(errors='replace')):08x}"


def _plain(data: Any, path: tuple[Any, ...], exclude: Any, include: Any) -> Any:
    """Return the data as JSON values, without line numbers, which move for no reason."""
    if isinstance(data, Coverage):
        data = {
            name: getattr(data, name)
            for name in ("npu_flops", "total_flops", "fallbacks", "uncosted")
        }
    elif dataclasses.is_dataclass(data):
        names = [
            field.name for field in dataclasses.fields(data) if field.repr and field.name != "line"
        ]
        data = {name: getattr(data, name) for name in names}
    if isinstance(data, Mapping):
        return {
            str(key): _plain(value, (*path, (key, type(value))), exclude, include)
            for key, value in data.items()
            if not (exclude and exclude(prop=key, path=path))
            and (not include or include(prop=key, path=path))
        }
    if isinstance(data, list | tuple | set | frozenset):
        items = [
            _plain(item, (*path, (at, type(item))), exclude, include)
            for at, item in enumerate(data)
        ]
        return items if isinstance(data, list | tuple) else sorted(items, key=repr)
    if data is None or isinstance(data, str | int | float):
        return data
    remedy = "Snapshot the figures that matter: numbers, text, lists, mappings or dataclasses."
    raise NpucovError("npu_snapshot", f"cannot store a {type(data).__name__}", remedy)
