"""`npucov diff`: what changed between two dumps, manifests or baselines."""

import argparse
import json
from pathlib import Path

from msgspec import to_builtins

from pytest_npucov.cli import common
from pytest_npucov.guard.baselines import Baselines
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.extract import baselines_of
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.store import Stored, stored_keys
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.storage import parse_manifest
from pytest_npucov.project.model import manifest_of
from pytest_npucov.report.diagnosis import diagnosis_text
from pytest_npucov.report.formats import TERMINAL_FORMATS, render
from pytest_npucov.report.outcome import Outcome, Run, Verdict
from pytest_npucov.report.text import csv_text
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=Path, metavar="BEFORE", help="dumps, a manifest, or a model's baselines")
    add("after", type=Path, metavar="AFTER", help="dumps or a manifest")
    common.add_analysis_arguments(parser)
    common.add_report_arguments(parser)
    add("-v", "--verbose", action="store_true", help="every finding and figure")


def run(arguments: argparse.Namespace) -> int:
    policy = common.settings_from(arguments, arguments.after).policy
    before, after = _baselines(arguments, policy), _manifest(arguments, arguments.after)
    held = set(before.levels)
    if stored_keys(arguments.before) or _is_manifest(arguments.before):
        # Those hold only the levels that are guarded, and a folder of dumps has more.
        kept = held | {target.level for target in after.targets.values()}
        after.levels = {name: level for name, level in after.levels.items() if name in kept}
    if held.isdisjoint(after.levels):
        cause = f"has no level in common with {shown(arguments.after)}"
        raise NpucovError(shown(arguments.before), cause, "Compare dumps of the same level.")
    diagnosis = diagnose(before, baselines_of(after, policy), policy, after)
    if uncompared := after.targets.keys() - {key.target for key in before}:
        note = (
            f"Coverage and time are not compared on {', '.join(sorted(uncompared))}: BEFORE has "
            "none there."
        )
        diagnosis.notes.append(note)
    if arguments.format in TERMINAL_FORMATS:
        text = diagnosis_text(
            shown(arguments.after), diagnosis, arguments.verbose or arguments.format != "term"
        )
    elif arguments.format == "json":
        text = json.dumps(to_builtins(diagnosis), indent=1)
    elif arguments.format == "csv":
        columns = ("level", "kind", "check", "target", "subject", "old", "new", "status")
        text = csv_text(
            columns,
            ([getattr(figure, name) for name in columns] for figure in diagnosis.figures),
        )
    else:
        verdict: Verdict = "failed" if diagnosis.failed else "passed"
        text = render(
            arguments.format, Run([Outcome(after.model, verdict, lambda: after, diagnosis)])
        )
    common.put_out(arguments, text)
    return int(diagnosis.failed)


def _baselines(arguments: argparse.Namespace, policy: Policy) -> Baselines:
    if not stored_keys(arguments.before):
        return baselines_of(_manifest(arguments, arguments.before), policy)
    stored = Stored.read(arguments.before, "Restore it from version control.")
    for error in stored.damaged.values():
        raise error
    return stored.documents


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _manifest(arguments: argparse.Namespace, path: Path) -> Manifest:
    if _is_manifest(path):
        return parse_manifest(read_text(path), shown(path))
    return manifest_of(common.model_from(arguments, path))
