"""Named sizes: how the config gives them, and which arguments of a dump they fill in."""
