"""The descriptions of the NPU compilers that are known without any config."""
