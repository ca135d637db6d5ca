"""Treatment effects when responses come late.

Public names load on first use, so importing the package costs almost nothing.
"""

# ruff: noqa: F401 (the names below are for type checkers)
import importlib
from typing import TYPE_CHECKING, Any

from latelift.errors import InputError, LateliftWarning
from latelift.version import __version__

if TYPE_CHECKING:
    from latelift import charts, simulate
    from latelift.analysis import Analysis, analyze, replay
    from latelift.cohort import Cohort
    from latelift.cohort.from_log import with_past
    from latelift.decision.deciding import decide
    from latelift.decision.monitoring import monitor
    from latelift.decision.planning.plan import plan
    from latelift.decision.record import Decision
    from latelift.learners.additive import Additive
    from latelift.learners.boosted import Boosted
    from latelift.learners.neural import CFRDF, TDF
    from latelift.learners.stack import Stack
    from latelift.loading import load
    from latelift.metrics import (
        Competing,
        Count,
        Mean,
        MeanMetric,
        Metric,
        Ratio,
        Responded,
        Total,
        TotalMetric,
    )
    from latelift.model import DelayedUplift
    from latelift.modifiers import find_modifiers, modifier_profiles
    from latelift.policy import Evaluation, Policy, evaluate, learn_policy
    from latelift.report.html import write_report
    from latelift.response.families import Exponential, Family, LogLogistic, LogNormal, Weibull
    from latelift.response.kernel import Kernel
    from latelift.response.mixture import Mixture
    from latelift.response.transformation import Transformation

_HOMES = {
    "Analysis": "analysis",
    "Cohort": "cohort",
    "with_past": "cohort.from_log",
    "analyze": "analysis",
    "replay": "analysis",
    "decide": "decision.deciding",
    "Decision": "decision.record",
    "monitor": "decision.monitoring",
    "plan": "decision.planning.plan",
    "Competing": "metrics",
    "Count": "metrics",
    "Mean": "metrics",
    "MeanMetric": "metrics",
    "Metric": "metrics",
    "Ratio": "metrics",
    "Responded": "metrics",
    "Total": "metrics",
    "TotalMetric": "metrics",
    "load": "loading",
    "Additive": "learners.additive",
    "Boosted": "learners.boosted",
    "Stack": "learners.stack",
    "CFRDF": "learners.neural",
    "TDF": "learners.neural",
    "Family": "response.families",
    "Exponential": "response.families",
    "LogLogistic": "response.families",
    "LogNormal": "response.families",
    "Weibull": "response.families",
    "Transformation": "response.transformation",
    "Kernel": "response.kernel",
    "Mixture": "response.mixture",
    "DelayedUplift": "model",
    "find_modifiers": "modifiers",
    "modifier_profiles": "modifiers",
    "Evaluation": "policy",
    "Policy": "policy",
    "evaluate": "policy",
    "learn_policy": "policy",
    "write_report": "report.html",
}

__all__ = ["InputError", "LateliftWarning", "__version__", "charts", "simulate", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"latelift.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"latelift.{name}")
    raise AttributeError(f"module 'latelift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
