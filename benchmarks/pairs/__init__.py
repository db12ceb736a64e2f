"""The networks, builds and labels of `benchmarks/regressions.py` and `benchmarks/timed.py`."""
