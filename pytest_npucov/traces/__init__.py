"""Measured profiler files into profile events."""
