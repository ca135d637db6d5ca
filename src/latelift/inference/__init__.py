"""Cross-fitting, the doubly robust scores, and what is read from them."""

from latelift.inference.analysis import Analysis, analyze

__all__ = ["Analysis", "analyze"]
