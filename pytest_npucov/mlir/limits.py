"""Bounds on what is read, each far above real use, so that a bad file is refused in seconds."""

NESTING_DEPTH = 100
"""The nesting of regions, and of the brackets in a statement with its aliases written out."""

STATEMENT_CHARACTERS = 1 << 20
"""The length of one line, one op or one alias written out, without regions and weight blobs."""

RESULTS = 1 << 16
"""The number of results of one op."""

TEXT_CHARACTERS = 1 << 28
"""The length of one dump without its weight blobs."""

DECOMPRESSED_BYTES = 1 << 32
COMPRESSION_RATIO = 500
"""A compressed file is refused once it is on course to pass both. Real weights shrink to half."""
