"""Reads an ONNX op's name and attributes, whichever of the two importers wrote it.

torch-mlir writes `torch.operator "onnx.Conv"(...) {torch.onnx.group = 1}`, and onnx-mlir writes
`"onnx.Conv"(...) {group = 1}`.
"""

import re

from pytest_npucov.importer.toolkit.facts import Unknown, static
from pytest_npucov.importer.toolkit.shapes import source
from pytest_npucov.importer.toolkit.site import Site

_PREFIX = "torch.onnx."
# onnx-mlir adds the opset to the name of an outdated op, and has a few variants of its own.
_SUFFIX = re.compile(r"(?:V\d+|SingleOut|InferenceMode)$")


def plain_name(name: str) -> str:
    """Return ONNX's own name of an op: `onnx.ReduceMeanV13` is `ReduceMean`."""
    return _SUFFIX.sub("", name.removeprefix("onnx."))


def op_name(site: Site) -> str:
    """Return the plain name of the op. onnx-mlir wraps those of other domains in `onnx.Custom`."""
    name = plain_name(site.op.form.wrapped_name or site.op.name)
    return word(site, "function_name") if name == "Custom" else name


def has(site: Site, name: str) -> bool:
    return site.attribute(_PREFIX + name, name) is not None


def word(site: Site, name: str) -> str:
    return site.word(_PREFIX + name, name)


def number(site: Site, name: str, default: int) -> int:
    return (numbers(site, name) or (default,))[0]


def count(site: Site, name: str, default: int = 0) -> int:
    """Return an attribute that must be above zero, such as a number of heads."""
    value = number(site, name, default)
    if value < 1:
        raise Unknown(f"its attribute {name} is missing, or is not above zero")
    return value


def numbers(site: Site, name: str, operand: int | None = None) -> tuple[int, ...]:
    """Return an attribute, or the operand that later opsets have for it; () if it is left out."""
    written = site.integers(_PREFIX + name, name)
    if written is not None or operand is None or operand not in site.tensors:
        return written or ()
    return () if site.tensor(operand).elements == 0 else static(site.sizes(operand))


def axis_of(site: Site) -> int:
    """Return the attribute `axis`, which must be one of the first operand's."""
    axis, rank = number(site, "axis", 0), len(source(site))
    if not -rank <= axis < rank:
        raise Unknown(f"its axis {axis} is not one of {rank}")
    return axis


def ranked(site: Site, at: int, *ranks: int) -> tuple[int, ...]:
    """Return the shape of an operand that must have one of these ranks."""
    shape = site.shape(at)
    if len(shape) not in ranks:
        raise Unknown(f"operand {at} has {len(shape)} axes, not {' or '.join(map(str, ranks))}")
    return shape


def present(site: Site, *operands: int | None) -> list[int]:
    """Return those of these operands that the op was given."""
    return [at for at in operands if at is not None and at in site.tensors]
