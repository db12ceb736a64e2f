"""Reads the executables of the levels after `stream`, which are compared and not costed."""
