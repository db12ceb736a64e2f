"""What ops mean, a module for each dialect. Each has a table `RULES`, by op name."""
