"""The data model: tensors, kernels and dispatches, and the table that adds them up."""
