"""Finds the settings that name a device or an attribute which no dump has, as a typo does."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from pytest_npucov.guard.baselines.records import Baselines, KernelsBaseline
from pytest_npucov.importer.dialects.declared.description import CALLSITE, LOCATION
from pytest_npucov.importer.dialects.declared.dialect import ops_of, tables_in
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, suggest


class NamingKey(Struct, frozen=True):
    """A setting that names something in the dumps. Models that share it have equal ones."""

    place: str
    key: str
    globs: tuple[str, ...]
    """It is alive if any of them matches."""
    ops: tuple[str, ...] = ()
    """The globs of the ops whose attributes it names. It is empty for a device."""

    def names_in(self, manifest: Manifest) -> set[str] | None:
        """Return all that it could name in a model, or None if the model has none of its ops."""
        levels = manifest.levels.values()
        if not self.ops:
            return {device for level in levels for device in level.devices}
        found = [
            names
            for level in levels
            for op, names in level.attribute_names.items()
            if any(fnmatchcase(op, glob) for glob in self.ops)
        ]
        return set().union(*found) if found else None

    def names_stored(self, baselines: Baselines) -> set[str]:
        """Return all that it could name in a model's baselines. They keep no layer or noise."""
        kernels = baselines.of(KernelsBaseline)
        if self.ops or kernels is None:
            return set()
        return {node.device for level in kernels.levels for node in kernels.nodes(level)} - {""}

    def matches(self, names: Iterable[str]) -> bool:
        """Return whether it names one of these, or a dictionary that one of them is in."""
        globs = [each for glob in self.globs for each in (glob, f"{glob}.*")]
        return any(fnmatchcase(name, glob) for name in names for glob in globs)

    def error(self, names: set[str]) -> NpucovError:
        what = f"attribute of {', '.join(self.ops[:3])}" if self.ops else "device"
        written = " or ".join(map(repr, self.globs))
        cause = f"{self.key} has {written}, which matches no {what} in any model"
        remedy = suggest(self.globs[0], names) if names else "Take it out."
        return NpucovError(self.place, cause, remedy)


def naming_keys(settings: Settings) -> Iterator[NamingKey]:
    """Yield a model's keys. An installed description is not the project's to mend, so has none."""
    for glob in settings.npu_devices:
        yield NamingKey(settings.npu_devices_place, "npu_devices", (glob,))
    own = [table for file in settings.dialects for table in tables_in(file)]
    for target in settings.load_targets():
        own += target.dialect
    for table in own:
        if "op" not in table or table.flag("guess"):
            continue
        ops = tuple(ops_of(table))
        for name in table.texts("layer") or ():
            if name not in (LOCATION, CALLSITE):
                yield NamingKey(table.place("layer"), "layer", (name,), ops)
        # One list of noise serves many ops, so only a list of which nothing matches is a slip.
        noise = table.texts("noise") or ()
        if noise and "encoding" not in noise:
            yield NamingKey(table.place("noise"), "noise", noise, ops)
