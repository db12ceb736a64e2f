"""The `npu_graph` fixture: queries and assertions about kernels, dispatches and transfers."""
