"""Run every step for one analysis, and gather the tables that the reports format."""

from latelift.findings.about import About, describe, firm_horizon
from latelift.findings.gathering import gather
from latelift.findings.record import Findings

__all__ = ["About", "Findings", "describe", "firm_horizon", "gather"]
