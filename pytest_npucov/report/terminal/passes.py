"""The figures of a compilation pass by pass, and where two compilations part."""

from collections.abc import Mapping
from typing import Any

from pytest_npucov.report.text import csv_text, shorten, table
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import scaled

_FIGURES = ("ops", "kernels", "gemm_flops", "uncosted", "dispatches")
_COLUMNS = ("number", "pass", "when", "failed", "scope", "place", *_FIGURES, "error")
_MOST_DIFFERENCES = 30


def run_text(run: Mapping[str, Any]) -> str:
    """Return a row for each dump whose figures differ from the previous dump of its scope."""
    rows = []
    last: dict[str, object] = {}
    # A large model has thousands of initializers, which the next dump of the module sums up.
    has_module = any(dump["scope"] == "module" for dump in run["dumps"])
    for dump in run["dumps"]:
        scope, state = dump["scope"], [dump.get(key) for key in (*_FIGURES, "op_counts")]
        is_minor = has_module and scope != "module" and not scope.startswith("@")
        if dump["failed"] or dump["error"] or (last.get(scope) != state and not is_minor):
            rows.append((dump["number"], _title(dump), shorten(scope, 16), *_cells(dump)))
        last[scope] = state
    headers = ("#", "pass", "scope", "ops", "kernels", "GEMM", "uncosted", "disp.")
    lines = [
        f"{printable(run['path'])}: {len(run['dumps'])} dumps",
        table(headers, rows, "rllrrrrr"),
    ]
    lines.append("GEMM is in FLOPs a call, without what is uncosted; disp. is dispatches.")
    if hidden := len(run["dumps"]) - len(rows):
        lines.append(f"Left out, as unchanged or of ops without a name: {hidden}.")
    if any(dump["scope"] not in ("module", "") for dump in run["dumps"]):
        lines.append("A function's row counts that function alone, so its calls are uncosted.")
    return "\n".join(lines)


def run_csv(run: Mapping[str, Any]) -> str:
    dumps = ({**dump, "scope": _plain(dump["scope"])} for dump in run["dumps"])
    return csv_text(_COLUMNS, ([dump.get(key) for key in _COLUMNS] for dump in dumps))


def parting_text(report: Mapping[str, Any]) -> str:
    if report["first_pass"] is None:
        counts = " and ".join(str(run["dumps"]) for run in report["runs"])
        return f"The runs do not part ({counts} dumps; bookkeeping ops are ignored)."
    lines = [f"The runs part {report['when']} {report['first_pass']}, in {report['scope']}."]
    for side, run in zip(("first: ", "second:"), report["runs"], strict=True):
        dump = run["dump"]
        found = f"{dump['place']} ({_title(dump)})" if dump else f"{run['path']} has no such dump"
        lines.append(f"  {side} {found}")
    differences = report["differences"]
    rows = [
        (
            row["what"],
            f"{row['first']:,}",
            f"{row['second']:,}",
            f"{row['second'] - row['first']:+,}",
        )
        for row in differences[:_MOST_DIFFERENCES]
    ]
    lines = [*map(printable, lines), "", table(("", "first", "second", "difference"), rows, "lrrr")]
    if len(differences) > len(rows):
        lines.append(f"{len(differences) - len(rows)} more are in --format json or csv.")
    return "\n".join(lines)


def parting_csv(report: Mapping[str, Any]) -> str:
    where = report["first_pass"], report["when"], _plain(report["scope"] or "")
    rows = [(*where, row["what"], row["first"], row["second"]) for row in report["differences"]]
    return csv_text(("pass", "when", "scope", "what", "first", "second"), rows)


def _plain(scope: str) -> str:
    """Return a scope's name without its leading `@`, which a spreadsheet takes for a formula."""
    return scope.removeprefix("@")


def _title(dump: Mapping[str, Any]) -> str:
    prefix = "before " if dump["when"] == "before" else ""
    return f"{prefix}{dump['pass']}{' FAILED' if dump['failed'] else ''}"


def _cells(dump: Mapping[str, Any]) -> list[str]:
    if dump["error"]:
        return ["?"] * len(_FIGURES)
    return [scaled(dump[key]) if key == "gemm_flops" else str(dump[key]) for key in _FIGURES]
