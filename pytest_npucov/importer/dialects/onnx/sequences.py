"""ONNX's sequences of tensors, which exporters write for `split`, `unbind` and `stack`."""

from dataclasses import replace
from typing import NamedTuple

from pytest_npucov.importer.dialects.onnx.attributes import axis_of, number, numbers
from pytest_npucov.importer.op_table import VIEW, Ops
from pytest_npucov.importer.toolkit import effects, shapes
from pytest_npucov.importer.toolkit.facts import Facts, Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.shapes import result_by
from pytest_npucov.importer.toolkit.site import Effect, Site

_MOST_PARTS = 1 << 12


class _Parts(NamedTuple):
    """What is known of a sequence that is a tensor cut into parts. It is a view of that tensor."""

    shapes: tuple[Shape, ...]


def _split_to_sequence(site: Site) -> Effect:
    shape, axis = site.shape(0), axis_of(site)
    lengths = numbers(site, "split", 1) or (1,)
    if 1 not in site.tensors or not site.shape(1):  # one length for all parts but the last
        whole, rest = divmod(shape[axis], max(lengths[0], 1))
        lengths = tuple(lengths) * min(whole, _MOST_PARTS)
        if rest:
            lengths += (rest,)
    keeps = 1 in site.tensors or number(site, "keepdims", 1)
    parts = _Parts(tuple(shapes.replaced(shape, axis, [n] if keeps else []) for n in lengths))
    return Effect(
        (Facts(site.tensor(0), parts if len(lengths) < _MOST_PARTS else None),), views=(0,)
    )


def _sequence_item(site: Site) -> Effect:
    parts, index = site.const(0), site.integer(1)
    if not isinstance(parts, _Parts):
        raise Unknown("its sequence is not the parts of one tensor")
    choices = parts.shapes if index is None else parts.shapes[index:][:1]
    result = refined(site.result, choices[0] if len(set(choices)) == 1 else None)
    effect = effects.rearranged(site, "slice", result)
    return replace(effect, results=(Facts(result),))


def _sequence_length(site: Site) -> Effect:
    parts = site.const(0)
    length = len(parts.shapes if isinstance(parts, _Parts) else site.items(0))
    return shapes.holding(refined(site.result, ()), [length or None])


def _concat_sequence(site: Site) -> Effect:
    parts, axis = site.items(0), number(site, "axis", 0)
    if site.operands[0].tensor or not parts:
        raise Unknown("its sequence is not a list of tensors")

    def stacked(site: Site) -> Shape:
        sizes = list(static(parts[0].shape))
        sizes.insert(axis % (len(sizes) + 1), len(parts))
        return tuple(sizes)

    shape = stacked if number(site, "new_axis", 0) else lambda site: shapes.joined(parts, axis)
    return effects.moved(site, "concat", [0], [result_by(site, shape)])


OPS = Ops()
OPS.add(VIEW, SequenceLength=_sequence_length)
OPS.add("slice", SplitToSequence=_split_to_sequence, SequenceAt=_sequence_item)
OPS.add("concat", ConcatFromSequence=_concat_sequence)
