"""Cuts kernels and layers out of a dump, as modules of their own."""
