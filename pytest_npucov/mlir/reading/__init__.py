"""Turns a file, however it was saved, into ops. `reader.py` is the way in."""
