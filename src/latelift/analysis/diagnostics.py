"""Checks on what the estimates assume, each with its remedy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from latelift.analysis import fit_checks, history_checks, payback, timing_checks, trial_checks
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, by_measure, listing
from latelift.inference.checks import Check
from latelift.inference.source import Scores, ScoreSource
from latelift.metrics.response.scores import ResponseSource
from latelift.metrics.total.scores import TotalSource
from latelift.response.cohort_tables import differ_in_follow_up
from latelift.types import Array

RARELY = 0.001  # the p-value below which a check fails
POOR_OVERLAP = 0.04  # of an arm's share: a propensity below this is poor
MOST_POOR = 0.05
IMBALANCE, LARGE_IMBALANCE = 0.1, 0.25  # standard deviations (Austin, 2009; Rubin, 2001)
FEW_PEOPLE, MOST_CARRIED = 5, 0.5  # the share of the variance that so few may carry
FEWEST_ROWS, FEWEST_RESPONSES, FEWEST_CLUSTERS = 50, 10, 20


def run(sources: Mapping[str, ScoreSource], doubts: Sequence[Doubt]) -> list[Check]:
    """The cohort's own doubts come first, then the model's, then each check of its measures."""
    source = by_measure(sources, None)
    last = sources.get("amount") or sources.get("count") or source
    cohort = source.cohort
    earlier = [
        Check(d.check, "warning", np.nan, d.message, d.remedy) for d in (*cohort.doubts, *doubts)
    ]
    return [
        *earlier,
        *(history_checks.run(source) if isinstance(source, ResponseSource) else []),
        *(timing_checks.run(source) if isinstance(source, ResponseSource) else []),
        *trial_checks.run(sources),
        *_size(cohort),
        *_assignment(cohort),
        _overlap(source),
        *_balance(source),
        *([_censoring(source), _fit(source)] if isinstance(source, ResponseSource) else []),
        _calibration(source),
        *(payback.checks(last) if isinstance(last, TotalSource) else []),
        *_outliers(last),
    ]


def balance(source: ScoreSource) -> pd.DataFrame:
    """A row per feature and arm: the largest standardised difference from the control, `before`
    and `after` weighting, and the standard error of the latter."""
    cohort = source.cohort
    rows, dense = cohort.sample, cohort.encoding.dense(cohort.sample.codes)
    owners, inverse = cohort.encoding.owners, source.weighting.inverse(source.sample)
    spread = np.sqrt(rows.weight @ dense**2 / rows.weight.sum()) + 1e-12
    arms = rows.arm == np.arange(len(cohort.arms))[:, None]
    gaps = {}
    for name, weights in (("before", arms * rows.weight), ("after", arms * rows.weight * inverse)):
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        centres = shares.astype(np.float32) @ dense / spread
        gaps[name] = np.abs(centres[1:] - centres[0]).ravel()
    variances = (shares**2).sum(axis=1)
    table = pd.DataFrame(
        {
            "feature": np.tile(np.array(cohort.features, object)[owners], len(arms) - 1),
            "arm": np.repeat(np.array(cohort.arms.labels[1:], object), len(owners)),
            **gaps,
            "std_error": np.repeat(np.sqrt(variances[1:] + variances[0]), len(owners)),
        }
    )
    return table.groupby(["feature", "arm"], sort=False, as_index=False).max()


def _size(cohort: Cohort) -> Iterator[Check]:
    rows, responses = cohort.summary["rows"].to_numpy(), cohort.nonzero
    short = (rows < FEWEST_ROWS) | (responses < FEWEST_RESPONSES)
    arm = int(np.lexsort([responses, ~short])[0])
    noun = "outcomes other than 0" if cohort.plain else "responses"
    message = (
        f"Arm {cohort.arms.labels[arm]!r} has {responses[arm]:,} {noun} in {rows[arm]:,} rows."
    )
    remedy = "Intervals from so few are rough. Merge arms, or gather more rows."
    yield Check.of("size", short.any(), responses[arm], message, remedy)
    if cohort.clustered:
        count = len(np.unique(cohort.sample.cluster))
        message = f"There are {'at least ' * (len(cohort.sample) < len(cohort))}{count:,} clusters."
        remedy = "Intervals from so few are rough, and an arm in one cluster has none."
        yield Check.of("clusters", count < FEWEST_CLUSTERS, count, message, remedy)


def _assignment(cohort: Cohort) -> Iterator[Check]:
    """Arm sizes against the stated propensities."""
    if not cohort.sample.propensity.shape[1]:
        return
    expected, variance = cohort.parts.sum(_expected_sizes)
    sizes = cohort.summary["rows"].to_numpy()
    if cohort.clustered:  # whole clusters may have been assigned
        variance = variance * np.mean(
            np.unique(cohort.sample.cluster, return_counts=True)[1] ** 2.0
        )
        variance = (
            variance * len(np.unique(cohort.sample.cluster)) * len(cohort) / len(cohort.sample) ** 2
        )
    squares = (sizes - expected) ** 2 / np.maximum(variance, 1e-9)
    arm, p_value = int(np.argmax(squares)), min(len(sizes) * chdtrc(1, squares.max()), 1.0)
    message = (
        f"Arm {cohort.arms.labels[arm]!r} has {sizes[arm]:,} rows, where the stated assignment "
        f"gives about {expected[arm]:,.0f} (p = {p_value:.2g})."
    )
    remedy = "Rows were lost or propensity is wrong. Find out which, or leave propensity out."
    yield Check.of("assignment", p_value < RARELY, p_value, message, remedy)


def _expected_sizes(rows: Rows) -> tuple[Array, Array]:
    chances = rows.propensity.astype(float)
    return chances.sum(axis=0), (chances * (1 - chances)).sum(axis=0)


def _overlap(source: ScoreSource) -> Check:
    cohort = source.cohort
    limits = np.array(
        [POOR_OVERLAP * source.training.calendar.split.overall, source.weighting.floor]
    )
    poor, clipped = source.nuisances.sum(
        lambda c: (c.propensity[:, None] < limits).any(axis=2).sum(0)
    )
    message = "Every row had a fair chance of every arm."
    if poor:
        message = (
            f"Overlap is poor in {poor:,} rows ({poor / len(cohort):.1%}), whose chance of some "
            f"arm is below {limits[0].max():.2g}. Clipping raised {clipped:,} of them to "
            f"{limits[1].max():.2g}, and for those the estimate leans on the outcome model."
        )
    remedy = "Ask for the overlap population, or keep only people who could have had any arm."
    return Check.of("overlap", poor > MOST_POOR * len(cohort), poor / len(cohort), message, remedy)


def _balance(source: ScoreSource) -> Iterator[Check]:
    table = balance(source)
    if not len(table):
        return
    chance = -ndtri(RARELY / len(table))
    failing = (table["after"] > chance * table["std_error"]) & (table["after"] > IMBALANCE)
    # Erratic weights hide an imbalance in their own noise. It counts if it was clear before them.
    plain_error = np.sqrt(np.sum(1 / np.sort(source.cohort.summary["rows"])[:2]))
    failing |= (table["after"] > LARGE_IMBALANCE) & (table["before"] > chance * plain_error)
    worst = table.loc[table["after"].where(failing | ~failing.any()).idxmax()]
    message = (
        f"Feature {listing([worst['feature']])} differs most between arm {listing([worst['arm']])} "
        f"and the control: by {worst['after']:.2f} standard deviations after weighting, and "
        f"{worst['before']:.2f} before."
    )
    remedy = "Weighting has not removed this imbalance. Check overlap, or give propensity."
    check = Check.of("balance", failing.any(), worst["after"], message, remedy)
    untold = not failing.any() and worst["after"] > LARGE_IMBALANCE
    message += " With so few rows, that may be chance."
    yield replace(check, status="cannot tell", message=message) if untold else check


def _censoring(fitted: ResponseSource) -> Check:
    """A log-rank test of loss to follow-up between the arms, and the size of the difference."""
    within = fitted.plain[0].knots.ends <= fitted.cohort.clock.end(fitted.reach.supported) * (
        1 + 1e-9
    )
    followed = np.array([table.followed for table in fitted.plain])
    gap = np.ptp(followed[:, within], axis=0).max()
    depends = "" if fitted.censoring.model is None else " Features predict follow-up."
    message = f"The share still followed differs between arms by at most {gap:.1%}.{depends}"
    remedy = (
        "Follow-up that differs by arm is allowed for. But if the arms began at different times, "
        "or the treatment makes people leave, the comparison is biased: find out why it differs."
    )
    failed = differ_in_follow_up(fitted.plain) < RARELY and gap > 0.05
    return Check.of("censoring", failed, gap, message, remedy)


def _fit(source: ResponseSource) -> Check:
    curves = fit_checks.curves(source)
    gap = (curves["fitted"] - curves["observed"]).abs()
    failed = (gap > 3.5 * curves["std_error"]) & (gap > 0.05 * curves["observed"].max())
    message = f"The fitted curves are within {gap.max():.3f} of Kaplan-Meier's."
    remedy = "Average effects and the forecast still hold, but per-person timing is rough."
    return Check.of("fit", failed.any(), gap.max(), message, remedy)


def _calibration(source: ScoreSource) -> Check:
    table = fit_checks.calibration(source)
    gap = (table["predicted"] - table["observed"]).abs()
    failed = (gap > 3.5 * table["std_error"]) & (gap > 0.1 * table["observed"].abs().max())
    message = f"Held-out predictions are within {gap.max():.2g} of what was seen, in every fifth."
    remedy = "Average effects still hold, but per-person predictions are off. Try another learner."
    return Check.of("calibration", failed.any(), gap.max(), message, remedy)


def _outliers(source: ScoreSource) -> Iterator[Check]:
    """How much of the variance of an unbounded outcome's means its largest few rows carry."""
    table = source.at(source.firm_horizon)
    if np.isfinite(table.estimands[0].bounds).all() or len(source.cohort) < FEWEST_ROWS:
        return
    total, largest = table.map(_squares).sum(lambda found: found)
    share = sum(sorted(largest)[-FEW_PEOPLE:]) / (total or 1.0)
    message = (
        f"The {FEW_PEOPLE} people who stand out most carry {share:.0%} of the variance of the "
        f"mean {source.measure}."
    )
    remedy = (
        "The estimate hangs on a few people, and its interval is rough. Check their rows. Nothing "
        "is trimmed unless you cap the amounts."
    )
    yield Check.of("outliers", share > MOST_CARRIED, share, message, remedy)


def _squares(chunk: Scores) -> tuple[float, list[float]]:
    squares = (chunk.rows.weight * chunk.rows.in_own_arm(chunk.value - chunk.predicted)) ** 2
    return float(squares.sum()), np.sort(squares)[-FEW_PEOPLE:].tolist()
