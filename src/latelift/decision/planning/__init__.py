"""How long a test must run for `decide` to find a lift."""
