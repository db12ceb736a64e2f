"""Follows data through `stream` resources, where a tensor is only an offset and a size."""

from collections.abc import Sequence

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Step, Work
from pytest_npucov.importer.interpret.values import Extent, Names, Place, Resource, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, refined, tensor_of
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.syntax import Group, Label, Node, Shaped, String, items_of, split


def _resource(walker: Walker, place: Place | None) -> Value:
    return Value(walker.unknown.facts, walker.unknown.key, place=place)


def _place(site: Site, names: Names, resource: int, offset: int | None = None) -> Place | None:
    """Where an operand points, moved by the operand that holds an offset."""
    value = names.get(site.names[resource]) if resource < len(site.names) else None
    if value is None or value.place is None:
        return None
    return value.place if offset is None else value.place.shifted(site.integer(offset))


def _entries(site: Site) -> list[Sequence[Node]]:
    """What an op lists between braces, or the whole op as one entry."""
    items = site.op.form.items
    listed = next((inside for item in items if (inside := items_of(item, "{"))), ())
    return split(listed) if len(listed) > 1 else [items]


def bindings(walker: Walker, site: Site, names: Names) -> list[Value]:
    """The resources of a `stream.cmd.dispatch`, each written `ro %resource[%offset for ...]`."""
    if site.op.form.is_generic:
        pairs = list(zip(site.segment(2), site.segment(4), strict=False))
    else:
        listed = [site.mentioned(Group("[", tuple(entry))) for entry in _entries(site)]
        pairs = [(operands[0], operands[1]) for operands in listed if len(operands) > 1]
    return [_resource(walker, _place(site, names, *pair)) for pair in pairs]


def _read(walker: Walker, op: Op, place: Place | None, tensor: Tensor) -> Buffer | None:
    """The buffer that lies at a place. Parts that were written side by side are joined."""
    if place is None or walker.rehearsing:
        return None
    extents = sorted(place.read(tensor.bytes), key=lambda extent: extent.start)
    if not extents and place.memory.holds_weights:
        extents = [Extent(0, 0, "")]
    parts = [_buffer(walker, extent, tensor) for extent in extents]
    if len(parts) > 1:
        work = effects.movement("concat", [part.tensor for part in parts], [tensor])
        parts = list(walker.emit(work, op, parts).outputs)
    if parts and (len(extents) > 1 or extents[0].content == ""):
        place.write(tensor.bytes, parts[0])
    return parts[0] if parts else None


def _buffer(walker: Walker, extent: Extent, seen: Tensor) -> Buffer:
    """A parameter has no type until a kernel reads it."""
    if isinstance(extent.content, Buffer):
        return extent.content
    size = extent.end - extent.start
    is_whole = size == 0 or seen.bytes is None or seen.bytes == size
    return walker.weight(seen if is_whole else Tensor((size,), "i8"), extent.content)


def _subspan(walker: Walker, op: Op, names: Names) -> None:
    site = walker.site(op, names)
    if not site.results or site.results[0] is None:
        walker.define(op, names)
        return
    tensor = site.with_sizes(site.result, range(2, len(site.operands)))
    type_, place = op.form.result_types[0], _place(site, names, 0, 1)
    if isinstance(type_, Group) and "writeonly" in type_.items:
        value = walker.value(Facts(tensor, Content.UNWRITTEN))
    else:
        value = walker.value(Facts(tensor), _read(walker, op, place, tensor))
    value.place = place
    walker.define(op, names, [value])


def _allocate(walker: Walker, op: Op, names: Names) -> None:
    holds_weights = any(
        isinstance(type_, Group) and type_.items == ("constant",) for type_ in op.form.result_types
    )
    memories = [Resource(holds_weights) for _ in range(op.form.result_count)]
    walker.define(op, names, [_resource(walker, Place(memory)) for memory in memories])


def _subview(walker: Walker, op: Op, names: Names) -> None:
    place = _place(walker.site(op, names), names, 0, 2 if op.form.is_generic else 1)
    walker.define(op, names, [_resource(walker, place)])


def _await(walker: Walker, op: Op, names: Names) -> None:
    """The custom form names the timepoint before the resources."""
    first = 0 if op.form.is_generic else 1
    walker.define(op, names, walker.operands(op, names)[first : first + op.form.result_count])


def _encoded(site: Site) -> Tensor | None:
    """The tensor that is imported or exported."""
    written = [site.attribute("result_encoding", "source_encoding"), *site.op.form.items]
    return tensor_of(next((node for node in written if isinstance(node, Shaped)), None))


def _import(walker: Walker, op: Op, names: Names) -> None:
    place, tensor = Place(Resource()), _encoded(walker.site(op, names))
    source = next(iter(walker.operands(op, names)), walker.unknown)
    if tensor and source.buffer:
        source.buffer.tensor = refined(tensor, source.buffer.tensor.shape)
        place.write(source.buffer.tensor.bytes, source.buffer)
    walker.define(op, names, [_resource(walker, place)])


def _export(walker: Walker, op: Op, names: Names) -> None:
    site = walker.site(op, names)
    tensor = _encoded(site)
    buffer = _read(walker, op, _place(site, names, 0), tensor) if tensor else None
    walker.define(op, names, [walker.value(Facts(), buffer)])


def _bytes_moved(
    walker: Walker, op: Op, source: Place | None, target: Place | None, size: int | None
) -> None:
    tensor = Tensor((size,), "i8")
    buffer = _read(walker, op, source, tensor) or Buffer(tensor, "computed")
    tensor = buffer.tensor if size and buffer.tensor.bytes == size else tensor
    made = walker.emit(effects.movement("copy", [tensor], [tensor]), op, [buffer]).outputs[0]
    if target:
        target.write(size, made)


def _copy(walker: Walker, op: Op, names: Names) -> None:
    site = walker.site(op, names)
    source, target, size = ((0, 2), (3, 5), 6) if op.form.is_generic else ((0, 1), (2, 3), 4)
    if not walker.rehearsing:
        places = _place(site, names, *source), _place(site, names, *target)
        _bytes_moved(walker, op, *places, site.integer(size))


def _fill(walker: Walker, op: Op, names: Names) -> None:
    site = walker.site(op, names)
    place, size = _place(site, names, 0 if op.form.is_generic else 1, 2), site.integer(3)
    if place and size is not None and not walker.rehearsing:
        is_zero = site.const(4 if op.form.is_generic else 0) == 0  # of any type; others are bits
        formula = (Step("const", value=0.0 if is_zero else None),)
        work = Work("fill", (), (Tensor((size,), "i8"),), "i8", loops=(size,), formula=formula)
        place.write(size, walker.emit(work, op, ()).outputs[0])


def _keys(site: Site) -> list[str]:
    """The names of parameters: string operands, or in older releases, literals."""
    if site.op.form.is_generic:
        written = items_of(site.attribute("source_keys"), "[") or [site.attribute("source_key")]
        literals = [node.text for node in written if isinstance(node, String)]
        return literals or [str(site.const(at) or "") for at in site.segment(1)]
    keys = []
    for entry in _entries(site):
        before = [at - 1 for at, item in enumerate(entry) if at and items_of(item, "[")]
        key = entry[before[0]] if before else None
        if isinstance(key, Label):
            keys.append(label_text(site.op.labels[key.index]))
        elif isinstance(key, String):
            keys.append(key.text)
        else:
            keys.append("".join(str(site.const(at) or "") for at in site.mentioned(key)))
    return keys


def _load_parameters(walker: Walker, op: Op, names: Names) -> None:
    """Each parameter becomes a resource of its own, whose size ends its entry."""
    site = walker.site(op, names)
    keys = _keys(site)
    if op.form.is_generic:
        sizes = [site.integer(at) for at in _last_list(site)]
    else:
        sizes = [_last_integer(site, entry[-1]) for entry in _entries(site)]
    places = [Place(Resource()) for _ in keys]
    for place, key, size in zip(places, keys, sizes, strict=False):
        place.write(size, key)
    walker.define(op, names, [_resource(walker, place) for place in places])


def _last_list(site: Site) -> tuple[int, ...]:
    """In the generic form, the group of operands before the timepoint that may be awaited."""
    return site.segment(len(site.integers("operandSegmentSizes") or (0, 0)) - 2)


def _last_integer(site: Site, node: Node) -> int | None:
    return next(map(site.integer, reversed(site.mentioned(node))), None)


def _gather_parameters(walker: Walker, op: Op, names: Names) -> None:
    """Each entry ends in `-> %resource[%offset for %length]`."""
    site = walker.site(op, names)
    for key, entry in zip(_keys(site), _entries(site), strict=False):
        if "->" in entry and not op.form.is_generic:
            target = site.mentioned(Group("[", tuple(entry[entry.index("->") :])))
            if len(target) > 2 and (place := _place(site, names, target[0], target[1])):
                place.write(site.integer(target[2]), key)
    walker.define(op, names)


def _mapped(walker: Walker, op: Op, names: Names) -> None:
    """Constant data that is used where it lies. The first result tells whether that worked."""
    walker.define(op, names, [walker.unknown, _resource(walker, Place(Resource(True)))])


HANDLERS: dict[str, Handler] = {
    **{f"stream.{cmd}parameter.load": _load_parameters for cmd in ("", "cmd.")},
    **{
        f"stream.{cmd}parameter.{way}": _gather_parameters
        for cmd in ("", "cmd.")
        for way in ("gather", "read")
    },
    "stream.resource.alloc": _allocate,
    "stream.resource.alloca": _allocate,
    "stream.resource.subview": _subview,
    "stream.resource.try_map": _mapped,
    "stream.timepoint.await": _await,
    "stream.tensor.import": _import,
    "stream.tensor.export": _export,
    "stream.binding.subspan": _subspan,
    "stream.cmd.copy": _copy,
    "stream.cmd.fill": _fill,
}
