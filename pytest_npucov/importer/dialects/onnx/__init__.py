"""The rules for ONNX ops, as torch-mlir imports them."""
