"""The nodes of a stored graph. They hold no line, path or value name, which are noise."""

import math

from msgspec import Struct

from pytest_npucov.graph.exports import LAUNCHES
from pytest_npucov.graph.kernel_name import KernelName, spell_dtypes, spell_label
from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.graph.tensor import spell_shape

# Besides its kernels, a graph has a node for each thing that they read or fill.
INPUT, STATE, WEIGHT, RESULT = "input", "state", "weight", "result"
MEMORY = "memory"
"""A buffer that is read although no kernel wrote it."""
TRANSFER = "transfer"
ENDS = (INPUT, STATE, WEIGHT, RESULT, MEMORY)


class StoredWork(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What a node does, apart from its sizes. Nodes that do the same share one."""

    kind: str
    dtypes: tuple[str, ...] = ()
    result: str = ""
    """The type of a product's accumulator or of a cast's result, if it is not that of the input."""
    detail: str = ""
    ops: tuple[str, ...] = ()
    """The op that it is written as. A composite has none."""
    steps: tuple[str, ...] = ()
    """For each input, the arithmetic that it goes through, as words: `add max`."""
    addressing: str = ""
    """The steps by which it works out which element to load. They have no cost."""
    window: str = ""
    reduces: tuple[int, ...] = ()
    """How many elements are folded into one, and how far apart they lie along each axis."""
    broadcasts: tuple[tuple[int, ...], ...] = ()
    """How far apart an element's repeats lie, for each broadcast whose sizes do not tell that."""
    attributes: tuple[tuple[str, str], ...] = ()
    operands: str = ""
    """What is known of the shapes of work that could not be sized."""
    lowered: bool = False
    uncosted: bool = False
    is_free: bool = False
    """It only says where data lies."""
    is_named: bool = False
    """It is a weight, and its layer and its id are the name that the dump gives it."""

    @property
    def label(self) -> str:
        return spell_label(self.kind, self.detail, self.lowered)

    @property
    def group(self) -> str:
        return GROUP_OF.get(self.kind, self.kind)

    @property
    def moves_data(self) -> bool:
        """Return whether it only moves or converts data, and so may always go."""
        return self.kind == TRANSFER or (self.kind not in ENDS and self.group == "memory")

    @property
    def computes(self) -> bool:
        return self.kind not in ENDS and not self.moves_data


class Node(Struct, eq=False):
    """A kernel, or an input, weight, state, result or transfer. Producers come before readers."""

    work: StoredWork
    sizes: tuple[int | None, ...]
    layer: str
    id: str = ""
    number: int = 1
    """These two tell it from the others of its layer: the second `add`, or the first `matmul`."""
    inputs: "tuple[Node, ...]" = ()
    trips: int = 1
    load_time: bool = False
    entry: str = ""
    """The entry point that runs it. It is empty if the model has only one."""
    device: str = ""
    leads: int = 0
    """The number of dispatches of which it is the main kernel. A composite may have several."""
    joins: "tuple[Node, ...]" = ()
    """The main kernel of each dispatch that it is fused into."""
    is_command: bool = False
    """It is a copy or a fill that the runtime does, outside any dispatch."""
    writes: int = 0
    """The bytes that it stores outside its dispatch."""
    engine: str = ""
    slowness: int = 0
    """The engine that runs it, and how many of the NPU's engines are faster."""

    @property
    def name(self) -> str:
        """Return the name that reports show, such as `matmul bf16->f32 24x64x64`."""
        work = self.work
        if work.kind == RESULT:
            return self.id
        if work.kind == LAUNCHES:
            return f"{work.detail} on {self.engine}"
        shape = work.operands or spell_shape(self.sizes) + work.window
        return str(KernelName(work.label, spell_dtypes(work.dtypes, work.result), shape))

    @property
    def size(self) -> object:
        """Return what must be equal for the same size. `24x64` is `1536`, except in a product."""
        if self.work.group == GEMM or self.work.kind == INPUT or None in self.sizes:
            return self.sizes
        return self.elements

    @property
    def elements(self) -> int:
        return math.prod([size or 1 for size in self.sizes])

    @property
    def key(self) -> str:
        return self.id if self.number == 1 else f"{self.id}~{self.number}"

    @property
    def path(self) -> str:
        """Return a named weight's name."""
        return f"{self.layer}.{self.id}".removeprefix(".")

    def __repr__(self) -> str:
        return f"<{self.layer}:{self.key} {self.name}>"


def readers_of(nodes: list[Node]) -> dict[Node, list[Node]]:
    readers: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for source in node.inputs:
            readers[source].append(node)
    return readers


def constants_of(nodes: list[Node]) -> set[Node]:
    """Return the nodes whose values depend on no input and no state."""
    found: set[Node] = set()
    for node in nodes:
        if is_constant_given(node.work, all(source in found for source in node.inputs)):
            found.add(node)
    return found


def is_constant_given(work: StoredWork, has_only_constant_inputs: bool) -> bool:
    """An op of the NPU, or one without a rule, may read what the dump does not show."""
    if work.kind in ENDS:
        return work.kind == WEIGHT
    return has_only_constant_inputs and not (work.lowered or work.uncosted)
