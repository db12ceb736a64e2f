"""An edit is a word that a network asks for with `edited`, and that changes how it is written."""

_edits: set[str] = set()


def choose_edits(words: list[str]) -> None:
    _edits.clear()
    _edits.update(words)


def edited(word: str) -> bool:
    return word in _edits
