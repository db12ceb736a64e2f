"""The profiler traces that a model's config names."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.traces.profile import MeasuredProfile


class Measured(Mapping[str, MeasuredProfile]):
    """A model's profiler traces, by their names in the config. Each is read when needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._names = [name for name in settings.traces if name not in settings.estimates]
        self._read: dict[str, MeasuredProfile] = {}

    def __getitem__(self, name: str) -> MeasuredProfile:
        from pytest_npucov.traces.reading import read_trace

        if name in self._settings.estimates:
            remedy = f'Its figures are in the manifest, under ["estimates"]["{name}"].'
            raise NpucovError(self._settings.name, f"{name} was estimated, not measured", remedy)
        if name not in self:
            remedy = (
                suggest(name, self)
                if self
                else 'Name one in its config: traces.cpu = "trace.json".'
            )
            raise NpucovError(self._settings.name, f"has no trace {name!r}", remedy)
        if name not in self._read:
            trace = self._settings.traces[name]
            profile = read_trace(
                trace.path,
                attribution=trace.attribution,
                groups=trace.groups,
                warmup=trace.warmup,
                layer_info=trace.layer_info,
                step=trace.step,
            )
            for pattern in trace.groups:
                if not any(op == pattern or fnmatchcase(op, pattern) for op in profile.ops):
                    cause = f"the group rule {pattern!r} matches no op of the trace {name}"
                    raise NpucovError(self._settings.place, cause, suggest(pattern, profile.ops))
            self._read[name] = profile
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
