"""Compares a manifest with its baselines, and gives the verdict and its causes."""
