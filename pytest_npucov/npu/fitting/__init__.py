"""Fits the figures of an NPU to cycles that were measured, or that its own compiler estimates."""
