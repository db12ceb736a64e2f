"""Semantic blocks: attention, MLP, norm, embedding, convolution and head, found by structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_npucov.analysis.attribution import ATTENTION_KINDS
from pytest_npucov.analysis.folding import path_order
from pytest_npucov.analysis.tree import enclosing, parent, repeated
from pytest_npucov.kernels.graph import Buffer, Kernel

FAMILIES = ("self_attention", "cross_attention", "mlp", "norm", "embedding", "convolution", "head")


@dataclass(frozen=True, eq=False)
class Block:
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


@dataclass(slots=True)
class _Flow:
    """What data has been through since the last GEMM."""

    product: Kernel | None
    norm: Kernel | None = None
    activation: Kernel | None = None
    joined: bool = False
    """It has been added to other data, as at the end of a residual branch."""


_Seed = tuple[str, str, list[Kernel]]


def find_blocks(kernels: Sequence[Kernel]) -> list[Block]:
    """The blocks of analysed kernels. A kernel is in one block at most."""
    blocks: dict[tuple[str, str], Block] = {}
    claimed: dict[Kernel, Block] = {}
    homes: dict[str, Block | None] = {}  # None where two blocks share a layer
    for family, path, members in _seeds(kernels):
        if members[0] in claimed:
            continue
        block = blocks.get((family, path)) or blocks.setdefault((family, path), Block(family, path))
        for member in members:
            if claimed.setdefault(member, block) is block:
                homes[member.layer] = block if homes.get(member.layer, block) is block else None
    for kernel in kernels:
        home = claimed.get(kernel)
        # A repeated layer's own kernels, such as its residual sums, are no one block's.
        if home is None and (home := homes.get(kernel.layer)) and kernel.layer == home.parent:
            continue
        if home:
            home.kernels.append(kernel)
    return sorted(blocks.values(), key=lambda block: (path_order(block.path), block.family))


def _seeds(kernels: Sequence[Kernel]) -> list[_Seed]:
    """The kernels that show each block's structure, the surest signs first."""
    flows, sources = _follow(kernels)
    attentions: dict[Kernel, list[Kernel]] = {}
    convolutions: dict[Kernel, list[Kernel]] = {}
    mlps, norms, embeddings, products = [], [], [], []
    fed = {flow.product for flow in sources.values()}
    for kernel in kernels:
        work = kernel.work
        if work.kind in ATTENTION_KINDS:
            before = [flows[b].product for b in kernel.inputs[:3] if b in flows]
            fed.update(before)
            attentions[kernel] = [kernel, *(k for k in before if k and k.work.window is None)]
        elif work.gemms and work.window is not None:
            convolutions[kernel] = [kernel]
        elif work.gemms and kernel in sources:
            products.append(kernel)
            flow = sources[kernel]
            first = flow.product
            if first in attentions and not flow.joined:
                attentions[first].append(kernel)
            elif first and flow.activation and not flow.joined and first.work.window is None:
                mlps.append([kernel, first, flow.activation])
        elif work.kind == "embedding" and kernel.layer:
            embeddings.append(kernel)
        elif work.group in ("normalisation", "activation"):
            norms += [kernel] * (work.group == "normalisation")
            flow = flows.get(kernel.inputs[0], _Flow(None)) if kernel.inputs else _Flow(None)
            if flow.product in convolutions and not (flow.joined or work.kind == "layer_norm"):
                convolutions[flow.product].append(kernel)
    for members in mlps:
        members += _gated(members[1], members[0], products, sources)
    return [
        *((_attention_family(k, flows, sources), k.layer, m) for k, m in attentions.items()),
        *(("mlp", enclosing(k.layer for k in members[:2]), members) for members in mlps),
        *(("convolution", _convolution_path(m), m) for m in convolutions.values() if m[0] in fed),
        *(("norm", kernel.layer, [kernel]) for kernel in norms),
        *(("embedding", kernel.layer, [kernel]) for kernel in embeddings),
        *(
            ("head", k.layer, [k])
            for k in (*products, *convolutions)
            if k not in fed
            and repeated(parent(k.layer)) is None
            and sources.get(k, _Flow(None)).product
            and len(convolutions.get(k, ())) < 2
        ),
        *(
            ("convolution", _convolution_path(members), members)
            for members in convolutions.values()
        ),
    ]


def _follow(kernels: Sequence[Kernel]) -> tuple[dict[Buffer, _Flow], dict[Kernel, _Flow]]:
    """The flow of each buffer that depends on an input, and the flow into each GEMM."""
    flows: dict[Buffer, _Flow] = {}
    sources: dict[Kernel, _Flow] = {}
    depths: dict[Kernel | None, int] = {None: 0}
    for kernel in kernels:
        if kernel.load_time:
            continue
        work, flow, count = kernel.work, None, 0
        for buffer in kernel.inputs:
            other = flows.get(buffer)
            if other is None and buffer.role == "input":
                other = flows[buffer] = _Flow(None)
            if other is None:
                continue
            count += other.product is not None or other.norm is not None
            if flow is None or (depths[other.product], bool(other.activation)) > (
                depths[flow.product],
                bool(flow.activation),
            ):
                flow = other
        if flow is None:
            continue
        if work.gemms:
            sources[kernel], depths[kernel] = flow, depths[flow.product] + 1
            made = _Flow(kernel)
        elif work.group == "activation":
            made = _Flow(flow.product, flow.norm, kernel, flow.joined)
        elif work.group == "normalisation":
            made = _Flow(flow.product, kernel, flow.activation, flow.joined)
        elif count > 1 and work.detail == "add":
            made = _Flow(flow.product, joined=True)
        else:
            made = flow
        flows[kernel.outputs[0] if kernel.outputs else Buffer(work.inputs[0], "computed")] = made
        for buffer in kernel.outputs[1:]:  # a composite's further outputs are early results
            flows[buffer] = flow if kernel.parts else made
    return flows, sources


def _gated(
    gate: Kernel, last: Kernel, products: list[Kernel], sources: dict[Kernel, _Flow]
) -> list[Kernel]:
    """The GEMMs beside the first of an MLP that read what it reads and are as large."""
    flow, end = sources.get(gate), products.index(last)
    return [
        other
        for other in products[max(end - 16, 0) : end]
        if other is not gate and sources[other] is flow and other.work.gemms == gate.work.gemms
    ]


def _attention_family(
    attention: Kernel, flows: dict[Buffer, _Flow], sources: dict[Kernel, _Flow]
) -> str:
    """Self-attention projects its keys from what it projects its queries from."""
    query, key = (flows.get(buffer) for buffer in (*attention.inputs, *attention.inputs)[:2])
    if query is None or key is None:
        return "cross_attention"
    asking = sources.get(query.product, query) if query.product else query
    for _ in range(3):  # some models shrink the keys first
        if key is asking or key is query:
            return "self_attention"
        key = sources.get(key.product, key) if key.product else key
    return "cross_attention"


def _convolution_path(members: list[Kernel]) -> str:
    """A list of several convolutions is several blocks, each named by its convolution."""
    first = members[0].layer
    return first if repeated(first) == first else enclosing(k.layer for k in members)
