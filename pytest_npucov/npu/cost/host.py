"""The host CPU's time for a kernel.

The time is a sum of amounts, each divided by one figure of the target's `[host]` section:

    overhead_us + gemm_flops / gemm_gflops[dtype] + elements / elements_per_ns[group]
                + bytes / gb_per_s

So it is linear in the overhead and in the reciprocals of the rates, and least squares fits it.
"""

import json
from dataclasses import dataclass

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.target.hardware import Host, by_name

# These touch only as much as they write, however large the tensor that they pick from.
_PICKING_KINDS = ("slice", "gather", "embedding")


@dataclass(frozen=True, slots=True)
class HostLoad:
    """What one execution asks of the host. All of it follows from shapes and dtypes."""

    dtype: str
    group: str
    """The group whose rate applies to `elements`."""
    gemm_flops: int = 0
    elements: int = 0
    """Of the largest tensor that it walks; for attention, of the scores; for other GEMMs, none."""
    bytes: int = 0
    """Every input read once and every output written once."""


def host_load(work: Work, dtype: str | None = None) -> HostLoad:
    """Return what a work asks of the host. `dtype` replaces a composite's own dtype."""
    dtype = dtype or work.dtype
    if work.gemms:
        first = work.gemms[0]
        if work.kind.endswith("attention"):
            scores = first.batch * first.m * first.n
            return HostLoad(dtype, "softmax", work.gemm_flops, scores, work.bytes)
        return HostLoad(dtype, GEMM, work.gemm_flops, 0, work.bytes)
    return HostLoad(dtype, work.group, 0, walked_elements(work), work.bytes)


def walked_elements(work: Work) -> int:
    """Return the number of elements in the largest tensor that a kernel goes through."""
    if work.kind == "insert" or work.updated is not None:
        tensors = work.written
    else:
        tensors = work.outputs if work.kind in _PICKING_KINDS else (*work.inputs, *work.outputs)
    return max((tensor.elements or 0 for tensor in tensors), default=0)


def host_us(load: HostLoad, host: Host) -> float:
    """Return the simulated microseconds of one trip."""
    nanoseconds = (
        load.gemm_flops / by_name(host.gemm_gflops, load.dtype)
        + load.elements / by_name(host.elements_per_ns, load.group)
        + load.bytes / host.gb_per_s
    )
    return host.overhead_us + nanoseconds / 1e3


def host_toml(host: Host) -> str:
    """Return the `[host]` section of a target file, to four significant digits."""
    sections = {
        "host": {"overhead_us": host.overhead_us, "gb_per_s": host.gb_per_s, "watts": host.watts},
        "host.gemm_gflops": host.gemm_gflops,
        "host.elements_per_ns": host.elements_per_ns,
    }
    return "\n".join(
        f"[{name}]\n"
        + "".join(
            f"{key if key.isidentifier() else json.dumps(key)} = {float(f'{value:.4g}')}\n"
            for key, value in figures.items()
        )
        for name, figures in sections.items()
    )
