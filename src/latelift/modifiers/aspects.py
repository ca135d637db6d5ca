"""From what a user passes to the aspects of the effect that can be tested and profiled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from latelift.analysis import Analysis, analyze
from latelift.cohort import Cohort
from latelift.errors import InputError, by_measure
from latelift.inference.source import ScoreSource
from latelift.learners.training import train
from latelift.metrics.mean.scores import KnownSource
from latelift.modifiers.basis import Basis
from latelift.modifiers.delayed_aspects import delayed_aspects
from latelift.modifiers.plain_aspects import mean_aspects, plain_aspects
from latelift.modifiers.pseudo_outcomes import Aspect

_FEWEST_PER_ARM = 10


@dataclass(frozen=True)
class Effects:
    """A cohort's aspects. For delayed responses, also their horizon and each arm's verdict."""

    basis: Basis
    aspects: list[Aspect]
    horizon: float | None = None
    verdicts: Mapping[int, str] = field(default_factory=dict)


def cohort_of(source: Analysis | Cohort) -> Cohort:
    """The cohort behind `source`, refused if no modifier could be found in it."""
    cohort = source.cohort if isinstance(source, Analysis) else source
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Effect modifiers need a Cohort or an Analysis, not a {type(source).__name__}. "
            "Build one with Cohort.from_frame."
        )
    cohort.arms.require_discrete("Finding modifiers")
    cohort.require_fit("Finding modifiers")
    if not cohort.features:
        raise InputError("Finding modifiers needs features, and this cohort has none. Name some.")
    if cohort.plain:
        _require_plain_contrast(cohort)
    return cohort


def effects_of(
    source: Analysis | Cohort, scale: str, horizon: float | None, seed: int, measure: str | None
) -> Effects:
    if scale not in ("difference", "odds"):
        raise InputError(f"scale must be 'difference' or 'odds', not {scale!r}.")
    cohort = cohort_of(source)
    basis = Basis.of(cohort.encoding, len(cohort))
    by_measure(dict.fromkeys(cohort.measures), measure)
    if cohort.plain:
        if horizon is not None:
            raise InputError("A plain outcome is known at once and has no horizon. Leave it out.")
        return Effects(basis, plain_aspects(known_source(source, seed), basis, scale))

    if not (horizon is None or (isinstance(horizon, Real) and math.isfinite(horizon))):
        raise InputError(
            f"horizon must be one finite time, not {horizon!r}. Leave it out for the latest one."
        )
    analysis = analyze(source, random_state=seed) if isinstance(source, Cohort) else source
    scored = by_measure(analysis.sources, measure)
    horizon = scored.firm_horizon if horizon is None else horizon
    assert horizon is not None
    if not scored.tails:
        return Effects(basis, mean_aspects(scored, horizon, scale), horizon)
    verdicts = dict(enumerate(map(analysis.verdict, cohort.arms.labels[1:]), start=1))
    return Effects(basis, delayed_aspects(scored, horizon, scale), horizon, verdicts)


def known_source(source: Analysis | Cohort, seed: int) -> ScoreSource:
    """An analysis's scores of an outcome known at once; for a cohort, from fits to its sample."""
    if isinstance(source, Analysis):
        return source.source
    return KnownSource(train(source, "auto", "auto", seed, sampled=True))


def _require_plain_contrast(cohort: Cohort) -> None:
    summary = cohort.summary
    smallest = summary.loc[summary["rows"].idxmin()]
    if smallest["rows"] < _FEWEST_PER_ARM:
        raise InputError(
            f"Arm {smallest['arm']!r} has {smallest['rows']} rows, and finding modifiers needs "
            f"{_FEWEST_PER_ARM} in every arm. Leave the arm out, or merge it with another."
        )
