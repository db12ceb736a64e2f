"""MLIR bytecode into text, through whichever MLIR tool is at hand."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from pytest_npucov.support.errors import NpucovError

_FLAGS = (
    "--allow-unregistered-dialect",
    "--mlir-print-debuginfo",
    "--mlir-elide-resource-strings-if-larger=256",
)


def disassemble(file: str, bytecode: Iterable[bytes], chunk_bytes: int) -> Iterator[bytes]:
    """Yield the text of the bytecode, in chunks."""
    tools = list(_tools())
    if not tools:
        raise NpucovError(
            file,
            "is MLIR bytecode, and no tool that reads it was found",
            "Put iree-opt or mlir-opt on the PATH, install the iree extra, or dump text.",
        )
    with tempfile.TemporaryDirectory() as scratch:
        source, text = Path(scratch, "in.mlirbc"), Path(scratch, "out.mlir")
        with source.open("wb") as stream:
            stream.writelines(bytecode)
        complaints = []
        for tool in tools:
            command = [tool, *_FLAGS, str(source), "-o", str(text)]
            try:
                done = subprocess.run(command, capture_output=True, check=False)
            except OSError as error:
                complaints.append(f"{Path(tool).name}: {error.strerror}")
                continue
            if done.returncode == 0:
                with text.open("rb") as printed:
                    yield from iter(lambda: printed.read(chunk_bytes), b"")
                return
            said = done.stderr.decode(errors="replace").replace(str(source), file)
            complaints.append(f"{Path(tool).name}: {said.strip().partition(chr(10))[0]}")
    raise NpucovError(
        file,
        "is MLIR bytecode that the tools here cannot read",
        "Put the tool of the release that wrote it first on the PATH, or dump text.",
        "\n".join(complaints),
    )


def _tools() -> Iterator[str]:
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    yield from filter(None, (shutil.which(name, path=path) for name in ("iree-opt", "mlir-opt")))
    package = find_spec("iree")
    for folder in (package.submodule_search_locations or ()) if package else ():
        if tool := shutil.which("iree-opt", path=Path(folder, "compiler", "_mlir_libs")):
            yield tool
