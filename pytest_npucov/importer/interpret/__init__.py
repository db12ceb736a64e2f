"""Follows a program through its calls, loops, branches and dispatches."""
