"""From a cohort to its `Analysis`."""

from numbers import Integral
from typing import Any

from latelift.analysis.analysis import Analysis
from latelift.cohort import Cohort
from latelift.errors import InputError
from latelift.learners.training import require_cohort, seed_from, train_measures
from latelift.metrics.sources import sources_of
from latelift.model import DelayedUplift
from latelift.model.lenders import DRIFT, lenders_of
from latelift.parallel.parts import threads

MOST_REPEATS = 100
SEED_STEP = 1_000_003  # so that the repeats of neighbouring seeds share no split


def analyze(
    cohort: Cohort,
    *,
    learner: Any = "auto",
    delay: Any = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    history: Any = None,
    drift: float = DRIFT,
    repeats: int = 1,
) -> Analysis:
    """Cross-fit the outcome, propensity and censoring models, from which every answer follows.

    Args:
        cohort: A `Cohort` with discrete arms, of late responses or of an outcome known at once.
        learner: "auto", "additive", "boosted", "cfr-df", "t-df", a configured learner, or a list.
        delay: "auto", "exponential", "weibull", "lognormal", "loglogistic", "kernel", "mixture", or
            a family.
        random_state: The seed of the folds and the learners.
        n_jobs: Threads to use; by default every core. It changes no result.
        history: Finished studies to borrow the shape of the delay from, never a rate or an effect:
            a `Cohort`, an `Analysis`, a fitted or loaded model, or a list of them.
        drift: How far today's pace may lie from theirs: with 0.1, by about a tenth.
        repeats: How many times to cross-fit, on different folds. Each row's held-out predictions
            are averaged, so that a small study's answers depend less on the seed.

    Returns:
        An `Analysis`. Anything doubtful also raises a `LateliftWarning`.

    Example:
        >>> analysis = analyze(simulate.campaign(3_000).cohort)
        >>> analysis.ate([7, None])  # by day 7, and in the end
    """
    require_cohort(cohort)
    cohort.arms.require_discrete("analyze")
    if not (isinstance(repeats, Integral) and 1 <= repeats <= MOST_REPEATS):
        raise InputError(
            f"repeats must be a whole number from 1 to {MOST_REPEATS}, not {repeats!r}."
        )
    first = seed_from(random_state)
    seeds = [(first + k * SEED_STEP) % 2**32 for k in range(repeats)]
    model = DelayedUplift(learner, delay=delay, random_state=random_state, n_jobs=n_jobs)
    with threads(n_jobs):
        past = lenders_of(cohort, history, drift)
        splits = [train_measures(cohort, learner, delay, seed) for seed in seeds]
        sources = sources_of(splits, past.shapes(cohort.arms.labels) if past else ())
        model.adopt(splits[0], sources)
        analysis = Analysis(model, sources, past)
    for doubt in analysis.doubts[len(cohort.doubts) :]:
        doubt.warn()
    return analysis
