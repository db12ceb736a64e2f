"""Pipelines: the levels of a compiler in order, and how to tell which level a dump is."""
