"""The analysis of a cohort whose treatment is a dose."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import tidy
from latelift.cohort import Cohort
from latelift.errors import InputError, checked_level, listing, warn
from latelift.inference.doses import DoseCurve, DoseIndex
from latelift.inference.gaps import with_gaps
from latelift.inference.levels import SmallLevels
from latelift.inference.scores import Estimand
from latelift.inference.source import ScoreSource
from latelift.learners.task import Task
from latelift.metrics.study import Fitting, Study
from latelift.model import DelayedUplift
from latelift.parallel.parts import threads

BAND_ROWS = 1_000  # in each band of doses that has its own model of follow-up
MOST_BANDS = 5
USUAL_DOSES = np.linspace(0.05, 0.95, 10)  # quantiles
OF_ARMS = ("workings", "study", "source", "metric", "lenders", "_averages")  # of an `Analysis`


class DoseAnalysis(Analysis):
    """It has `dose_curve` and `model`. Questions about arms are refused.

    Each row's outcome by a horizon comes from a study of the doses in a few `bands`, which allows
    for unfinished follow-up as it does for any arms.
    """

    def __init__(self, cohort: Cohort, fitting: Fitting, options: DelayedUplift) -> None:
        cohort.require_comparison("Fitting")
        self.cohort = cohort
        self.n_jobs = options.n_jobs
        self._options = options
        self.bands = Study(cohort.banded(np.clip(len(cohort) // BAND_ROWS, 2, MOST_BANDS)), fitting)
        self.measure = self.bands.default
        self._task = Task.of(self.bands.cohort, fitting.seed)
        self._index = DoseIndex.of(cohort, self._task)
        self._curves: dict[tuple[str, str], DoseCurve] = {}
        self._warn_of_awkward_features()

    def dose_curve(
        self,
        doses: Sequence[float] | float | None = None,
        *,
        horizon: float | None = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        level = checked_level(level)
        arms = self.cohort.arms
        given = self._usual_doses() if doses is None else np.atleast_1d(np.array(doses, object))
        if not len(given):
            raise InputError("The list of doses is empty.")
        asked = [arms.control, *map(arms.dose, given)]
        with threads(self.n_jobs):
            curve = self._curve(self.bands.name(measure), horizon)
            means = curve.means(asked)
        rows = []
        for column, dose in enumerate(asked[1:], 1):
            rate = means.level(column, level)
            del rate["p_value"]
            effect = means.difference(column, 0 if dose != arms.control else column, level)
            ends = {f"effect_{end}": effect[end] for end in ("lower", "upper")}
            about = {"dose": dose, "horizon": curve.estimand.horizon}
            rows.append(about | rate | {"effect": effect["estimate"]} | ends)
        return tidy(rows)

    @cached_property
    def model(self) -> DelayedUplift:
        return copy(self._options).fit(self.cohort)

    def about(self, measure: str | None) -> NoReturn:
        self.cohort.arms.require_discrete("That question")
        raise AssertionError("A cohort of doses has no discrete arms.")

    def __getattr__(self, name: str) -> NoReturn:
        if name in OF_ARMS:
            self.about(None)
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Analysis of {self.cohort!r}\n{self.dose_curve().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self.dose_curve().to_html(index=False)

    def _curve(self, measure: str, horizon: float | None) -> DoseCurve:
        key = (measure, repr(horizon))
        if key not in self._curves:
            source = self.bands.source(measure)
            source.require_outcomes("A dose curve")
            estimand = _seen_by(source, horizon)
            self._curves[key] = DoseCurve(self.cohort, self._index, source, estimand, self._task)
        return self._curves[key]

    def _usual_doses(self) -> list[float]:
        weight = self.cohort.summary["weight"].to_numpy()
        levels = np.searchsorted(np.cumsum(weight) / weight.sum(), USUAL_DOSES)
        return [self.cohort.arms.labels[level] for level in np.unique(levels)]

    def _warn_of_awkward_features(self) -> None:
        small = [each.feature for each in SmallLevels.of(self.cohort)]
        numbers = sorted({*small, *with_gaps(self.cohort.encoding)})
        if numbers:
            warn(
                f"Feature {listing(self.cohort.features[number] for number in numbers)} has many "
                "small levels or many gaps, so a dose curve is only partly adjusted for it. If it "
                "bore on the dose, group the doses into bands, and give those as treatment."
            )


def _seen_by(source: ScoreSource, horizon: float | None) -> Estimand:
    """A curve does not go past follow-up, so None is the supported horizon."""
    if np.ndim(np.array(horizon, object)):
        raise InputError(f"Give one horizon here, not {horizon!r}.")
    (estimand,) = source.estimands(source.firm_horizon if horizon is None else horizon)
    followed = [arm.table.knots.time(arm.table.last) for arm in source.arms]
    if followed and estimand.horizon > min(followed):
        raise InputError(
            f"A dose curve needs a horizon that every dose is followed to: at most "
            f"{min(followed):g} {source.cohort.unit}, not {horizon!r}."
        )
    return estimand
