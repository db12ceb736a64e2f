"""What each report for people says when its figures come from the default target."""

from functools import cache

from pytest_npucov.npu.target.loading import DEFAULT, load_target

MADE_UP = "The target default is a made-up NPU, so its figures only rank changes. Set your own."


def is_made_up(name: str, fingerprint: str) -> bool:
    """Return whether a target is the built-in default, and not a user's `default.toml`."""
    return name == DEFAULT and fingerprint == _default_fingerprint()


@cache
def _default_fingerprint() -> str:
    return load_target(DEFAULT).fingerprint
