"""Bounds on what is read, each far above real use, so that a bad file is refused in seconds."""

NESTING_DEPTH = 100
"""Of brackets in a statement, of regions, and of aliases that name aliases."""

STATEMENT_CHARACTERS = 1 << 20
"""Of one line or one op, without its regions and its weight blobs."""

TEXT_CHARACTERS = 1 << 29
"""Of one file without its weight blobs."""

DECOMPRESSED_BYTES = 1 << 37
"""Of one compressed file, with its weight blobs."""
