"""The rules for StableHLO and CHLO."""
