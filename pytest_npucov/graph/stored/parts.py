"""Words that say which part of a tensor a kernel gets, where parts could take each other's place.

They stand among a work's steps, as `@slice=[0,8]`, `@split4=1` or `@concat2=0`. What is before
the `=` is the word's family. Compilers fuse such moves away and spell them otherwise, so a word
only tells something if another of its family has taken its place.
"""

from collections.abc import Mapping, Sequence, Set
from functools import lru_cache

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.stored.nodes import Node, StoredWork

_MARK = "@"


@lru_cache(maxsize=1024)
def parts_in(work: StoredWork) -> frozenset[str]:
    words = (word for steps in work.steps for word in steps.split())
    return frozenset(word for word in words if word.startswith(_MARK))


def arithmetic_of(work: StoredWork) -> list[str]:
    """Return the steps of the inputs that have any besides these words, in a fixed order."""
    return sorted(filter(None, (steps.partition(_MARK)[0].strip() for steps in work.steps)))


def have_changed_places(lost: Set[str], gained: Set[str]) -> bool:
    families = [{word.partition("=")[0] for word in words} for words in (lost, gained)]
    return not families[0].isdisjoint(families[1])


def with_places(work: StoredWork, kernel: Kernel, varies: Sequence[bool | None]) -> StoredWork:
    """Add where data goes in a concat, and which result of a split it is."""
    is_concat = work.kind == "concat" and not work.is_free
    places = []
    for at, buffer in enumerate(kernel.inputs):
        words, maker = "", buffer.producer
        if varies[at] and is_concat:
            words += f" {_MARK}concat{len(varies)}={at}"
        if varies[at] and maker and maker.work.kind == "slice" and len(maker.outputs) > 1:
            words += f" {_MARK}split{len(maker.outputs)}={maker.outputs.index(buffer)}"
        if varies[at] is not None:
            places.append(words)
    return _with_words(work, tuple(places)) if any(places) else work


def tell_slices_apart(kernels: Sequence[Kernel], of_kernel: Mapping[Kernel, Node]) -> None:
    """Add the offsets of those slices that have the same input and the same size."""
    alike: dict[tuple[Node, int], dict[Node, str]] = {}
    for kernel in kernels:
        if kernel.work.kind == "slice" and len((node := of_kernel[kernel]).inputs) == 1:
            alike.setdefault((node.inputs[0], node.elements), {})[node] = kernel.relative
    for offsets in alike.values():
        if len(set(offsets.values())) > 1:
            for node, own in offsets.items():
                node.work = _with_words(node.work, (f" {_MARK}slice={own}",))


@lru_cache(maxsize=1024)
def _with_words(work: StoredWork, added: tuple[str, ...]) -> StoredWork:
    pairs = zip(work.steps or [""] * len(added), added, strict=True)
    return replace(work, steps=tuple((steps + words).strip() for steps, words in pairs))
