"""The two numbers that every stored file carries."""

FORMAT = 1
"""Of baselines and manifests. A new one comes with a migration from every older one."""

ANALYSIS = 2
"""Raised whenever the same dump would give other kernels, layers or placement."""
