"""What no rule reads: it is named as noise, or kept as it is written so that it can be compared."""
