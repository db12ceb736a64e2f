"""Turns manifests and diagnoses into text, Markdown, CSV, JSON and HTML."""
