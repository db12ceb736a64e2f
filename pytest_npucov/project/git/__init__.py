"""Baselines as git holds them: at one commit for a review, and at each one for a history."""
