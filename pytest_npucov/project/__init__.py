"""Turns a team's config and files into the models that fixtures and commands use."""
