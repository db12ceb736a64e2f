"""Reads which builds are compared from a file in `suites/`.

`releases` are compared with their neighbours, and `flags` are tried on every network. A network's
own table has more `flags`; edits, or ways of printing, that are `harmless`, `respelt`, `harmful` or
`unmoved` by what they do; and `harmful_flags`, each the flags before and after a harmful change.
An edit that changes the results is `unmoved` if it only drops slices, pads, concats, rolls or
transposes, and keeps all arithmetic, all sizes and the signature. Otherwise it is `harmful`.
"""

import json
import tomllib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pairs.builds import Build
from pairs.flags import PRINTING

SUITES = Path(__file__).resolve().parent / "suites"
BREAKING = ("harmful", "unmoved")  # The labels of edits that change the results


class Pair(NamedTuple):
    before: Build
    after: Build
    label: str = ""
    """What is true of it, unless the compiler's counts or a timing are to say."""

    def __str__(self) -> str:
        return f"{self.before} -> {self.after}"

    @property
    def is_edit(self) -> bool:
        """Whether the network differs, and not the compiler's release or flags."""
        return self.before.network != self.after.network

    def row(self, dumps: Mapping[Build, Path]) -> dict[str, str]:
        """Return the pair as `--build-only` lists it."""
        return {
            "name": str(self),
            "before": str(dumps[self.before]),
            "after": str(dumps[self.after]),
            "label": self.label,
        }


def read_suite(name: str) -> dict:
    return tomllib.loads((SUITES / f"{name}.toml").read_text())


def write_rows(rows: list[dict], path: Path) -> None:
    path.write_text(json.dumps(rows, indent=1) + "\n")
    print(f"{len(rows)} pairs are listed in {path}")


def all_pairs(name: str) -> Iterator[Pair]:
    """Yield the pairs. A flag is both set and cleared, and a release both taken and rolled back."""
    suite = read_suite(name)
    for network, table in suite["networks"].items():
        plain = Build(network)
        steps = [(plain, Build(network, flags=each)) for each in suite["flags"] + table["flags"]]
        steps += pairwise(Build(network, release) for release in suite["releases"])
        for before, after in steps:
            yield Pair(before, after)
            yield Pair(after, before)
        for label in ("harmless", "respelt", *BREAKING):
            for edit in table.get(label, ()):
                if edit in PRINTING:
                    yield Pair(plain, Build(network, flags=edit), label)
                else:
                    yield Pair(plain, Build(f"{network}+{edit}"), label)
        for old, new in table.get("harmful_flags", ()):
            yield Pair(Build(network, flags=old), Build(network, flags=new), "harmful")
