"""A first response that may come late."""
