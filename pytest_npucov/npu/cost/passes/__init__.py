"""The cost of kernels on an NPU that works through images in small blocks, one pass at a time."""
