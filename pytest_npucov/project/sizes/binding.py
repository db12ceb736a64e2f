"""Works out the shape of each argument from the named sizes, and refuses to guess."""

from collections.abc import Mapping, Sequence

from pytest_npucov.graph.tensor import spell_shape
from pytest_npucov.importer.signatures import Parameter, Signatures
from pytest_npucov.project.sizes.shapes import Shape, Sizing, names_in
from pytest_npucov.support.errors import NpucovError, some, suggest

_Axis = tuple[int, int]
"""The position of an argument, and one of its axes."""


def bind(
    sizing: Sizing, signatures: Signatures, aliases: Mapping[str, str]
) -> dict[str, list[Shape]]:
    """Return a shape for each tensor argument of each entry point.

    `aliases` gives the entry points that `prefill` and `decode` stand for.
    """
    own = {aliases.get(entry, entry): texts for entry, texts in sizing.shapes.items() if entry}
    for entry in () if sizing.is_narrowed else sorted(own.keys() - signatures.keys()):
        cause = f"input_shapes has shapes for @{entry}, which is not analysed"
        raise NpucovError(sizing.place, cause, suggest(entry, signatures))
    bound, used, inferred = {}, set[str](), False
    for entry, parameters in signatures.items():
        texts = own.get(entry, sizing.shapes.get("", ()))
        chosen = _matched(sizing, entry, parameters, texts, is_own=entry in own)
        used.update(chosen.values())
        used.update(text for text in texts for p in parameters if p.shape == sizing.shape(text))
        shapes = {at: sizing.shape(text) for at, text in chosen.items()}
        if left := [at for at, p in enumerate(parameters) if _is_open(p) and at not in chosen]:
            if chosen or len(sizing.values) != 1:
                raise _unsized(sizing, entry, left[0], parameters[left[0]])
            shapes, inferred = _inferred(sizing, entry, parameters), True
        bound[entry] = [shapes.get(at) or _fixed(p) for at, p in enumerate(parameters)]
        _refuse_excess(sizing, entry, parameters, bound[entry])
    if not sizing.is_narrowed:
        _refuse_unused(sizing, signatures, used, inferred)
    return bound


def _is_open(parameter: Parameter) -> bool:
    return parameter.shape is None or None in parameter.shape


def _fixed(parameter: Parameter) -> Shape:
    return tuple(size or 0 for size in parameter.shape or ())


def _fits(shape: Shape, parameter: Parameter) -> bool:
    """Return whether a shape has the argument's rank and agrees with each of its fixed sizes."""
    known = shape if parameter.shape is None else parameter.shape
    pairs = zip(known, shape, strict=False)
    return len(known) == len(shape) and all(fixed in (None, size) for fixed, size in pairs)


def _matched(
    sizing: Sizing, entry: str, parameters: Sequence[Parameter], texts: Sequence[str], is_own: bool
) -> dict[int, str]:
    """Return the written shape of each argument that has one, by position or else by fit."""
    shapes = list(map(sizing.shape, texts))
    if len(shapes) == len(parameters) and all(map(_fits, shapes, parameters)):
        return dict(enumerate(texts))
    # A plain `1x1` that is meant for decode's token must not size prefill's `1x?`.
    offered = [text for text in dict.fromkeys(texts) if is_own or names_in([text])]
    chosen = {}
    for at, parameter in enumerate(parameters):
        is_dynamic = None in (parameter.shape or ())
        fitting = [text for text in offered if is_dynamic and _fits(sizing.shape(text), parameter)]
        if len(fitting) > 1:
            cause = (
                f"{_argument(entry, at, parameter)}, and {' and '.join(fitting[:2])} both fit it"
            )
            remedy = (
                "Give each entry point its own list, as in input_shapes.decode = [...]. If two "
                "still fit, list a shape for every argument, in order."
            )
            raise NpucovError(sizing.place, cause, remedy)
        if fitting:
            chosen[at] = fitting[0]
    return chosen


def _inferred(sizing: Sizing, entry: str, parameters: Sequence[Parameter]) -> dict[int, Shape]:
    """Return the shapes that follow from the one named size, if the dynamic axes are all tied.

    Two axes are tied if they have the same symbol, or are the same axis of arguments with the same
    shape, as in the tensors of a KV cache. Say that the cache is `1x2x?x64` with the symbol `s0`,
    and the mask is `1x?` with `s0 + 1`. Then the value is the cache's length, and the mask gets
    one more. Without symbols nothing ties those two, so that is an error.
    """
    ((name, value),) = sizing.values.items()
    for at, parameter in enumerate(parameters):
        if parameter.shape is None:
            raise _unsized(sizing, entry, at, parameter)
    axes = [(at, n) for at, p in enumerate(parameters) for n in _dynamic_axes(p)]
    symbolic = {(at, n): size for at, n in axes if (size := parameters[at].symbolic.get(n))}
    ties: dict[object, list[_Axis]] = {}
    keys: dict[_Axis, list[object]] = {(at, n): [(parameters[at].shape, n)] for at, n in axes}
    for axis in axes:
        keys[axis] += [symbolic[axis].symbol] if axis in symbolic else []
        for key in keys[axis]:
            ties.setdefault(key, []).append(axis)
    terms = {axis: (s.scale, s.offset) if (s := symbolic.get(axis)) else (1, 0) for axis in axes}
    plain = [axis for axis in axes if terms[axis] == (1, 0)]
    reached = plain[:1]
    for axis in reached:  # grows as it goes
        reached += [other for key in keys[axis] for other in ties.pop(key, ())]
    if len(set(reached)) < len(axes):
        shapes = list(dict.fromkeys(spell_shape(p.shape) for p in parameters if _is_open(p)))
        cause = (
            f"@{entry} takes {some(shapes, 4)}, and the dump does not say which of those dynamic "
            f"sizes are {name}"
        )
        example = ", ".join(f'"{shape}"'.replace("?", f"{{{name}}}") for shape in shapes[:4])
        remedy = f"Write each shape once, and mend what is not {name}: input_shapes = [{example}]"
        raise NpucovError(sizing.place, cause, remedy)
    sizes = {axis: scale * value + offset for axis, (scale, offset) in terms.items()}
    if min(sizes.values()) < 0:
        cause = f"{name} = {value} gives an argument of @{entry} a negative size"
        raise NpucovError(sizing.place, cause, "Give a larger value.")
    return {
        at: tuple(sizes.get((at, n), size) for n, size in enumerate(_fixed(parameter)))
        for at, parameter in enumerate(parameters)
    }


def _dynamic_axes(parameter: Parameter) -> list[int]:
    return [axis for axis, size in enumerate(parameter.shape or ()) if size is None]


def _refuse_excess(
    sizing: Sizing, entry: str, parameters: Sequence[Parameter], shapes: Sequence[Shape]
) -> None:
    for at, (parameter, shape) in enumerate(zip(parameters, shapes, strict=True)):
        for axis in _dynamic_axes(parameter):
            size = parameter.symbolic.get(axis)
            if size and size.most is not None and size.scale > 0:
                most = size.scale * size.most + size.offset
                if (shape[axis] or 0) > most:
                    cause = (
                        f"{_argument(entry, at, parameter)}, exported for at most {most}, and "
                        f"cannot be {spell_shape(shape)}"
                    )
                    raise NpucovError(sizing.place, cause, "Give less, or export it for more.")


def _refuse_unused(sizing: Sizing, signatures: Signatures, used: set[str], inferred: bool) -> None:
    """Raise if a shape or a size changes nothing, since its check would only repeat another."""
    taken = [spell_shape(p.shape) for own in signatures.values() for p in own]
    known = f"The arguments are {some(list(dict.fromkeys(taken)), 8) or 'no tensors'}."
    for text in (text for texts in sizing.shapes.values() for text in texts if text not in used):
        raise NpucovError(sizing.place, f"the shape {text!r} fits no argument", known)
    is_dynamic = any(_is_open(p) for own in signatures.values() for p in own)
    if sizing.values and not (inferred or (is_dynamic and names_in(used))):
        cause = f"no argument has a dynamic size left for {' or '.join(sizing.values)} to set"
        remedy = f"{known} Export the model with a dynamic size, or leave the sizes out."
        raise NpucovError(sizing.place, cause, remedy)


def _argument(entry: str, at: int, parameter: Parameter) -> str:
    return f"input {at} of @{entry} is {spell_shape(parameter.shape)}"


def _unsized(sizing: Sizing, entry: str, at: int, parameter: Parameter) -> NpucovError:
    if parameter.shape is None:
        cause = f"the dump does not give the rank of input {at} of @{entry}"
        return NpucovError(sizing.place, cause, "List a shape for every argument, in order.")
    cause = f"{_argument(entry, at, parameter)}, and none of the input shapes sizes it"
    return NpucovError(sizing.place, cause, "Add a shape with that rank and those fixed sizes.")
