"""Errors, files and settings tables: what every other package needs."""
