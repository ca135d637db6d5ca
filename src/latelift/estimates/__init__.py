"""The one estimator: from scores and row weights to estimates, intervals and verdicts."""
