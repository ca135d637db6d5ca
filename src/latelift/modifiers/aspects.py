"""From what a user passes to the aspects of the effect that can be tested and profiled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from latelift.analysis import Analysis
from latelift.cohort import Cohort
from latelift.errors import InputError, warn
from latelift.inference.source import ScoreSource
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.study import Fitting, Study
from latelift.modifiers.basis import Basis
from latelift.modifiers.delayed_aspects import delayed_aspects
from latelift.modifiers.plain_aspects import mean_aspects, plain_aspects
from latelift.modifiers.pseudo_outcomes import Aspect
from latelift.response.follow_up import worst

_FEWEST_PER_ARM = 10
_ASPECTS = {
    "whether and when": delayed_aspects,
    "distribution": plain_aspects,
    "mean": mean_aspects,
}


@dataclass(frozen=True)
class Effects:
    """A metric's aspects. Over time, also their horizon; and with an end, each arm's verdict."""

    basis: Basis
    aspects: list[Aspect]
    horizon: float | None = None
    verdicts: Mapping[int, str] = field(default_factory=dict)


def cohort_of(subject: Analysis | Cohort) -> Cohort:
    """The cohort behind `subject`, refused if no modifier could be found in it."""
    cohort = subject.cohort if isinstance(subject, Analysis) else subject
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Effect modifiers need a Cohort or an Analysis, not a {type(subject).__name__}. "
            "Build one with Cohort.from_frame."
        )
    cohort.arms.require_discrete("Finding modifiers")
    cohort.require_comparison("Finding modifiers")
    if not cohort.features:
        raise InputError("Finding modifiers needs features, and this cohort has none. Name some.")
    if cohort.plain:
        _require_plain_contrast(cohort)
    return cohort


def source_of(subject: Analysis | Cohort, measure: str | None, seed: int) -> ScoreSource:
    """An analysis's scores. A cohort is fitted; if its outcome is known at once, on its sample."""
    if isinstance(subject, Analysis):
        return subject.about(measure).source
    study = Study(subject, Fitting(seed=seed, sampled=subject.plain))
    return study.source(study.name(measure))


def effects_of(
    subject: Analysis | Cohort, scale: str, horizon: float | None, seed: int, measure: str | None
) -> Effects:
    if scale not in ("difference", "odds"):
        raise InputError(f"scale must be 'difference' or 'odds', not {scale!r}.")
    if not (horizon is None or (isinstance(horizon, Real) and math.isfinite(horizon))):
        raise InputError(
            f"horizon must be one finite time, not {horizon!r}. Leave it out for the latest one."
        )
    cohort = cohort_of(subject)
    basis = Basis.of(cohort.encoding, len(cohort))
    source = source_of(subject, measure, seed)
    if horizon is not None and source.reach and source.reach.projects(horizon):
        warn(
            f"Horizon {horizon:g} is past follow-up, and modifiers are not projected. These are "
            f"by the supported horizon, {source.reach.supported:g} {cohort.unit}."
        )
        horizon = None
    horizon = source.firm_horizon if horizon is None else horizon
    aspects_of = _ASPECTS[metrics_of(cohort)[source.measure].aspects]
    tails = source.tails
    verdicts = {arm: worst([tails[0], tails[arm]]) for arm in range(1, len(tails))}
    return Effects(basis, aspects_of(source, basis, horizon, scale), horizon, verdicts)


def _require_plain_contrast(cohort: Cohort) -> None:
    summary = cohort.summary
    smallest = summary.loc[summary["rows"].idxmin()]
    if smallest["rows"] < _FEWEST_PER_ARM:
        raise InputError(
            f"Arm {smallest['arm']!r} has {smallest['rows']} rows, and finding modifiers needs "
            f"{_FEWEST_PER_ARM} in every arm. Leave the arm out, or merge it with another."
        )
