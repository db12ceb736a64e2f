"""A file for each distinct kernel of a dump, or for each distinct layer."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.paths import path_order
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.tree import lineage
from pytest_npucov.reproducers.dump import Dump
from pytest_npucov.reproducers.sites import Site
from pytest_npucov.reproducers.weights import WeightsAs
from pytest_npucov.reproducers.writing import Draft
from pytest_npucov.support.errors import NpucovError

_LONGEST_STEM = 80


@dataclass
class Reproducer:
    """One file, which stands for all kernels or layers that are alike."""

    name: str
    """That of its kernel, or the path of its first layer."""
    entry: str
    """The entry point of that layer, if the model has several."""
    draft: Draft
    line: int
    flops: int | None
    """Of one run; None if some of its work is uncosted."""
    count: int = 0
    load_time_count: int = 0
    layers: list[str] = field(default_factory=list)
    file: str = ""


def kernel_reproducers(dump: Dump, weights_as: WeightsAs) -> list[Reproducer]:
    """Return the kernels, those with the most FLOPs in a call first."""
    groups = ((str(KernelName.of(group[0])), group) for group in _sharing_no_op(dump))
    found = _distinct(dump, groups, weights_as, are_layers=False)
    found.sort(key=lambda each: (not each.count, -each.count * (each.flops or 0)))
    return _with_files(found)


def _sharing_no_op(dump: Dump) -> Iterator[list[Kernel]]:
    """Yield the kernels one by one, or together where one op is several of them."""
    units: list[Kernel] = []
    for kernel in dump.graph.kernels:
        is_scattered = len(dump.sites.select([kernel])) > 1
        units += leaves([kernel]) if is_scattered else [kernel]
    groups: dict[Site, list[Kernel]] = {}
    for kernel in units:
        sites = [dump.sites.of[part] for part in leaves([kernel]) if part in dump.sites.of]
        earlier = [other for site in sites for other in groups.get(site, ())]
        group = list(dict.fromkeys([*earlier, kernel]))
        groups.update((dump.sites.of[p], group) for p in leaves(group) if p in dump.sites.of)
    for group in {id(group): group for group in groups.values()}.values():
        yield sorted(group, key=lambda kernel: -(KernelTable([kernel]).flops or 0))


def layer_reproducers(
    dump: Dump, modules: Collection[str], added: Collection[str], weights_as: WeightsAs
) -> list[Reproducer]:
    """Return each of `modules` with all that is below it, and with the modules of `added`."""
    below: dict[str, list[Kernel]] = {}
    for kernel in dump.graph.kernels:
        for module in lineage(kernel.layer):
            below.setdefault(module, []).append(kernel)
    outermost = [m for m in modules if not any(outer in modules for outer in lineage(m)[:-1])]
    groups = []
    for module in sorted(outermost, key=path_order):
        kernels = list(dict.fromkeys(k for each in (module, *sorted(added)) for k in below[each]))
        # The initializers come with the globals that a call loads.
        groups.append((module, [kernel for kernel in kernels if not kernel.load_time] or kernels))
    return _with_files(_distinct(dump, groups, weights_as, are_layers=True))


def _distinct(
    dump: Dump,
    groups: Iterable[tuple[str, list[Kernel]]],
    weights_as: WeightsAs,
    *,
    are_layers: bool,
) -> list[Reproducer]:
    found: dict[Hashable, Reproducer] = {}
    for name, kernels in groups:
        selections = dump.sites.select(kernels)
        # A loop over layers slices each one's weights out of a stack, apart from where it is used.
        computing = [each for each in selections if KernelTable(each.kernels).exact_flops != 0]
        for selection in computing or selections:
            draft, own = Draft(dump, selection, weights_as), selection.kernels
            flops = KernelTable(own).exact_flops
            line = min(op.line for op in selection.layers)
            entry = own[0].entry if are_layers and len(dump.graph.entries) > 1 else ""
            new = Reproducer(name, entry, draft, line, flops and flops // max(selection.runs, 1))
            reproducer = found.setdefault(draft.key, new)
            if own[0].load_time:
                reproducer.load_time_count += selection.runs
            else:
                reproducer.count += selection.runs
            reproducer.layers.append(name if are_layers else own[0].layer)
    if not found:
        remedy = "Give a whole module, whose entry points do some work."
        raise NpucovError(dump.listing.file, "has no kernel inside a function", remedy)
    return list(found.values())


def _with_files(found: list[Reproducer]) -> list[Reproducer]:
    """A dot would not do: `layers.1.input.mlir` is how IREE names the dump of a level."""
    taken: set[str] = set()
    for each in found:
        words = re.findall("[A-Za-z0-9]+", f"{each.name} {each.entry}".replace("?", "D"))
        stem = name = "_".join(words)[:_LONGEST_STEM] or "model"
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.lower())
        each.file = f"{name}.mlir"
    return found
