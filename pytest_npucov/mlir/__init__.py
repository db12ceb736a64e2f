"""MLIR text into ops, values, types and attributes. Knows syntax only."""
