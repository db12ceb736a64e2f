"""Results into versioned JSON, and two manifests into findings."""
