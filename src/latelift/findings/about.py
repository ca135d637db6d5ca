"""What a report is about: the study, its main metric, the options and the versions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib import metadata
from itertools import compress

import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort.roles import Roles
from latelift.metrics.protocol import Wording
from latelift.response.follow_up import well_followed, worst
from latelift.types import Label
from latelift.version import __version__

LIBRARIES = ("numpy", "scipy", "pandas", "lightgbm")


@dataclass(frozen=True)
class Codes:
    """The values in a status column that stand for the response, and for the competing event."""

    event: Sequence[Hashable] | None
    competing: Sequence[Hashable] | None


@dataclass(frozen=True, kw_only=True)
class About:
    """`unit` and `resolution` are of time. From `measure` to `verdict`, all is the main metric's.

    Attributes:
        columns: The columns' names, by role.
        events: How many of a log's rows were used or left out, by reason.
        exposures: The counts of `Cohort.exposures`, for an exposure log.
        before_landmark: The rows that are left out, as they did not reach any `landmark`.
        labels: What each of the cohort's metrics is called, by name.
        is_own: Whether the main metric is the response or the outcome that the roles give.
        timing: Whether it is a first response, with a delay and an eventual rate.
        supported_horizon: None for a number known at once.
        confirmed: For each treated arm, how far held-out rows bear out the model's differences.
        sequential: The rows planned in all, where intervals hold however often one looks.
    """

    rows: int
    dropped: int
    arms: list[Label]
    control: Label
    features: list[Hashable]
    columns: dict[str, Hashable]
    events: dict[str, int] | None
    exposures: dict[str, int] | None
    cutoff: pd.Timestamp | None
    unit: str
    resolution: float
    codes: Codes
    known_assignment: bool
    strata: list[Hashable]
    landmark: float | None
    before_landmark: int
    labels: dict[str, str]

    measure: str
    measure_unit: str
    wording: Wording
    desirable: bool
    is_own: bool
    is_rate: bool
    adds_up: bool
    timing: bool
    competing: bool
    supported_horizon: float | None
    verdict: str | None

    level: float
    sequential: float | None
    delay_family: str | None
    learner_weights: dict[str, float]
    confirmed: Sequence[float]
    random_state: int | None
    versions: dict[str, str]

    @property
    def treated_arms(self) -> list[Label]:
        return self.arms[1:]

    @property
    def label(self) -> str:
        return self.labels[self.measure]


def describe(analysis: Analysis, level: float, sequential: float | None = None) -> About:
    cohort = analysis.cohort
    roles = cohort.roles
    metric = analysis.metric
    source = analysis.source
    model = analysis.model
    is_rate = source.estimands()[0].is_rate
    versions = {name: metadata.version(name) for name in LIBRARIES}
    return About(
        rows=len(cohort),
        dropped=int(cohort.dropped["count"].sum()),
        arms=list(cohort.arms.labels),
        control=cohort.arms.control,
        features=cohort.features,
        columns=_columns(roles),
        events=None if cohort.events is None else cohort.events.to_dict(),
        exposures=None if cohort.exposures is None else cohort.exposures.to_dict(),
        cutoff=cohort.calendar[1] if cohort.calendar else None,
        unit=cohort.unit,
        resolution=cohort.resolution,
        codes=Codes(roles.event_value, roles.competing_value),
        known_assignment=bool(roles.propensity),
        strata=list(roles.strata),
        landmark=roles.landmark,
        before_landmark=roles.restart.left_out,
        labels={name: each.label or name for name, each in analysis.study.metrics.items()},
        measure=analysis.measure,
        measure_unit=metric.unit or "",
        wording=metric.wording(analysis.measure, is_rate),
        desirable=source.desirable,
        is_own=analysis.measure == roles.own_measure,
        is_rate=is_rate,
        adds_up=metric.adds_up,
        timing=metric.has_delays,
        competing=metric.companion(cohort) is not None and source.reach is not None,
        supported_horizon=source.firm_horizon,
        verdict=main_verdict(analysis),
        level=level,
        sequential=sequential,
        delay_family=model.family_.name if model.family_ else None,
        learner_weights=dict(model.weights_.groupby(level=0, sort=False).sum()),
        confirmed=model.predictor_.confirmed,
        random_state=model.random_state,
        versions={"latelift": __version__} | versions,
    )


def main_verdict(analysis: Analysis) -> str | None:
    """The worst verdict, leaving aside any arm that is followed much less far than the others.

    A metric without an end has none.
    """
    tails = analysis.source.tails
    if not tails:
        return None
    followed = well_followed([tail.horizon for tail in tails])
    return worst(compress(tails, followed))


def firm_horizon(analysis: Analysis) -> float | None:
    """The horizon to rank by: the default one, unless it is too early for that."""
    return analysis.supported_horizon if main_verdict(analysis) == "too early" else None


def _columns(roles: Roles) -> dict[str, Hashable]:
    """With a log, the response's column is made from the log's, which stand in its place."""
    columns = roles.columns()
    if roles.log:
        del columns["response"]
        columns["time"] = roles.log.time
        if roles.log.amount is not None:
            columns["amount"] = roles.log.amount
    return columns
