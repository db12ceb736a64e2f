"""The manifest, which holds all that is known of a model as versioned JSON."""
