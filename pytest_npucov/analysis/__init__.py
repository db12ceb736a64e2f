"""Kernels into composite patterns, layers and the cross-level trace. Knows no hardware."""
