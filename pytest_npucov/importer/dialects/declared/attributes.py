"""An op's attributes, as hooks and expressions read them."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_npucov.importer.dialects.declared import printed
from pytest_npucov.importer.dialects.declared.description import DialectOp, Shared
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.toolkit.site import Site, word_of
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Label, Node, String, integers, items_of
from pytest_npucov.mlir.syntax import split as runs_of


def symbol_of(op: Op) -> str:
    """Return the name that an op wraps, the string that it starts with, or what it calls."""
    exports = map(op.form.attributes.get, ("export_name", "export"))  # of hal.dispatch.extern
    texts = [item.text for item in (*op.form.items[:1], *exports) if isinstance(item, String)]
    return op.form.wrapped_name or next(iter([*texts, *op.symbols]), "")


def dialect_op(site: Site) -> DialectOp:
    form, symbol = site.op.form, symbol_of(site.op)
    given = site.operands[: len(form.operands)]
    operands = tuple(tensor and tensor.for_hook() for tensor, _ in given)
    results = tuple(tensor and tensor.for_hook() for tensor in site.results)
    values, words = _plain_values(form.attributes, site.op.labels), printed.keywords_of(form)
    keywords = tuple(words.get(at, "") for at in range(len(operands)))
    return DialectOp(form.name, symbol, operands, results, values, tuple(site.op.symbols), keywords)


def values_of(op: Op) -> dict[str, object]:
    """Return all that `when` and expressions may name of an op's own statement.

    Besides the attributes, `!acme.buffer<bank = 2>` gives `!acme.buffer` and `!acme.buffer.bank`.
    The first such type also gives `type.bank`, which an expression can spell.
    """
    values: dict[str, object] = {"numbers": printed.bare_numbers(op.form)}
    for at, (name, type_) in enumerate(printed.own_types(op.form).items()):
        values[name] = spell(type_.items)
        for key, value in flat_values(dict(printed.named_parameters(type_))).items():
            values[f"{name}.{key}"] = value
            if at == 0:
                values[f"type.{key}"] = value
    return values | _plain_values(dict(_flattened(op.form.attributes)), op.labels)


def settings_of(op: Op) -> list[Op]:
    """Return the ops in an op's regions that give no result, such as those that configure it."""
    found = []
    for region in op.regions:
        for block in region:
            found += [inner for inner in block.ops if not inner.form.result_count]
    return found


def inner_values(op: Op) -> dict[str, object]:
    """Return the attributes of an op's settings as `inner.NAME`. The first decides each."""
    settings: list[Mapping[str, Node]] = [inner.form.attributes for inner in settings_of(op)]
    settings += printed.bare_settings(op.form)
    values: dict[str, object] = {"inner.ops": len(settings)}
    for attributes in settings:
        for name, value in flat_values(attributes).items():
            values.setdefault(f"inner.{name}", value)
    return values


def type_values(site: Site) -> dict[str, object]:
    """Return what `when` may ask of the elements of the first tensor operand and result."""
    operands = [site.items(at)[0] for at in site.tensors]
    values: dict[str, object] = {}
    for name, tensors in (("operand", operands), ("result", site.results)):
        if first := next(filter(None, tensors), None):
            values[f"{name}.dtype"] = first.dtype
            values[f"{name}.quantised"] = first.quantisation is not None
    return values


def _plain_values(attributes: Mapping[str, Node], labels: Sequence[str] = ()) -> dict[str, object]:
    values = {name: _plain(node, labels) for name, node in attributes.items()}
    return {name: value for name, value in values.items() if value is not None}


def _plain(node: Node, labels: Sequence[str]) -> object:
    if isinstance(node, Label) and labels and labels[node.index][0] == "@":
        return f"@{label_text(labels[node.index])}"
    if isinstance(node, int | float):
        return node
    if (inside := items_of(node, "{")) is not None:
        return _plain_values(dict(entries(inside)), labels)
    if (numbers := integers(node)) is not None:
        return numbers
    if listed := items_of(node, "["):
        members = tuple(_plain(run[0], labels) for run in runs_of(listed))
        if isinstance(members[0], int | float | tuple):  # as in [0.5, 1.0] or [2, [3, 3], true]
            return members
    if node in ("true", "false", "unit"):
        return node != "false"
    return word_of(node) or None


def flat_values(attributes: Mapping[str, Node]) -> dict[str, object]:
    """Return the plain values, with the members of a dictionary or struct as `outer.inner`."""
    return _plain_values(dict(_flattened(attributes)))


def attribute_names(attributes: Mapping[str, Node]) -> list[str]:
    """Return the names, with the members of a dictionary or struct as `outer.inner`."""
    return [name for name, _ in _flattened(attributes)]


def shared_by(dialect: Dialect, op: Op) -> Shared:
    """Return what the tables without a kind say of an op."""
    if not dialect.has_table(op.name):
        return Shared()
    named = DialectOp(op.name, symbol_of(op), (), (), {}, tuple(op.symbols))
    return dialect.shared(named, values_of(op))


def argument_values(function: Op) -> dict[int, dict[str, object]]:
    """Return the attributes of each argument of a function that has any, by its position."""
    form = function.form
    if form.is_generic:
        runs = runs_of(items_of(form.attributes.get("arg_attrs"), "[") or ())
    else:
        runs = runs_of(next(filter(None, (items_of(item, "(") for item in form.items)), ()))
    found = (next(filter(None, (items_of(item, "{") for item in run)), ()) for run in runs)
    return {at: flat_values(dict(entries(inside))) for at, inside in enumerate(found) if inside}


def _flattened(attributes: Mapping[str, Node], prefix: str = "") -> Iterator[tuple[str, Node]]:
    for name, node in attributes.items():
        if (members := _members(node)) is None:
            yield prefix + name, node
        else:
            yield from _flattened(members, f"{prefix}{name}.")


def _members(node: Node) -> dict[str, Node] | None:
    """Return the entries of `{a = 1}` or of `#dialect.struct<a = 1>`; None for any other node."""
    if not isinstance(node, Group) or node.bracket not in "{<":
        return None
    if node.bracket == "{":
        return dict(entries(node.items))
    runs = runs_of(node.items)
    is_struct = runs and all(len(run) > 2 and run[1] == "=" for run in runs)
    if not is_struct:
        return None
    # A value of several items, such as a grid of `8x8`, stays whole.
    return {word_of(run[0]): run[2] if run[3:4] in ((), (":",)) else spell(run[2:]) for run in runs}
