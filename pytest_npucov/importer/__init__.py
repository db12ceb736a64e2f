"""Turns ops into a graph of kernels. Only this package knows what an op computes."""
