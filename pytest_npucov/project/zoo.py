"""The models that a glob in the config stands for."""

import glob
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from pytest_npucov.support.files import folded

_SUFFIX = re.compile(r"\.mlir(?:bc)?(?:\.(?:gz|xz))?$", re.IGNORECASE)


def members_of(pattern: str, base: Path, stored: Collection[str]) -> list[tuple[str, Path]]:
    """Return the name and path of each match, and of each `stored` name that has lost its own.

    A name is what the pattern's wild parts matched. Files count only if no folder matches. A file
    is named up to its first dot, so `bert.torch.mlir` is `bert`. It keeps all but its suffix if
    that name is stored, or if it would share the short one: `llama-3.2-1b` and `llama-3.2-3b`.
    """
    parts = Path(pattern).parts
    wild = [at for at, part in enumerate(parts) if glob.has_magic(part)]
    matches = [Path(found) for found in sorted(glob.glob(pattern, root_dir=base))]

    def named(match: Path, last: str) -> str:
        return "-".join((*match.parts[:-1], last)[at] for at in wild)

    if folders := [match for match in matches if (base / match).is_dir()]:
        members = [(named(match, match.name), base / match) for match in folders]
    else:
        short = {match: named(match, match.name.partition(".")[0]) for match in matches}
        uses, members = Counter(map(folded, short.values())), []
        for match, name in short.items():
            whole = named(match, _SUFFIX.sub("", match.name))
            members.append(
                (whole if whole in stored or uses[folded(name)] > 1 else name, base / match)
            )
    before, wildcard, after = parts[: wild[0]], parts[wild[0]], parts[wild[0] + 1 :]
    ending = wildcard.rpartition("*")[2] if _SUFFIX.search(wildcard) else ""
    for name in sorted(set(stored) - dict(members).keys()):
        file = name if name.endswith(ending) else name + ending
        members.append((name, base.joinpath(*before, file, *after)))
    return members
