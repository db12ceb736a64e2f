"""Compares a project's models with what its repository holds: at one commit, or at every one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Baselines
from pytest_npucov.guard.baselines.store import Stored, stored_keys
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.project.config import Config
from pytest_npucov.project.git.repository import Commit, Repository
from pytest_npucov.report.history import HistoryStep, steps_of
from pytest_npucov.report.review import SHORT_ID, ModelChange, Review, compare_baselines
from pytest_npucov.report.totals import totals_of
from pytest_npucov.support.errors import NpucovError

Loaders = Mapping[str, Callable[[], Manifest | None]]


def stored_baselines(folder: Path) -> Baselines:
    """Return the baselines in a model's folder, or raise if one of them is damaged."""
    stored = Stored.read(folder, "Restore it from version control.")
    for error in stored.damaged.values():
        raise error
    return stored.documents


def stored_models(folder: Path) -> list[str]:
    """Return the names of the folders in this one that hold baselines."""
    return [path.name for path in sorted(folder.glob("*/")) if stored_keys(path)]


def review_since(
    config: Config, ref: str, analysed: Loaders | None = None, all_targets: bool = True
) -> Review:
    """Compare the models with their baselines at a commit, or at the merge base with a branch.

    `analysed` has the models of a run, and gives their manifests. A model without one is
    compared by the baselines in the working tree. Without `all_targets`, a target that the
    config lacks is passed over, and not told as gone.
    """
    with Repository(config.baselines) as repository:
        commit, is_merge_base, holding = _earlier(config, repository, ref)
        folders = repository.models(holding)
        names = list(config.models if analysed is None else analysed)
        gone = folders.keys() - config.models.keys() if len(names) == len(config.models) else ()

        def compare(name: str) -> ModelChange:
            old = repository.baselines(folders.get(name), f"{commit[:SHORT_ID]}:{name}")
            if name not in config.models:
                return compare_baselines(name, old, Baselines(), Policy())
            policy, manifest = config.models[name].policy, analysed[name]() if analysed else None
            folder, wanted = config.baselines / name, ("", *config.models[name].target_names)
            new = baselines_of(manifest, policy) if manifest else stored_baselines(folder)
            if not all_targets:
                old, new = (
                    Baselines({key: side[key] for key in side if key.target in wanted})
                    for side in (old, new)
                )
            return compare_baselines(name, old, new, policy, manifest)

        names += (name for name in sorted(gone) if repository.files(folders[name]))
        changes = [_or_why_not(compare, name) for name in names]
    return Review(ref, commit, is_merge_base, changes)


def _earlier(config: Config, repository: Repository, ref: str) -> tuple[str, bool, str]:
    """Return the commit to compare with, whether it is a merge base, and that of its baselines.

    `ref` is of the project's repository. A submodule of baselines has a `main` too, which says
    nothing of the project's.
    """
    try:
        project = Repository(config.file.parent)
    except NpucovError:  # only the baselines are in a repository
        project = Repository(config.baselines)
    with project:
        tip, base = project.commit(ref), project.merge_base(ref)
        commit = holding = base or tip
        if project.top != repository.top:
            holding = project.linked_commit(commit, repository)
    return commit, base not in (None, tip), holding


def _or_why_not(compare: Callable[..., ModelChange], name: str, *more: object) -> ModelChange:
    """Return a model's change. One damaged file must not hide the other models."""
    try:
        return compare(name, *more)
    except NpucovError as error:
        return ModelChange(name, "not compared", notes=[f"{error.place}: {error.cause}."])


def history(
    repository: Repository, commits: Sequence[Commit], is_wanted: Callable[[str], bool]
) -> Iterator[list[HistoryStep]]:
    """Yield the steps of each commit that changed a model, as compared with its first parent.

    A merge changed only the models whose baselines are those of none of its parents.
    """

    @lru_cache(256)
    def change_of(name: str, old: str | None, new: str | None) -> ModelChange:
        after = repository.baselines(new, name)
        try:
            return compare_baselines(name, repository.baselines(old, name), after, Policy())
        except NpucovError:  # the commit before has told of the damage
            notes = ["The baselines can be read again."]
            return ModelChange(name, "changed", after=totals_of(after), notes=notes)

    for commit in commits:
        parents = [repository.models(parent) for parent in commit.parents] or [{}]
        now, first = repository.models(commit.id), parents[0]
        changes = [
            _or_why_not(change_of, name, first.get(name), now.get(name))
            for name in sorted(filter(is_wanted, {*first, *now}))
            if all(parent.get(name) != now.get(name) for parent in parents)
            if repository.files(first.get(name)) != repository.files(now.get(name))
        ]
        if repository.is_shallow and not commit.parents:
            changes = [
                replace(change, notes=["this shallow clone starts here"]) for change in changes
            ]
        if changes:
            told = commit.id, commit.date, commit.subject
            yield [step for change in changes for step in steps_of(*told, change)]
