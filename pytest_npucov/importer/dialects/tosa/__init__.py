"""The rules for TOSA, before and since version 1.0."""
