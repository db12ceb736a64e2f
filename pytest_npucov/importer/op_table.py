"""A front end's ops by name, each with its rule and the kind of kernel that it is."""

from collections.abc import Mapping

from pytest_npucov.importer.toolkit.site import Rule

VIEW = "view"
"""Stands for the kind of an op that is no kernel."""


class Ops:
    """Dumps are read with `rules`, and profilers' traces are grouped with `kinds`."""

    def __init__(self, *parts: "Ops") -> None:
        self.rules: dict[str, Rule] = {n: r for part in parts for n, r in part.rules.items()}
        self.kinds: dict[str, str] = {n: k for part in parts for n, k in part.kinds.items()}

    def add(self, kind: str, rules: Mapping[str, Rule] | None = None, **more: Rule) -> None:
        """Add ops that are usually of this kind. A key may hold several names, between spaces."""
        for names, rule in {**(rules or {}), **more}.items():
            for name in names.split():
                self.rules[name], self.kinds[name] = rule, kind
