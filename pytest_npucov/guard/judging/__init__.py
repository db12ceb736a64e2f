"""What the policy makes of each figure that differs."""
