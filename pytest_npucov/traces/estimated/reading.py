"""Tells which compiler wrote a file of estimates, and reads it."""

from collections.abc import Mapping
from pathlib import Path

from pytest_npucov.support.files import read_text
from pytest_npucov.traces.estimated.records import Estimates
from pytest_npucov.traces.estimated.torq import ELAPSED, read_timeline
from pytest_npucov.traces.estimated.vela import read_per_layer


def is_estimates(path: Path) -> bool:
    """Return whether a trace is a compiler's estimates. Every profiler's file is JSON."""
    return path.suffix.lower() == ".csv"


def read_estimates(path: Path, layers: Mapping[str, str] | None = None) -> Estimates:
    """Read the CSV. `layers` gives the model's layer for each name in the dump's locations."""
    read = read_timeline if ELAPSED in read_text(path).lower() else read_per_layer
    return read(path, layers)
