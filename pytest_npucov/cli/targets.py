"""`npucov targets`: the built-in targets, or everything about one."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from pytest_npucov.cli import common, configs
from pytest_npucov.npu.target.loading import Target, load_target, target_names
from pytest_npucov.npu.target.rule_tables import rule_table
from pytest_npucov.report.text import WIDTH, table
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import scaled
from pytest_npucov.support.files import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="a built-in name or a TOML file to print"
    )
    common.add_dialect_argument(parser)
    configs.add_config_choice(parser)
    parser.add_argument("--format", choices=("term", "json"), default="term")


def run(arguments: argparse.Namespace) -> int:
    is_list = arguments.target is None
    names = target_names() if is_list else [arguments.target]
    kinds = common.shared_settings(arguments).own_kinds()
    targets = [load_target(name, Path(), kinds) for name in names]
    if arguments.format == "json":
        records = [_record(target) for target in targets]
        print(json.dumps({"targets": records} if is_list else records[0], indent=2))
    else:
        print(_listing(targets) if is_list else _details(targets[0]))
    return 0


def _record(target: Target) -> dict[str, Any]:
    return {
        "name": target.name,
        "description": target.description,
        "fingerprint": target.fingerprint,
        "files": [shown(path) for path in target.files],
        "kernels": [rule_table(rule) for rule in target.rules],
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


def _details(target: Target) -> str:
    alike: dict[str, list[str]] = {}
    for rule in target.rules:
        terms = "; ".join([" ".join(rule.dtypes) or "any dtype", *rule.conditions()])
        alike.setdefault(terms, []).append(rule.kind)
    rules = [f"{_wrapped(', '.join(k), '  ')}\n{_wrapped(t, '      ')}" for t, k in alike.items()]
    figures, lists = [], []
    for key, value, origin in target.figures:
        if isinstance(value, tuple):  # too wide for the table
            lists.append(_wrapped(f"{key} ({origin}): {' '.join(value)}", ""))
        else:
            figures.append((key, _spell(value), origin))
    blocks = [
        f"{printable(target.name)}: {_summary(target)}\nfingerprint {target.fingerprint}",
        _wrapped(target.description, ""),
        "\n".join(["On the NPU:", *(rules or ["  nothing"])]),
        table(("figure", "value", "origin"), figures, "lrl"),
        "\n".join(lists),
        _own_costs(target),
    ]
    return "\n\n".join(filter(None, blocks))


def _own_costs(target: Target) -> str:
    rows, hook = target.own_costs.table, target.own_costs.hook
    sources = [f"its table of {len(rows)} kernels"] if rows else []
    sources += [f"its cost model {hook.name}"] if hook else []
    text = f"Cycles come from {', then from '.join([*sources, 'the figures above'])}."
    return _wrapped(text, "") if sources else ""


def _spell(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:_}".removesuffix(".0")
    return json.dumps(value)


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(printable(text), WIDTH, initial_indent=indent, subsequent_indent=indent)
