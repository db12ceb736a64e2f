"""Which of a target's assumed figures move a model's simulated time most."""

import json
from collections.abc import Sequence

from pytest_npucov.npu.checked import unchecked_kernels
from pytest_npucov.npu.fitting.assumptions import Assumption
from pytest_npucov.npu.simulate import Simulation
from pytest_npucov.report.text import table, wrapped
from pytest_npucov.report.unchecked import unchecked_note
from pytest_npucov.support.figures import counted, milliseconds, share_text

_MOST_SHOWN = 5


def spell(value: object) -> str:
    """Return a figure as a target's file would have it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:_}".removesuffix(".0")
    return json.dumps(value)


def assumptions_text(model: str, simulation: Simulation, found: Sequence[Assumption]) -> str:
    target, now = simulation.target, simulation.latency_ms
    count = sum(figure.is_assumed for figure in target.figures)
    time = milliseconds(now, len(simulation.uncosted))
    lead = f"{model} takes {time} on {target.name}, simulated with "
    lead += f"{counted(count, 'assumed figure')}. "
    lead += "These move it most:" if found else "None of them moves it."
    blocks = ["\n".join(wrapped(lead))]
    rows = []
    for each in found[:_MOST_SHOWN]:
        trials = (f"{spell(t.value)}: {t.latency_ms / now - 1:+.1%}" for t in each.trials)
        rows.append((each.key, spell(each.value), ", ".join(trials)))
    if rows:
        blocks.append(table(("figure", "assumed", "the time with other values"), rows, "lrl"))
    notes = _notes(simulation, found[_MOST_SHOWN:])
    if found:
        notes.append(f"Give what you know in the target's file, as in {found[0].key} = ...")
    blocks.append("\n".join(line for note in notes for line in wrapped(note)))
    return "\n\n".join(filter(None, blocks))


def _notes(simulation: Simulation, others: Sequence[Assumption]) -> list[str]:
    notes = []
    if others:
        notes.append(f"No other moves it by more than {share_text(others[0].swing)}.")
    on_host = [timed for timed in simulation.kernels if not timed.placed.on_npu]
    if on_host:
        share = share_text(sum(timed.cycles for timed in on_host) / max(simulation.cycles, 1))
        notes.append(
            f"The target's [[kernel]] rules leave {counted(len(on_host), 'kernel')} on the host, "
            f"with {share} of the time, such as: {on_host[0].placed.reason}."
        )
    if simulation.uncosted:
        notes.append(f"{counted(len(simulation.uncosted), 'uncosted kernel')} left out.")
    if unchecked := unchecked_kernels(simulation):
        notes.append(unchecked_note(simulation.target.name, unchecked, simulation.cycles))
    return notes
