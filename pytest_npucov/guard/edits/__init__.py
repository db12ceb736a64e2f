"""What happened to each kernel between two builds of one level."""
