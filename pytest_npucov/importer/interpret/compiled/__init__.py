"""Follows what the compiler decided: dispatches, commands, resources and parameters."""
