"""The building blocks that rules are written with."""
