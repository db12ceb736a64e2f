"""The flags of the builds that stop at `stream`."""

_DEVICE = "--iree-hal-target-device=local"
_TWO_DEVICES = "--iree-hal-target-device=npu=local[0]", "--iree-hal-target-device=cpu=local[1]"
_ALWAYS = (
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--compile-to=stream",
    "--mlir-disable-threading",
)
_FUSE = "--iree-dispatch-creation-enable-"
_DEMOTE = "--iree-global-opt-demote-contraction-inputs-"
FLAGS = {
    "aggressive-fusion": [f"{_FUSE}aggressive-fusion"],
    "horizontal-fusion": [f"{_FUSE}fuse-horizontal-contractions"],
    "pad-fusion": [f"{_FUSE}fuse-padding-into-linalg-consumer-ops"],
    "no-multi-use-fusion": ["--iree-dispatch-creation-fuse-multi-use=false"],
    "data-tiling": ["--iree-opt-data-tiling"],
    "no-hoisting": ["--iree-opt-const-expr-hoisting=false"],
    "no-const-eval": ["--iree-opt-const-eval=false"],
    "generalised": ["--iree-opt-generalize-matmul"],
    "im2col": ["--iree-global-opt-use-im2col-for-convs"],
    "O2": ["--iree-opt-level=O2"],
    "O3": ["--iree-opt-level=O3"],
    "aligned": ["--iree-stream-resource-min-offset-alignment=4096"],
    "bindings": ["--iree-scheduling-optimize-bindings=false"],
    "zero-fill": ["--iree-flow-zero-fill-empty-tensors"],
    "least-memory": ["--iree-stream-partitioning-favor=min-peak-memory"],
    "f16": [f"{_DEMOTE}type=f16", f"{_DEMOTE}operations=all"],
    "generic-form": ["--mlir-print-op-generic"],
    "locations": ["--mlir-print-debuginfo"],
    "npu": [*_TWO_DEVICES, "--iree-hal-default-device=npu"],
    "cpu": [*_TWO_DEVICES, "--iree-hal-default-device=cpu"],
}
PRINTING = ("generic-form", "locations")


def stream_flags(name: str) -> list[str]:
    """Return all the flags of a build, given a key of FLAGS or an empty string."""
    flags = list(_ALWAYS)
    if name:
        flags += FLAGS[name]
    if name not in ("npu", "cpu"):
        flags.append(_DEVICE)
    return flags
