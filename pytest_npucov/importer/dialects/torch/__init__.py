"""The rules for torch-mlir's ATen ops."""
