"""How long a test must run for `decide` to find a lift."""

from latelift.decision.planning.plan import plan

__all__ = ["plan"]
