"""Finds the rule for an op, and runs it so that no op can stop the analysis."""

import importlib
import os
from functools import cache

from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import DYNAMIC, Unknown
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.forms import Form

# Each module has `rule_for(name)`, and is imported when a dump first uses one of its dialects.
_DIALECTS_BY_MODULE = {
    "arith": "arith math complex index affine",
    "tensor": "tensor memref bufferization builtin shape",
    "linalg.ops": "linalg",
    "linalg.extensions": "iree_linalg_ext tm_tensor",
    "iree": "util hal flow stream iree_tensor_ext iree_encoding",
    "torch.ops": "torch torch_c",
    "onnx.ops": "onnx",
    "tosa.ops": "tosa",
    "stablehlo.ops": "stablehlo chlo",
    "stablehlo.sharding": "sdy",
    "quant": "quant",
}
_MODULE_OF = {name: module for module, text in _DIALECTS_BY_MODULE.items() for name in text.split()}

# An op of these dialects that touches no tensor only keeps the program running.
_PLUMBING = frozenset(
    "affine arith builtin cf flow func hal index io_parameters iree_tensor_ext math shape stream"
    " torch torch_c ub util".split()
)
# A rule raises Unknown for an op that it cannot cost, so each of these is a bug in the rule.
_BUGS = (LookupError, ValueError, ArithmeticError, TypeError, AttributeError, StopIteration)
NO_BYTES = "its rule found nothing that it writes; it may be spelt in a new way"
RAISE_BUGS = "NPUCOV_RAISE_BUGS"
"""The environment variable that lets such a bug raise, as it must in this project's tests."""


def name_of(form: Form) -> str:
    """Return the name that decides what an op means. `torch.operator` only wraps one."""
    return (form.wrapped_name if form.name == "torch.operator" else None) or form.name


@cache
def rule_named(name: str) -> Rule | None:
    module = _MODULE_OF.get(name.partition(".")[0])
    if module is None:
        return None
    rule: Rule | None = importlib.import_module(f"{__package__}.dialects.{module}").rule_for(name)
    return rule


def is_built_in(name: str) -> bool:
    """Return whether an op is of a dialect whose custom syntax is known here."""
    dialect = name.partition(".")[0]
    return dialect in _MODULE_OF or dialect in _PLUMBING or dialect in ("scf", "ml_program")


def is_front_end(name: str) -> bool:
    """Return whether an op is of a dialect in which models are written before any NPU's."""
    dialect = name.partition(".")[0]
    return dialect in _MODULE_OF and dialect not in ("flow", "stream", "hal", "util")


def rule_for(form: Form) -> Rule:
    name = name_of(form)
    otherwise = _plumbing if name.partition(".")[0] in _PLUMBING else effects.no_rule
    return rule_named(name) or otherwise


def apply(rule: Rule, site: Site) -> Effect:
    """Return the rule's effect, or an uncosted kernel if it cannot tell the cost or has a bug."""
    try:
        try:
            return _checked(site, rule(site))
        except Unknown as reason:
            kind = _kind_at_any_size(rule, site) if str(reason) == DYNAMIC else "unknown"
            return effects.uncosted(site, str(reason), kind)
    except _BUGS as bug:
        if os.environ.get(RAISE_BUGS):
            raise
        return effects.uncosted(site, f"npucov's own rule for it failed ({type(bug).__name__})")


def _checked(site: Site, effect: Effect) -> Effect:
    """Return the effect, or an uncosted one if it writes a tensor with no bytes at all.

    That happens when a rule does not find the operands in a spelling that is new to it.
    """
    work = effect.work
    if work is None or work.written_bytes or work.uncosted or work.is_free:
        return effect
    is_empty = any(tensor.elements == 0 for tensor in (*work.inputs, *work.outputs))
    only_reads = any(work.read_bytes) and not any(site.results)
    if is_empty or only_reads or work.transfer_bytes == 0:
        return effect
    if not (site.tensors or any(site.results)):
        return effect
    return effects.uncosted(site, NO_BYTES, work.kind)


def _kind_at_any_size(rule: Rule, site: Site) -> str:
    try:
        work = rule(site.with_open_sizes(2)).work
    except (Unknown, *_BUGS):  # the made-up sizes need not fit the op
        return "unknown"
    return work.kind if work else "unknown"


def _plumbing(site: Site) -> Effect:
    tensors = [*site.results, *(tensor for at in site.tensors for tensor in site.items(at))]
    # A handle to an argument has a shape, so that sizes can be read from it, but no elements.
    touches = any(tensor and tensor.dtype != "handle" for tensor in tensors)
    prints = site.op.name.lower().endswith((".trace", ".print"))  # which copies data to the host
    return effects.no_rule(site) if touches or prints else effects.free(site)
