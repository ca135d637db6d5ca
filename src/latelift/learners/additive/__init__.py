"""Penalised additive models: the default learner, and the engine of the nuisance models."""

from latelift.learners.additive.learner import Additive, AdditiveFit

__all__ = ["Additive", "AdditiveFit"]
