"""A starter description for the ops that have no rule: a table for each, marked as a guess."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_npucov.graph.kernel import Graph, Kernel
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.importer import registry
from pytest_npucov.importer.dialects.declared.attributes import flat_values, symbol_of
from pytest_npucov.importer.dialects.declared.description import DialectOp, dotted
from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN
from pytest_npucov.importer.dialects.declared.guesses import guess, words_in
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.support.errors import printable, some

_HEAD = """\
# The ops that have no rule, the commonest first. Each table is a guess, and its op stays uncosted
# until you have checked the table and deleted its line `guess = true`. See docs/dialects.md.
"""
_WIDTHS = """\
# An op that uses one of these element types stays uncosted until you give its width in bits.
# [[dialect]]
"""
_MOST_SHOWN = 3
_LONGEST_COMMENT = 200


@dataclass
class Starter:
    """Collects the ops of several dumps that nothing describes."""

    _seen: dict[tuple[str, str], list[tuple[str, Op, Kernel]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._seen)

    def add(self, module: Module, graph: Graph) -> None:
        unknown = {(k.line, k.op): k for k in graph.kernels if k.work.kind == "unknown"}
        for op in module.walk() if unknown else ():
            if kernel := unknown.get((op.line, op.form.wrapped_name or op.name)):
                self._seen.setdefault((op.name, symbol_of(op)), []).append(
                    (module.file, op, kernel)
                )

    def text(self) -> str:
        ranked = sorted(self._seen.items(), key=lambda item: (-len(item[1]), item[0]))
        tables = [_table(name, symbol, uses) for (name, symbol), uses in ranked]
        works = [kernel.work for _, uses in ranked for _, _, kernel in uses]
        tensors = [tensor for work in works for tensor in (*work.inputs, *work.outputs)]
        own = dict.fromkeys(t.dtype for t in tensors if t.dtype[:1] == "!" and not bits_of(t.dtype))
        widths = [f"# widths.{_value(printable(_literal(dtype)))} = BITS\n" for dtype in own]
        return "\n".join([_HEAD, *tables, *([_WIDTHS + "".join(widths)] if widths else [])])


def _table(name: str, symbol: str, uses: list[tuple[str, Op, Kernel]]) -> str:
    file, op, kernel = uses[0]
    values = [flat_values(each.form.attributes) for _, each, _ in uses]
    works = [kernel.work for _, _, kernel in uses]
    comments = [f"{len(uses)} x {name}, first at {file}:{op.line}"]
    signatures = (f"({_listed(w.inputs)}) -> ({_listed(w.outputs)})" for w in works)
    comments += [f"  {text}" for text in list(dict.fromkeys(signatures))[:_MOST_SHOWN]]
    for key in dict.fromkeys(key for each in values for key in each):
        seen = dict.fromkeys(_value(each[key]) for each in values if key in each)
        comments.append(f"  {key} = {some(list(seen), _MOST_SHOWN)}")
    called = symbol.rpartition(".")[2] or name.partition(".")[2]
    keys = guess(called, kernel.work.inputs, kernel.work.outputs, values[0], bool(op.regions))
    if "layer" not in keys and op.location_names:
        comments.append(f"  location: {op.location_names[0]}")
        keys["layer"] = "location"
    placement = BUILT_IN.shared(DialectOp(name, symbol, (), (), {}), {}).placement
    if words_in(called) & {"cpu", "host"} and keys["kind"] != "dma":
        placement = "host"
    placement = placement or ("source" if registry.is_front_end(name) else "npu")
    lines = [f"# {printable(comment)[:_LONGEST_COMMENT]}" for comment in comments]
    lines += ["[[dialect]]", f"op = {_value(_literal(name))}"]
    lines += [f"symbol = {_value(_literal(symbol))}"] if symbol else []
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
