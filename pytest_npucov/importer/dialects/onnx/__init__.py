"""The rules for ONNX ops, as torch-mlir imports them and as onnx-mlir's `onnx` dialect has them."""
