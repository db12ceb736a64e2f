import subprocess
import tarfile
from functools import cache
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="session", params=["custom", "generic"])
def compiled(request, tmp_path_factory):
    """The folder of a program's dumps, in each printed form."""
    is_generic = request.param == "generic"
    tools = pytest.importorskip("iree.compiler.tools.binaries") if is_generic else None

    @cache
    def folder(name):
        path = tmp_path_factory.mktemp(name)
        with tarfile.open(DATA / f"{name}.tar.xz") as archive:
            for member in archive:
                text = archive.extractfile(member).read()
                if is_generic and member.name != "old.mlir":
                    command = [tools.find_tool("iree-opt"), "--mlir-print-op-generic"]
                    printed = subprocess.run(command, input=text, capture_output=True)
                    if printed.returncode:
                        pytest.skip("this release of IREE does not read the dump")
                    text = printed.stdout
                (path / member.name).write_bytes(text)
        return path

    return folder
