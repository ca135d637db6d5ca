"""Cross-fitting, the doubly robust scores, and what is read from them."""

from latelift.inference.analysis import Analysis, analyze
from latelift.inference.replays import replay

__all__ = ["Analysis", "analyze", "replay"]
