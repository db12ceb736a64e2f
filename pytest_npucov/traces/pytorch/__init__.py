"""Reads the Chrome traces of PyTorch's profiler."""
