"""Compiles the networks with public releases of IREE, and reads what the compiler says of each."""

import json
import math
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LATEST = "3.14.0"
_DEVICE = "--iree-hal-target-device=local"
_TWO_DEVICES = "--iree-hal-target-device=npu=local[0]", "--iree-hal-target-device=cpu=local[1]"
_ALWAYS = (
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--compile-to=stream",
    "--mlir-disable-threading",
    "--iree-scheduling-dump-statistics-format=json",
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
_INITIALIZER = re.compile(r"^  util\.initializer.*?^  }", re.MULTILINE | re.DOTALL)
_ALLOCATION = re.compile(r"stream\.resource\.alloca .*!stream\.resource<(\w+)>\{%c(\d+)")
_BOUND_CONSTANT = re.compile(r"(%[\w.]+) as %\w+: !stream\.resource<constant>\{%c(\d+)")


class Counts(NamedTuple):
    """What one call does, according to the compiler."""

    dispatches: int
    commands: int
    """Copies and fills."""
    transient_bytes: int


class Build(NamedTuple):
    network: str
    """With its edit, if it has one, as in `vit+no-bias`."""
    release: str = LATEST
    flags: str = ""
    """A key of FLAGS."""

    def __str__(self) -> str:
        return "_".join(filter(None, self))


class Workshop:
    """Makes sources, compilers and dumps when they are first needed, and keeps them in a folder."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        for name in ("sources", "releases", "builds"):
            (cache / name).mkdir(parents=True, exist_ok=True)

    def export(self, networks: Iterable[str]) -> None:
        missing = [name for name in dict.fromkeys(networks) if not self._source(name).exists()]
        arguments = [word for name in missing for word in (name, self._source(name))]
        if missing:
            command = sys.executable, "-W", "ignore", "-m", "pairs.networks", *arguments
            subprocess.run(command, cwd=Path(__file__).parents[1], check=True)

    def dumps(self, build: Build) -> Path | None:
        """Return the folder of a build's dumps, or None if the compiler refuses the network."""
        folder = self._cache / "builds" / str(build)
        log = folder / "compiler.log"
        if not log.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            source = shutil.copy(self._source(build.network), folder / "model.torch.mlir")
            flags = [*_ALWAYS, *FLAGS.get(build.flags, ())]
            flags += [_DEVICE] * (build.flags not in ("npu", "cpu"))
            # This release cannot evaluate constants that come from named parameters.
            if build.release == "3.4.0" and "parameter.named" in source.read_text():
                flags += FLAGS["no-const-eval"]
            flags += [f"--iree-scheduling-dump-statistics-file={folder / 'statistics.json'}"]
            command = (
                self._compiler(build.release),
                source,
                f"--dump-compilation-phases-to={folder}",
            )
            done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
            log.write_text(done.stderr)
        return folder if any(folder.glob("*.stream.mlir")) else None

    def _source(self, network: str) -> Path:
        return self._cache / "sources" / f"{network}.mlir"

    def _compiler(self, release: str) -> Path:
        folder = self._cache / "releases" / release
        if not folder.exists():
            install = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder
            subprocess.run([*install, f"iree-base-compiler=={release}"], check=True)
        return folder / "iree/compiler/_mlir_libs/iree-compile"


def counts_of(folder: Path) -> Counts:
    """Return the compiler's statistics, less the initializers and the results that they include."""
    statistics = json.loads((folder / "statistics.json").read_text())
    whole = statistics["stream-aggregate"]["execution"]
    text = next(folder.glob("*.stream.mlir")).read_text()
    at_load, in_call = "".join(_INITIALIZER.findall(text)), _INITIALIZER.sub("", text)
    other_bytes = [size for _, size in _ALLOCATION.findall(at_load)]
    other_bytes += [size for kind, size in _ALLOCATION.findall(in_call) if kind != "transient"]
    commands_at_load = at_load.count("stream.cmd.fill ") + at_load.count("stream.cmd.copy ")
    return Counts(
        whole["dispatch-count"] - at_load.count("stream.cmd.dispatch "),
        whole["fill-count"] + whole["copy-count"] - commands_at_load,
        whole["transient-memory-size"] - sum(map(int, other_bytes)),
    )


def constant_bytes(folder: Path) -> int:
    """Return the size of the constant resources that a call binds, with their padding."""
    in_call = _INITIALIZER.sub("", next(folder.glob("*.stream.mlir")).read_text())
    return sum(int(size) for _, size in set(_BOUND_CONSTANT.findall(in_call)))


def written_elements(folder: Path) -> int:
    """Return how many elements the dispatches of a call give as results, at the `flow` level."""
    in_call = _INITIALIZER.sub("", next(folder.glob("*.flow.mlir")).read_text())
    results = re.findall(r"= flow\.dispatch .* -> (.*)", in_call)
    shapes = re.findall(r"tensor<((?:\d+x)*)", "".join(results))
    return sum(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)
