"""`npucov history`: each commit that changed a baseline, with the figures and the cause."""

import argparse
import sys
from itertools import islice
from pathlib import Path

from pytest_npucov.cli import common, configs
from pytest_npucov.project.git.changes import history
from pytest_npucov.project.git.repository import UNSHALLOW, Repository
from pytest_npucov.report.history import history_csv, history_json, history_text
from pytest_npucov.report.html.history_chart import history_html
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import shown, write_text
from pytest_npucov.support.speed import collector_paused

_FORMATS = {"term": history_text, "json": history_json, "csv": history_csv}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("revisions", nargs="?", default="HEAD", metavar="REF", help="or a range, as in v1..main")
    add("--model", action="append", default=[], metavar="NAME", help="or a glob; may be repeated")
    add("-n", "--max-count", type=_count, metavar="N", help="only the last N commits")
    add("--first-parent", action="store_true", help="count a merged branch as one step")
    configs.add_config_argument(parser)
    add("--format", choices=_FORMATS, default="term")
    add("-o", "--output", type=Path, metavar="FILE", help="by default standard output")
    add("--chart", type=Path, metavar="HTML", help="also write the charts to this file")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    config, patterns = configs.config_from(arguments), arguments.model
    seen = set(config.models)

    def is_wanted(name: str) -> bool:
        seen.add(name)
        return not patterns or any(config.is_meant(name, each) for each in patterns)

    with Repository(config.baselines) as repository, collector_paused():
        commits = repository.log(arguments.revisions, arguments.first_parent)
        newest = list(islice(history(repository, commits, is_wanted), arguments.max_count))
    steps = [step for of_commit in reversed(newest) for step in of_commit]
    for pattern in patterns:
        if not any(config.is_meant(name, pattern) for name in seen):
            raise NpucovError(f"--model {pattern}", "matches no model", suggest(pattern, seen))
    if not steps:
        cause = f"no commit of {arguments.revisions} changed these baselines"
        raise NpucovError(shown(config.baselines), cause, "Commit them, or give another range.")
    common.put_out(arguments, _FORMATS[arguments.format](steps))
    if arguments.chart:
        write_text(arguments.chart, history_html(steps))
    if repository.is_shallow:
        print(f"npucov: This clone is shallow, so history is cut off. {UNSHALLOW}", file=sys.stderr)
    return 0
