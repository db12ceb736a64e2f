"""What is known about a value before the program runs: its type and, at times, its content."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from itertools import zip_longest
from typing import NamedTuple

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit.encodings import encoding_of, quantisation_of, tiled
from pytest_npucov.importer.toolkit.storage import Storage, as_shaped
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, Shaped, items_of, split

Shape = tuple[int | None, ...]

DYNAMIC = "a size is dynamic; give the input shapes"

_DTYPES = {
    "!torch.qint8": "i8",
    "!torch.quint8": "ui8",
    "!torch.qint16": "i16",
    "!torch.qint32": "i32",
    "unk": "?",
}
_TORCH_TENSORS = ("!torch.vtensor", "!torch.tensor")
_WIDTH_OF: ContextVar[Callable[[str], int | None]] = ContextVar("widths", default=lambda _: None)
_STORAGE: ContextVar[Storage | None] = ContextVar("storage", default=None)


class Content(Enum):
    NONE = "torch.none"
    UNWRITTEN = "a tensor that is allocated and holds nothing yet"


class Facts(NamedTuple):
    tensor: Tensor | None = None
    """None for a scalar, a list or a handle."""
    const: Hashable = None
    """A number (every element, for a tensor), a string, a `Content`, or a tuple: the numbers of
    a short tensor or list, or the `Facts` of a list of tensors. None when it is not known."""

    def typed(self, declared: Tensor | None) -> "Facts":
        """Return these facts under a declared type, with the sizes that it leaves open kept."""
        if declared is None:
            return self
        return Facts(refined(declared, self.tensor and self.tensor.shape), self.const)


class Unknown(Exception):
    """Raised by a rule that cannot tell what an op costs. The message is the reason."""


def tensor_of(type_: Node | None) -> Tensor | None:
    """Return the tensor that a type describes, or None for any other type."""
    if isinstance(type_, Shaped):
        items = type_.items
        tensor = Tensor(type_.shape, dtype_of(items[0]) if items else "?")
        if items and (len(items) > 1 or not isinstance(items[0], str)):
            tensor = tiled(tensor.annotated(encoding_of(type_), quantisation_of(items[0])))
        storage = _STORAGE.get()
        return storage.placed(tensor) if storage else tensor
    if type_ in _TORCH_TENSORS:
        return Tensor(None, "?")
    if not isinstance(type_, Group) or not type_.items:
        return None
    if type_.name.endswith("dispatch.tensor"):
        return tensor_of(type_.items[-1])
    if type_.name not in _TORCH_TENSORS:
        return _own_tensor(type_)
    sizes = items_of(type_.items[0], "[")
    known = tuple(run[0] if isinstance(run[0], int) else None for run in split(sizes or ()))
    shape = None if sizes is None else known
    tensor = Tensor(shape, dtype_of(type_.items[2]) if len(type_.items) > 2 else "?")
    return tensor.annotated(spell(type_.items[4:])) if len(type_.items) > 4 else tensor


def _own_tensor(type_: Group) -> Tensor | None:
    """A dialect's type is a tensor if it starts with a shape, or is described as holding one."""
    if shaped := as_shaped(type_):
        return tensor_of(shaped)
    storage = _STORAGE.get()
    if storage and storage.wraps_a_tensor(type_):
        return next(filter(None, map(tensor_of, type_.items)), None)
    return None


@contextmanager
def described_types(width_of: Callable[[str], int | None], storage: Storage) -> Iterator[None]:
    """Meanwhile, read types as descriptions say.

    A dialect's own element type then has its width, as in the dtype `!acme.fp4:4`, and a tensor
    its memory and its tile.
    """
    tokens = _WIDTH_OF.set(width_of), _STORAGE.set(storage if any(storage) else None)
    try:
        yield
    finally:
        _WIDTH_OF.reset(tokens[0])
        _STORAGE.reset(tokens[1])


def dtype_of(type_: Node | None) -> str:
    name = type_.name if isinstance(type_, Group) else type_
    is_own = isinstance(name, str) and name[:1] == "!" and not name.startswith("!quant.")
    if type_ and is_own and (bits := _WIDTH_OF.get()(whole := spell([type_]).replace(" ", ""))):
        return f"{whole}:{bits}"
    if isinstance(type_, str):
        return _DTYPES.get(type_, type_[1:] if type_.startswith("si") else type_)
    if isinstance(type_, Group) and type_.items and type_.name == "complex":
        return f"complex<{dtype_of(type_.items[0])}>"
    if isinstance(type_, Group) and type_.items and type_.name.startswith("!quant."):
        stored = type_.items[0]
        name = dtype_of(stored.name if isinstance(stored, Group) else stored)
        return f"ui{name[1:]}" if name.startswith("u") and name[1:].isdigit() else name
    return type_.name if isinstance(type_, Group) and type_.name else "?"


def refined(tensor: Tensor, shape: Sequence[int | None] | None) -> Tensor:
    """Return the tensor with the sizes that it leaves open taken from `shape`."""
    known = tensor.shape
    if shape is None or (known is not None and (None not in known or len(shape) != len(known))):
        return tensor
    found = (size if size is not None and size >= 0 else None for size in shape)
    if known is None:
        return tensor.with_shape(tuple(found))
    sizes = zip(known, found, strict=True)
    return tensor.with_shape(tuple([new if old is None else old for old, new in sizes]))


def reshaped(tensor: Tensor, source: Tensor | None) -> Tensor:
    """Return a view's tensor, with its source's quantisation and one open size solved from it."""
    if source and source.quantisation and not tensor.quantisation and tensor.dtype == source.dtype:
        tensor = tensor.annotated(tensor.encoding, source.quantisation)
    if tensor.shape is None or tensor.shape.count(None) != 1:
        return tensor
    elements = source.elements if source else None
    if elements is None:
        return tensor
    rest = Tensor(tuple(size for size in tensor.shape if size is not None), "").elements
    return refined(tensor, [elements // rest] * len(tensor.shape)) if rest else tensor


def broadcast(shapes: Sequence[Shape | None]) -> Shape | None:
    """Return the shape that NumPy's broadcasting gives."""
    known = [shape for shape in shapes if shape is not None]
    if not shapes or len(known) < len(shapes):
        return None
    columns = zip_longest(*map(reversed, known), fillvalue=1)
    sizes = [
        next((n for n in column if n not in (1, None)), None if None in column else 1)
        for column in columns
    ]
    return tuple(reversed(sizes))


def static(shape: Sequence[int | None] | None) -> tuple[int, ...]:
    """Return the sizes, or raise Unknown if one of them is open."""
    if shape is None or None in shape:
        raise Unknown(DYNAMIC)
    return tuple(size or 0 for size in shape)
