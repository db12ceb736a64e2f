"""What a failure gets besides its findings: their evidence, and the way to a reproducer."""
