"""The two numbers that every stored file carries."""

FORMAT = 2
"""Of baselines and manifests. A new one comes with a migration from every older one."""

ANALYSIS = 3
"""Raised whenever the same dump would give other kernels, layers or placement."""

FIRST_ANALYSIS = 1
"""It read no contents of dispatches, so its totals cannot be set against later ones."""
