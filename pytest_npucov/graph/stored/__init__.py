"""The graph as baselines store it: a flat table of nodes, and that table with repeats folded."""
