"""Areas: the parts of a model within which a gain may pay for a loss.

An area is a repeated block, joined with the blocks that one change reaches into: when a kernel
joins a dispatch of the next block, the one's gain and the other's loss are the same event. A kernel
that only got another layer joins its two blocks as well, so a label decides nothing.
"""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

from pytest_npucov.graph.paths import is_index
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard.edits.comparing import Aligned

_Item = TypeVar("_Item", bound=Hashable)


class Groups(Generic[_Item]):
    """Sets that can be joined. Each is known by one of its items."""

    def __init__(self) -> None:
        self._parents: dict[_Item, _Item] = {}

    def of(self, item: _Item) -> _Item:
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)
            item = parent
        return item

    def join(self, one: _Item, other: _Item) -> None:
        self._parents[self.of(other)] = self.of(one)


@lru_cache(maxsize=4096)
def block_of(layer: str) -> str:
    """Return the repeated block that a layer is in, or the layer itself if it is in none.

    `layers.3.mlp.0` is in the block `layers.3`: a last index only counts a Sequential's steps.
    """
    names = layer.split(".")
    indices = [at for at, name in enumerate(names) if is_index(name)]
    inner = [at for at in indices if at < len(names) - 1] or indices
    return ".".join(names[: inner[-1] + 1]) if inner else layer


class Areas:
    def __init__(self, levels: Iterable[Aligned]) -> None:
        self._blocks = Groups[str]()
        for level in levels:
            for one, other in (*level.partners.items(), *linked_nodes(level)):
                if one.layer != other.layer:
                    self._blocks.join(block_of(one.layer), block_of(other.layer))

    def of(self, layer: str) -> str:
        return self._blocks.of(block_of(layer))


def linked_nodes(level: Aligned) -> list[tuple[Node, Node]]:
    """Return the pairs of nodes that take part in one change.

    They are the two sides of an edit, edited nodes with an edge between them, and a kernel that
    came, went or was regrouped with the main kernels of its dispatches.
    """
    edited = {node for edit in level.edits for node in edit.nodes}
    links = []
    for edit in level.edits:
        others = [*edit.nodes[1:], *edit.others]
        if not (edit.old and edit.new):
            others += edit.node.joins
        for node in edit.nodes:
            others += filter(edited.__contains__, node.inputs)
        links += [(edit.node, other) for other in others]
    return links
