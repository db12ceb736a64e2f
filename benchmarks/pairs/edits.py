"""An edit is a word that a network asks for with `edited`, and that changes how it is written."""

_edits: set[str] = set()


def choose_edits(words: list[str]) -> None:
    _edits.clear()
    _edits.update(words)


def edited(word: str) -> bool:
    return word in _edits


def depth(blocks: int) -> range:
    return range(blocks - 1 if edited("one-block-fewer") else blocks)


def both(first, second):
    """Return the results of two independent calls, which may be made in either order."""
    if edited("reordered"):
        later = second()
        return first(), later
    return first(), second()
