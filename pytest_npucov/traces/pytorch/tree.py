"""The host events of a PyTorch trace, nested: who called whom, and whose time it is."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pytest_npucov.traces.op_kinds import is_gemm
from pytest_npucov.traces.profile import Attribution, CallOrigin
from pytest_npucov.traces.recording import IntColumn, Spans, nearest, outermost, parents

Owner = Attribution | Literal["work"]
"""With "work", time goes to the outermost op whose work is known: what a cost model describes."""
LAUNCH = -1
"""The site of a call into the device's runtime."""
# Autograd nodes and compiled regions are events around ops, not ops that the model called.
_OPERATOR = re.compile(r"(?!autograd::|torch::)\w+::[\w.]+")


@dataclass(frozen=True, eq=False)
class Tree:
    """The host's events by thread and time, each with the one that encloses it."""

    start: IntColumn
    end: IntColumn
    site: IntColumn
    parent: IntColumn
    link: IntColumn
    """For a launch, its correlation number; otherwise -1."""
    is_op: NDArray[np.bool_]
    is_mark: NDArray[np.bool_]
    sites: list[CallOrigin]

    @classmethod
    def of(cls, spans: Spans, sites: list[CallOrigin], marks: Collection[int]) -> "Tree":
        """Return the tree, and empty `spans`. `marks` are the sites that are annotations."""
        start, end, site, thread, link = spans.take()
        is_launch = site == LAUNCH
        # A launch is a point: its clock is another, so its end may overrun its op's.
        end[is_launch] = start[is_launch]
        order = np.lexsort((-end, start, thread))
        start, end, site, thread, link, is_launch = (
            start[order],
            end[order],
            site[order],
            thread[order],
            link[order],
            is_launch[order],
        )
        parent = parents(start, end, thread, ~is_launch)
        is_mark = np.isin(site, list(marks))
        return cls(start, end, site, parent, link, ~is_mark & ~is_launch, is_mark, sites)

    def flags(self, of_site: Iterable[bool]) -> NDArray[np.bool_]:
        """Return the ops whose site is flagged."""
        return np.where(self.is_op, np.fromiter(of_site, bool)[self.site], False)

    def owners(self, attribution: Owner) -> IntColumn:
        """Return, for each event, the call that its own time goes to, or -1."""
        numbers: dict[str, int] = {}
        name = np.array([numbers.setdefault(s.name, len(numbers)) for s in self.sites])[self.site]
        inner = (self.parent >= 0) & (self.is_op | self.is_mark)
        children = np.bincount(self.parent[inner], minlength=len(name))
        # An op that only calls its own overload is one call, as in PyTorch's own tables.
        again = inner & (name == name[self.parent]) & (children[self.parent] == 1)
        owner = nearest(self.parent, self.is_op & ~again)
        if attribution == "self":
            return owner
        tops = (
            s.work if attribution == "work" else _OPERATOR.fullmatch(s.name) for s in self.sites
        )
        top = outermost(self.parent, self.flags(map(bool, tops)))
        return np.where(top >= 0, top, owner)

    def sites_of(self, calls: IntColumn, device: str) -> tuple[list[CallOrigin], IntColumn]:
        """Return the sites of these calls. Of the nested ops of one GEMM, one has its FLOPs."""
        gemm = self.flags(is_gemm(site.kind) for site in self.sites)
        shaped = self.flags(bool(site.work and site.work.gemms) for site in self.sites)
        source = outermost(self.parent, shaped)
        # The shape of `conv2d` is read from the `convolution` in it, if that is all it holds.
        shapes = np.flatnonzero(source == np.arange(len(source)))
        wrapper = outermost(self.parent, gemm)
        alone = np.bincount(wrapper[shapes], minlength=len(source))[wrapper[shapes]] == 1
        is_conv = self.flags(site.kind.endswith("conv") for site in self.sites)
        lone = shapes[alone & is_conv[wrapper[shapes]]]
        shape_in = np.full(len(source), -1)
        shape_in[wrapper[lone]] = lone
        borrowed = np.where(wrapper[calls] >= 0, shape_in[wrapper[calls]], -1)
        source = np.where(gemm[calls], np.where(borrowed >= 0, borrowed, source[calls]), -1)
        # The FLOPs go to the op with the shape, or to the first of its kin if it is not a call.
        preferred = np.argsort(calls != source, kind="stable")
        leads = np.zeros(len(calls), bool)
        leads[preferred[np.unique(source[preferred], return_index=True)[1]]] = True

        count = len(self.sites) + 1
        shape_site = np.where(source >= 0, self.site[source] + 1, 0)
        keys = (self.site[calls] * count + shape_site) * 2 + (leads & (source >= 0))
        distinct, site = np.unique(keys, return_inverse=True)
        sites = []
        for key in distinct.tolist():
            own, shape = divmod(key // 2, count)
            made = self.sites[own]._replace(device=device)
            if shape:
                work = self.sites[shape - 1].work
                made = made._replace(work=work) if key % 2 else made._replace(part_of=work)
            sites.append(made)
        return sites, site

    def marks(self) -> dict[str, tuple[IntColumn, IntColumn]]:
        """Return the starts and ends of the annotations, by name."""
        rows = np.flatnonzero(self.is_mark)
        rows = rows[np.lexsort((-self.end[rows], self.start[rows], self.site[rows]))]
        runs = np.split(rows, np.flatnonzero(np.diff(self.site[rows])) + 1) if len(rows) else []
        return {
            self.sites[self.site[run[0]]].name: (self.start[run], self.end[run]) for run in runs
        }
