"""The flags of the builds that run on this machine's CPU."""

from pathlib import Path

MODULE = "model.vmfb"
_CPU = "--iree-llvmcpu-"
_TILED = "--iree-opt-data-tiling"
_TUNING_SPEC = Path(__file__).resolve().parent / "scalar-tiles.mlir"
_ALWAYS = ("--iree-hal-target-device=local", "--mlir-disable-threading", "-o", MODULE)
# Flags are kept by name, so that an entry of FLAGS can override one of these.
_DEFAULTS = {
    "--iree-hal-local-target-device-backends": "llvm-cpu",
    f"{_CPU}target-cpu": "host",
}
FLAGS = {
    "": {},
    "rebuilt": {},
    "generic": {f"{_CPU}target-cpu": "generic"},
    "no-avx": {f"{_CPU}target-cpu": "x86-64-v2"},
    "no-fma": {f"{_CPU}target-cpu": "x86-64-v2", f"{_CPU}target-cpu-features": "+avx"},
    "interpreter": {"--iree-hal-local-target-device-backends": "vmvx"},
    "narrow-vectors": {f"{_CPU}target-vector-width-in-bytes": "4"},
    "scalar-tiles": {"--iree-codegen-tuning-spec-path": _TUNING_SPEC},
    "no-peeling": {f"{_CPU}disable-vector-peeling": "true"},
    "masking": {f"{_CPU}vector-pproc-strategy": "mask"},
    "no-vector-preparation": {f"{_CPU}vector-pproc-strategy": "none"},
    "small-workgroups": {f"{_CPU}distribution-size": "2"},
    "one-workgroup": {f"{_CPU}disable-distribution": "true"},
    "ordered-sums": {f"{_CPU}reassociate-fp-reductions": "false"},
    "tiled": {_TILED: "true"},
    "tiled-generic": {_TILED: "true", f"{_CPU}target-cpu": "generic"},
    "tiled-no-ukernels": {_TILED: "true", f"{_CPU}enable-ukernels": "none"},
    "tiled-no-hoisting": {_TILED: "true", "--iree-opt-const-expr-hoisting": "false"},
    "no-debug-symbols": {f"{_CPU}debug-symbols": "false"},
    "debug-level": {"--iree-hal-executable-debug-level": "3"},
    "locations": {"--mlir-print-debuginfo": "true"},
    "no-source-map": {"--iree-vm-bytecode-module-strip-source-map": "true"},
    "no-assertions": {"--iree-opt-strip-assertions": "true"},
    "larger-stack": {f"{_CPU}stack-allocation-limit": "65536"},
    "no-memoization": {"--iree-hal-memoization": "false"},
}


def native_flags(name: str) -> list[str]:
    """Return all the flags of a build, given a key of FLAGS."""
    settings = _DEFAULTS | FLAGS[name]
    return [*_ALWAYS, *(f"{flag}={value}" for flag, value in settings.items())]
