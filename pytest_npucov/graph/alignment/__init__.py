"""Pairs the nodes of two graphs: two builds of one level, or two levels of one build."""
