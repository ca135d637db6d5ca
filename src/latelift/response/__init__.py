"""The cure model on arrays: delay families, the likelihood, life tables and the verdict."""
