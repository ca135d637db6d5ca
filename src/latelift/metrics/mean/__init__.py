"""A number that is known at once for each person."""
