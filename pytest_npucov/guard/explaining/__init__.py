"""Why figures differ: their causes, as findings that a person can read."""
