"""`npucov prune`: the only thing that ever removes a baseline."""

import argparse
from contextlib import suppress

from pytest_npucov.cli import common
from pytest_npucov.project.guarded import orphans
from pytest_npucov.support.errors import printable
from pytest_npucov.support.files import shown, unwritable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_argument(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list them")


def run(arguments: argparse.Namespace) -> int:
    unused = orphans(common.config_from(arguments))
    for path in unused:
        if not arguments.dry_run:
            try:
                path.unlink()
            except OSError as error:
                raise unwritable(path, error) from None
        print(f"{'would remove' if arguments.dry_run else 'removed'} {printable(shown(path))}")
    for folder in sorted({path.parent for path in unused}, reverse=True):
        with suppress(OSError):  # it holds something else
            folder.rmdir()
    if not unused:
        print("Every baseline is in use.")
    return 0
