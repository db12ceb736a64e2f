"""Reads target files, which say what an NPU takes and how fast it is."""
