"""Ways to fit a likelihood: additive, boosted, neural, and their stack."""
