"""`python -m pytest_npucov` is the `npucov` command."""

from pytest_npucov.cli import script

raise SystemExit(script())
