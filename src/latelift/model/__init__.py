"""DelayedUplift and its saved form."""

from latelift.model.estimator import DelayedUplift

__all__ = ["DelayedUplift"]
