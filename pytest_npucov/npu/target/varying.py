"""A target with some of its figures changed, for fitting them or trying what they matter."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_npucov.npu.target.hardware import KeyPath, Setting
from pytest_npucov.npu.target.loading import Target


def with_figures(target: Target, figures: Mapping[KeyPath, Setting]) -> Target:
    """Return the target with other values. Its fingerprint and its list of figures stay."""
    for path, value in figures.items():
        if path[0] == "power":
            _, name, *keys = path
            states = (_with(s, keys, value) if s.name == name else s for s in target.power_states)
            target = replace(target, power_states=tuple(states))
        else:
            target = _with(target, list(path), value)
    return target


def _with(whole: Any, keys: list[str], value: Setting) -> Any:
    if not keys:
        return value
    key, *rest = keys
    if isinstance(whole, Mapping):
        return {**whole, key: _with(whole.get(key), rest, value)}
    return replace(whole, **{key: _with(getattr(whole, key), rest, value)})
