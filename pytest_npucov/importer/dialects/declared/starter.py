"""A starter description for the ops that have no rule: a table for each, marked as a guess."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from pytest_npucov.graph.kernel import Graph, Kernel
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.importer import registry
from pytest_npucov.importer.dialects.declared.attributes import flat_values, symbol_of
from pytest_npucov.importer.dialects.declared.description import KEYS, DialectOp, dotted
from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN, Dialect
from pytest_npucov.importer.dialects.declared.guesses import Keys, guess, words_in
from pytest_npucov.importer.dialects.declared.printed import bare_lists, keywords_of, own_types
from pytest_npucov.importer.dialects.declared.types import joined
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.importer.toolkit.storage import Storage
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Shaped
from pytest_npucov.support.errors import printable, some

_HEAD = """\
# The ops that have no rule, the commonest first. Each table is a guess, and its op stays uncosted
# until you have checked the table and deleted its line `guess = true`. See docs/dialects.md.
"""
_WIDTHS = """\
# An op that uses one of these element types stays uncosted until you give its width in bits.
# [[dialect]]
"""
_WRAPPERS = """\
# Each of these types is taken for the tensor that it holds. Take out any that is a list of them.
[[dialect]]
"""
_MEMORIES = """\
# Tensors have encodings or memory spaces such as these:
{}# If they say where a tensor lies, name the memories, the fastest first. A spill then has a cost.
# [[dialect]]
# memories = {{ SRAM = "GLOB", DRAM = "*" }}
"""
_MOST_SHOWN = 3
_LONGEST_COMMENT = 200
# Not the width in `i8` or `bf16`, nor a size in `conv2d` or `3x3`.
_SERIAL = re.compile(r"(?<![0-9])(?<![_.0-9][fiux])(?<![_.](?:bf|ui|si|fp))[0-9]++(?![A-Za-z])")

_Use: TypeAlias = tuple[str, Op, Kernel]
"""An op, with the name of its file and its uncosted kernel."""


@dataclass
class Starter:
    """Collects the ops of several dumps that nothing describes."""

    _seen: dict[tuple[str, str], list[_Use]] = field(default_factory=dict)
    _wrappers: dict[str, None] = field(default_factory=dict)
    _spaces: dict[str, None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._tables())

    def _tables(self) -> dict[tuple[str, str], list[_Use]]:
        """Return the uses of each op and glob of symbols.

        Symbols that differ only in a serial number share a table, unless their guesses differ.
        """
        series: dict[tuple[str, str], list[str]] = {}
        for name, symbol in self._seen:
            series.setdefault((name, _SERIAL.sub("#", _literal(symbol))), []).append(symbol)
        found = {}
        for (name, numbered), symbols in series.items():
            each = [self._seen[name, symbol] for symbol in symbols]
            works = [[_guess(uses[0]).get(key) for key in KEYS] for uses in each]
            if len(symbols) > 1 and works.count(works[0]) == len(works):
                found[name, numbered] = [use for uses in each for use in uses]
            else:
                found |= {(name, _literal(symbol)): self._seen[name, symbol] for symbol in symbols}
        return found

    def with_wrappers(self, module: Module, dialect: Dialect) -> Dialect:
        """Return the dialect, with each type that holds a tensor taken for that tensor.

        The guesses need that, or an op on such types would seem to touch no data.
        """
        forms = dict.fromkeys(op.form for op in module.walk())
        forms = {form: None for form in forms if not registry.is_built_in(form.name)}
        known = dialect.storage_for([form.name for form in forms if dialect.has_table(form.name)])
        for type_ in (type_ for form in forms for type_ in own_types(form).values()):
            holds_one = any(isinstance(item, Shaped) for item in type_.items)
            is_read = tensor_of(type_) or registry.is_built_in(type_.name[1:])
            if holds_one and not (is_read or known.wraps_a_tensor(type_)):
                self._wrappers[type_.name] = None
        more = Storage(tensor_types=tuple(self._wrappers))
        return replace(dialect, storage=joined([dialect.storage, more]))

    def add(self, module: Module, graph: Graph) -> None:
        for work in {kernel.work: None for kernel in graph.kernels}:
            unplaced = [t for t in (*work.inputs, *work.outputs) if t.encoding and not t.memory]
            self._spaces.update(dict.fromkeys(tensor.encoding for tensor in unplaced))
        unknown = {(k.line, k.op): k for k in graph.kernels if k.work.kind == "unknown"}
        for op in module.walk() if unknown else ():
            if kernel := unknown.get((op.line, op.form.wrapped_name or op.name)):
                self._seen.setdefault((op.name, symbol_of(op)), []).append(
                    (module.file, op, kernel)
                )

    def text(self) -> str:
        ranked = sorted(self._tables().items(), key=lambda item: (-len(item[1]), item[0]))
        tables = [_table(name, symbol, uses) for (name, symbol), uses in ranked]
        works = [kernel.work for _, uses in ranked for _, _, kernel in uses]
        tensors = [tensor for work in works for tensor in (*work.inputs, *work.outputs)]
        own = dict.fromkeys(t.dtype for t in tensors if t.dtype[:1] == "!" and not bits_of(t.dtype))
        widths = [f"# widths.{_value(printable(_literal(dtype)))} = BITS\n" for dtype in own]
        if self._wrappers:
            tables.insert(0, f"{_WRAPPERS}tensor_types = {_value(list(self._wrappers))}\n")
        if widths:
            tables.append(_WIDTHS + "".join(widths))
        if self._spaces:
            seen = [f"#   {printable(text)[:_LONGEST_COMMENT]}\n" for text in self._spaces]
            tables.append(_MEMORIES.format("".join(seen[: 2 * _MOST_SHOWN])))
        return "\n".join([_HEAD, *tables])


def _called(op: Op) -> str:
    """Return the name that tells most of what an op does."""
    symbol = op.symbols[-1] if symbol_of(op) in op.symbols else symbol_of(op)
    return symbol.rpartition(".")[2] or op.name.partition(".")[2]


def _guess(use: _Use) -> Keys:
    _, op, kernel = use
    work, values = kernel.work, flat_values(op.form.attributes)
    return guess(_called(op), work.inputs, work.outputs, values, bool(op.regions))


def _table(name: str, symbol: str, uses: list[_Use]) -> str:
    file, op, _ = uses[0]
    values = [flat_values(each.form.attributes) for _, each, _ in uses]
    works = [kernel.work for _, _, kernel in uses]
    comments = [f"{len(uses)} x {name}, first at {file}:{op.line}"]
    signatures = (f"({_listed(w.inputs)}) -> ({_listed(w.outputs)})" for w in works)
    comments += [f"  {text}" for text in list(dict.fromkeys(signatures))[:_MOST_SHOWN]]
    for key in dict.fromkeys(key for each in values for key in each):
        seen = dict.fromkeys(_value(each[key]) for each in values if key in each)
        comments.append(f"  {key} = {some(list(seen), _MOST_SHOWN)}")
    if words := dict.fromkeys(keywords_of(op.form).values()):
        comments.append(f"  keywords: {', '.join(words)}")
    if lists := [spell([each]) for each in bare_lists(op.form.items)]:
        comments.append(f"  lists: {' '.join(lists)}")
    called, keys = _called(op), _guess(uses[0])
    if "layer" not in keys and op.location_names:
        comments.append(f"  location: {op.location_names[0]}")
        keys["layer"] = "location"
    placement = BUILT_IN.shared(DialectOp(name, symbol, (), (), {}), {}).placement
    if words_in(called) & {"cpu", "host"} and keys["kind"] != "dma":
        placement = "host"
    placement = placement or ("source" if registry.is_front_end(name) else "npu")
    lines = [f"# {printable(comment)[:_LONGEST_COMMENT]}" for comment in comments]
    lines += ["[[dialect]]", f"op = {_value(_literal(name))}"]
    lines += [f"symbol = {_value(symbol)}"] if symbol else []
    lines.append("guess = true")
    lines.append(f'placement = "{placement}"  # npu, host or source')
    lines += [f"{key} = {_value(value)}" for key, value in dotted(keys)]
    return "\n".join(lines) + "\n"


def _listed(tensors: Iterable[object]) -> str:
    return ", ".join(map(str, tensors))


def _literal(name: str) -> str:
    """Return a glob that fits this name alone."""
    return re.sub(r"[*?\[{}]", lambda mark: "?" if mark[0] in "{}" else f"[{mark[0]}]", name)


def _value(value: object) -> str:
    """Spell a value as TOML does."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
