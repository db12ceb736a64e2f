"""Finds the rule for an op, and runs it so that no op can stop the analysis."""

from pytest_npucov.kernels import effects
from pytest_npucov.kernels.dialects import arith, iree, linalg, linalg_ext, tensor, torch
from pytest_npucov.kernels.facts import Unknown
from pytest_npucov.kernels.site import Effect, Rule, Site
from pytest_npucov.mlir.forms import Form

_RULES: dict[str, Rule] = {
    **arith.RULES,
    **iree.RULES,
    **linalg.RULES,
    **linalg_ext.RULES,
    **tensor.RULES,
    **torch.RULES,
}
_FINDERS = (torch.rule_for, arith.rule_for, linalg.rule_for)

# An op of these dialects that touches no tensor only keeps the program running.
_PLUMBING = frozenset(
    "affine arith builtin cf flow func hal index io_parameters iree_tensor_ext math shape stream"
    " torch torch_c ub util".split()
)


def name_of(form: Form) -> str:
    """The name that decides what an op means: `torch.operator` only wraps one."""
    return (form.wrapped_name if form.name == "torch.operator" else None) or form.name


def is_known(name: str) -> bool:
    if name.startswith("torch.") and name not in _RULES:
        return torch.is_known(name)
    return name in _RULES or any(find(name) for find in _FINDERS)


def rule_for(form: Form) -> Rule:
    name = name_of(form)
    found = _RULES.get(name) or next(filter(None, (find(name) for find in _FINDERS)), None)
    if found is None and name.partition(".")[0] in _PLUMBING and form.name != "torch.operator":
        return _plumbing
    return found or effects.no_rule


def apply(rule: Rule, site: Site) -> Effect:
    try:
        return rule(site)
    except Unknown as reason:
        return effects.uncosted(site, str(reason))
    except (LookupError, ValueError, OverflowError):
        # Custom syntax changes between releases, and nothing verifies the IR that is read.
        return effects.uncosted(site, "its operands or attributes are not as its rule expects")


def _plumbing(site: Site) -> Effect:
    tensors = [*site.results, *(site.operands[at].tensor for at in site.tensors)]
    # A handle to an argument has a shape, so that sizes can be read from it, but no elements.
    touches = any(tensor and tensor.dtype != "handle" for tensor in tensors)
    return effects.no_rule(site) if touches else effects.free(site)
