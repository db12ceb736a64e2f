"""Kernel names such as `matmul bf16->f32 24x64x64`. Baselines store them, so they are a format."""

from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel, input_dtypes
from pytest_npucov.graph.tensor import bits_of, spell_shape
from pytest_npucov.graph.work import Work

_LOWERED = "npu."


class KernelName(NamedTuple):
    label: str
    """The kind, with `npu.` before it if it is in the NPU's dialect and `:detail` after it."""
    dtypes: str
    shape: str

    @classmethod
    def of(cls, kernel: Kernel) -> "KernelName":
        work = kernel.work
        result = work.accumulator if work.gemms else None
        detail = f":{work.detail}" if work.detail else ""
        if work.kind == "cast" and work.outputs:
            result, detail = work.outputs[0].dtype, ""
        dtypes = "*".join(input_dtypes(kernel))
        dtypes += f"->{result}" if result and result != dtypes else ""
        label = f"{_LOWERED * kernel.lowered}{work.kind}{detail}"
        return cls("_".join(label.split()), "_".join(dtypes.split()), _shape(work))

    @classmethod
    def parse(cls, text: str) -> "KernelName":
        return cls(*(*text.split(" ", 2), "", "")[:3])

    @property
    def kind(self) -> str:
        return self.label.removeprefix(_LOWERED).partition(":")[0]

    @property
    def input_bits(self) -> tuple[int, int]:
        """The widths of the widest and of the narrowest input."""
        widths = [bits_of(dtype) or 0 for dtype in self.dtypes.partition("->")[0].split("*")]
        return max(widths), min(widths)

    @property
    def is_lowered(self) -> bool:
        return self.label.startswith(_LOWERED)

    def __str__(self) -> str:
        return " ".join(self)


def _shape(work: Work) -> str:
    """Work that could not be sized is told apart by whatever is known of its operands."""
    if not work.uncosted:
        return work.shape
    inputs, outputs = (
        ",".join(spell_shape(t.shape) for t in side) for side in (work.inputs, work.outputs)
    )
    return f"({inputs})->({outputs})"
