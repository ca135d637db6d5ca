"""Questions about a cohort: averages, groups, delays, the forecast, checks and replay."""

from latelift.analysis.analysis import Analysis, require_analysis
from latelift.analysis.fitting import analyze
from latelift.analysis.replays import replay

__all__ = ["Analysis", "analyze", "replay", "require_analysis"]
