"""What the policy makes of a comparison: a status for each figure, edit and op count."""
