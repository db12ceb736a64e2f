"""`npucov prune`: the only thing that ever removes a baseline."""

import argparse
from contextlib import suppress

from pytest_npucov.cli import configs
from pytest_npucov.project.orphans import orphans
from pytest_npucov.support.errors import NpucovError, printable, some, suggest
from pytest_npucov.support.files import shown, unwritable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gone", nargs="*", metavar="MODEL", help="a model of a glob whose dumps are gone for good"
    )
    configs.add_config_argument(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list them")


def run(arguments: argparse.Namespace) -> int:
    config = configs.config_from(arguments)
    unbuilt = config.unbuilt()
    for name in arguments.gone:
        if name not in unbuilt:
            cause = f"has no model {name!r} of a glob that has baselines and no dumps"
            remedy = "Take it out of the config, or remove its dumps, and prune again."
            hint = remedy if name in config.models else suggest(name, unbuilt)
            raise NpucovError(shown(config.file), cause, hint)
    unused = orphans(config, arguments.gone)
    for path in unused:
        if not arguments.dry_run:
            try:
                path.unlink()
            except OSError as error:
                raise unwritable(path, error) from None
        print(f"{'would remove' if arguments.dry_run else 'removed'} {printable(shown(path))}")
    emptied = set() if arguments.dry_run else {path.parent for path in unused}
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError):  # it holds something else
            folder.rmdir()
    if not unused:
        print("Every baseline is in use.")
    # A model that has a command is made by the next run.
    kept = [n for n in unbuilt if n not in arguments.gone and not config.models[n].command]
    if kept:
        print(f"Kept {printable(some(kept, 8))}, whose dumps are not there.")
        print("If a model is gone for good, name it: npucov prune MODEL")
    return 0
