"""The report formats that pytest and the command line share."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import unwritable, write_text

if TYPE_CHECKING:
    from pytest_npucov.report.outcome import Run

TERMINAL_FORMATS = ("term", "term-missing")
# The module and the function that make each, and where it goes unless told otherwise.
_FILE_FORMATS = {
    "json": ("export", "run_json", "npucov.json"),
    "csv": ("export", "run_csv", "npucov.csv"),
    "markdown": ("markdown", "run_markdown", "npucov.md"),
    "markdown-append": ("markdown", "run_markdown", "npucov.md"),
    "html": ("html.page", "run_html", "npucov.html"),
}
FORMATS = (*TERMINAL_FORMATS, *_FILE_FORMATS)


def render(format_: str, run: "Run") -> str:
    """Return the run in a file format: JSON, CSV, Markdown or HTML."""
    module, function, _ = _FILE_FORMATS[format_]
    text: str = getattr(import_module(f"{__package__}.{module}"), function)(run)
    return text


class Destination(Struct, frozen=True):
    format: str
    path: Path | None
    """It is None for a report that goes to the terminal."""

    @classmethod
    def parse(cls, text: str, base: Path, flag: str) -> "Destination":
        """Read an option's value, which is `TYPE` or `TYPE:PATH`."""
        format_, colon, path = text.partition(":")
        if format_ not in FORMATS:
            raise NpucovError(flag, f"has no type {format_!r}", suggest(format_, FORMATS))
        if format_ in TERMINAL_FORMATS and colon:
            raise NpucovError(flag, f"{format_} takes no path", "Use markdown:PATH for a file.")
        if colon and not path:
            raise NpucovError(flag, f"{text} has an empty path", "Check that the variable is set.")
        return cls(
            format_,
            None if format_ in TERMINAL_FORMATS else base / (path or _FILE_FORMATS[format_][2]),
        )


def write_report(format_: str, path: Path, text: str) -> None:
    if not format_.endswith("-append"):
        write_text(path, text)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(f"\n{text}" if path.stat().st_size else text)
    except OSError as error:
        raise unwritable(path, error) from None
