"""Statements about a cohort, all from one cross-fit."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from latelift.analysis import diagnostics, forecast, medians, sensitivity
from latelift.analysis.averages import Averages, By, beside, tidy
from latelift.analysis.delays import delay_means
from latelift.analysis.hazards import Hazards, weights_serve
from latelift.analysis.scorecard import scorecard
from latelift.analysis.subgroups import stacked
from latelift.analysis.visit_hazards import hazards_of
from latelift.errors import (
    Doubt,
    InputError,
    LateliftWarning,
    checked_level,
    listing,
)
from latelift.inference import checks, payback
from latelift.inference.checks import Check
from latelift.inference.combined import WithReceipt
from latelift.inference.fieller import among_compliers
from latelift.inference.intervals import Means, Row
from latelift.inference.scores import Payoff, Scores
from latelift.inference.sequential import information, planned_rows
from latelift.metrics.catalogue import judged_by
from latelift.metrics.response import checks as response_checks
from latelift.metrics.response.scores import ResponseSource, responses
from latelift.metrics.study import Study, once
from latelift.model import DelayedUplift
from latelift.model.lenders import Lenders
from latelift.model.predictors import FromStudy
from latelift.parallel.parts import threads
from latelift.response import follow_up
from latelift.response.horizons import Horizons, as_numbers, checked_horizon
from latelift.types import Array, Label, Table

CURVE_POINTS = 24
PROJECTED_POINTS = 8
POPULATIONS = ("all", "overlap", "treated", "compliers")

Sequential = float | bool | None
Delays = tuple[float, list[tuple[int, Row, Means]]]


class AteOptions(TypedDict, total=False):
    """Those that `subgroups` passes on to `ate`."""

    reference: Label
    level: float
    population: str
    measure: str | None
    sequential: Sequential


def require_analysis(analysis: object, purpose: str) -> None:
    if not isinstance(analysis, Analysis):
        raise InputError(
            f"{purpose} takes the result of analyze(cohort), not a {type(analysis).__name__}."
        )
    analysis.cohort.arms.require_discrete(purpose)


@dataclass(frozen=True, eq=False)
class Workings:
    """What the analyses of one cohort's metrics share. `options` is a model yet to be fitted."""

    study: Study
    options: DelayedUplift
    lenders: Lenders | None = None
    analyses: dict[str, "Analysis"] = field(default_factory=dict)
    announced: set[str] = field(default_factory=set)

    def analysis(self, measure: str) -> "Analysis":
        return once(self.analyses, measure, lambda: Analysis(self, measure))

    @cached_property
    def predictors(self) -> FromStudy:
        return FromStudy(self.study, self.options.n_jobs)

    @cached_property
    def cohort_checks(self) -> list[Check]:
        assumed = diagnostics.assumption(self.study, self.study.default, self.unexplained)
        return [*diagnostics.run(self.study), *assumed]

    @cached_property
    def unexplained(self) -> list[Hashable]:
        return diagnostics.unexplained(self.study)

    @cached_property
    def without_history(self) -> "Workings":
        if self.lenders is None:
            return self
        return Workings(self.study.without_history(), self.options, announced=self.announced)


class Analysis:
    """The result of `analyze`. Estimates are tables with a row per arm, horizon and group.

    Each has `estimate`, `std_error`, `lower`, `upper` and `p_value`; a `verdict` where the answer
    is an eventual one, or is "projected" past follow-up; and a `note` to say what a projection
    assumes, or why a number is missing. Methods share options:

    - `horizon`: a time, a list of times, or None for eventually. A metric that has no end takes
      None as its supported horizon, and a number known at once has no horizon.
    - `by`: a feature or a kept column, whose groups each get their rows. A list is crossed.
    - `reference`: the arm to compare with, by default the control.
    - `measure`: the name of one of the cohort's metrics. Each is fitted when first asked for.
    - `level`: the intervals' confidence.
    - `sequential`: for intervals that hold however often one looks, the rows planned in all, or
      True for 20,000. Fix it before the first look.

    With history, an answer that is `borrowed` has the one without it as `own_estimate`, `own_lower`
    and `own_upper`. With competing events, the same answer for them stands beside it as
    `competing_estimate`, `competing_lower` and `competing_upper`.

    Attributes:
        measure: The metric that properties, and questions without a `measure`, are about. `about`
            gives the analysis of another.
    """

    def __init__(self, workings: Workings, measure: str) -> None:
        self.workings = workings
        self.study = workings.study
        self.cohort = workings.study.cohort
        self.lenders = workings.lenders
        self.n_jobs = workings.options.n_jobs
        self.measure = measure
        self.metric = self.study.metrics[measure]
        with threads(self.n_jobs):
            self.source = self.study.source(measure)
        self._averages = Averages(self.source)
        self._known_hazards: dict[str, Hazards] = {}
        self._delay_means: dict[Hashable, Delays] = {}

    def about(self, measure: str | None) -> "Analysis":
        """The same analysis, with another metric as its default. The first time, that is fitted,
        and anything doubtful about it raises a warning."""
        if measure is None:
            return self
        other = self.workings.analysis(self.study.name(measure))
        other.announce()
        return other

    def announce(self) -> None:
        """Raise the warnings about this metric, once."""
        if self.measure not in self.workings.announced:
            self.workings.announced.add(self.measure)
            for doubt in _doubts(self._metric_checks):
                doubt.warn()

    @cached_property
    def model(self) -> DelayedUplift:
        """The `DelayedUplift` of every row. It fits other metrics when they are asked for."""
        return copy(self.workings.options).adopt(self.workings.predictors, self.measure)

    @cached_property
    def without_history(self) -> "Analysis":
        """The same analysis, had nothing been borrowed."""
        return self.workings.without_history.analysis(self.measure)

    def responses(self, purpose: str) -> ResponseSource:
        """The source of scores, for questions that only a late response can answer."""
        return responses(self.source, purpose)

    # Averages

    def scorecard(
        self,
        horizon: float | None = None,
        *,
        measures: Sequence[str] | None = None,
        level: float = 0.95,
        sequential: Sequential = None,
    ) -> pd.DataFrame:
        """Every metric and arm at a glance.

        A row has the `measure`, the `arm`, the `control`'s level, the effect as in `ate`, and the
        `lift` with its limits. `finding` is "better" or "worse" where the interval leaves out zero,
        by which way is `desirable`, and otherwise "unclear". Each interval stands by itself: of
        twenty rows with no true effect, one is called. A metric that cannot be told yet has a
        `note` in place of numbers. Past follow-up, the `verdict` is "projected".

        `measures` are by default the cohort's named metrics, or without any, all that it has.
        """
        names = judged_by(self.cohort) if measures is None else measures
        return scorecard(self, names, horizon, checked_level(level), sequential)

    def ate(
        self,
        horizon: Horizons = None,
        *,
        by: By = None,
        reference: Label = None,
        level: float = 0.95,
        population: str = "all",
        measure: str | None = None,
        sequential: Sequential = None,
    ) -> pd.DataFrame:
        """The average treatment effect: how many more respond by `horizon`, as a difference in
        rates; or the difference in any other metric.

        `population` is "all", which compares people as they were assigned; "overlap", which weights
        them by how freely they could have had any arm; "treated", those assigned to the row's arm;
        or "compliers", who take the treatment only if assigned to it. That needs `received`, and
        adds their share as `compliers`.
        """
        if not (isinstance(population, str) and population in POPULATIONS):
            raise InputError(
                f"population must be one of {listing(POPULATIONS)}, not {population!r}."
            )
        base = self._number(reference)
        rule = among_compliers if population == "compliers" else Means.difference
        contrast = partial(rule, reference=base, level=checked_level(level))
        return self.about(measure)._table(horizon, by, base, contrast, sequential, population)

    def subgroups(
        self, variables: By, horizon: Horizons = None, **options: Unpack[AteOptions]
    ) -> pd.DataFrame:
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
        by: By = None,
        level: float = 0.95,
        measure: str | None = None,
        sequential: Sequential = None,
    ) -> pd.DataFrame:
        """The response rate by `horizon`, or the level of any metric, if everyone had each arm."""
        contrast = partial(Means.level, level=checked_level(level))
        table = self.about(measure)._table(horizon, by, None, contrast, sequential)
        return table.drop(columns="p_value")

    def lift(
        self,
        horizon: Horizons = None,
        *,
        by: By = None,
        reference: Label = None,
        level: float = 0.95,
        measure: str | None = None,
        sequential: Sequential = None,
    ) -> pd.DataFrame:
        """The relative change in the response rate or the mean: 0.2 is a fifth more."""
        base = self._number(reference)
        contrast = partial(Means.lift, reference=base, level=checked_level(level))
        return self.about(measure)._table(horizon, by, base, contrast, sequential)

    def scores(
        self,
        horizon: float | None = None,
        *,
        payoff: Payoff | None = None,
        measure: str | None = None,
    ) -> Table:
        """Each person's doubly robust score: a table on the cohort's index, with a column per arm.

        A column's mean, under the cohort's weights, is that arm's `rates(horizon)`. With `payoff`,
        a response after the delay t counts as `payoff(t)`. On Dask the table is a Dask frame.
        """
        labels = pd.Index(self.cohort.arms.labels)

        def labelled(piece: tuple[Scores, pd.DataFrame]) -> pd.DataFrame:
            scores, people = piece
            return pd.DataFrame(scores.value, people.index, labels)

        with threads(self.n_jobs):
            table = self.about(measure).source.at(horizon, payoff)
            pieces = table.pieces.map(table.compute).zip(self.cohort.tables)
            return self.cohort.per_person(pieces, labelled)

    def dose_curve(
        self,
        doses: Sequence[float] | float | None = None,
        *,
        horizon: float | None = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The response rate by `horizon`, or the level of a metric, if everyone had each dose.

        It needs a cohort with `dose`. Each row also has the `effect` against the control dose,
        with `effect_lower` and `effect_upper`. By default the horizon is the supported one, and
        ten doses span the usual ones.
        """
        raise InputError(
            "dose_curve needs a cohort with dose in place of treatment. Ask for rates."
        )

    # Over time

    @property
    def supported_horizon(self) -> float:
        """The last time through which every arm is followed well."""
        return self.source.in_time("A horizon").supported

    def grid(
        self,
        n_points: int = CURVE_POINTS,
        *,
        until: float | None = None,
        measure: str | None = None,
    ) -> Array:
        """Evenly spaced horizons, on the recorded steps, up to the supported one.

        With `until`, they end there. Past follow-up, a few lead up to it in growing steps.
        """
        reach = self.about(measure).source.in_time("A curve")
        seen = reach.at(np.arange(1, n_points + 1) / n_points)
        last = checked_horizon(until)
        if np.isinf(last):
            return seen
        shares = (np.arange(1, PROJECTED_POINTS) / PROJECTED_POINTS) ** 2
        ahead = reach.supported + shares * (last - reach.supported)
        if step := reach.clock.resolution:
            ahead = np.round(ahead / step) * step
        times = np.append(seen, list(filter(reach.projects, ahead)))
        return np.unique([*times[times < last], last])

    def curve(
        self,
        horizons: Horizons = None,
        *,
        reference: Label = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The effect at each of `horizons`, by default a grid up to the supported one.

        `band_lower` and `band_upper` hold for all of an arm's horizons at once. `grid(until=365)`
        gives horizons that go on past follow-up.
        """
        own = self.about(measure)
        estimands = own.source.estimands(own.grid() if horizons is None else horizons)
        if any(np.isinf(estimand.horizon) for estimand in estimands):
            raise InputError("A curve needs finite horizons.")
        with threads(self.n_jobs):
            return own._averages.curve(estimands, self._number(reference), checked_level(level))

    def payback(self, *, measure: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """A row for each arm whose early gain, the `peak`, has clearly shrunk to `effect` by a
        later `horizon`. The estimate is the part paid back."""
        own = self.about(measure)
        with threads(self.n_jobs):
            found = payback.paybacks(own.source, checked_level(level))
        return found[:0] if own.metric.levels_off(own.source) else found

    # First responses: how soon, and what is still to come

    def verdict(
        self, arm: Label = None, *, reference: Label = None, measure: str | None = None
    ) -> str:
        """The worse verdict of an arm and the reference; with no `arm`, of all arms."""
        tails = self.about(measure).responses("A verdict").tails
        if arm is not None:
            tails = [tails[self._number(arm)], tails[self._number(reference)]]
        return follow_up.worst(tails)

    @cached_property
    def borrowed(self) -> pd.DataFrame:
        """With history, a row per arm: the `share` of its eventual responses that it borrows, all
        `after` its supported horizon; from which `past_arm` of how many `studies`; the `drift`
        allowed and the `stretch` of the delays found; and the `conflict`, from 0 to 1.

        For a total, `share` is the weight of the past in the arm's course from `after` to `until`,
        and `size` is today's effect, or the control's level, over the past's. A `note` says why an
        arm borrows nothing."""
        return self.metric.loans(self.source)

    @cached_property
    def follow_up(self) -> pd.DataFrame:
        """A row per arm: its verdict, the share `seen` by its supported horizon, and its eventual
        rate. The rate's interval reaches down to what has been seen."""
        source = self.responses("follow_up")
        rates = self.rates()
        verdicts = self.model.timed("follow_up").follow_up()
        table = verdicts.join(rates[["estimate", "lower", "upper"]])
        own = rates.get("own_estimate", rates["estimate"])
        table.insert(3, "seen", (own - source.extrapolation.remainder).clip(0, 1))
        return table.assign(wait=forecast.waits(source))

    def time_gained(
        self,
        horizon: Horizons = None,
        *,
        by: By = None,
        reference: Label = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """How much less time a person spends without a response, up to `horizon`.

        This is the fall in the restricted mean time, and counts more and sooner together. The
        horizon is the supported one by default.
        """
        own = self.about(measure)
        source = own.responses("Time gained")
        base = self._number(reference)
        contrast = partial(Means.difference, reference=base, level=checked_level(level))
        tables = []
        for estimand in source.estimands(source.firm_horizon if horizon is None else horizon):
            end = float(source.cohort.clock.end(estimand.horizon))
            if np.isinf(end):
                raise InputError("Time gained needs a finite horizon.")
            left = replace(
                estimand, bounds=(0, end), step=end / 2, payoff=partial(np.subtract, end)
            )
            with threads(self.n_jobs):
                tables.append(own._averages.table([left], by, base, contrast))
        arms = np.concatenate([pd.factorize(table["arm"])[0] for table in tables])
        return pd.concat(tables).iloc[np.argsort(arms, kind="stable")].reset_index(drop=True)

    def delay_ate(
        self,
        *,
        by: By = None,
        reference: Label = None,
        level: float = 0.95,
        horizon: float | None = None,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The change in mean delay among those who respond either way. Negative is sooner.

        Longer delays count as `horizon`. Where follow-up cannot show the whole mean, that is the
        supported horizon, and the table's `horizon` says so.
        """
        level = checked_level(level)
        limit, found = self.about(measure)._delays(self._number(reference), horizon, by)
        rows = []
        for arm, group, means in found:
            about = {"arm": self.cohort.arms.labels[arm], "horizon": limit}
            rows.append(about | means.difference(1, 0, level) | group)
        return tidy(rows, by)

    def response_curves(
        self, *, until: float | None = None, level: float = 0.95, measure: str | None = None
    ) -> pd.DataFrame:
        """Each arm's `rates` over time, which are `extrapolated` past the supported horizon.

        They go on `until` a time, by default twice the longest follow-up.
        """
        own = self.about(measure)
        source = own.responses("response_curves")
        if np.isinf(checked_horizon(until)):
            until = max(2 * max(arm.longest for arm in source.arms), source.reach.clock.scale)
        with warnings.catch_warnings(action="ignore", category=LateliftWarning):
            rates = own.rates(own.grid(until=until), level=level).drop(columns="std_error")
        rates["extrapolated"] = rates["horizon"] > own.supported_horizon
        return rates.sort_values("extrapolated", kind="stable", ignore_index=True)

    def forecast(
        self, after: Horizons = None, *, level: float = 0.95, measure: str | None = None
    ) -> pd.DataFrame:
        """How many of each arm's silent rows will respond within each wait `after` the cut-off.

        By default the waits double up to the supported horizon, and end with "ever". Where the
        cohort has timestamps, each has its `date`.
        """
        own = self.about(measure)
        source = own.responses("forecast")
        if after is None:
            after = [*source.reach.at(1 / np.array([8, 4, 2, 1])), None]
        waits = as_numbers(after)
        with threads(self.n_jobs):
            model = own.model.timed("forecast")
            table = forecast.to_come(source, model, waits, checked_level(level))
        if "borrowed" in table:
            return beside(table, own.without_history.forecast(waits, level=level))
        return table

    # First responses, as a trial reports them

    def hazard_ratio(
        self, *, reference: Label = None, level: float = 0.95, measure: str | None = None
    ) -> pd.DataFrame:
        """Cox's ratio of each arm's hazard to the control's, over all of follow-up.

        `p_proportional` is the p-value of "the ratio is the same at all times". Where features
        drove the arms, rows are weighted to stand for everyone; no feature is a term of the model.
        With competing events, each kind has its cause-specific hazard.
        """
        own = self.about(measure)
        asked = (self._number(reference), checked_level(level))
        with threads(self.n_jobs):
            table = tidy(own._hazards("A hazard ratio").ratios(*asked))
            companion = own.metric.companion(self.cohort)
            if companion is None:
                return table
            other = self.workings.analysis(companion)._hazards("A hazard ratio")
            return beside(table, tidy(other.ratios(*asked)), companion)

    def log_rank(self, *, reference: Label = None, measure: str | None = None) -> pd.DataFrame:
        """The log-rank test of each arm against the control: `chi_square`, `dof` and `p_value`.

        With more than two arms, a last row "(all)" tests them together. Rows count as they do in
        `hazard_ratio`.
        """
        with threads(self.n_jobs):
            hazards = self.about(measure)._hazards("A log-rank test")
            return tidy(hazards.log_rank(self._number(reference)))

    def medians(self, *, level: float = 0.95, measure: str | None = None) -> pd.DataFrame:
        """The time by which half of each arm has responded, with its limits.

        It is Kaplan-Meier's where rows need no adjusting, and otherwise read off `rates`. A median
        that is not reached is missing, and such an upper limit is infinite.
        """
        own = self.about(measure)
        source = own.responses("A median")
        level = checked_level(level)
        with threads(self.n_jobs):
            plain = weights_serve(source) and own._hazards("A median").classical
            competes = any(table.actual for table in source.plain)
            adjusted = source.censoring.model is not None or self.cohort.n_strata > 1
            if plain and not adjusted and not competes:
                found = [medians.kaplan_meier(table, level) for table in source.plain]
            else:
                found = medians.doubly_robust(source, level)
        labels = self.cohort.arms.labels
        return tidy({"arm": arm} | row for arm, row in zip(labels, found, strict=True))

    def at_risk(self, horizons: Horizons = None, *, measure: str | None = None) -> pd.DataFrame:
        """How many people of each arm were still followed, with no event, at each time.

        By default those are round times up to the end of follow-up.
        """
        source = self.about(measure).responses("A number at risk")
        last = source.censoring.knots.time(-1)
        times = medians.round_times(last) if horizons is None else as_numbers(horizons)
        with threads(self.n_jobs):
            return medians.at_risk(source.cohort, times)

    def _hazards(self, purpose: str) -> Hazards:
        source = self.responses(purpose)
        return once(self._known_hazards, self.measure, lambda: hazards_of(source, purpose))

    # What to trust

    def sensitivity(
        self, horizon: Horizons = None, *, level: float = 0.95, measure: str | None = None
    ) -> pd.DataFrame:
        """How strong a hidden confounder would have to be to erase each effect, as E-values."""
        own = self.about(measure)
        deviation = own.source.deviation
        if deviation is None:
            return sensitivity.confounding(own.lift(horizon, level=level))
        effects = own.ate(horizon, level=level)
        return sensitivity.confounding(sensitivity.as_lift(effects, deviation))

    def delay_sensitivity(
        self,
        *,
        ratios: Sequence[float] = (0.5, 1.0, 2.0),
        defiers: Sequence[float] = (0.0, 0.1),
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The delay effect if principal ignorability or monotonicity fails.

        People who respond under one arm only take `ratio` times as long as the others. A share
        `defiers` of those counted as responding either way are in truth moved one way or the other.
        """
        own = self.about(measure)
        level = checked_level(level)
        _, delays = own._delays(0, None, None)
        rates = own.follow_up["estimate"].to_numpy()
        rows = []
        for arm, _, means in delays:
            always = means.base / np.maximum(rates[[0, arm]], 1e-12)
            found = sensitivity.principal_strata(means, always, ratios, defiers, level)
            rows += [{"arm": self.cohort.arms.labels[arm], **row} for row in found]
        return tidy(rows)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A row per check, with its finding and, if it failed, the remedy. `measure` is empty for
        those of the cohort. Each metric of the scorecard is checked, and so fitted."""
        return pd.DataFrame(self._all_checks)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every warning among the `diagnostics`."""
        return _doubts(self._all_checks)

    @cached_property
    def own_checks(self) -> list[Check]:
        """The checks of the cohort, and of this metric alone."""
        with threads(self.n_jobs):
            of_model = [
                *map(Check.of_doubt, self.model.doubts_),
                *self.metric.model_checks(self.source),
            ]
            return [*self.workings.cohort_checks, *self._named(of_model), *self._metric_checks]

    @cached_property
    def balance(self) -> pd.DataFrame:
        """Each feature's standardised difference from the control, before and after weighting."""
        return diagnostics.balance(self.study)

    @cached_property
    def fitted_curves(self) -> pd.DataFrame:
        """Each arm's held-out fitted response curve beside Kaplan-Meier's."""
        return response_checks.curves(self.responses("fitted_curves"))

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Held-out predictions beside what was seen, by fifths; over time, by the supported
        horizon."""
        return checks.calibration(self.source)

    def __repr__(self) -> str:
        return f"Analysis of {self.cohort!r}\n{self.ate().to_string(index=False)}"

    def _repr_html_(self) -> str:
        tables = {"Effect": self.ate()}
        if self.source.tails:
            tables = {
                "Eventual effect": self.ate(),
                "Effect by the supported horizon": self.ate(self.supported_horizon),
                "Follow-up": self.follow_up,
            }
        tables["Warnings"] = pd.DataFrame(_doubts(self.own_checks))
        shown = {title: table for title, table in tables.items() if len(table)}
        return "".join(f"<h4>{title}</h4>{t.to_html(index=False)}" for title, t in shown.items())

    @cached_property
    def _metric_checks(self) -> list[Check]:
        with threads(self.n_jobs):
            found = [*self.metric.checks(self.source), *self._assumption()]
            found += diagnostics.gaps(self.source)
        if self.lenders and not self.source.own:
            message = f"Metric {self.measure!r} borrows nothing from the history."
            found.append(Check.of("history", False, 0.0, message, ""))
        return self._named(found)

    def _assumption(self) -> Iterable[Check]:
        """For a metric that hangs on it, unless the default metric has said so for the cohort."""
        names = self.workings.unexplained
        if not names or self.measure in ("received", self.study.default):
            return ()
        if any(check.check == "assumption" for check in self.workings.cohort_checks):
            return ()
        return diagnostics.assumption(self.study, self.measure, names)

    @cached_property
    def _all_checks(self) -> list[Check]:
        found = list(self.own_checks)
        for name in dict.fromkeys([*judged_by(self.cohort), *self.cohort.roles.role_measures]):
            if name != self.measure and name in self.study.metrics:
                with suppress(InputError):  # the scorecard says why it cannot be fitted
                    found += self.workings.analysis(name)._metric_checks
        return found

    def _named(self, found: Iterable[Check]) -> list[Check]:
        return [replace(check, measure=self.measure) for check in found]

    def _table(
        self,
        horizon: Horizons,
        by: By,
        reference: int | None,
        contrast: Callable[..., Row],
        sequential: Sequential,
        population: str = "all",
    ) -> pd.DataFrame:
        looked = information(len(self.cohort), planned_rows(sequential))
        if isinstance(by, tuple) and by not in self.cohort.features:
            by = list(by)
        with threads(self.n_jobs):
            estimands = self.source.estimands(horizon)
            asked = (by, reference, contrast, population, looked)
            table = self._among(population).table(estimands, *asked)
            is_projected = "projected" in set(table.get("verdict", ()))
            if self.lenders and is_projected and "borrowed" not in table:
                table = beside(table.assign(borrowed=False), table)
            companion = self.metric.companion(self.cohort)
            if companion is None or self.source.reach is None:
                return table
            with warnings.catch_warnings(action="ignore", category=LateliftWarning):
                other = self.workings.analysis(companion)
                times = other.source.estimands([estimand.horizon for estimand in estimands])
                return beside(table, other._among(population).table(times, *asked), companion)

    def _among(self, population: str) -> Averages:
        if population != "compliers":
            return self._averages
        if self.cohort.roles.received is None:
            raise InputError(
                "The effect on compliers needs to know who took the treatment. Give the cohort "
                "that column as received (--received)."
            )
        self.source.require_outcomes("The effect on compliers")
        return Averages(WithReceipt(self.source, self.study.source("received")))

    def _delays(self, reference: int, horizon: float | None, by: By) -> Delays:
        source = self.responses("A delay effect")
        model = self.model.timed("A delay effect")
        (limit,) = source.reach.checked(horizon)
        with np.errstate(over="ignore"):
            means = [model.family.mean(own[1:]) for own in source.sample.parameters.astype(float)]
        if np.isinf(limit) and (model.restricted or not np.isfinite(means).all()):
            limit = self.supported_horizon
        key = (reference, limit, repr(by))
        if key not in self._delay_means:
            with threads(self.n_jobs):
                self._delay_means[key] = delay_means(source, reference, float(limit), by)
        return self._delay_means[key]

    def _number(self, arm: Label) -> int:
        return 0 if arm is None else self.cohort.arms.number(arm)


def _doubts(found: Iterable[Check]) -> list[Doubt]:
    return [check.doubt for check in found if check.doubt]
