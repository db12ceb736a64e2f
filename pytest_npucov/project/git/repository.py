"""Reads baselines from a git repository, by running git itself. Nothing is checked out."""

import os
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from pytest_npucov.guard.baselines.format_1.migration import migrated
from pytest_npucov.guard.baselines.records import Baseline, Baselines, Key
from pytest_npucov.guard.baselines.store import key_of, parse_baseline
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import ENCODING, shown

UNSHALLOW = (
    "Run `git fetch --unshallow`; in CI, set fetch-depth (GitHub) or GIT_DEPTH (GitLab) to 0."
)
_FOLDER, _FILES = b"40000", (b"100644", b"100755")
_KEPT = 2048


class Commit(NamedTuple):
    id: str
    parents: list[str]
    date: str
    subject: str


class Repository:
    """The past of one folder of baselines. Use it in a `with` statement."""

    def __init__(self, baselines: Path) -> None:
        folder = baselines.resolve()
        self._here = next(path for path in (folder, *folder.parents) if path.is_dir())
        found = self._run("rev-parse", "--is-shallow-repository", "--show-prefix")
        if found.returncode:
            said = found.stderr.decode(errors="replace").strip()
            remedy = "Run this in a clone in which the baselines are committed."
            raise NpucovError(
                shown(baselines), "is in no git repository that can be read", remedy, said
            )
        shallow, _, prefix = os.fsdecode(found.stdout).removesuffix("\n").partition("\n")
        self.is_shallow = shallow == "true"
        self._below = folder.relative_to(self._here).as_posix()
        self._path = "" if prefix + self._below == "." else Path(prefix, self._below).as_posix()
        self._reader = subprocess.Popen(
            ["git", "cat-file", "--batch"],
            cwd=self._here,
            env=_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        # Neighbouring commits share most of their folders and files.
        self.models, self.files = lru_cache(_KEPT)(self._models), lru_cache(_KEPT)(self._files)
        self._parsed = lru_cache(_KEPT)(self._parse)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.communicate()

    @property
    def top(self) -> Path:
        """Return the top folder of the working tree."""
        return Path(self._answer("rev-parse", "--show-toplevel"))

    def linked_commit(self, commit: str, inner: "Repository") -> str:
        """Return the commit of the submodule `inner` that one of this repository's records."""
        path = Path(os.path.relpath(inner.top, self.top)).as_posix()
        entry = self._answer("ls-tree", "--full-tree", commit, "--", path).split()
        if entry[1:2] != ["commit"]:
            raise NpucovError(
                shown(inner.top),
                f"is a repository of its own, of which {commit[:8]} records no commit",
                "Check out its earlier baselines, and compare the folders: npucov diff OLD NEW",
            )
        return entry[2]

    def commit(self, ref: str) -> str:
        """Return the id of the commit that a branch, a tag or any other revision names."""
        if found := self._answer("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"):
            return found
        remedy = "Check the name, or fetch it. `git log` must know it."
        if self._answer("rev-parse", "--verify", f"refs/remotes/origin/{ref}"):
            remedy = f"Give origin/{ref}."
        elif self.is_shallow:
            raise NpucovError(ref or "''", "is no commit of this shallow clone", UNSHALLOW)
        elif not self._answer("rev-parse", "--verify", "HEAD"):
            remedy = "Commit the baselines first."
        raise NpucovError(ref or "''", "is no commit of this repository", remedy)

    def merge_base(self, ref: str) -> str | None:
        """Return the commit at which HEAD left a branch, or None if `ref` names no branch."""
        name = self._answer(
            "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref
        )
        if not name.startswith(("refs/heads/", "refs/remotes/")):
            return None
        if base := self._answer("merge-base", name, "HEAD"):
            return base
        if self.is_shallow:
            raise NpucovError(ref, "has no merge base with HEAD in this shallow clone", UNSHALLOW)
        remedy = f"To compare with its last commit, give {ref}^0."
        raise NpucovError(ref, "has no history in common with HEAD", remedy)

    def log(self, revisions: str, first_parent: bool) -> list[Commit]:
        """Return the commits of a revision or a range that changed the folder, the newest first."""
        for end in revisions.replace("...", "..").split(".."):
            self.commit(end or "HEAD")
        done = self._run(
            *("-c", "log.follow=false", "log", "--topo-order", "--no-show-signature"),
            *(
                "--encoding=UTF-8",
                "-z",
                "--format=%H%n%P%n%cI%n%s",
            ),
            *(["--first-parent"] if first_parent else []),
            *("--end-of-options", revisions, "--", self._below),
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise NpucovError(revisions, "git cannot list its commits", "Run `git fsck`.", said)
        records = done.stdout.decode(errors="replace").split("\0")[:-1]
        fields = (record.split("\n", 3) for record in records)
        return [
            Commit(id_, parents.split()[: 1 if first_parent else None], *rest)
            for id_, parents, *rest in fields
        ]

    def _models(self, commit: str) -> dict[str, str]:
        """Return the id of each model's folder at a commit. Equal ids mean equal files."""
        self._required(commit)  # or a commit that is missing would seem to have no baselines
        kind, id_, data = self._read(f"{commit}:{self._path}")
        return _entries(data, id_, (_FOLDER,)) if kind == "tree" else {}

    def _files(self, folder: str | None) -> dict[Key, str]:
        """Return the id of each baseline in a folder that `models` gave."""
        entries = _entries(self._required(folder), folder, _FILES) if folder else {}
        return {key: id_ for name, id_ in entries.items() if (key := key_of(name))}

    def baselines(self, folder: str | None, place: str) -> Baselines:
        """Return the baselines in a folder that `models` gave. `place` names it in an error."""
        try:
            return migrated({k: self._parsed(id_, k) for k, id_ in self.files(folder).items()})
        except NpucovError as error:
            raise NpucovError(f"{place}/{error.place}", error.cause, error.remedy) from None

    def _parse(self, id_: str, key: Key) -> Baseline:
        text = self._required(id_).decode(ENCODING, "replace")
        return parse_baseline(text, key, f"{key}.json", "Compare with another commit.")

    def _required(self, id_: str) -> bytes:
        kind, _, data = self._read(id_)
        if not kind:
            raise NpucovError(id_, "is missing from the repository", "Run `git fetch --refetch`.")
        return data

    def _read(self, name: str) -> tuple[str, str, bytes]:
        """Return an object's type, id and contents, which are empty if there is no such object."""
        asking, answers = self._reader.stdin, self._reader.stdout
        assert asking is not None
        assert answers is not None
        try:
            asking.write(os.fsencode(name) + b"\n")
            asking.flush()
        except OSError:
            head = []
        else:
            head = answers.readline().decode(errors="replace").split()
        if not head:
            raise NpucovError(name, "git stopped while it read this", "Run `git fsck`.")
        if not head[-1].isdecimal():
            return "", "", b""
        return head[1], head[0], answers.read(int(head[2]) + 1)[:-1]

    def _answer(self, *words: str) -> str:
        done = self._run(*words)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def _run(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", *words],
                cwd=self._here,
                env=_environment(),
                capture_output=True,
                check=False,
            )
        except OSError as error:
            cause = f"cannot be run: {error.strerror}"
            raise NpucovError("git", cause, "Install git, and put it on PATH.") from None


def is_tracked(file: Path) -> bool:
    """Return whether git tracks a file. Where there is no git, nothing is tracked."""
    real = file.resolve()
    words = ["git", "ls-files", "--error-unmatch", "--", real.name]
    try:
        done = subprocess.run(
            words, cwd=real.parent, env=_environment(), capture_output=True, check=False
        )
    except OSError:
        return False
    return done.returncode == 0


def _environment() -> dict[str, str]:
    found = {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}
    if "GIT_WORK_TREE" not in found:  # as in a hook: git would take any folder for the top one
        found.pop("GIT_DIR", None)
    return found


def _entries(tree: bytes, own_id: str, modes: Sequence[bytes]) -> dict[str, str]:
    """Return the ids of a tree's entries by name. Each is stored as `MODE NAME\\0` and a raw id."""
    found, at, size = {}, 0, len(own_id) // 2
    while at < len(tree):
        end = tree.index(b"\0", at)
        mode, _, name = tree[at:end].partition(b" ")
        at = end + 1 + size
        if mode in modes:
            found[os.fsdecode(name)] = tree[end + 1 : at].hex()
    return found
