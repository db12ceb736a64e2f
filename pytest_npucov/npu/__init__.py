"""Kernels and a target into placement, coverage, dispatches and a simulated profile."""
