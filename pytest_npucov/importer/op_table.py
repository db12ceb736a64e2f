"""A front end's ops by name, each with its rule and the kind of kernel that it is.

Also two ways to show a rule other tensors than those that its op declares.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.importer.toolkit.site import Rule, Site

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


@dataclass(frozen=True, eq=False)
class Retyped(Site):
    """A site whose results are given, because its op declares none that can be trusted."""

    returns: tuple[Tensor | None, ...] = ()

    @cached_property
    def results(self) -> tuple[Tensor | None, ...]:
        return self.returns


def seen_as(site: Site, shapes: Mapping[int, Sequence[int | None]]) -> Site:
    """Return the site with some operands cut to the part that is read, such as rows of a table."""
    operands = [
        Facts(tensor.with_shape(tuple(shapes[at])) if tensor and at in shapes else tensor, const)
        for at, (tensor, const) in enumerate(site.operands)
    ]
    return replace(site, operands=tuple(operands))
