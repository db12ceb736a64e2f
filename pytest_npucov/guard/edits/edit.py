"""One difference between two aligned graphs."""

from enum import Enum

from msgspec import Struct

from pytest_npucov.graph.stored.nodes import Node


class Gravity(Enum):
    """What it takes for an edit to pass. A rule to ignore it always does."""

    LOSS = "Nothing else passes it: a call now gives another result, or gives it worse."
    UNPRICED = "The dumps cannot tell whether it is better or worse. The model's time may."
    WORSE = "A tolerance passes it, and it is no improvement."
    GAIN = "It is an improvement, and no matter of degree."
    PRICED = "The figures say what it is. If none moved, it is a respelling."


class Attribute(Struct, frozen=True):
    name: str
    old: str
    new: str


class Edit(Struct, frozen=True, eq=False):
    """A node that went has only `old`, and one that came only `new`."""

    kind: str
    """The kind of finding that it makes."""
    gravity: Gravity
    old: Node | None
    new: Node | None
    subject: str = ""
    """What the table of figures counts it as. Without one, it counts among its kind of kernel."""
    detail: str = ""
    """The edit in words, if the kernels that went and came do not show it."""
    attribute: Attribute | None = None
    others: tuple[Node, ...] = ()
    """The main kernels of the dispatches that it left or joined."""
    is_form: bool = False
    """The result is the same, so it matters only at a level that a back end sees."""

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.new, self.old) if node]

    @property
    def node(self) -> Node:
        """Return the node as it is now, or as it was if it is gone."""
        return self.nodes[0]
