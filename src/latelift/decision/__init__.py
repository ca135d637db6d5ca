"""One decision: its evidence, its rule and its promise; and the plan and the looks before it."""
