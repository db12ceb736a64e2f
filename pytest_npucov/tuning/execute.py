"""Compiling an emitted file with IREE, running it on this CPU and checking it against numpy."""

import statistics
import time
from dataclasses import dataclass

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.reference import Check, Reference

_ROUNDS = 5
_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
# The runtime's bindings do not know ml_dtypes, so operands go in as bits with their type named.
_ELEMENT_TYPES = {
    "f32": "FLOAT_32",
    "f16": "FLOAT_16",
    "i8": "INT_8",
    "i16": "INT_16",
    "i32": "INT_32",
    "bf16": "BFLOAT_16",
    "f8E4M3FN": "FLOAT_8_E4M3_FN",
    "f8E5M2": "FLOAT_8_E5M2",
    "f8E4M3FNUZ": "FLOAT_8_E4M3_FNUZ",
    "f8E5M2FNUZ": "FLOAT_8_E5M2_FNUZ",
}


@dataclass(frozen=True)
class CpuRun:
    """The result of a real run on this CPU, which says nothing about the NPU."""

    check: Check
    measured_ms: float
    """The median of a few calls, after one to warm up."""


def run_on_cpu(source: str, reference: Reference) -> CpuRun:
    """Compile, check and time the function in `source` that computes the reference's result."""
    try:
        from iree import compiler, runtime
    except ImportError:
        remedy = "Install it with: pip install 'pytest-npucov[iree]'"
        raise NpucovError("--run", "needs IREE, which is not installed", remedy) from None
    operation = reference.operation
    try:
        binary = compiler.compile_str(source, extra_args=list(_FLAGS))
    except compiler.CompilerToolError as error:
        said = "\n".join([line for line in str(error).splitlines() if "error" in line][:3])
        remedy = "The file is still written; try another dtype or IREE release."
        raise NpucovError(operation.name, "was refused by IREE", remedy, said) from None
    config = runtime.Config("local-sync")
    module = runtime.load_vm_module(
        runtime.VmModule.copy_buffer(config.vm_instance, binary), config
    )
    arguments = [
        config.device.allocator.allocate_buffer_copy(
            memory_type=runtime.MemoryType.DEVICE_LOCAL,
            allowed_usage=runtime.BufferUsage.DEFAULT,
            device=config.device,
            buffer=operand.view(f"u{operand.itemsize}"),
            element_type=getattr(runtime.HalElementType, _ELEMENT_TYPES[tensor.dtype]),
        )
        for tensor, operand in zip(operation.inputs, reference.operands, strict=True)
    ]
    function = module[operation.name]
    check = reference.check(function(*arguments).to_host())
    seconds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return CpuRun(check, statistics.median(seconds) * 1e3)
