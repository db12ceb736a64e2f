"""From edits to findings: each cause once, with its layers, its cost and a line to look at."""
