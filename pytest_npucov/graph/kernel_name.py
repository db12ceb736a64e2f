"""A kernel in words: its name, such as `matmul bf16->f32 24x64x64`, and its traits.

Users write these names in tables of cycles, so they are a format.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, input_dtypes
from pytest_npucov.graph.tensor import Quantisation, Tensor, spell_shape
from pytest_npucov.graph.work import Work

LOWERED = "npu."
INPUT_MEMORY, RESULT_MEMORY = "input memory", "result memory"
_REDUCING_GROUPS = ("softmax", "normalisation")
_PREPARING_GROUPS = ("memory", "quantisation")
_SYMMETRY = {True: "symmetric", False: "asymmetric", None: ""}


class KernelName(NamedTuple):
    label: str
    """The kind, with `npu.` before it if it is in the NPU's dialect and `:detail` after it."""
    dtypes: str
    shape: str

    @classmethod
    def of(cls, kernel: Kernel) -> "KernelName":
        work = kernel.work
        label = spell_label(work.kind, detail_of(work), kernel.lowered)
        shape = operands_text(work) if work.uncosted else work.shape
        return cls(label, spell_dtypes(*dtypes_of(kernel)), shape)

    def __str__(self) -> str:
        return " ".join(self)


def spell_label(kind: str, detail: str, lowered: bool) -> str:
    label = f"{kind}:{detail}" if detail else kind
    return "_".join((LOWERED + label if lowered else label).split())


def spell_dtypes(inputs: tuple[str, ...], result: str) -> str:
    dtypes = "*".join(inputs)
    return "_".join((f"{dtypes}->{result}" if result else dtypes).split())


def detail_of(work: Work) -> str:
    """A cast is told by its two dtypes."""
    return "" if work.kind == "cast" and work.outputs else work.detail


def dtypes_of(kernel: Kernel) -> tuple[tuple[str, ...], str]:
    """Return the dtypes that go in, and that of an accumulator or a cast if it is another."""
    work, inputs = kernel.work, input_dtypes(kernel)
    result = work.accumulator if work.gemms else None
    if work.kind == "cast" and work.outputs:
        result = work.outputs[0].dtype
    return inputs, result if result and (result,) != inputs else ""


def operands_text(work: Work) -> str:
    """Work that could not be sized is told apart by whatever is known of its operands."""
    inputs = ",".join(spell_shape(tensor.shape) for tensor in work.inputs)
    outputs = ",".join(spell_shape(tensor.shape) for tensor in work.outputs)
    return f"({inputs})->({outputs})"


def traits_of(kernel: Kernel) -> dict[str, str]:
    """Return a kernel's traits in words, such as `{"layout": "nhwc_hwcf"}`, without empty ones."""
    work, traits = kernel.work, kernel.work.traits
    is_attention = work.kind == "attention"  # the parts of unfused attention are reshaped at will
    ranks = [sum(size != 1 for size in tensor.shape or ()) for tensor in work.inputs[:3]]
    has_bias = len(work.gemms) == 1 and not kernel.parts and work.other_flops > 0
    words: dict[str, object] = {
        "layout": traits.layout,
        "dilation": traits.dilations and spell_shape(traits.dilations),
        "padding": " ".join(f"{before}+{after}" for before, after in traits.padding),
        "padding mode": traits.padding_mode,
        "mask": traits.mask and "yes",
        "causal": traits.causal and "yes",
        "variant": traits.variant,
        "mode": traits.mode,
        "rank": is_attention and not work.uncosted and max(ranks, default=0),
        "composite": kernel.wrapper,
        "input encoding": _distinct(tensor.encoding for tensor in work.inputs),
        "result encoding": _distinct(tensor.encoding for tensor in work.outputs),
        INPUT_MEMORY: _memories(work.inputs),
        RESULT_MEMORY: _memories(work.outputs),
        "padding to tiles": _padding((*work.inputs, *work.outputs)),
        "bias": has_bias and "yes",
        "reduced length": work.group in _REDUCING_GROUPS and work.reduced > 1 and work.reduced,
        "cost": kernel.uncosted and not work.uncosted and "unknown",
        **_quantisation(kernel),
    }
    found = {name: str(value) for name, value in words.items() if value}
    return found | {f"attribute {name}": value for name, value in kernel.attributes}


def _quantisation(kernel: Kernel) -> dict[str, str]:
    """Calibration moves an activation's zero point, so only that of weights is a trait."""
    work = kernel.work
    if not work.is_quantised:
        return {}
    found: list[tuple[Quantisation | None, bool]] = [
        (tensor.quantisation, is_weight(buffer))
        for tensor, buffer in zip(work.inputs, kernel.inputs, strict=False)
    ]
    found.append((work.traits.quantisation, bool(work.gemms) or any(on for _, on in found[:1])))
    known = [(each, of_weights) for each, of_weights in found if each]
    symmetries = (each.symmetric for each, of_weights in known if of_weights)
    return {
        "quantisation": _distinct(each.granularity for each, _ in known),
        "group size": _distinct(str(each.group_size or "") for each, _ in known),
        "weights": _distinct(_SYMMETRY[symmetric] for symmetric in symmetries),
    }


def is_weight(buffer: Buffer) -> bool:
    """Return whether a buffer is a weight, or a weight that was only moved or converted."""
    while (maker := buffer.producer) and maker.inputs and maker.work.group in _PREPARING_GROUPS:
        buffer = maker.inputs[0]
    return buffer.role in ("weight", "constant")


def _memories(tensors: Iterable[Tensor]) -> str:
    """Return the memory of each tensor that has one, in an order that no swap of them changes."""
    return ", ".join(sorted([tensor.memory for tensor in tensors if tensor.memory]))


def _padding(tensors: Iterable[Tensor]) -> str:
    """Return how many times its data the most padded tensor takes, if any is padded."""
    sizes = [(t.bytes or 0, Tensor(*t).bytes) for t in tensors if t.tile]
    most = max([padded / dense for padded, dense in sizes if dense], default=1)
    return f"{most:.3g} times the bytes" if most > 1 else ""


def _distinct(words: Iterable[str]) -> str:
    return ", ".join(filter(None, dict.fromkeys(words)))
