"""Sweeps, ranks and verifies the schedules of one matmul or convolution."""
