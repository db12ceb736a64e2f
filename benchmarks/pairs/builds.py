"""Compiles the networks with public releases of IREE, and keeps the results."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

LATEST = "3.14.0"
DEFAULT_CACHE = Path.home() / ".cache/npucov-regressions"


class Build(NamedTuple):
    network: str
    """With its edit, if it has one, as in `vit+no-bias`."""
    release: str = LATEST
    flags: str = ""
    """The name of a set of flags."""

    def __str__(self) -> str:
        return "_".join(filter(None, self))


class Workshop:
    """Makes sources, compilers and dumps when they are first needed, and keeps them in a folder."""

    def __init__(self, cache: Path, flags_of: Callable[[str], list[str]]) -> None:
        self._cache = cache.resolve()
        self._flags_of = flags_of
        for name in ("sources", "releases", "builds"):
            (cache / name).mkdir(parents=True, exist_ok=True)

    def dumps(self, builds: Iterable[Build], result: str) -> dict[Build, Path]:
        """Return the folder of each build that leaves a file which matches the glob `result`."""
        distinct = list(dict.fromkeys(builds))
        self._export(build.network for build in distinct)
        folders = {}
        for build in distinct:
            folder = self._cache / "builds" / str(build)
            if not (folder / "compiler.log").exists():
                self._compile(build, folder)
            if any(folder.glob(result)):
                folders[build] = folder
            else:
                print(f"{build}: left out, because IREE does not compile it")
        return folders

    def source(self, network: str) -> Path:
        return self._cache / "sources" / f"{network}.mlir"

    def _export(self, networks: Iterable[str]) -> None:
        missing = [name for name in dict.fromkeys(networks) if not self.source(name).exists()]
        arguments = [word for name in missing for word in (name, self.source(name))]
        if missing:
            command = sys.executable, "-W", "ignore", "-m", "pairs.export", *arguments
            subprocess.run(command, cwd=Path(__file__).parents[1], check=True)

    def _compile(self, build: Build, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        source = shutil.copy(self.source(build.network), folder / "model.torch.mlir")
        flags = [
            *self._flags_of(build.flags),
            f"--dump-compilation-phases-to={folder}",
            "--iree-scheduling-dump-statistics-format=json",
            f"--iree-scheduling-dump-statistics-file={folder / 'statistics.json'}",
        ]
        # This release cannot evaluate constants that come from named parameters.
        if build.release == "3.4.0" and "parameter.named" in source.read_text():
            flags.append("--iree-opt-const-eval=false")
        command = self._compiler(build.release), source, *flags
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        # The log is written last, so an interrupted build is made again.
        (folder / "compiler.log").write_text(done.stderr)

    def _compiler(self, release: str) -> Path:
        folder = self._cache / "releases" / release
        if not folder.exists():
            install = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder
            subprocess.run([*install, f"iree-base-compiler=={release}"], check=True)
        return folder / "iree/compiler/_mlir_libs/iree-compile"
