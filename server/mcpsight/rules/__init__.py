"""When a person must be told."""
