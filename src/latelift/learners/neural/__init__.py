"""CFR-DF and T-DF: networks for the response rate and for the delay.

Only training needs JAX. This package imports, loads and predicts without it.
"""

from latelift.learners.neural.fit import NeuralFit
from latelift.learners.neural.learners import CFRDF, TDF

__all__ = ["CFRDF", "TDF", "NeuralFit"]
