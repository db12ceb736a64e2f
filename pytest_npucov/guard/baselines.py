"""Baselines: the part of a manifest that is guarded, one small document for each check.

They hold no path, line number, value name or time, so only a change that means something
changes them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.manifest.schema import LevelData, Manifest, TargetData, flops_of
from pytest_npucov.manifest.versions import FORMAT

MODEL_CHECKS = ("census", "kernels", "layers")
TARGET_CHECKS = ("coverage", "profile")
CHECKS = (*MODEL_CHECKS, *TARGET_CHECKS, "measured")


class Key(NamedTuple):
    """Which baseline of a model."""

    check: str
    target: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    @classmethod
    def parse(cls, stem: str) -> "Key":
        check, _, target = stem.partition(".")
        return cls(check, target)


class Header(TypedDict):
    format: int
    analysis: int
    checks: list[str]
    """Those that existed when it was written; a missing baseline of a newer one is no failure."""


class CensusBaseline(Header):
    levels: dict[str, dict[str, int]]
    bookkeeping: NotRequired[dict[str, dict[str, int]]]


class KernelTotal(TypedDict):
    count: int
    flops: int | None
    op: str
    """The ops that they were written as, joined by spaces."""


class LevelKernels(TypedDict):
    totals: dict[str, int]
    per_call: dict[str, KernelTotal]
    load_time: dict[str, KernelTotal]
    uncosted: dict[str, int]


class KernelsBaseline(Header):
    levels: dict[str, LevelKernels]


class LayerGroup(TypedDict):
    """Layers that each hold these kernels."""

    layers: list[str]
    per_call: NotRequired[dict[str, int]]
    load_time: NotRequired[dict[str, int]]


class LayersBaseline(Header):
    levels: dict[str, list[LayerGroup]]


class HostTotal(TypedDict):
    count: int
    reason: str


class CoverageBaseline(Header):
    target: str
    level: str
    npu_flops: int
    total_flops: int
    on_host: dict[str, HostTotal]


class ProfileBaseline(Header):
    target: str
    cost_model: int
    level: str
    simulated_mhz: float
    simulated_cycles: int | None
    simulated_energy_nj: int | None
    simulated_peak_memory_bytes: int | None
    partitions: int
    simulated_cycles_by_layer: dict[str, int]


class TraceBaseline(TypedDict):
    placement: dict[str, dict[str, int]]
    latency_ms: NotRequired[float]
    """Only when a tolerance guards it."""


class MeasuredBaseline(Header):
    traces: dict[str, TraceBaseline]


TYPES: dict[str, type] = {
    "census": CensusBaseline,
    "kernels": KernelsBaseline,
    "layers": LayersBaseline,
    "coverage": CoverageBaseline,
    "profile": ProfileBaseline,
    "measured": MeasuredBaseline,
}

Baselines = Mapping[Key, Any]
"""Each value is of the type that TYPES gives for its check."""


def keys_for(targets: Iterable[str], has_traces: bool) -> list[Key]:
    """The baselines that a model has, in the order in which they are checked."""
    return [
        *map(Key, MODEL_CHECKS),
        *(Key(check, target) for target in targets for check in TARGET_CHECKS),
        *([Key("measured")] if has_traces else []),
    ]


def baselines_of(manifest: Manifest, policy: Policy) -> dict[Key, Any]:
    header: Header = {"format": FORMAT, "analysis": manifest["analysis"], "checks": sorted(CHECKS)}
    levels = manifest["levels"]
    census = {"levels": {name: _op_counts(level, False) for name, level in levels.items()}}
    if policy.bookkeeping:
        census["bookkeeping"] = {name: _op_counts(level, True) for name, level in levels.items()}
    bodies: dict[Key, Mapping[str, object]] = {
        Key("census"): census,
        Key("kernels"): {"levels": {name: _kernels(level) for name, level in levels.items()}},
        Key("layers"): {"levels": {name: _layers(level) for name, level in levels.items()}},
    }
    for name, target in manifest["targets"].items():
        bodies[Key("coverage", name)] = _coverage(target)
        bodies[Key("profile", name)] = _profile(target, levels[target["level"]])
    if manifest["measured"]:
        bodies[Key("measured")] = {"traces": _traces(manifest, MEASURED in policy.tolerances)}
    return {key: {**header, **body} for key, body in bodies.items()}


def _op_counts(level: LevelData, bookkeeping: bool) -> dict[str, int]:
    counts = level["op_counts"] | level["wrapped_counts"]
    if level["wrapped_counts"]:  # what it wraps is counted by name, constants apart
        counts.pop("torch.operator", None)
    return {op: n for op, n in counts.items() if (op in level["bookkeeping_ops"]) == bookkeeping}


def _kernels(level: LevelData) -> LevelKernels:
    phases: dict[bool, dict[str, KernelTotal]] = {False: {}, True: {}}
    runs: Counter[tuple[bool, int, str]] = Counter()
    for row in level["kernels"]:
        runs[row["load_time"], row["work"], "" if "parts" in row else row["op"]] += row["trips"]
    for (load_time, at, op), count in sorted(runs.items()):
        work = level["works"][at]
        total = phases[load_time].setdefault(work["name"], {"count": 0, "flops": 0, "op": ""})
        each, so_far = flops_of(work), total["flops"]
        total["count"] += count
        total["flops"] = None if each is None or so_far is None else so_far + each * count
        total["op"] = " ".join(sorted({*total["op"].split(), *op.split()}))
    totals = {
        "gemm_flops": level["gemm_flops"],
        "other_flops": level["other_flops"],
        "load_time_gemm_flops": level["load_time_gemm_flops"],
        "dispatches": level["dispatches"],
        "load_time_dispatches": level["load_time_dispatches"],
    }
    if len(level["entries"]) > 1:  # the name of an only entry point means nothing
        for name, entry in level["entries"].items():
            totals[f"gemm_flops of @{name}"] = entry["gemm_flops"]
            totals[f"dispatches of @{name}"] = entry["dispatches"]
    return {
        "totals": {name: total for name, total in totals.items() if total is not None},
        "per_call": phases[False],
        "load_time": phases[True],
        "uncosted": dict(Counter(entry["op"] for entry in level["uncosted"])),
    }


def _layers(level: LevelData) -> list[LayerGroup]:
    held: dict[str, Counter[tuple[bool, str]]] = {}
    for row in level["kernels"]:
        counts = held.get(row["layer"]) or held.setdefault(row["layer"], Counter())
        counts[row["load_time"], level["works"][row["work"]]["name"]] += row["trips"]
    alike: dict[frozenset[tuple[tuple[bool, str], int]], list[str]] = {}
    for layer, counts in held.items():
        alike.setdefault(frozenset(counts.items()), []).append(layer)
    groups = []
    for content, layers in alike.items():
        group: LayerGroup = {"layers": fold_paths(layers)}
        for (load_time, name), count in sorted(content):
            phase = (
                group.setdefault("load_time", {}) if load_time else group.setdefault("per_call", {})
            )
            phase[name] = count
        groups.append(group)
    return sorted(groups, key=lambda group: group["layers"])


def _coverage(target: TargetData) -> dict[str, object]:
    on_host: dict[str, HostTotal] = {}
    for fallback in target["coverage"]["fallbacks"]:
        total = on_host.setdefault(fallback["kernel"], {"count": 0, "reason": fallback["reason"]})
        total["count"] += fallback["count"]
    return {
        "target": target["fingerprint"],
        "level": target["level"],
        "npu_flops": target["coverage"]["npu_flops"],
        "total_flops": target["coverage"]["total_flops"],
        "on_host": on_host,
    }


def _profile(target: TargetData, level: LevelData) -> dict[str, object]:
    profile = target["profile"]
    by_layer: Counter[str] = Counter()
    for row, cycles in zip(level["kernels"], target["kernel_cycles"], strict=True):
        by_layer[row["layer"]] += cycles or 0
    alike: dict[int, list[str]] = {}
    for layer, cycles in (+by_layer).items():
        alike.setdefault(cycles, []).append(layer)
    energy_mj = profile["energy_mj"]
    return {
        "target": target["fingerprint"],
        "cost_model": profile["cost_model"],
        "level": target["level"],
        "simulated_mhz": profile["mhz"],
        "simulated_cycles": profile["cycles"],
        "simulated_energy_nj": None if energy_mj is None else round(energy_mj * 1e6),
        "simulated_peak_memory_bytes": None if energy_mj is None else profile["peak_memory_bytes"],
        "partitions": target["coverage"]["partitions"],
        "simulated_cycles_by_layer": {
            path: cycles for cycles, layers in alike.items() for path in fold_paths(layers)
        },
    }


def _traces(manifest: Manifest, with_times: bool) -> dict[str, TraceBaseline]:
    traces: dict[str, TraceBaseline] = {}
    for name, data in manifest["measured"].items():
        traces[name] = {"placement": data["exact"]["placement"]}
        if with_times:
            traces[name]["latency_ms"] = data["times"]["latency_ms"]
    return traces
