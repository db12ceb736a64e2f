"""Takes the checkout's absolute path out of a run, for the reports that leave the machine."""

import json
from dataclasses import replace
from typing import TypeVar

from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.records import from_json, to_json

_Record = TypeVar("_Record")


def portable(run: Run, checkout: Checkout) -> Run:
    """Return the run with each path into the checkout relative to the config."""
    text = checkout.relative

    def outcome(old: Outcome) -> Outcome:
        return replace(
            old,
            load=lambda: _record(old.load(), checkout),
            diagnosis=_record(old.diagnosis, checkout),
            problems=list(map(text, old.problems)),
            notes=list(map(text, old.notes)),
            update_command=text(old.update_command),
        )

    accepting = run.accepting
    return Run(
        list(map(outcome, run.outcomes)),
        list(map(text, run.notes)),
        list(map(text, run.problems)),
        _record(run.review, checkout),
        None if accepting is None else lambda models: text(accepting(models)),
    )


def _record(record: _Record, checkout: Checkout) -> _Record:
    written = to_json(record)
    if not any(to_json(root)[1:-1] in written for root in checkout.roots):
        return record
    return from_json(to_json(_strings(json.loads(written), checkout)), type(record))


def _strings(value: object, checkout: Checkout) -> object:
    if isinstance(value, dict):
        return {key: _strings(item, checkout) for key, item in value.items()}
    if isinstance(value, list):
        return [_strings(item, checkout) for item in value]
    return checkout.relative(value) if isinstance(value, str) else value
