"""`npucov targets`: the built-in targets, or everything about one."""

import argparse
import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from pytest_npucov.cli import common
from pytest_npucov.npu.fitting.assumptions import weigh_assumptions
from pytest_npucov.npu.target.kernel_rules import KernelRule
from pytest_npucov.npu.target.loading import Target, load_target, target_names
from pytest_npucov.npu.target.rule_tables import rule_table
from pytest_npucov.report.terminal.assumptions import assumptions_text, spell
from pytest_npucov.report.text import WIDTH, table
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.figures import scaled
from pytest_npucov.support.files import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="a built-in name or a TOML file to print"
    )
    parser.add_argument(
        "--model",
        type=Path,
        metavar="PATH",
        help="print which of the target's assumed figures move this model's time most",
    )
    common.add_kernel_arguments(parser)
    parser.set_defaults(no_cache=False)
    parser.add_argument("--format", choices=("term", "json"), default="term")


def run(arguments: argparse.Namespace) -> int:
    is_list = arguments.target is None
    if arguments.model:
        return _weigh(arguments)
    names = target_names() if is_list else [arguments.target]
    kinds = common.shared_settings(arguments).own_kinds()
    targets = [load_target(name, Path(), kinds) for name in names]
    if arguments.format == "json":
        records = [_record(target) for target in targets]
        print(json.dumps({"targets": records} if is_list else records[0], indent=2))
    else:
        print(_listing(targets) if is_list else _details(targets[0]))
    return 0


def _weigh(arguments: argparse.Namespace) -> int:
    """Print the assumed figures that matter, of the target given or else of the model's own."""
    arguments.target = [arguments.target] if arguments.target else None
    model = common.model_from(arguments, arguments.model)
    simulation = model.profile().simulation
    if not simulation.cycles:
        remedy = "`npucov analyze` says what is uncosted."
        raise NpucovError(shown(arguments.model), "has no kernel of known cost", remedy)
    found = weigh_assumptions(simulation)
    if arguments.format == "json":
        record = {"model": model.name, "target": simulation.target.name}
        times = {"latency_ms": simulation.latency_ms, "uncosted": len(simulation.uncosted)}
        print(json.dumps({**record, **times, "assumptions": to_builtins(found)}, indent=2))
    else:
        print(assumptions_text(model.name, simulation, found))
    return 0


def _record(target: Target) -> dict[str, Any]:
    return {
        "name": target.name,
        "description": target.description,
        "fingerprint": target.fingerprint,
        "files": [shown(path) for path in target.files],
        "kernels": [rule_table(rule) for rule in target.rules],
        "checked": [rule_table(rule) for rule in target.checked],
        "figures": {f.key: {"value": f.value, "origin": f.origin} for f in target.figures},
    }


def _listing(targets: list[Target]) -> str:
    blocks = [f"{t.name}: {_summary(t)}\n{_wrapped(t.description, '  ')}" for t in targets]
    return "\n\n".join([*blocks, "`npucov targets NAME` prints one in full."])


def _summary(target: Target) -> str:
    matrix, state = target.matrix, target.state()
    macs = matrix.macs_per_cycle * max(matrix.rate.values())
    shape = [*(n for n in matrix.patch if n > 1), matrix.rows, matrix.cols]
    arrays = f"{matrix.count} x {'x'.join(map(str, shape))} arrays at {state.mhz:g} MHz"
    kinds = len({rule.kind for rule in target.rules})
    return f"{arrays}, {scaled(2e6 * macs * state.mhz, 'OP/s')} peak, {kinds} kernel kinds"


def _rules_text(title: str, rules: Sequence[KernelRule]) -> str:
    alike: dict[str, list[str]] = {}
    for rule in rules:
        terms = "; ".join([" ".join(rule.dtypes) or "any dtype", *rule.conditions()])
        alike.setdefault(terms, []).append(rule.kind)
    lines = [f"{_wrapped(', '.join(k), '  ')}\n{_wrapped(t, '      ')}" for t, k in alike.items()]
    return "\n".join([title, *(lines or ["  nothing"])])


def _details(target: Target) -> str:
    figures, lists = [], []
    for figure in target.figures:
        key, value, origin = figure.key, figure.value, figure.origin
        if isinstance(value, tuple):  # too wide for the table
            lists.append(_wrapped(f"{key} ({origin}): {' '.join(value)}", ""))
        else:
            figures.append((key, spell(value), origin))
    blocks = [
        f"{printable(target.name)}: {_summary(target)}\nfingerprint {target.fingerprint}",
        _wrapped(target.description, ""),
        _rules_text("On the NPU:", target.rules),
        _rules_text("Its cycles were checked on:", target.checked) if target.checked else "",
        table(("figure", "value", "origin"), figures, "lrl"),
        "\n".join(lists),
        _own_costs(target),
        _wrapped(_assumed(target), ""),
    ]
    return "\n\n".join(filter(None, blocks))


def _assumed(target: Target) -> str:
    count = sum(figure.is_assumed for figure in target.figures)
    text = f"Assumed figures: {count}. Add --model PATH to see which of them matter to a model."
    return text if count else ""


def _own_costs(target: Target) -> str:
    rows, hook = target.own_costs.table, target.own_costs.hook
    sources = [f"its table of {len(rows)} kernels"] if rows else []
    sources += [f"its cost model {hook.name}"] if hook else []
    text = f"Cycles come from {', then from '.join([*sources, 'the figures above'])}."
    return _wrapped(text, "") if sources else ""


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(printable(text), WIDTH, initial_indent=indent, subsequent_indent=indent)
