"""The rules of attribution, each on a small graph in `data/attribution.txt`."""

import re
from pathlib import Path

import pytest

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Step, Window, Work
from pytest_npucov.layers.attribution import attribute

GEMMS = {"matmul": 1, "conv": 1, "attention": 2, "unfused_attention": 2}
STEPS = ("add", "mul", "sin", "cos")
ROLES = {"x": "input", "y": "input", "ids": "input", "cache": "state", "table": "constant"}
TEXT = (Path(__file__).parent / "data/attribution.txt").read_text()
CASES = dict(re.findall(r"(?m)^# (.+)\n((?:[^#\n].*\n)+)", TEXT))


class Program:
    def __init__(self, text):
        self.buffers, self.kernels, self.given, self.expected = {}, [], {}, []
        for line in text.splitlines():
            written, _, layer = line.partition("|")
            results, _, call = written.partition("=")
            kind, *operands = call.split()
            kernel = self.kernel(kind, [x for x in operands if x[0] != "@"], results.split())
            self.given.update((kernel, x[1:]) for x in operands if x[0] == "@")
            self.kernels.append(kernel)
            self.expected.append(layer.strip())

    def buffer(self, word):
        name, _, sizes = word.partition("/")
        shape = tuple(map(int, (sizes or "8x8").split("x")))
        role = ROLES.get(name.rpartition(".")[2], "weight" if "." in name else "computed")
        tensor = Tensor(shape, "i64" if name == "ids" else "f32")
        return self.buffers.setdefault(name, Buffer(tensor, role, name if "." in name else ""))

    def kernel(self, kind, operands, results):
        inputs, outputs = (tuple(map(self.buffer, side)) for side in (operands, results))
        work = Work(
            "elementwise" if kind in STEPS else kind,
            *(tuple(buffer.tensor for buffer in side) for side in (inputs, outputs)),
            "f32",
            gemms=(Gemm(1, 8, 8, 8),) * GEMMS.get(kind, 0),
            window=Window((3,), (1,)) if kind == "conv" else None,
            formula=(Step(kind),),
            detail=kind if kind in STEPS else "",
        )
        return Kernel(work, kind, 1, inputs, outputs, layer="not set")

    def compose(self, first, last, kind, operands, results):
        """Make one composite of the kernels from `first` to `last`, and return it."""
        whole = self.kernel(kind, operands.split(), results.split())
        whole.parts = tuple(self.kernels[first : last + 1])
        self.kernels[first : last + 1] = [whole]
        return whole

    def layers(self):
        weights = [buffer for buffer in self.buffers.values() if buffer.role == "weight"]
        attribute(self.kernels, weights, self.given)
        return [kernel.layer for kernel in self.kernels]


@pytest.mark.parametrize("text", CASES.values(), ids=CASES)
def test_each_kernel_is_in_the_layer_written_beside_it(text):
    program = Program(text)
    assert program.layers() == program.expected


def test_the_parts_of_a_composite_are_in_its_layer_however_deep():
    program = Program("a = mul x x\nb = mul a a\nc = mul b net.norm.weight")
    parts = list(program.kernels)
    inner = program.compose(0, 1, "silu", "x", "b")
    program.compose(0, 1, "rms_norm", "x net.norm.weight", "c")
    assert program.layers() == ["net.norm"]
    assert {kernel.layer for kernel in (inner, *parts)} == {"net.norm"}


def test_data_that_a_composite_shares_has_not_been_through_its_module():
    program = Program(
        "a = matmul x net.first.fc.weight\nb = cast a\nc = quantize b\nd = matmul c net.q.weight\n"
        "e = add c a"
    )
    program.compose(1, 3, "matmul", "a net.q.weight", "d c")
    # The sum joins no branches, so it stands beside the kernel that made its operand.
    assert program.layers() == ["net.first.fc", "net.q", "net"]
    program = Program(
        "a = matmul x net.first.weight\nb = cast a\nc = quantize b\nd = matmul c net.one.q.weight\n"
        "e = matmul c net.two.k.weight\nf = matmul c net.two.v.weight\ng = add e f\nh = add d e"
    )
    program.compose(1, 3, "matmul", "a net.one.q.weight", "d c")
    assert program.layers()[-2:] == ["net.two", "net"]


def test_a_weight_that_a_composite_prepares_for_others_is_still_its_modules():
    program = Program(
        "w = cast net.fc.weight\na = matmul x w\nb = matmul a net.other.fc.weight\nc = matmul b w"
    )
    program.compose(0, 1, "matmul", "x net.fc.weight", "a w")
    assert program.layers() == ["net.fc", "net.other.fc", "net.fc"]


@pytest.mark.parametrize(("length", "layer"), [(11, "net"), (12, "net.branch.last")])
def test_a_branch_of_a_dozen_modules_is_no_branch_of_what_it_joins(length, layer):
    modules = ["first.fc", *(f"branch.fc{n}" for n in range(length - 2)), "branch.last.fc"]
    lines = [f"a{n + 1} = matmul a{n} net.{name}.weight" for n, name in enumerate(modules)]
    text = "\n".join(["a0 = matmul x stem.weight", *lines, f"r = mul a0 a{length}"])
    assert Program(text).layers()[-1] == layer
