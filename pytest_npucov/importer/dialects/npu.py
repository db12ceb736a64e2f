"""The accelerator dialects of ucb-bar/merlin: npu_kernel, npu_schedule and npu_isa."""

import re

from pytest_npucov.graph.formula import WHOLE
from pytest_npucov.importer.dialects.declared.description import Description
from pytest_npucov.importer.dialects.declared.rules import described, dialect_op, transfer
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

_TRANSFER = Description("dma", bytes="size")
_COPY = Description("dma", ("input", "output"), bytes="size")
_DESCRIPTIONS = {
    **{f"npu_isa.dma_{way}": _TRANSFER for way in ("load", "load_mxu0", "load_mxu1", "store")},
    **dict.fromkeys(["npu_kernel.dma_start", "npu_schedule.dma_start"], _COPY),
    **dict.fromkeys(
        ["npu_isa.dma_wait", "npu_kernel.dma_await", "npu_schedule.dma_wait"], Description("free")
    ),
    "npu_isa.vmul": Description("elementwise", formula="a * b"),
    "npu_isa.vexp": Description("elementwise", formula="exp(a)"),
    "npu_isa.vrcp": Description("elementwise", formula="1 / a"),
    "npu_isa.vreduce_sum": Description("reduction", formula="sum(a)"),
    "npu_schedule.softmax_fragment": Description("softmax"),
}
# By what follows `npu_uk_` in a symbol, up to its element types.
_UKERNELS = {
    **{
        f"elementwise_{name}": Description("elementwise", formula=f"{name}(a, b)")
        for name in ("add", "sub", "mul", "div")
    },
    **{name: Description(name) for name in ("softmax", "silu", "rms_norm", "layer_norm", "rope")},
    **{name: Description(name) for name in ("gelu", "relu", "sigmoid")},
    "gelu_tanh": Description("gelu", formula=WHOLE["gelu_tanh"]),
    "reduction_sum": Description("reduction", formula="sum(a)"),
}
_SYMBOL = re.compile(r"npu_uk_(\w+?)(?:_(?:generic$|acc_|(?:b?f|[su]?i)\d)\w*)?")


def _lowered_without_cost(site: Site, reason: str) -> Effect:
    effect = effects.uncosted(site, reason)
    return Effect(effect.results, effect.work, effect.reads, lowered=True)


def _matmul(site: Site) -> Effect:
    """Cost a matmul. Only the sizes tell whether its right-hand side is K x N or N x K."""
    left, right = (site.tensor(at).shape or () for at in site.tensors[:2])
    role = "rhs" if left[-1:] == right[-2:-1] else "rhs_transposed"
    return described(site, Description("matmul", ("lhs", role)))


def _attention(site: Site) -> Effect:
    """Cost an attention. Only the sizes tell whether its value is transposed."""
    if len(site.tensors) < 3:
        return _lowered_without_cost(site, "it lacks a query, a key or a value")
    key, value = (site.tensor(at).shape or () for at in site.tensors[1:3])
    role = "value" if key[-2:-1] == value[-2:-1] else "value_transposed"
    return described(site, Description("attention", ("query", "key", role)))


def _ukernel(site: Site) -> Effect:
    """Cost a microkernel by its symbol. The dialect names some symbols after a model."""
    found = _SYMBOL.fullmatch(site.op.form.wrapped_name or "")
    name = found[1] if found else ""
    if name in ("matmul", "batch_matmul", "gemma_mlp"):
        return _matmul(site)
    if name in ("attention", "gemma_attention"):
        return _attention(site)
    if name in _UKERNELS:
        return described(site, _UKERNELS[name])
    return _lowered_without_cost(site, "there is no rule for this symbol")


def _native(site: Site) -> Effect:
    """Cost an instruction on registers. It names no tensor, so only a transfer has a size."""
    op = dialect_op(site)
    arguments = op.attributes.get("args", op.attributes)
    mnemonic = str(op.attributes.get("mnemonic", op.symbol))
    size = arguments.get("size") if isinstance(arguments, dict) else None
    if mnemonic.startswith(("dma.load", "dma.store")) and isinstance(size, int) and size > 0:
        return transfer(site, size)
    if mnemonic.startswith(("dma.wait", "dma.config")):
        return effects.free(site)
    return _lowered_without_cost(site, "a native instruction does not say what it works on")


_RULES: dict[str, Rule] = {
    **dict.fromkeys(["npu_isa.matmul_mxu0", "npu_kernel.matmul"], _matmul),
    **dict.fromkeys(["npu_kernel.ukernel_generic", "npu_schedule.ukernel_launch"], _ukernel),
    "npu_schedule.matmul_tile": _matmul,
    "npu_isa.native_inst": _native,
}


def rule_for(name: str) -> Rule | None:
    if name in _DESCRIPTIONS:
        return lambda site: described(site, _DESCRIPTIONS[name])
    return _RULES.get(name)
