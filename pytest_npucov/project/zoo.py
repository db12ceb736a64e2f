"""The models that a glob in the config stands for."""

import glob
from collections.abc import Iterable
from pathlib import Path


def members_of(pattern: str, base: Path, stored: Iterable[str]) -> list[tuple[str, Path]]:
    """Return the name and path of each match, and of each `stored` name that has lost its own.

    A name is what the pattern's wild parts matched. Files count only if no folder matches.
    """
    parts = Path(pattern).parts
    wild = [at for at, part in enumerate(parts) if glob.has_magic(part)]
    matches = [Path(found) for found in sorted(glob.glob(pattern, root_dir=base))]
    members = []
    for match in [match for match in matches if (base / match).is_dir()] or matches:
        names = (
            match.parts
            if (base / match).is_dir()
            else (*match.parts[:-1], match.name.partition(".")[0])
        )
        members.append(("-".join(names[at] for at in wild), base / match))
    for name in sorted(set(stored) - dict(members).keys()):
        members.append((name, base.joinpath(*parts[: wild[0]], name, *parts[wild[0] + 1 :])))
    return members
