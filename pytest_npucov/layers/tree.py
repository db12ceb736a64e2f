"""The module tree that parameter names imply."""

from collections.abc import Iterable
from functools import lru_cache

from pytest_npucov.graph.paths import is_index

# PyTorch keeps what a parametrised weight is made of in modules that are no layers.
_PARAMETRISED = ".parametrizations."
# nn.MultiheadAttention never calls its `out_proj`: it multiplies by that weight itself.
_OWN_PROJECTIONS = ("in_proj_weight", "q_proj_weight")


def parent(path: str) -> str:
    return path.rpartition(".")[0]


def lineage(path: str) -> list[str]:
    """Return the root and every module down to this one."""
    names = path.split(".") if path else []
    return [".".join(names[:depth]) for depth in range(len(names) + 1)]


def repeated(path: str) -> str | None:
    """Return the innermost list member around a path: `layers.3` for `layers.3.mlp`."""
    while path and not is_index(path.rpartition(".")[2]):
        path = parent(path)
    return path or None


def outside_lists(path: str) -> str:
    """Return the closest module around a path that is in no list of modules."""
    while member := repeated(path):
        path = parent(parent(member))
    return path


def enclosing(paths: Iterable[str]) -> str:
    """Return the closest module around all the paths. It is never a mere list of modules."""
    distinct = set(paths)
    if len(distinct) == 1:
        return distinct.pop()
    rows = [path.split(".") for path in distinct]
    shared: list[str] = []
    for names in zip(*rows, strict=False):
        if len(set(names)) > 1:
            if all(map(is_index, names)) and shared and not is_index(shared[-1]):
                shared.pop()
            break
        shared.append(names[0])
    return ".".join(shared)


def holder_of(parameter: str) -> str:
    """Return the layer that stores a parameter. It may not be the one that uses it."""
    owner, cut, _ = f".{parameter}".partition(_PARAMETRISED)
    return owner[1:] if cut else parent(parameter)


@lru_cache(maxsize=1 << 14)
def _user_of(parameter: str) -> str:
    holder, last = holder_of(parameter), parameter.rpartition(".")[2]
    return parent(holder) if is_index(last) and holder == parent(parameter) else holder


def modules_of(parameters: Iterable[str]) -> dict[str, str]:
    """Return the module that uses each parameter, by the parameter's name."""
    found = {name: _user_of(name) for name in parameters if name}
    whole = {found[name] for name in found if name.endswith(_OWN_PROJECTIONS)}
    for name, module in found.items() if whole else ():
        if module.rpartition(".")[2] == "out_proj" and parent(module) in whole:
            found[name] = parent(module)
    return found
