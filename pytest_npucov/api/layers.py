"""A model's layers, as the `layer_decomposition` fixture gives them."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any

from pytest_npucov.api.model import Model, layer_level, manifest_of
from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.paths import fold_paths, path_order
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.decomposition import KernelRow, rows_of
from pytest_npucov.layers.families import FAMILIES, FamilyBlock, find_blocks
from pytest_npucov.layers.selection import modules_matching
from pytest_npucov.layers.tree import lineage
from pytest_npucov.layers.weights import Weight, trace_weights
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.support.errors import NpucovError, some, suggest


class KindCounts(Mapping[str, int]):
    """Counts by kind of kernel. A kind that is absent is 0, but a misspelt one is an error."""

    def __init__(self, counts: Mapping[str, int], kinds: Iterable[str], place: str) -> None:
        self._counts, self._kinds, self._place = dict(counts), {*kinds, *counts}, place

    def __getitem__(self, kind: str) -> int:
        __tracebackhide__ = True
        if kind not in self._kinds:
            cause = f"{kind!r} is no kind of kernel"
            raise NpucovError(self._place, cause, suggest(str(kind), self._kinds))
        return self._counts.get(kind, 0)

    def __contains__(self, kind: object) -> bool:
        return self[str(kind)] > 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return repr(self._counts)


class LayerDecomposition:
    """Chooses layers by path, glob, class or family. Choosing nothing is an error."""

    def __init__(self, model: Model, target: str | None = None) -> None:
        self._model, self._target = model, target
        self._blocks = cache(lambda level: find_blocks(model.graph(level).kernels))
        self._weights = cache(
            lambda level: trace_weights(model.graph(level), leaves(model.graph(level).kernels))
        )

    def __repr__(self) -> str:
        return f"<LayerDecomposition {self._model.name}>"

    def __getitem__(self, pattern: str) -> "Layers":
        """Return the modules that a path or glob names, with all below them; "" is the root."""
        place = f"{self._model.name}[{pattern!r}]"
        if not isinstance(pattern, str):
            raise NpucovError(place, "is not a module path", "Give a path or a glob in quotes.")
        return self._chosen(modules_matching(pattern, self._modules, place))

    def of_class(self, name: str) -> "Layers":
        """Return the modules whose class has this name or matches this glob."""
        classes, place = self._model.classes, f"{self._model.name}.of_class({name!r})"
        if not classes:
            remedy = "Save the output of print(model) as modules.txt beside the dumps."
            raise NpucovError(place, "needs class names, which dumps do not hold", remedy)
        named = {path for path, found in classes.items() if fnmatchcase(found, name)}
        if named.isdisjoint(self._modules):
            if named:
                remedy = "A module without parameters counts as part of the one around it."
                raise NpucovError(place, "matches no module that has kernels", remedy)
            known = {classes[path] for path in self._modules if path in classes}
            raise NpucovError(place, "matches no class", suggest(name, known))
        return self._chosen(named & self._modules)

    def of_family(self, family: str) -> "Layers":
        """Return the blocks of a family, such as "mlp". "attention" is both self and cross."""
        levels = manifest_of(self._model).levels.values()
        blocks = {(block.family, block.path) for data in levels for block in data.blocks}
        families = {name for name in FAMILIES if family in (name, name.partition("_")[2] or name)}
        paths = {path for name, path in blocks if name in families}
        if not paths:
            place = f"{self._model.name}.of_family({family!r})"
            raise NpucovError(place, "matches no block", suggest(family, {f for f, _ in blocks}))
        return Layers(self, paths, layer_level(self._model), frozenset(families))

    @property
    def lowering(self) -> dict[str, Any]:
        """What became of each source op, each kind of kernel and each GEMM FLOP."""
        return dict(self._model.manifest["lowering"])

    @property
    def fusion_candidates(self) -> list[dict[str, Any]]:
        return list(self._model.manifest["levels"][layer_level(self._model)]["fusion_candidates"])

    @cached_property
    def _modules(self) -> set[str]:
        """Search every level, so that a test can say that a layer is gone from one."""
        return {path for data in manifest_of(self._model).levels.values() for path in data.layers}

    def _chosen(self, paths: set[str]) -> "Layers":
        outermost = {path for path in paths if paths.isdisjoint(lineage(path)[:-1])}
        return Layers(self, outermost, layer_level(self._model))


class Layers:
    """Some modules or blocks at one level. Figures are for one call, of all of them together."""

    def __init__(
        self,
        whole: LayerDecomposition,
        paths: Iterable[str],
        level: str,
        families: frozenset[str] = frozenset(),
    ) -> None:
        self.paths = tuple(sorted(paths, key=path_order))
        self.level = level
        self._whole, self._model, self._families = whole, whole._model, families

    def __repr__(self) -> str:
        return f"<Layers {self._name}>"

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator["Layers"]:
        """Give each of the modules or blocks as a selection of its own."""
        return (Layers(self._whole, [path], self.level, self._families) for path in self.paths)

    def at(self, level: str) -> "Layers":
        """Return the same layers at another level."""
        self._model.graph(level)  # refuses a level that the model does not have
        return Layers(self._whole, self.paths, level, self._families)

    @property
    def kernels(self) -> KindCounts:
        """The executions of each kind of kernel. A composite counts as one kernel."""
        return self._counted(self._kernels.per_call)

    @property
    def kernels_with_parts(self) -> KindCounts:
        """Like `kernels`, with the parts of composites too, such as an attention's softmax."""
        found = list(self._kernels)
        for kernel in found:  # it grows
            found += kernel.parts
        return self._counted(KernelTable(found).per_call)

    @property
    def load_time_kernels(self) -> KindCounts:
        return self._counted(self._kernels.at_load_time)

    @property
    def gemm_flops(self) -> int:
        return self._costed.gemm_flops

    @property
    def other_flops(self) -> int:
        return self._costed.other_flops

    @property
    def weights(self) -> list[Weight]:
        layers = {kernel.layer for kernel in self._kernels}
        found = self._whole._weights(self.level)
        chosen = (w for w in found if w.layer in layers or self._is_below(w.layer))
        return sorted(chosen, key=lambda w: (path_order(w.layer), w.name, w.stored_bytes))

    @property
    def weight_bytes(self) -> int:
        return sum(weight.stored_bytes for weight in self.weights)

    @property
    def resident_bytes(self) -> int:
        """What the weights take once load-time work has prepared them."""
        return sum(weight.resident_bytes for weight in self.weights)

    def coverage(self, target: str | None = None) -> Coverage:
        return self._model.coverage(target or self._whole._target, self.level).only(self._kernels)

    def rows(self, target: str | None = None) -> list[KernelRow]:
        """The kernels with their shapes, types and places, the costliest first."""
        placed = self._model.coverage(target or self._whole._target, self.level).placed
        return rows_of(self._kernels, {entry.kernel for entry in placed if entry.on_npu})

    def variants(self) -> list["Layers"]:
        """Group the layers that have the same kernels, with the largest group first."""
        alike: dict[object, list[str]] = {}
        for layer in self:
            rows = (row for row in rows_of(layer._kernels, ()) if not row.load_time)
            key = frozenset((r.kind, r.detail, r.shape, r.dtype, r.count) for r in rows)
            alike.setdefault(key, []).extend(layer.paths)
        groups = sorted(alike.values(), key=len, reverse=True)
        return [Layers(self._whole, paths, self.level, self._families) for paths in groups]

    @property
    def _name(self) -> str:
        return f"{some(fold_paths(self.paths), 2) or self._model.name} at {self.level}"

    @cached_property
    def _kernels(self) -> KernelTable[Kernel]:
        if self._families:
            blocks: list[FamilyBlock] = self._whole._blocks(self.level)
            own = (b for b in blocks if b.family in self._families and b.path in self.paths)
            return KernelTable(kernel for block in own for kernel in block.kernels)
        is_below = cache(self._is_below)
        return KernelTable(k for k in self._model.graph(self.level).kernels if is_below(k.layer))

    def _is_below(self, layer: str) -> bool:
        return not self._families and any(path in self.paths for path in lineage(layer))

    @property
    def _costed(self) -> KernelTable[Kernel]:
        remedy = "Give input_shapes or a rule for the op, or choose other layers."
        return self._kernels.per_call.checked("refuse", self._name, remedy)

    def _counted(self, table: KernelTable[Kernel]) -> KindCounts:
        own = (pattern.kind for pattern in self._model._settings.patterns)
        kinds = (*GROUP_OF, *own, *manifest_of(self._model).lowering.kinds)
        return KindCounts(table.counts_by_kind(), kinds, self._name)
