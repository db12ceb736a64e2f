"""`npucov diff`: what changed between dumps, manifests or baselines, or since a commit."""

import argparse
import json
from pathlib import Path

from msgspec import to_builtins

from pytest_npucov.api.model import Model, dumps_of, manifest_of, settings_of
from pytest_npucov.cli import common, configs
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Baselines
from pytest_npucov.guard.baselines.store import stored_keys
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.storage import parse_manifest
from pytest_npucov.mlir.logged import dump_path
from pytest_npucov.project.failures.commands import add_extract_command
from pytest_npucov.project.failures.evidence import add_evidence
from pytest_npucov.project.git.changes import review_since, stored_baselines, stored_models
from pytest_npucov.report import overview
from pytest_npucov.report.diagnosis import diagnosis_text, reproducing
from pytest_npucov.report.export import figures_csv
from pytest_npucov.report.formats import TERMINAL_FORMATS, render
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.outcome import Outcome, Run, Verdict
from pytest_npucov.report.review import Review, compare_baselines
from pytest_npucov.report.terminal.review import review_text
from pytest_npucov.report.totals import totals_of
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown

_USAGE = "Give BEFORE and AFTER, or --git REF alone."
# These say how to read dumps, and baselines have been read already.
_FOR_DUMPS = ("target", "input_shape", "entry", "coverage_level", "modules")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, "dumps, a manifest, or the baselines of one or all models"
    add("before", type=dump_path, nargs="?", metavar="BEFORE", help=either)
    add("after", type=dump_path, nargs="?", metavar="AFTER", help="the same")
    add("--git", metavar="REF", help="compare the config's baselines with those of this commit")
    common.add_analysis_arguments(parser)
    common.add_report_arguments(parser)
    add("-v", "--verbose", action="store_true", help="every finding and figure")


def run(arguments: argparse.Namespace) -> int:
    arguments.verbose |= arguments.format == "term-missing"
    if arguments.git is not None:
        if arguments.before:
            raise NpucovError("--git", "takes no paths", _USAGE)
        if arguments.no_config:
            raise NpucovError("--git", "needs the config", "Leave out --no-config.")
        _refuse_options_for_dumps(arguments)
        return _put_out_review(
            arguments, review_since(configs.config_from(arguments), arguments.git)
        )
    if not arguments.after:
        raise NpucovError("diff", "has nothing to compare", _USAGE)
    if stored_models(arguments.before) and stored_models(arguments.after):
        _refuse_options_for_dumps(arguments)
        return _put_out_review(arguments, _review_of_folders(arguments))
    for path in filter(stored_models, (arguments.before, arguments.after)):
        one = shown(path / stored_models(path)[0])
        remedy = f"Give such a folder on both sides, or one model's: {one}"
        raise NpucovError(shown(path), "holds a folder of baselines for each model", remedy)
    return _compare_one_model(arguments)


def _refuse_options_for_dumps(arguments: argparse.Namespace) -> None:
    for name in filter(vars(arguments).get, _FOR_DUMPS):
        flag = f"--{name.replace('_', '-')}"
        raise NpucovError(flag, "does not apply to stored baselines", "Leave it out.")


def _review_of_folders(arguments: argparse.Namespace) -> Review:
    config = configs.project_config(arguments)
    if config:
        configs.tell_config(arguments, config)
    changes = []
    for name in sorted({*stored_models(arguments.before), *stored_models(arguments.after)}):
        policy = config.models.get(name, config.shared).policy if config else Policy()
        old, new = (stored_baselines(side / name) for side in (arguments.before, arguments.after))
        changes.append(compare_baselines(name, old, new, policy))
    return Review(shown(arguments.before), None, False, changes)


def _put_out_review(arguments: argparse.Namespace, review: Review) -> int:
    run = Run([], review=review)
    if arguments.format in TERMINAL_FORMATS:
        text = review_text(review, overview.accepted(run), arguments.verbose)
        if review.has_made_up_figures:
            text += f"\n{MADE_UP}"
    elif arguments.format == "json":
        text = json.dumps(to_builtins(review), indent=1)
    elif arguments.format == "csv":
        text = figures_csv({c.model: c.diagnosis for c in review.models if c.diagnosis})
    else:
        text = render(arguments.format, run)
    common.put_out(arguments, text)
    for change in review.models:
        if change.status == "not compared":
            remedy = "Store its baselines, or compare with another commit."
            raise NpucovError(change.model, f"was not compared. {change.notes[0]}", remedy)
    return int(any(change.is_drift for change in review.models))


def _compare_one_model(arguments: argparse.Namespace) -> int:
    paths = (arguments.before, arguments.after)
    policy = common.settings_from(arguments, arguments.after, paths).policy
    earlier = _read(arguments, arguments.before)[0]
    after, model = _read(arguments, arguments.after)
    before = baselines_of(earlier, policy) if earlier else stored_baselines(arguments.before)
    # Baselines and manifests hold only the levels that are guarded, and a folder of dumps has more.
    if after and (not earlier or _is_manifest(arguments.before)):
        _keep_levels(after, before)
    now = baselines_of(after, policy) if after else stored_baselines(arguments.after)
    if earlier and not after:
        _keep_levels(earlier, now)
        before = baselines_of(earlier, policy)
    if set(before.levels).isdisjoint(now.levels):
        cause = f"has no level in common with {shown(arguments.after)}"
        raise NpucovError(shown(arguments.before), cause, "Compare dumps of the same level.")
    diagnosis = diagnose(before, now, policy, after)
    if uncompared := set(now.targets) - set(before.targets):
        diagnosis.notes.append(
            f"Coverage and time are not compared on {', '.join(sorted(uncompared))}: BEFORE has "
            "none there."
        )
    if after and model and diagnosis.failed:
        dumps, options = dumps_of(model), common.repeated_options(arguments)
        add_evidence(diagnosis.findings, after, dumps.files)
        add_extract_command(diagnosis, after, settings_of(model), dumps, options)
    name = after.model if after else arguments.after.resolve().name
    if arguments.format in TERMINAL_FORMATS:
        text = diagnosis_text(shown(arguments.after), diagnosis, arguments.verbose)
        if diagnosis.figures and any(each["is_made_up"] for each in totals_of(now).values()):
            text += f"\n{MADE_UP}"
        text = "\n".join([text, *reproducing(diagnosis)])
    elif arguments.format == "json":
        text = json.dumps(to_builtins(diagnosis), indent=1)
    elif arguments.format == "csv":
        text = figures_csv({name: diagnosis})
    elif after:
        verdict: Verdict = "failed" if diagnosis.failed else "passed"
        outcome = Outcome(name, verdict, lambda: after, diagnosis, before=totals_of(before))
        text = render(arguments.format, Run([outcome]))
    else:
        review = Review(
            shown(paths[0]), None, False, [compare_baselines(name, before, now, policy)]
        )
        text = render(arguments.format, Run([], review=review))
    common.put_out(arguments, text)
    return int(diagnosis.failed)


def _keep_levels(manifest: Manifest, other: Baselines) -> None:
    kept = {*other.levels, *(target.level for target in manifest.targets.values())}
    manifest.levels = {name: level for name, level in manifest.levels.items() if name in kept}
    manifest.written_levels = {k: v for k, v in manifest.written_levels.items() if k in kept}


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _read(arguments: argparse.Namespace, path: Path) -> tuple[Manifest | None, Model | None]:
    """Return one side's manifest unless it is baselines, and its model if it is dumps."""
    if stored_keys(path):
        return None, None
    if _is_manifest(path):
        return parse_manifest(read_text(path), shown(path)), None
    # Both sides are read alike, so that a difference is the compiler's and not the settings'.
    paths = arguments.after, arguments.before
    # A file outside both folders is of one build, and so says nothing of two.
    alone = not any(stored_keys(side) or _is_manifest(side) for side in paths)
    model = common.model_from(arguments, path, paths, alone=alone)
    return manifest_of(model), model
