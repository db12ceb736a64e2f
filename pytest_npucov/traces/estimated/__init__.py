"""The files in which a compiler gives its own account of a model. Nothing here was measured."""
