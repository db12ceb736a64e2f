"""Places kernels on a target, and gives their coverage and their simulated profile."""
