"""Manifests and findings into text for people. Computes nothing."""
