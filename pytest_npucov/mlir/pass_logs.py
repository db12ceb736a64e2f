"""Streams the dumps of a `--mlir-print-ir-after-all` log or a `--mlir-print-ir-tree-dir` folder."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.reading.source import stream_source, too_much_text
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import shown

_HEADER = re.compile(rb"// (?:-----//|\*\*\*) IR Dump (Before|After) ([^\n]*+)\n")
# `Name Failed: argument{options} ('func.func' operation: @main)`; once `Name Failed (argument)`.
_TITLE = re.compile(r"(.{0,400}?)( Failed)?(?:: ([^\s{]++)| \(([\w-]++)\)| \('| //-| \*\*\*|$)")
_MODULE_SCOPE = re.compile(r" \('[^']*+' operation")
# The op of a dump is not indented, so this is its last line. Resources and messages may follow.
_LAST_LINE = re.compile(rb"\n\}[^\n]*+(?<!\{)\n")
_FUNCTION = re.compile(
    rb'(?m)^"?(?:func|util)\.func\b[^\n]*?(?:@|sym_name = )("[^"\n]*+"|[-\w$.]++)'
)
_TREE_FILE = re.compile(r"((?:\d{1,18}_)+).+\.mlir(?:\.gz|\.xz)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PassDump:
    """The IR as it was printed before or after one pass."""

    name: str
    """The pass as the command line spells it, or else the name of its class."""
    when: str
    failed: bool
    module_scope: bool
    """Whether the whole module was printed, whichever op the pass ran on."""
    file: str
    line: int
    """The line of the header. The text starts on the next one."""
    text: bytes


def dumps_of(path: Path) -> Iterator[PassDump]:
    """Yield the dumps in the order of the passes, with only one in memory at a time."""
    found = False
    for file in _tree_files(path) if path.is_dir() else [path]:
        for dump in _dumps_in(file):
            found = True
            yield dump
    if not found:
        raise NpucovError(
            shown(path),
            "holds no dumps of passes",
            "Give what the compiler writes to stderr with --mlir-print-ir-after-all,"
            " or the folder that it fills if you add --mlir-print-ir-tree-dir.",
        )


def text_at(log: Path, when: str, name: str) -> bytes:
    """Return the IR of the last time that a pass ran, on the lines where the log has it.

    A pass on functions prints each by itself, and these are put together again.
    """
    latest: dict[bytes, PassDump] = {}
    seen: dict[str, set[str]] = {"before": set(), "after": set()}
    for dump in dumps_of(log):
        seen[dump.when].add(dump.name)
        if dump.when != when or not fnmatchcase(dump.name, name):
            continue
        if dump.failed:
            cause = f"the pass {dump.name} failed, so its IR is unfinished"
            raise NpucovError(f"{dump.file}:{dump.line}", cause, "Mend the compilation first.")
        function = _FUNCTION.search(dump.text)
        if not function or b"" in latest:  # a whole module is all there is to read
            latest.clear()
        latest[function[1] if function else b""] = dump
    if not latest:
        remedy = f"Make the log with --mlir-print-ir-{when}-all."
        if seen[when]:
            remedy = f"{suggest(name, seen[when])} `npucov passes` lists them."
        raise NpucovError(shown(log), f"has no dump {when} {name}", remedy)
    pieces: list[bytes] = []
    line = 0
    for dump in sorted(latest.values(), key=lambda each: each.line):
        pieces += b"\n" * (dump.line - line), dump.text
        line = dump.line + dump.text.count(b"\n")
    return b"".join(pieces)


def is_log(start: str) -> bool:
    """Return whether a file that starts with this text is a log of passes."""
    return _HEADER.search(start.encode()) is not None


def _tree_files(folder: Path) -> list[Path]:
    """Return the files in the order of the passes, whose numbers start each file's name."""
    numbered = [
        ([int(count) for count in name[1].split("_")[:-1]], path)
        for path in folder.rglob("*")
        if (name := _TREE_FILE.fullmatch(path.name)) and path.is_file()
    ]
    return [path for _, path in sorted(numbered)]


def _dumps_in(path: Path) -> Iterator[PassDump]:
    file = shown(path)
    data = bytearray()
    header: tuple[bytes, bytes] | None = None
    line = 0  # of the last header
    with closing(stream_source(path)) as pieces:
        for piece in pieces:
            searched = data.rfind(b"\n") + 1
            # A log that was pasted from a web page has no-break spaces, in its headers too.
            data += piece if piece.isascii() else piece.replace(b"\xc2\xa0", b" ")
            while found := _HEADER.search(data, searched):
                text, following = bytes(data[: found.start()]), (found[1], found[2])
                del data[: found.end()]
                if header:
                    yield _dump(*header, file, line, text)
                header, line, searched = following, line + text.count(b"\n") + 1, 0
            if len(data) > limits.TEXT_CHARACTERS:
                raise too_much_text(f"{file}:{line or 1}")
    if header:
        yield _dump(*header, file, line, bytes(data))


def _dump(when: bytes, heading: bytes, file: str, line: int, text: bytes) -> PassDump:
    words = heading.decode(errors="replace")
    title = _TITLE.match(words)
    last = _LAST_LINE.search(text)
    return PassDump(
        name=(title[3] or title[4] or title[1]) if title else words[:400],
        when=when.decode().lower(),
        failed=bool(title and title[2]),
        module_scope=bool(_MODULE_SCOPE.search(words)),
        file=file,
        line=line,
        text=text[: last.end()] if last else text,
    )
