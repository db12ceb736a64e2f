"""Finds the groups of kernels that compute one thing, such as a softmax, and names them."""
