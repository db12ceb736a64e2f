"""What differs between two sets of baselines, before the policy has a say."""
