"""Ops into a dataflow graph of kernels. The only package that knows what an op means."""
