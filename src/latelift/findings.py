"""Run every step for one analysis, and gather the tables that the reports format."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from latelift.errors import Doubt, LateliftWarning
from latelift.inference import Analysis
from latelift.inference.replays import replay as run_replay
from latelift.model.strata import shares
from latelift.version import __version__

MOST_REPLAYED = 300_000  # rows; replay analyses a cohort four more times


@dataclass(frozen=True, eq=False)
class Findings:
    """Summaries only: nothing here grows with the rows or describes one of them.

    `effects` has the horizons asked for, or else the supported one, and then the eventual effect.
    `groups` has the same by each grouping column.
    """

    about: dict[str, Any]
    counts: pd.DataFrame
    delay_blind: pd.DataFrame
    effects: pd.DataFrame
    rates: pd.DataFrame
    lift: pd.DataFrame
    time_gained: pd.DataFrame
    delay: pd.DataFrame
    follow_up: pd.DataFrame
    curve: pd.DataFrame
    response_curves: pd.DataFrame
    strata: pd.DataFrame
    forecast: pd.DataFrame
    sensitivity: pd.DataFrame
    delay_sensitivity: pd.DataFrame
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    fitted_curves: pd.DataFrame
    calibration: pd.DataFrame
    doubts: Sequence[Doubt]
    groups: dict[Hashable, pd.DataFrame] = field(default_factory=dict)
    replay: pd.DataFrame | None = None
    truth: pd.DataFrame | None = None


def gather(
    analysis: Analysis,
    *,
    horizons: Sequence[float] = (),
    by: Sequence[Hashable] = (),
    level: float = 0.95,
    replay: bool | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Findings:
    """`replay` runs by default on cohorts of up to 300,000 rows, with the additive learner."""
    cohort, model = analysis.cohort, analysis.model
    finite = sorted({h for h in horizons if np.isfinite(h)}) or [analysis.supported_horizon]
    asked, more = [*finite, None], dict[str, Any]()
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", LateliftWarning)
        progress("Estimating effects")
        effects = analysis.ate(asked, level=level)
        groups = {column: analysis.ate(asked, by=column, level=level) for column in by}
    messages = dict.fromkeys(str(w.message) for w in raised if w.category is LateliftWarning)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)
        if replay or (replay is None and len(cohort) <= MOST_REPLAYED):
            progress("Replaying earlier cut-offs")
            options = {"delay": model.delay, "random_state": model.random_state}
            more["replay"] = run_replay(
                analysis, learner="additive", n_jobs=model.n_jobs, **options
            )
        progress("Forecasting and checking")
        return Findings(
            about=_about(analysis, level),
            counts=cohort.summary,
            delay_blind=cohort.delay_blind(),
            effects=effects,
            rates=analysis.rates(asked, level=level),
            lift=analysis.lift(asked, level=level),
            time_gained=analysis.time_gained(finite, level=level),
            delay=analysis.delay_ate(level=level),
            follow_up=analysis.follow_up,
            curve=analysis.curve(level=level),
            response_curves=analysis.response_curves(level=level),
            strata=_strata(analysis),
            forecast=analysis.forecast(level=level),
            sensitivity=analysis.sensitivity(asked, level=level),
            delay_sensitivity=analysis.delay_sensitivity(level=level),
            diagnostics=analysis.diagnostics,
            balance=analysis.balance,
            fitted_curves=analysis.fitted_curves,
            calibration=analysis.calibration,
            doubts=[*analysis.doubts, *(Doubt("estimates", message, "") for message in messages)],
            groups=groups,
            **more,
        )


def _about(analysis: Analysis, level: float) -> dict[str, Any]:
    cohort, model = analysis.cohort, analysis.model
    libraries = ("numpy", "scipy", "pandas", "lightgbm")
    return {
        "rows": len(cohort),
        "dropped": int(cohort.dropped["count"].sum()),
        "arms": list(cohort.arms.labels),
        "control": cohort.arms.control,
        "features": cohort.features,
        "columns": cohort.roles.columns(),
        "cutoff": cohort.calendar and cohort.calendar[1],
        "unit": cohort.unit,
        "resolution": cohort.resolution,
        "desirable": cohort.desirable,
        "known_assignment": bool(cohort.roles.propensity),
        "supported_horizon": analysis.supported_horizon,
        "verdict": analysis.verdict(),
        "level": level,
        "delay_family": model.family_.name,
        "learner_weights": dict(model.weights_.groupby(level=0, sort=False).sum()),
        "random_state": model.random_state,
        "versions": {"latelift": __version__}
        | {name: metadata.version(name) for name in libraries},
    }


def _strata(analysis: Analysis) -> pd.DataFrame:
    """The average of the model's strata, per arm, with their bounds and the verdict."""
    model, rows, found = analysis.model.predictor_, analysis.cohort.sample, []
    control, *rates = (
        model.rate(model.parameters(rows.codes, a), np.inf) for a in model.arms.labels
    )
    for arm, rate in zip(model.arms.labels[1:], rates, strict=True):
        each = shares(control, rate, model.desirable)
        means = {name: np.average(share, weights=rows.weight) for name, share in each.items()}
        found.append({"arm": arm, **means, "verdict": analysis.verdict(arm)})
    return pd.DataFrame(found)
