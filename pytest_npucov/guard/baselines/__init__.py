"""What is stored of a manifest, and its files."""
