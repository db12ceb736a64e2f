"""The rules for linalg and for IREE's extensions of it."""
