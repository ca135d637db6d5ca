"""Statements about a cohort, all from one cross-fit."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import (
    diagnostics,
    fit_checks,
    forecast,
    history_checks,
    payback,
    sensitivity,
)
from latelift.analysis.averages import Averages, beside, tidy
from latelift.analysis.delays import delay_means
from latelift.analysis.subgroups import stacked
from latelift.errors import Doubt, InputError, LateliftWarning, by_measure, checked_level, listing
from latelift.inference.combined import WithReceipt
from latelift.inference.fieller import among_compliers
from latelift.inference.followed import FollowedSource
from latelift.inference.intervals import Means, Row
from latelift.inference.sequential import information, planned_rows
from latelift.inference.source import Payoff, Scores, ScoreSource
from latelift.metrics.response.scores import ResponseSource
from latelift.model import DelayedUplift
from latelift.model.lenders import Lenders
from latelift.parallel.parts import threads
from latelift.response import follow_up
from latelift.response.horizons import Horizons, as_numbers
from latelift.types import Array

CURVE_POINTS = 24
POPULATIONS = ("all", "overlap", "treated", "compliers")


def require_analysis(analysis: object, purpose: str) -> None:
    if not isinstance(analysis, Analysis):
        raise InputError(
            f"{purpose} takes the result of analyze(cohort), not a {type(analysis).__name__}."
        )


class Analysis:
    """The result of `analyze`. Estimates are tables with a row per arm, horizon and group.

    Each has `estimate`, `std_error`, `lower`, `upper` and `p_value`; a `verdict` where the answer
    is an eventual one; and a `note` if some number is missing, to say why. Methods share options:

    - `horizon`: a time, a list of times, or None for eventually. An outcome known at once has none.
    - `by`: a feature or a kept column, whose groups each get their rows. A list is crossed.
    - `reference`: the arm to compare with, by default the control.
    - `measure`: for a log of events, "count" or "amount" in place of the first "response". Their
      horizon is by default the supported one. With competing events, "competing" is their
      incidence; with `received`, "received" is the share that takes the treatment.
    - `level`: the intervals' confidence.
    - `sequential`: for intervals that hold however often one looks, the rows planned in all, or
      True for 20,000. Fix it before the first look.

    With history, an answer that is `borrowed` has the one without it as `own_estimate`, `own_lower`
    and `own_upper`. With competing events, the same answer for them stands beside it as
    `competing_estimate`, `competing_lower` and `competing_upper`.

    Attributes:
        model: The `DelayedUplift` fitted to every row.
        diagnostics: A row per check, with its finding and, if it failed, the remedy.
        doubts: Every warning about the cohort and the analysis.
    """

    def __init__(
        self,
        model: DelayedUplift,
        sources: Mapping[str, ScoreSource],
        lenders: Lenders | None = None,
    ) -> None:
        self.lenders = lenders
        self.sources, self.source = sources, by_measure(sources, None)
        self.cohort, self.model = self.source.cohort, model
        self._averages = {measure: Averages(source) for measure, source in sources.items()}
        self._delay_means: dict[Hashable, Any] = {}
        checks = diagnostics.run(sources, model.doubts_)
        self.diagnostics = pd.DataFrame(checks)
        self.doubts = [Doubt(c.check, c.message, c.remedy) for c in checks if c.status == "warning"]

    def responses(self, purpose: str) -> ResponseSource:
        """The source of scores, for questions that only a late response can answer."""
        self.cohort.require_times(purpose)
        assert isinstance(self.source, ResponseSource)
        return self.source

    @property
    def supported_horizon(self) -> float:
        """The last time through which every arm is followed well."""
        return self.responses("A horizon").reach.supported

    def verdict(self, arm: Any = None, *, reference: Any = None) -> str:
        """The worse verdict of an arm and the reference; with no `arm`, of all arms."""
        tails = self.responses("A verdict").tails
        pair = tails if arm is None else [tails[self._number(a)] for a in (arm, reference)]
        return follow_up.worst(pair)

    @cached_property
    def borrowed(self) -> pd.DataFrame:
        """With history, a row per arm: the `share` of its eventual responses that it borrows, all
        `after` its supported horizon; from which `past_arm` of how many `studies`; the `drift`
        allowed and the `stretch` of the delays found; and the `conflict`, from 0 to 1."""
        return history_checks.loans(self.responses("borrowed"))

    @cached_property
    def without_history(self) -> "Analysis":
        """The same analysis, had nothing been borrowed."""
        if self.source.own is None:
            return self
        sources, model = {name: x.own or x for name, x in self.sources.items()}, copy(self.model)
        with threads(model.n_jobs):
            model.adopt({name: x.training for name, x in sources.items()}, sources)
            return Analysis(model, sources)

    @cached_property
    def follow_up(self) -> pd.DataFrame:
        """A row per arm: its verdict, the share `seen` by its supported horizon, and its eventual
        rate. The rate's interval reaches down to what has been seen."""
        source = self.responses("follow_up")
        table = self.model.follow_up_.join(self.rates()[["estimate", "lower", "upper"]])
        own = self.rates().get("own_estimate", table["estimate"])
        table.insert(3, "seen", (own - source.extrapolation.remainder).clip(0, 1))
        return table.assign(wait=forecast.waits(source))

    def ate(
        self,
        horizon: Horizons = None,
        *,
        by: Any = None,
        reference: Any = None,
        level: float = 0.95,
        population: str = "all",
        measure: str | None = None,
        sequential: float | bool | None = None,
    ) -> pd.DataFrame:
        """The average treatment effect: how many more respond by `horizon`, as a difference in
        rates; or the difference in means of an outcome known at once.

        `population` is "all", which compares people as they were assigned; "overlap", which weights
        them by how freely they could have had any arm; "treated", those assigned to the row's arm;
        or "compliers", who take the treatment only if assigned to it. That needs `received`, and
        adds their share as `compliers`.
        """
        if not (isinstance(population, str) and population in POPULATIONS):
            raise InputError(
                f"population must be one of {listing(POPULATIONS)}, not {population!r}."
            )
        base, rule = self._number(reference), {"compliers": among_compliers}.get(population)
        contrast = partial(rule or Means.difference, reference=base, level=checked_level(level))
        return self._table(measure, horizon, by, base, contrast, sequential, population)

    def subgroups(self, variables: Any, horizon: Horizons = None, **options: Any) -> pd.DataFrame:
        """`ate` within the groups of each of the `variables`, one variable at a time.

        A row per arm, `variable`, `group` and horizon has the group's `rows`, and `p_interaction`:
        the p-value of "the effect is the same in all of this variable's groups". `options` are
        those of `ate`. `charts.forest` draws the table.
        """
        names = list(variables) if isinstance(variables, list | tuple) else [variables]
        if not names or any(name is None or isinstance(name, list) for name in names):
            raise InputError(f"variables must be features or kept columns, not {variables!r}.")
        return stacked({name: self.ate(horizon, by=name, **options) for name in names})

    def rates(
        self,
        horizon: Horizons = None,
        *,
        by: Any = None,
        level: float = 0.95,
        measure: str | None = None,
        sequential: float | bool | None = None,
    ) -> pd.DataFrame:
        """The response rate by `horizon`, or the mean outcome, if everyone had each arm."""
        contrast = partial(Means.level, level=checked_level(level))
        return self._table(measure, horizon, by, None, contrast, sequential).drop(columns="p_value")

    def lift(
        self,
        horizon: Horizons = None,
        *,
        by: Any = None,
        reference: Any = None,
        level: float = 0.95,
        measure: str | None = None,
        sequential: float | bool | None = None,
    ) -> pd.DataFrame:
        """The relative change in the response rate or the mean: 0.2 is a fifth more."""
        base = self._number(reference)
        contrast = partial(Means.lift, reference=base, level=checked_level(level))
        return self._table(measure, horizon, by, base, contrast, sequential)

    def time_gained(
        self,
        horizon: Horizons = None,
        *,
        by: Any = None,
        reference: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """How much less time a person spends without a response, up to `horizon`.

        This is the fall in the restricted mean time, and counts more and sooner together. The
        horizon is the supported one by default.
        """
        self.cohort.require_times("Time gained")
        base = self._number(reference)
        contrast = partial(Means.difference, reference=base, level=checked_level(level))
        tables = []
        for estimand in self.source.estimands(
            self.supported_horizon if horizon is None else horizon
        ):
            if np.isinf(end := float(self.cohort.clock.end(estimand.horizon))):
                raise InputError("Time gained needs a finite horizon.")
            since = replace(
                estimand, bounds=(0, end), step=end / 2, payoff=partial(np.subtract, end)
            )
            with threads(self.model.n_jobs):
                tables.append(by_measure(self._averages, None).table([since], by, base, contrast))
        order = np.argsort(
            np.concatenate([pd.factorize(t["arm"])[0] for t in tables]), kind="stable"
        )
        return pd.concat(tables).iloc[order].reset_index(drop=True)

    def delay_ate(
        self,
        *,
        by: Any = None,
        reference: Any = None,
        level: float = 0.95,
        horizon: float | None = None,
    ) -> pd.DataFrame:
        """The change in mean delay among those who respond either way. Negative is sooner.

        Longer delays count as `horizon`. Where follow-up cannot show the whole mean, that is the
        supported horizon, and the table's `horizon` says so.
        """
        base, level = self._number(reference), checked_level(level)
        limit, found = self._delays(base, horizon, by)
        rows = (
            {"arm": self.cohort.arms.labels[arm], "horizon": limit}
            | m.difference(1, 0, level)
            | group
            for arm, group, m in found
        )
        return tidy(rows, by)

    def curve(
        self,
        horizons: Horizons = None,
        *,
        reference: Any = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The effect at each of `horizons`, by default a grid up to the supported one.

        `band_lower` and `band_upper` hold for all of an arm's horizons at once.
        """
        averages = by_measure(self._averages, measure)
        times = self.grid(measure=measure) if horizons is None else horizons
        estimands = averages.source.estimands(times)
        if any(np.isinf(estimand.horizon) for estimand in estimands):
            raise InputError("A curve needs finite horizons.")
        with threads(self.model.n_jobs):
            return averages.curve(estimands, self._number(reference), checked_level(level))

    def grid(self, n_points: int = CURVE_POINTS, *, measure: str | None = None) -> Array:
        """Evenly spaced horizons, on the recorded steps, up to the supported one."""
        return self._followed("A curve", measure).reach.at(np.arange(1, n_points + 1) / n_points)

    def payback(self, *, measure: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """A row for each arm whose early gain, the `peak`, has clearly shrunk to `effect` by a
        later `horizon`. The estimate is the part paid back."""
        with threads(self.model.n_jobs):
            return payback.paybacks(self._followed("payback", measure), checked_level(level))

    def response_curves(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each arm's rate over time: estimated to the supported horizon, then `extrapolated`."""
        seen = self.rates(self.grid(), level=level).drop(columns="std_error")
        last = seen[seen["horizon"] == seen["horizon"].max()]
        ahead = forecast.extrapolated(self.responses("A curve"), last, self.rates(level=level))
        both = [seen.assign(extrapolated=False), ahead.assign(extrapolated=True)]
        return pd.concat(both, ignore_index=True)

    def forecast(self, after: Horizons = None, *, level: float = 0.95) -> pd.DataFrame:
        """How many of each arm's silent rows will respond within each wait `after` the cut-off.

        By default the waits double up to the supported horizon, and end with "ever". Where the
        cohort has timestamps, each has its `date`.
        """
        source = self.responses("forecast")
        given = [*source.reach.at(1 / np.array([8, 4, 2, 1])), None]
        waits = as_numbers(given if after is None else after)
        with threads(self.model.n_jobs):
            model = self.model.timed("forecast")
            table = forecast.to_come(source, model, waits, checked_level(level))
        if "borrowed" in table:
            return beside(table, self.without_history.forecast(waits, level=level))
        return table

    def sensitivity(
        self, horizon: Horizons = None, *, level: float = 0.95, measure: str | None = None
    ) -> pd.DataFrame:
        """How strong a hidden confounder would have to be to erase each effect, as E-values."""
        return sensitivity.confounding(self.lift(horizon, level=level, measure=measure))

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
        level, rates, rows = checked_level(level), self.follow_up["estimate"].to_numpy(), []
        for arm, _, means in self._delays(0, None, None)[1]:
            always = means.base / np.maximum(rates[[0, arm]], 1e-12)
            found = sensitivity.principal_strata(means, always, ratios, defiers, level)
            rows += [{"arm": self.cohort.arms.labels[arm], **row} for row in found]
        return tidy(rows)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """Each feature's standardised difference from the control, before and after weighting."""
        return diagnostics.balance(self.source)

    @cached_property
    def fitted_curves(self) -> pd.DataFrame:
        """Each arm's held-out fitted response curve beside Kaplan-Meier's."""
        return fit_checks.curves(self.responses("fitted_curves"))

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Held-out predictions beside what was seen, by fifths; for responses, by the supported
        horizon."""
        return fit_checks.calibration(self.source)

    def scores(
        self,
        horizon: float | None = None,
        *,
        payoff: Payoff | None = None,
        measure: str | None = None,
    ) -> Any:
        """Each person's doubly robust score: a table on the cohort's index, with a column per arm.

        A column's mean, under the cohort's weights, is that arm's `rates(horizon)`. With `payoff`,
        a response after the delay t counts as `payoff(t)`. On Dask the table is a Dask frame.
        """
        labels = pd.Index(self.cohort.arms.labels)

        def labelled(piece: tuple[Scores, pd.DataFrame]) -> pd.DataFrame:
            return pd.DataFrame(piece[0].value, piece[1].index, labels)

        with threads(self.model.n_jobs):
            table = by_measure(self.sources, measure).at(horizon, payoff)
            return table.pieces.map(table.compute).zip(self.cohort.tables).frame(labelled)

    def __repr__(self) -> str:
        return f"Analysis of {self.cohort!r}\n{self.ate().to_string(index=False)}"

    def _repr_html_(self) -> str:
        tables = (
            {"Effect": self.ate()}
            if self.cohort.plain
            else {
                "Eventual effect": self.ate(),
                "Effect by the supported horizon": self.ate(self.supported_horizon),
                "Follow-up": self.follow_up,
            }
        )
        tables["Warnings"] = pd.DataFrame(self.doubts)
        shown = {title: table for title, table in tables.items() if len(table)}
        return "".join(f"<h4>{title}</h4>{t.to_html(index=False)}" for title, t in shown.items())

    def _table(
        self,
        measure: str | None,
        horizon: Horizons,
        by: Any,
        reference: int | None,
        contrast: Callable[..., Row],
        sequential: object,
        population: str = "all",
    ) -> pd.DataFrame:
        averages = by_measure(self._averages, measure)
        with threads(self.model.n_jobs):
            estimands = averages.source.estimands(horizon)
            looked = information(len(self.cohort), planned_rows(sequential))
            by = list(by) if isinstance(by, tuple) and by not in self.cohort.features else by
            asked = (estimands, by, reference, contrast, population, looked)
            table = self._among(averages, population).table(*asked)
            if averages.source.measure != "response" or "competing" not in self.sources:
                return table
            with warnings.catch_warnings(action="ignore", category=LateliftWarning):
                rival = self._among(self._averages["competing"], population).table(*asked)
            return beside(table, rival, "competing")

    def _among(self, averages: Averages, population: str) -> Averages:
        if population != "compliers":
            return averages
        if "received" not in self.sources:
            raise InputError(
                "The effect on compliers needs to know who took the treatment. Give the cohort "
                "that column as received (--received)."
            )
        return Averages(WithReceipt(averages.source, self.sources["received"]))

    def _followed(self, purpose: str, measure: str | None) -> FollowedSource:
        source = by_measure(self.sources, measure)
        return source if isinstance(source, FollowedSource) else self.responses(purpose)

    def _delays(
        self, reference: int, horizon: float | None, by: Hashable
    ) -> tuple[float, list[tuple[int, Row, Means]]]:
        source = self.responses("A delay effect")
        (limit,) = source.reach.checked(horizon)
        with np.errstate(over="ignore"):
            means = [self.model.family_.mean(p[1:]) for p in source.sample.parameters.astype(float)]
        if np.isinf(limit) and (
            self.model.timed("A delay effect").restricted or not np.isfinite(means).all()
        ):
            limit = self.supported_horizon
        if (key := (reference, limit, repr(by))) not in self._delay_means:
            with threads(self.model.n_jobs):
                self._delay_means[key] = delay_means(source, reference, float(limit), by)
        return self._delay_means[key]

    def _number(self, arm: Any) -> int:
        return 0 if arm is None else self.cohort.arms.number(arm)
