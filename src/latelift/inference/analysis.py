"""Statements about a cohort, all from one cross-fit."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.parts import Parts, threads
from latelift.errors import Doubt, InputError, checked_level
from latelift.inference import diagnostics, estimates, fit_checks, forecast, sensitivity
from latelift.inference.crossfit import Crossfit, crossfit
from latelift.inference.delay import DelayContrasts
from latelift.inference.estimates import Levels
from latelift.inference.eventual import Ending
from latelift.inference.horizons import Horizons, Reach, as_numbers
from latelift.inference.scores import Payoff, Scores
from latelift.inference.summaries import Summaries
from latelift.inference.tables import Tables
from latelift.learners.training import require_cohort, train
from latelift.model import DelayedUplift
from latelift.response import follow_up

CURVE_POINTS = 24


def analyze(
    cohort: Cohort,
    *,
    learner: Any = "auto",
    delay: Any = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> "Analysis":
    """Cross-fit the response, propensity and censoring models. Options are `DelayedUplift`'s."""
    require_cohort(cohort)
    cohort.arms.require_discrete("analyze")
    model = DelayedUplift(learner, delay=delay, random_state=random_state, n_jobs=n_jobs)
    with threads(n_jobs):
        training = train(cohort, learner, delay, random_state)
        fitted = crossfit(cohort, training)
        model.adopt(cohort, training, follow_up.assess(fitted.tables, fitted.supported))
        analysis = Analysis(cohort, model, fitted)
    for doubt in analysis.doubts[len(cohort.doubts) :]:
        doubt.warn()
    return analysis


class Analysis:
    """The result of `analyze`. Estimates are tables with a row per arm, horizon and group.

    `horizon` is a time, a list of times, or None for eventually. `by` names a feature or a kept
    column. `reference` is the arm to compare with, by default the control.

    Attributes:
        model: The `DelayedUplift` fitted to every row.
        diagnostics: A row per check, with its finding and, if it failed, the remedy.
        doubts: Every warning about the cohort and the analysis.
    """

    def __init__(self, cohort: Cohort, model: DelayedUplift, fitted: Crossfit) -> None:
        self.cohort, self.model, self.crossfit = cohort, model, fitted
        self.tails = model.predictor_.tails
        self._reach, self._tables = (
            Reach(cohort.clock, self.tails),
            Tables(cohort.arms.labels, self.tails),
        )
        self.ending = Ending.of(fitted.parts, fitted.scorer, self.tails)
        self._summaries = Summaries(cohort, fitted.parts, self.ending, model.n_jobs)
        checks = diagnostics.run(cohort, fitted, self.supported_horizon, model.doubts_)
        self.diagnostics = pd.DataFrame(checks)
        self.doubts = [Doubt(c.check, c.message, c.remedy) for c in checks if c.status == "warning"]

    @property
    def supported_horizon(self) -> float:
        """The last time through which every arm is followed well."""
        return self._reach.supported

    def verdict(self, arm: Any = None, *, reference: Any = None) -> str:
        """The worse verdict of an arm and the reference; with no `arm`, of all arms."""
        if arm is None:
            return follow_up.worst(self.tails)
        return follow_up.worst(self.tails[self._number(a)] for a in (arm, reference))

    @cached_property
    def follow_up(self) -> pd.DataFrame:
        """A row per arm: its verdict, the share `seen` by its supported horizon, and its eventual
        rate. The rate's interval reaches down to what has been seen."""
        table = self.model.follow_up_.join(self.rates()[["estimate", "lower", "upper"]])
        table.insert(3, "seen", (table["estimate"] - self.ending.remainder).clip(0, 1))
        return table.assign(wait=forecast.waits(self.crossfit, self.ending))

    def ate(
        self,
        horizon: Horizons = None,
        *,
        by: Hashable = None,
        reference: Any = None,
        level: float = 0.95,
        population: str = "all",
    ) -> pd.DataFrame:
        """How many more respond by `horizon`, as a difference in rates.

        `population="overlap"` weights people by how freely they could have had any arm, which
        gives an answer where overlap is poor.
        """
        if population not in ("all", "overlap"):
            raise InputError(f"population must be 'all' or 'overlap', not {population!r}.")
        base, level = self._number(reference), checked_level(level)

        def contrast(levels: Levels, arm: int) -> dict[str, Any]:
            return estimates.bounded(levels.difference(arm, base, level), -1.0, 1.0)

        found = self._summaries.rates(
            self._reach.checked(horizon), by, overlap=population == "overlap"
        )
        return self._tables.estimates(found, by, base, contrast)

    def rates(
        self, horizon: Horizons = None, *, by: Hashable = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The response rate by `horizon` if everyone had each arm."""
        found = self._summaries.rates(self._reach.checked(horizon), by)
        table = self._tables.estimates(
            found, by, None, partial(Levels.rate, level=checked_level(level))
        )
        return table.drop(columns="p_value")

    def lift(
        self,
        horizon: Horizons = None,
        *,
        by: Hashable = None,
        reference: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The relative change in the response rate: 0.2 is a fifth more."""
        base = self._number(reference)
        contrast = partial(Levels.lift, reference=base, level=checked_level(level))
        return self._tables.estimates(
            self._summaries.rates(self._reach.checked(horizon), by), by, base, contrast
        )

    def time_gained(
        self,
        horizon: Horizons = None,
        *,
        by: Hashable = None,
        reference: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """How much less time a person spends without a response, up to `horizon`.

        This is the fall in the restricted mean time, and counts more and sooner together. The
        horizon is the supported one by default.
        """
        base = self._number(reference)
        horizons = self._reach.checked(self.supported_horizon if horizon is None else horizon)
        if np.isinf(horizons).any():
            raise InputError("Time gained needs a finite horizon.")
        contrast = partial(Levels.difference, reference=base, level=checked_level(level))
        return self._tables.estimates(
            self._summaries.time_responded(horizons, by), by, base, contrast
        )

    def delay_ate(
        self,
        *,
        by: Hashable = None,
        reference: Any = None,
        level: float = 0.95,
        horizon: float | None = None,
    ) -> pd.DataFrame:
        """The change in mean delay among those who respond either way. Negative is sooner.

        Longer delays count as `horizon`. Where the mean is infinite, that is the supported horizon,
        and the table's `horizon` says so.
        """
        base, level = self._number(reference), checked_level(level)
        contrasts = self._delay_contrasts(base, horizon)
        found = self._summaries.delays(contrasts, by)

        def contrast(mean: Any, arm: int) -> dict[str, Any]:
            return self._summaries.delay_levels(contrasts, mean, arm).difference(1, 0, level)

        return self._tables.estimates(
            ((contrasts.limit, *f) for f in found), by, base, contrast, always_judged=True
        )

    def curve(
        self, horizons: Horizons = None, *, reference: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The effect at each of `horizons`, by default a grid up to the supported one.

        `band_lower` and `band_upper` hold for all of an arm's horizons at once.
        """
        times = self.grid() if horizons is None else self._reach.checked(horizons)
        if np.isinf(times).any():
            raise InputError("A curve needs finite horizons.")
        base, level = self._number(reference), checked_level(level)
        return self._tables.curve(times, *self._summaries.curve(times), base, level)

    def grid(self, n_points: int = CURVE_POINTS) -> Array:
        """Evenly spaced horizons, on the recorded steps, up to the supported one."""
        return self._reach.at(np.arange(1, n_points + 1) / n_points)

    def response_curves(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each arm's rate over time: estimated to the supported horizon, then `extrapolated`."""
        seen = self.rates(self.grid(), level=level).drop(columns="std_error")
        last = seen[seen["horizon"] == seen["horizon"].max()]
        ahead = forecast.extrapolated(self.crossfit, self.ending, last, self.rates(level=level))
        both = [seen.assign(extrapolated=False), ahead.assign(extrapolated=True)]
        return pd.concat(both, ignore_index=True)

    def forecast(self, after: Horizons = None, *, level: float = 0.95) -> pd.DataFrame:
        """How many of each arm's silent rows will respond within each wait `after` the cut-off.

        By default the waits double up to the supported horizon, and end with "ever". Where the
        cohort has timestamps, each has its `date`.
        """
        given = [*self._reach.at(1 / np.array([8, 4, 2, 1])), None]
        waits = as_numbers(given if after is None else after)
        anchor, level = self.model.predictor_.anchor, checked_level(level)
        with threads(self.model.n_jobs):
            return forecast.to_come(self.cohort, self.crossfit, self.ending, anchor, waits, level)

    def sensitivity(self, horizon: Horizons = None, *, level: float = 0.95) -> pd.DataFrame:
        """How strong a hidden confounder would have to be to erase each effect, as E-values."""
        return sensitivity.confounding(self.lift(horizon, level=level))

    def delay_sensitivity(
        self,
        *,
        ratios: Sequence[float] = (0.5, 1.0, 2.0),
        defiers: Sequence[float] = (0.0, 0.1),
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The delay effect if principal ignorability or monotonicity fails.

        People who respond under one arm only take `ratio` times as long as the others. A share
        `defiers` of those counted as responding either way are in truth moved one way or the other.
        """
        contrasts, level = self._delay_contrasts(0, None), checked_level(level)
        ((_, mean),) = self._summaries.delays(contrasts, None)
        rates, rows = self.follow_up["estimate"].to_numpy(), []
        for arm, label in enumerate(self.cohort.arms.labels[1:], 1):
            always = contrasts.either(mean, arm) / np.maximum(rates[[0, arm]], 1e-12)
            found = sensitivity.principal_strata(
                self._summaries.delay_levels(contrasts, mean, arm), always, ratios, defiers, level
            )
            rows += [{"arm": label, **row, "verdict": self.verdict(label)} for row in found]
        return pd.DataFrame(rows)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """Each feature's standardised difference from the control, before and after weighting."""
        return diagnostics.balance(self.cohort, self.crossfit)

    @cached_property
    def fitted_curves(self) -> pd.DataFrame:
        """Each arm's held-out fitted response curve beside Kaplan-Meier's."""
        return fit_checks.curves(self.cohort, self.crossfit, self.supported_horizon)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Held-out predicted response rates beside those seen, by the supported horizon."""
        return fit_checks.calibration(self.crossfit, self.supported_horizon)

    def scores(
        self, horizon: float | None = None, *, payoff: Payoff | None = None
    ) -> Parts[Scores]:
        """Each chunk's doubly robust scores of E[payoff(D) 1(D <= horizon)], for every arm."""
        (time,) = self._reach.checked(horizon)
        with threads(self.model.n_jobs):
            return self.crossfit.parts.map(partial(self.ending.scores, time, payoff))

    def __repr__(self) -> str:
        return f"Analysis of {self.cohort!r}\n{self.ate().to_string(index=False)}"

    def _repr_html_(self) -> str:
        tables = {
            "Eventual effect": self.ate(),
            "Effect by the supported horizon": self.ate(self.supported_horizon),
            "Follow-up": self.follow_up,
            "Warnings": pd.DataFrame(self.doubts),
        }
        shown = {title: table for title, table in tables.items() if len(table)}
        return "".join(f"<h4>{title}</h4>{t.to_html(index=False)}" for title, t in shown.items())

    def _delay_contrasts(self, base: int, horizon: float | None) -> DelayContrasts:
        (limit,) = self._reach.checked(horizon)
        if np.isinf(limit) and self._mean_is_infinite:
            limit = self.supported_horizon
        return DelayContrasts(self.ending, base, limit)

    @cached_property
    def _mean_is_infinite(self) -> bool:
        parameters = self.crossfit.sample.parameters.astype(float)
        with np.errstate(over="ignore"):
            finite = all(np.isfinite(self.model.family_.mean(p[1:])).all() for p in parameters)
        return self.model.predictor_.restricted or not finite

    def _number(self, arm: Any) -> int:
        return 0 if arm is None else self.cohort.arms.number(arm)
