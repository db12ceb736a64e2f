"""The one error that users see, and help for wording it."""

import difflib
from collections.abc import Iterable, Sequence

_LONGEST_PLACE = 400


class NpucovError(Exception):
    """Bad input or usage: where it is, what is wrong and what to do about it."""

    def __init__(self, place: object, cause: str, remedy: str, excerpt: str = "") -> None:
        super().__init__(str(place), cause, remedy, excerpt)
        self.place = str(place)
        self.cause = cause
        self.remedy = remedy
        self.excerpt = excerpt

    def __str__(self) -> str:
        place = self.place
        if len(place) > _LONGEST_PLACE:
            place = f"{place[: _LONGEST_PLACE // 2]}...{place[-_LONGEST_PLACE // 2 :]}"
        lines = [f"{place}: {self.cause}", *self.excerpt.splitlines(), self.remedy]
        return "\n  ".join(map(printable, lines))


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the names nearest to `word`, or else those that exist."""

    names = sorted(known)
    if near := difflib.get_close_matches(word, names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {some(names, 12)}."


def some(names: Sequence[str], most: int) -> str:
    """Return the first `most` names, and how many more there are."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text
