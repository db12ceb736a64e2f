"""The tables that pytest and the command line print."""
