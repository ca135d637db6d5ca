"""From a cohort to its `Analysis`."""

from dataclasses import replace
from numbers import Integral

from latelift.analysis.analysis import Analysis, Workings
from latelift.analysis.doses import DoseAnalysis
from latelift.cohort import Cohort
from latelift.cohort.cohort import require_cohort
from latelift.errors import InputError
from latelift.learners.registry import DelayOption, LearnerOption, learner_from
from latelift.learners.training import seed_from
from latelift.metrics.study import Fitting, Study
from latelift.model import DelayedUplift
from latelift.model.lenders import DRIFT, History, lenders_of
from latelift.parallel.parts import threads

MOST_REPEATS = 100


def analyze(
    cohort: Cohort,
    *,
    learner: LearnerOption = "auto",
    delay: DelayOption = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    history: History = None,
    drift: float = DRIFT,
    repeats: int = 1,
) -> Analysis:
    """Cross-fit the outcome, propensity and censoring models, from which every answer follows.

    The cohort's default metric is fitted now, and each of its others when it is first asked for.

    Args:
        cohort: A `Cohort`. If it has doses, the analysis has only `dose_curve` and `model`.
        learner: "auto", "additive", "boosted", "cfr-df", "t-df", a configured learner, or a list.
        delay: "auto", "exponential", "weibull", "lognormal", "loglogistic", "transformation",
            "kernel", "mixture", or a family.
        random_state: The seed of the folds and the learners.
        n_jobs: Threads to use; by default every core. It changes no result.
        history: Finished studies that show how responses and totals go on past follow-up: a
            `Cohort`, an `Analysis`, a fitted or loaded model, or a list of them.
        drift: How far today's course may lie from theirs: with 0.1, by about a tenth.
        repeats: How many times to cross-fit, on different folds. Each row's held-out predictions
            are averaged, so that a small study's answers depend less on the seed.

    Returns:
        An `Analysis`. Anything doubtful also raises a `LateliftWarning`.

    Example:
        >>> analysis = analyze(simulate.campaign(3_000).cohort)
        >>> analysis.ate([7, None])  # by day 7, and in the end
    """
    require_cohort(cohort)
    if not (isinstance(repeats, Integral) and 1 <= repeats <= MOST_REPEATS):
        raise InputError(
            f"repeats must be a whole number from 1 to {MOST_REPEATS}, not {repeats!r}."
        )
    fitting = Fitting(learner, delay, seed_from(random_state), repeats)
    options = DelayedUplift(learner, delay=delay, random_state=random_state, n_jobs=n_jobs)
    with threads(n_jobs):
        past = lenders_of(cohort, history, drift)
        if repeats > 1:
            cohort.arms.require_discrete("repeats")
        if cohort.arms.continuous:
            quick = replace(fitting, learner=learner_from(learner, cohort.arms))
            return DoseAnalysis(cohort, quick, options)
        study = Study(cohort, fitting, past)
        workings = Workings(study, options, past, announced={study.default})
        analysis = workings.analysis(study.default)
        checks = analysis.own_checks
        for check in checks[len(cohort.doubts) :]:
            if check.doubt:
                check.doubt.warn()
        for name in cohort.roles.role_measures:  # these bear on how to read the default's effects
            if name in study.metrics:
                workings.analysis(name).announce()
    return analysis
