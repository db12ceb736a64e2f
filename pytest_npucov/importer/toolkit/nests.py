"""The loops of a structured op, and what its indexing maps say about its operands."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.toolkit import gemms
from pytest_npucov.importer.toolkit.effects import with_traits
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.affine import AffineMap

# The usual layouts of an image and its filter, where `s` stands for all the spatial axes.
_LAYOUTS = {
    "conv": ("ncs_fcs", "nsc_scf", "nsc_fsc", "ngcs_gfcs", "ngcs_fgcs", "nsgc_gfsc"),
    "depthwise": ("ncs_cs", "nsc_sc", "nsc_scm"),
    "pool": ("ncs", "nsc"),
}
SPATIAL = "dhw"


class Nest(Struct, frozen=True):
    """A loop nest. `ins` and `outs` are operands of the site, and `maps` has one for each."""

    site: Site
    ins: tuple[int, ...]
    outs: tuple[int, ...]
    maps: Sequence[AffineMap]
    sizes: tuple[int, ...]
    reduced: frozenset[int]

    @classmethod
    def of(cls, site: Site, maps: Sequence[AffineMap], reduced: frozenset[int]) -> "Nest":
        """Return the nest. A size that one operand leaves open is taken from another operand."""
        ins, outs = site.ins_and_outs
        sizes = gemms.loop_sizes(site, (*ins, *outs), maps)
        if any(site.tensor(at).elements is None for at in site.tensors):
            shapes = {
                at: [None if axis is None else sizes[axis] for axis in map_.plain]
                for at, map_ in zip((*ins, *outs), maps, strict=True)
            }
            site = site.knowing(shapes)
        return cls(site, ins, outs, maps, sizes, reduced)

    @property
    def operands(self) -> tuple[int, ...]:
        return *self.ins, *self.outs

    @property
    def outputs(self) -> list[Tensor]:
        return [self.site.tensor(at) for at in self.outs]

    @property
    def started(self) -> list[int]:
        """The outs that hold data to build on, such as a bias, and no mere starting value."""
        return [at for at in self.outs if isinstance(self.site.const(at), tuple | None)]

    @property
    def written(self) -> tuple[int, ...]:
        """The outs of an op on memrefs, which it writes in place."""
        return () if self.site.results else self.outs

    def map_of(self, operand: int) -> AffineMap:
        return self.maps[self.operands.index(operand)]

    def reached(self) -> Site:
        """Return the site with each input cut to what its subscripts reach.

        `(2 * d0)` reaches every other element, `(3, d0)` one row, and `(d0, d0)` a diagonal.
        """
        operands = list(self.site.operands)
        for at in self.ins:
            tensor, map_ = operands[at].tensor, self.map_of(at)
            is_whole = None not in map_.plain and len(set(map_.plain)) == len(map_.plain)
            if tensor is None or tensor.elements is None or is_whole:
                continue
            spans = zip(self.site.shape(at), map_.terms, strict=False)
            shape = [min(size, gemms.product(self.sizes, loops)) for size, loops in spans]
            for axis, loop in enumerate(map_.plain[: len(shape)]):
                if loop is not None and loop in map_.plain[:axis]:
                    shape[axis] = 1
            operands[at] = operands[at]._replace(tensor=tensor.with_shape(tuple(shape)))
        return replace(self.site, operands=tuple(operands))

    def reduced_axes(self, operand: int) -> tuple[int, ...]:
        """Return an operand's reduced axes, counted from the end. Those of size 1 are idle."""
        axes = self.map_of(operand).plain
        folded = {loop for loop in self.reduced if self.sizes[loop] != 1}
        return tuple(at - len(axes) for at, loop in enumerate(axes) if loop in folded)

    def contraction(self, left: int, right: int, others: Sequence[int] = ()) -> Effect:
        effect = gemms.contraction(
            self.site,
            [left, right, *others, *self.started],
            (self.map_of(left), self.map_of(right)),
            self.sizes,
            self.reduced,
            self.outputs,
            scaled=any(at in self.site.tensors for at in others),
            writes=self.written,
        )
        if effect.work and effect.work.window:
            return with_traits(effect, self.window_traits(*effect.reads[:2]))
        return effect

    def window_traits(self, image: int, filters: int | None = None) -> Traits:
        """Return the layout and the dilations of a convolution or, without filters, of a pool."""
        windows = [
            terms
            for terms in self.map_of(image).terms
            if len(terms.keys() - self.reduced) == 1 and list(terms.values()) != [1]
        ]
        dilations = tuple(
            next(
                (n or 1 for at, n in terms.items() if at in self.reduced and self.sizes[at] > 1), 1
            )
            for terms in windows
        )
        layout = self._layout(image, filters, {axis for terms in windows for axis in terms})
        return Traits(
            layout=layout.replace("s", SPATIAL[-len(windows) :]),
            dilations=dilations if {*dilations} - {1} else (),
        )

    def _layout(self, image: int, filters: int | None, spatial: set[int]) -> str:
        """Return the first usual layout that has the axes in the order of the maps.

        Compilers drop axes of size 1, so those say nothing: an image `hw` with a filter `hwf`
        is `nhwc_hwcf`. Axes in an order that no usual layout has are spelt as they are.
        """
        pixels = self.map_of(image).used
        taps = frozenset() if filters is None else self.map_of(filters).used
        large = [axis for axis, size in enumerate(self.sizes) if size != 1 and axis not in spatial]
        if filters is None:  # only its place tells a channel from a batch
            family, letters = "pool", dict.fromkeys(large, "c")
        else:
            family = "conv" if not pixels & taps & {*large} - self.reduced else "depthwise"
            family = "conv" if self.reduced.intersection(large) else family
            shared, own = ("g", "f") if family == "conv" else ("c", "m")
            letters = {
                axis: "c" if axis in self.reduced else shared if axis in pixels else own
                for axis in large
                if axis in taps
            }
        letters |= dict.fromkeys(spatial, "s")

        def spelt(operand: int) -> str:
            axes = [axis for terms in self.map_of(operand).terms for axis in terms]
            found = [letters[axis] for axis in axes if axis in letters]
            return "".join(dict.fromkeys(found[::-1]))[::-1]

        seen = [spelt(at) for at in (image, filters) if at is not None]
        for layout in _LAYOUTS[family]:
            if all(map(_in_order, seen, layout.split("_"))):
                return layout
        return "n" + "_".join(seen)


def _in_order(letters: str, layout: str) -> bool:
    return letters == "".join(letter for letter in layout if letter in letters)
