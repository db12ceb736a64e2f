"""Semantic blocks: attention, MLP, norm, embedding, convolution and head, found by structure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.paths import path_order
from pytest_npucov.layers.attribution import ATTENTION_KINDS, DATA_ROLES
from pytest_npucov.layers.tree import enclosing, lineage, parent, repeated

FAMILIES = ("self_attention", "cross_attention", "mlp", "norm", "embedding", "convolution", "head")
_FAMILY_OF_GROUP = {"normalisation": "norm", "embedding": "embedding"}


@dataclass(frozen=True, eq=False)
class FamilyBlock:
    """The kernels that play one part in a model, over all the times that it is called."""

    family: str
    path: str
    """The closest module around it."""
    kernels: list[Kernel] = field(default_factory=list, repr=False)

    @property
    def parent(self) -> str:
        """The repeated layer that it is in, or else the module above it."""
        return repeated(self.path) or parent(self.path)

    @property
    def index(self) -> int | None:
        """The position of that layer in its list."""
        layer = repeated(self.path)
        return None if layer is None else int(layer.rpartition(".")[2])


class _Flow(Struct, eq=False):
    """What data has been through since the last GEMM."""

    progress: int = 0
    """Two for each GEMM on the way here, and one for an activation since."""
    product: Kernel | None = None
    activation: Kernel | None = None
    joined: bool = False
    """It has been added to other data, as at the end of a residual branch."""
    normed: bool = False
    """It has been through a layer norm or an RMS norm."""


def find_blocks(kernels: Sequence[Kernel]) -> list[FamilyBlock]:
    """The blocks of analysed kernels. A kernel is in one block at most."""
    blocks: dict[tuple[str, str], FamilyBlock] = {}
    claimed: dict[Kernel, FamilyBlock] = {}
    for family, path, members in _seeds(kernels):
        if members[0] not in claimed:
            block = blocks.setdefault((family, path), FamilyBlock(family, path))
            for member in members:
                claimed.setdefault(member, block)
    shared = _shared_layers(blocks.values())
    homes = {kernel.layer: block for kernel, block in claimed.items() if kernel.layer not in shared}
    homes |= {block.path: block for block in blocks.values() if block.path not in shared}
    for kernel in kernels:
        layer = kernel.layer
        if home := claimed.get(kernel) or homes.get(layer) or homes.get(parent(layer)):
            home.kernels.append(kernel)
    return sorted(blocks.values(), key=lambda block: (path_order(block.path), block.family))


def families_of(blocks: Sequence[FamilyBlock]) -> dict[str, str]:
    """Return the family of each layer. One that two blocks share gets that of the costlier."""
    best: dict[str, tuple[int, str]] = {}
    shared = _shared_layers(blocks)
    for block in blocks:
        rank = sum(kernel.work.gemm_flops for kernel in block.kernels), block.family
        for layer in {block.path, *(kernel.layer for kernel in block.kernels)} - shared:
            best[layer] = max(rank, best.get(layer, rank))
    return {layer: family for layer, (_, family) in best.items()}


def _shared_layers(blocks: Iterable[FamilyBlock]) -> set[str]:
    """Return the modules that have a block below them, other than a norm or an embedding."""
    shared = {""}
    for block in blocks:
        path = block.path
        while block.family not in ("norm", "embedding") and (path := parent(path)) not in shared:
            shared.add(path)
    return shared


def _seeds(kernels: Sequence[Kernel]) -> Iterator[tuple[str, str, list[Kernel]]]:
    """Yield each block's family, path and defining kernels. The surest families come first."""
    flows, sources = _follow(kernels)
    attentions: dict[Kernel | None, list[Kernel]] = {}
    convolutions: dict[Kernel | None, list[Kernel]] = {}
    fed_alike: dict[_Flow, list[Kernel]] = {}
    mlps = []
    # A compiler makes a matmul of a 1x1 convolution, but the norm after it still tells.
    normed = (k.outputs for k in kernels if k.work.kind in ("batch_norm", "group_norm"))
    after = [flows[buffer] for outputs in normed for buffer in outputs if buffer in flows]
    channel_normed = {flow.product for flow in after if not (flow.activation or flow.joined)}
    for kernel, flow in sources.items():
        first = flow.product
        if kernel.work.kind in ATTENTION_KINDS:
            before = [flows[b].product for b in kernel.inputs[:3] if b in flows]
            attentions[kernel] = [kernel, *(k for k in before if k and k not in convolutions)]
        elif kernel.work.window is not None or kernel in channel_normed:
            convolutions[kernel] = [kernel]
        elif first in attentions and not flow.joined:
            attentions[first].append(kernel)
        elif first and flow.activation and not flow.joined and first not in convolutions:
            mlps.append([kernel, first, flow.activation])
        fed_alike.setdefault(flow, []).append(kernel)
    for kernel in kernels:
        if kernel.work.group in ("normalisation", "activation") and kernel.outputs:
            flow = flows.get(kernel.outputs[0]) or _Flow()
            if flow.product in convolutions and not (flow.joined or flow.normed):
                convolutions[flow.product].append(kernel)
    for members in attentions.values():
        yield _attention_family(members[0], flows, sources), members[0].layer, members
    for last, first, activation in mlps:
        gates = [k for k in fed_alike[sources[first]] if k.work.gemms == first.work.gemms]
        yield "mlp", enclosing((last.layer, first.layer)), [last, activation, *gates]
    for kernel in _last_products(kernels):
        alone = len(convolutions.get(kernel, ())) < 2
        if alone and kernel in sources and sources[kernel].product:
            yield "head", kernel.layer, [kernel]
    neighbours: dict[str, set[str]] = {}
    for first, *_ in convolutions.values():
        for path in lineage(first.layer)[:-1]:
            neighbours.setdefault(path, set()).add(first.layer)
    for members in convolutions.values():
        path = enclosing(kernel.layer for kernel in members)
        crowded = len(neighbours.get(path, ())) > 1  # then each is named by its convolution
        yield "convolution", members[0].layer if crowded else path, members
    for kernel in kernels:
        if family := _FAMILY_OF_GROUP.get(kernel.work.group):
            yield family, kernel.layer, [kernel]


def _last_products(kernels: Sequence[Kernel]) -> Iterator[Kernel]:
    """The GEMMs outside repeated layers whose results reach no other."""
    needed: set[Buffer] = set()
    for kernel in reversed(kernels):
        feeds = not needed.isdisjoint(kernel.outputs[:1] if kernel.parts else kernel.outputs)
        if feeds or kernel.work.gemms:
            needed.update(kernel.inputs)
            if not feeds and repeated(parent(kernel.layer)) is None:
                yield kernel


def _follow(kernels: Sequence[Kernel]) -> tuple[dict[Buffer, _Flow], dict[Kernel, _Flow]]:
    """Return the flow of each buffer that depends on an input, and the flow into each GEMM."""
    flows: dict[Buffer, _Flow] = {}
    sources: dict[Kernel, _Flow] = {}
    for kernel in kernels:
        work, flow, streams = kernel.work, None, 0
        for buffer in kernel.inputs:
            other = flows.get(buffer)
            if other is None and buffer.role in DATA_ROLES:
                other = flows[buffer] = _Flow()
            if other:
                streams += other.progress > 0
                if flow is None or other.progress > flow.progress:
                    flow = other
        if flow is None:
            continue
        made, progress = flow, flow.progress
        if work.gemms:
            sources[kernel] = flow
            made = _Flow(progress // 2 * 2 + 2, kernel)
        elif work.group == "activation":
            made = _Flow(progress | 1, flow.product, kernel, flow.joined, flow.normed)
        elif work.group in _FAMILY_OF_GROUP:
            normed = work.kind in ("layer_norm", "rms_norm")
            made = _Flow(progress or 1, flow.product, flow.activation, flow.joined, normed)
        elif streams > 1 and work.detail == "add":
            made = _Flow(progress, flow.product, joined=True)
        for buffer in kernel.outputs:
            flows[buffer] = made
            made = flow if kernel.parts else made  # a composite's other outputs are early results
    return flows, sources


def _attention_family(
    attention: Kernel, flows: dict[Buffer, _Flow], sources: dict[Kernel, _Flow]
) -> str:
    """Return self-attention if keys and queries are projected from the same data."""
    query, key = (flows.get(buffer) for buffer in (*attention.inputs, *attention.inputs)[:2])
    if query is None or key is None:
        return "cross_attention"
    asking = sources.get(query.product, query) if query.product else query
    for _ in range(3):  # some models shrink the keys first
        if key is asking or key is query:
            return "self_attention"
        key = sources.get(key.product, key) if key.product else key
    return "cross_attention"
