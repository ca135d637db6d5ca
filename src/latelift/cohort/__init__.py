"""Files and frames in, one validated Cohort out."""

from latelift.cohort.cohort import Cohort

__all__ = ["Cohort"]
