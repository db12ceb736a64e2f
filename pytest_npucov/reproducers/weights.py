"""Keeps a model's weights out of a reproducer, and its sizes and scales in."""

import re
from collections.abc import Mapping
from typing import Literal

from pytest_npucov.importer import cutting
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.syntax import STRING, Dense, unquote

WeightsAs = Literal["parameters", "arguments", "ones"]
"""What a weight becomes. `ones` is for a compiler that takes only constants."""

LITERAL = re.compile(rf"\bdense(?:_resource)?<(?>{STRING}|[^<>\"])*+>")
_TYPED_LITERAL = re.compile(rf"({LITERAL.pattern})(?=\s*:\s*(?:tensor|vector)<([^<>]*+))")
_RESOURCE = re.compile(rf"\bdense_resource<({STRING}|[^<>\"]++)>")
_FLOAT_ELEMENTS = re.compile(r"(?:^|x)[bt]?f\d")
_DROPPED = '"0x"'
"""What the reader leaves of a long literal."""
_SIZES = ("i64", "index", "i1")
_ALIGNMENT = "08000000"


class Weights:
    def __init__(self, module: Module) -> None:
        self._resources: Mapping[str, bytes] = module.resources
        self.scales: set[Op] = set()
        """The constants that quantise. They stay, but like weights they tell no kernels apart."""
        self._sizes: set[Op] = set()
        for parent in module.walk():
            for block in (block for region in parent.regions for block in region):
                for found, wanted in ((self.scales, cutting.scales), (self._sizes, cutting.sizes)):
                    names = {name for op in block.ops for name in wanted(op)}
                    found.update(op for op in block.ops if names.intersection(op.results))

    def is_weight(self, op: Op) -> bool:
        types = cutting.result_types(op)
        is_tensor = len(types) == 1 and tensor_of(types[0]) is not None
        return is_tensor and (cutting.is_external_weight(op) or self.is_inline(op))

    def is_inline(self, op: Op) -> bool:
        """Return whether a constant or a global is written with elements that may not be copied."""
        literal = cutting.literal_of(op)
        if literal is None:
            return False
        if not self._is_at_hand(literal):
            return True
        is_splat = not (literal.is_resource or literal.text.lstrip().startswith(("[", '"')))
        if is_splat or op in self.scales or op in self._sizes:
            return False
        if cutting.is_global(op):
            return True
        tensor = tensor_of(cutting.result_types(op)[0])
        if tensor is None or tensor.dtype in _SIZES:
            return False
        return (tensor.elements or 0) > 1

    def _is_at_hand(self, literal: Dense) -> bool:
        if literal.is_resource:
            return _plain(literal.text) in self._resources
        return literal.text.strip() != _DROPPED

    def with_ones(self, text: str, *, everywhere: bool = False) -> str:
        """Return text with ones in the place of each literal that was not read, or of all."""

        def ones(found: re.Match[str]) -> str:
            name, _, content = found[1][:-1].partition("<")
            if not everywhere and self._is_at_hand(Dense(content, name != "dense")):
                return found[1]
            return "dense<1.0>" if _FLOAT_ELEMENTS.search(found[2]) else "dense<1>"

        return _TYPED_LITERAL.sub(ones, text)

    def by_value(self, text: str) -> str:
        """Return text with the data of each resource in the place of its name."""
        return _RESOURCE.sub(lambda found: self._resources.get(_plain(found[1]), b"").hex(), text)

    def trailer(self, text: str) -> str:
        """Return the end of a file that defines the resources which this text names."""
        entries = [
            f'      {name}: "0x{_ALIGNMENT}{self._resources[_plain(name)].hex().upper()}"'
            for name in dict.fromkeys(_RESOURCE.findall(text))
            if _plain(name) in self._resources
        ]
        if not entries:
            return ""
        listed = ",\n".join(entries)
        return f"{{-#\n  dialect_resources: {{\n    builtin: {{\n{listed}\n    }}\n  }}\n#-}}"


def _plain(name: str) -> str:
    return unquote(name) if name.startswith('"') else name
