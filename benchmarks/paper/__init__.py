"""The experiments of the CFR-DF paper, beside its published figures."""
