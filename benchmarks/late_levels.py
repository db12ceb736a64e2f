"""Time the reading of the dumps after `stream` against MLIR's own parser.

    python benchmarks/late_levels.py [FOLDER]

It needs the `iree` extra. Without a folder of dumps, it compiles the SmolVLA sample from its flow
phase, which takes about a minute. Each run is a new process, and its imports are not timed.
"""

import lzma
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

HERE = Path(__file__).resolve().parent
PAIRS = 7
TIMED = """
import sys, time
from pathlib import Path
{imports}
file = Path(sys.argv[1])
start = time.process_time()
{work}
print(time.process_time() - start)
"""
OURS = TIMED.format(
    imports="""
from pytest_npucov.importer.executables.exports import read_exports
from pytest_npucov.importer.executables.repeats import without_repeats
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.support.speed import collector_paused
parse_module("%0 = arith.constant 0 : index")  # builds the grammar, as the first level does""",
    work="with collector_paused(): read_exports(parse_module(without_repeats(read_source(file))))",
)
PARSE = "module = ir.Module.parse(file.read_bytes(), context)"
IREE = "from iree.compiler import ir\ncontext = ir.Context()"
PARSER = TIMED.format(imports=IREE, work=PARSE)
# `peer.py` does this too: it is what the other figures of speed are measured against.
CENSUS = TIMED.format(
    imports=f"{IREE}\nnames = []",
    work=f"""{PARSE}
module.operation.walk(lambda op: names.append(op.name) or ir.WalkResult.ADVANCE)""",
)


def compile_smolvla(folder: Path) -> None:
    source = folder / "flow.txt"
    source.write_bytes(lzma.decompress((HERE / "smolvla.6.flow.mlir.xz").read_bytes()))
    flags = ["--compile-from=flow", "--compile-to=executable-targets"]
    compiler = Path(sys.executable).with_name("iree-compile")
    command = [compiler, source, *flags, f"--dump-compilation-phases-to={folder}"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def seconds(program: str, file: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", program, file]))


def row(file: Path) -> list[str]:
    runs = [[seconds(each, file) for each in (OURS, PARSER, CENSUS)] for _ in range(PAIRS)]
    cells = [f"{statistics.median(run[0] for run in runs):.2f} s"]
    cells += [f"{statistics.median(run[0] / run[at] for run in runs):.2f}x" for at in (1, 2)]
    return [file.name, f"{file.stat().st_size / 1e6:.1f} MB", *cells]


def main(folder: Path) -> None:
    files = [*folder.glob("*.executable-configurations.mlir")]
    files += folder.glob("*.executable-targets.mlir")
    headers = ("dump", "size", "reading", "of MLIR's parse", "of its parse and census")
    print(tabulate(map(row, files), headers, "github"))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compile_smolvla(Path(scratch))
            main(Path(scratch))
