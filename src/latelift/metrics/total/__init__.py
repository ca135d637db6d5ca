"""A total that grows with each of a person's events."""
