"""Dialects that are described in TOML or by a hook, and not by built-in rules."""
