"""Propensity, censoring and AIPW; then the one estimator, and its intervals."""
