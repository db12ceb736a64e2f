"""The figures that each check puts into a JUnit report."""

from msgspec.structs import asdict

from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.manifest.schema import Manifest


def properties(manifest: Manifest, key: Key) -> list[tuple[str, object]]:
    levels = manifest.levels.items()
    figures: dict[str, object]
    if key.check == "census":
        figures = {f"{name}.ops": sum(level.op_counts.values()) for name, level in levels}
    elif key.check == "kernels":
        figures = {f"{name}.gemm_flops": level.gemm_flops for name, level in levels}
        figures |= {f"{name}.uncosted": len(level.uncosted) for name, level in levels}
        figures |= {f"{name}.dispatches": level.dispatches for name, level in levels}
    elif key.check == "layers":
        figures = {f"{name}.layers": len(level.layers) for name, level in levels}
        figures |= {f"figures.{name}": each.value for name, each in manifest.reported.items()}
    elif key.check == "measured":
        figures = {
            f"{name}.measured_latency_ms": data.times.latency_ms
            for name, data in manifest.measured.items()
        }
    elif key.check == "coverage":
        coverage = asdict(manifest.targets[key.target].coverage)
        names = (
            "percent",
            "npu_flops",
            "total_flops",
            "fallback_count",
            "uncosted_count",
            "partitions",
        )
        figures = {f"coverage.{name}": coverage[name] for name in names}
    else:
        profile = asdict(manifest.targets[key.target].profile)
        names = ("cycles", "latency_ms", "energy_mj", "gops", "peak_memory_bytes", "uncosted_count")
        figures = {f"simulated.{name}": profile[name] for name in names}
        if profile["unchecked"]:
            figures["simulated.unchecked_cycles"] = sum(e.cycles for e in profile["unchecked"])
    return [(f"npucov.{name}", value) for name, value in figures.items() if value is not None]
