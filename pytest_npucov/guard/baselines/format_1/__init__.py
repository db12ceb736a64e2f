"""Baselines and manifests of format 1, which counted kernels by name and had no edges."""
