"""Writes a slice as a module: a function, with the symbols, aliases and resources that it needs."""

import json
import re
import textwrap
from collections.abc import Hashable
from itertools import count

from pytest_npucov.graph.tensor import spell_shape
from pytest_npucov.importer import cutting
from pytest_npucov.importer.toolkit.facts import refined, tensor_of
from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import STRING
from pytest_npucov.reproducers.dataflow import WEIGHT, Value
from pytest_npucov.reproducers.dump import Dump
from pytest_npucov.reproducers.sites import Selection
from pytest_npucov.reproducers.slicing import slice_of
from pytest_npucov.reproducers.weights import LITERAL, WeightsAs
from pytest_npucov.support.errors import NpucovError

_NAME = r"[-\w$.]++"
_TOKEN = re.compile(rf"@(?:{_NAME}|{STRING})|{STRING}|%{_NAME}(?:#\d++)?|[#!]{_NAME}")
_WHOLE_MANTISSA = re.compile(r"(?<![\w.])(\d++)(e[-+]\d)")


class Draft:
    """One reproducer. `key` is equal for two that differ only in names, and in weights."""

    def __init__(self, dump: Dump, selection: Selection, weights_as: WeightsAs) -> None:
        self._dump, self._function = dump, selection.function
        self._opening, self._returning = cutting.function_words(selection.function.op)
        self._has_parameters = weights_as == "parameters"
        self._around = dump.surroundings(selection.function)
        flow = dump.dataflow(selection.function)
        self._slice = slice_of(selection, flow, keeps_weights=weights_as != "arguments")
        self._parameters: list[str] = []
        self._definitions: dict[Op, str] = {}
        self._aliases: dict[int, str] = {}
        self._numbers = count()
        self.has_ones = False
        """Some weight is neither an argument nor a parameter, but a constant of ones."""
        self.arguments = self._slice.arguments
        self.input_shapes = self._given_shapes()
        """One for each tensor argument, if any is dynamic and the model has been given sizes."""
        self._names = {value.name: self._argument_name(value) for value in self.arguments}
        self._body = {op: self._copy(op, layer) for op, layer in self._slice.layers.items()}
        self._frame = self._around.frame
        self._signature = self._spell_signature()
        self._add_needs("\n".join([*self._frame, self._signature]), "")

    def _given_shapes(self) -> list[str]:
        declared, given = [], []
        for value in self.arguments:
            if tensor := tensor_of(value.type):
                ops = filter(None, [value.op, *self._slice.layers, *value.users])
                known = (self._dump.shapes.get((op, value.name)) for op in ops)
                declared.append(tensor.shape)
                given.append(refined(tensor, next(filter(None, known), None)).shape)
        if given == declared or any(shape is None or None in shape for shape in given):
            return []
        return [spell_shape(shape) if shape else "scalar" for shape in given]

    def _fresh(self, stem: str) -> str:
        """Return a name that is neither a value nor a symbol anywhere in the dump."""
        names = (f"{stem}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._dump.names)

    def _argument_name(self, value: Value) -> str:
        return self._fresh("weight" if value.sources == {WEIGHT} else "input")

    def _copy(self, op: Op, layer: str) -> str:
        """Return an op's text without its weights, and add whatever that text names."""
        weights, replaced = self._dump.weights, {}
        for inner in filter(weights.is_inline, graph_level_ops([op])):
            replaced[inner] = self._without_weight(inner, layer)
        text = self._with_ones(self._dump.listing.text(op, replaced))
        self._add_needs(text, layer)
        return text

    def _with_ones(self, text: str, *, everywhere: bool = False) -> str:
        changed = self._dump.weights.with_ones(text, everywhere=everywhere)
        self.has_ones |= changed != text
        return changed

    def _without_weight(self, op: Op, layer: str) -> list[str]:
        text, symbol = self._dump.listing.text(op), self._fresh("weight")
        # A parameter's name is how the reproducer's kernels get the layers that they had.
        name = cutting.weight_name(op) or f"{layer}.{symbol}".removeprefix(".")
        if self._has_parameters and cutting.takes_a_parameter(op):
            return [LITERAL.sub(lambda _: cutting.parameter(name), text, count=1)]
        type_ = next(iter(cutting.result_types(op)), None)
        if self._has_parameters and type_:
            written = _as_written(spell([type_]), text)
            if found := cutting.as_parameter(op.names[0], type_, written, symbol, name):
                self._parameters.append(found[0])
                return found[1]
        return [self._with_ones(text, everywhere=True)]

    def _add_needs(self, text: str, layer: str) -> None:
        for token in _TOKEN.findall(text):
            if token[0] in "#!":
                alias = self._dump.listing.alias(token, self._function.op)
                if alias and alias[0] not in self._aliases:
                    self._aliases[alias[0]] = self._with_ones(alias[1])
                    self._add_needs(alias[1], layer)
            elif token[0] == "@" and (name := label_text(token)) in self._around.symbols:
                for op in (self._around.symbols[name], *self._around.initializers.get(name, ())):
                    if op not in self._definitions:
                        self._definitions[op] = ""  # its own text names it
                        self._definitions[op] = self._copy(op, layer)

    def _type_of(self, value: Value) -> str:
        if value.type is None:
            place = f"{self._dump.listing.file}:{(value.op or self._function.op).line}"
            remedy = "Print the dump with --mlir-print-op-generic, which writes every type."
            raise NpucovError(place, f"does not say what type %{value.name} has", remedy)
        nearby = "\n".join(self._body.values())
        return _as_written(spell([value.type]), nearby)

    def _spell_signature(self) -> str:
        arguments = [f"%{self._names[each.name]}: {self._type_of(each)}" for each in self.arguments]
        self._returned = ", ".join(map(self._type_of, self._slice.results))
        text = f"({', '.join(arguments)})"
        if self._slice.results:
            text += (
                f" -> ({self._returned})" if self._slice.results[1:] else f" -> {self._returned}"
            )
        if attributes := cutting.function_attributes(self._function.op):
            text += f" attributes {{{', '.join(attributes)}}}"
        return text

    def _renamed(self, text: str) -> str:
        def rename(found: re.Match[str]) -> str:
            if found[0][0] != "%":
                return found[0]
            name = found[0][1:]
            return f"%{self._names.get(name) or self._names.get(f'{name}#0', name)}"

        return _TOKEN.sub(rename, text)

    def _return(self) -> str:
        names = ", ".join(f"%{value.name}" for value in self._slice.results)
        return f"{self._returning} {names} : {self._returned}" if names else self._returning

    @property
    def key(self) -> Hashable:
        weights = self._dump.weights
        body = [
            LITERAL.sub("", text) if op in weights.scales else text
            for op, text in self._body.items()
        ]
        function = self._renamed("\n".join([self._signature, *body, self._return()]))
        # The name of a declaration says what it computes, so that one is no mere name.
        defined = [op for op in self._definitions if cutting.is_global(op) or _has_body(op)]
        symbols = {op.symbol_name or "": f"@{at}" for at, op in enumerate(defined)}

        def plain(text: str) -> str:
            return _numbered(weights.by_value(cutting.NAMING.sub("", text)), symbols)

        pieces: list[Hashable] = [plain(text) for text in (function, *self._parameters)]
        for op, text in self._definitions.items():
            if op.symbol_name:
                pieces.append(plain(text))
            else:  # IREE hoists the ops of an initializer in any order
                pieces.append(tuple(sorted(map(plain, text.split("\n")))))
        return (*pieces, frozenset(self._aliases.values()), *self.input_shapes)

    def text(self, comments: list[str]) -> str:
        ops = sorted(self._body, key=lambda op: op.line)
        body = self._renamed(
            "\n".join([*(self._body[op] + _location(op) for op in ops), self._return()])
        )
        taken = {op.symbol_name for op in self._definitions}
        name = "main" if "main" not in taken else self._fresh("main")
        definitions = [
            self._definitions[op] for op in sorted(self._definitions, key=lambda op: op.line)
        ]
        function = f"{self._opening} @{name}{self._signature} {{\n{textwrap.indent(body, '  ')}\n}}"
        inside = textwrap.indent("\n".join([*self._parameters, *definitions, function]), "  ")
        aliases = [self._aliases[line] for line in sorted(self._aliases)]
        module = "\n".join([*aliases, self._frame[0], inside, self._frame[1]])
        lines = [*(f"// {line}" for line in comments), module, self._dump.weights.trailer(module)]
        return "\n".join(filter(None, lines)) + "\n"


def _has_body(op: Op) -> bool:
    return any(block.ops for region in op.regions for block in region)


def _location(op: Op) -> str:
    """Converters put a layer's name into the location, so a name stays. A file never does."""
    names = [name for name in op.location_names if name.isprintable()]
    return f" loc({json.dumps(names[0], ensure_ascii=False)})" if names else ""


def _as_written(type_: str, nearby: str) -> str:
    """Return a type that was spelt anew as MLIR takes it, and as tight as the dump has it."""
    tight = type_.replace(" ", "")
    return tight if tight in nearby else _WHOLE_MANTISSA.sub(r"\1.0\2", type_)


def _numbered(text: str, symbols: dict[str, str]) -> str:
    """Return text with its values numbered as they come, and these symbols renamed."""
    numbers: dict[str, int] = {}

    def number(found: re.Match[str]) -> str:
        token = found[0]
        if token[0] == "@":
            return symbols.get(label_text(token), token)
        if token[0] != "%":
            return token
        name, mark, index = token.partition("#")
        return f"%{numbers.setdefault(name, len(numbers))}{mark}{index}"

    return _TOKEN.sub(number, text)
