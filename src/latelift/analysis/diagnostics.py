"""Checks on what every estimate of a cohort assumes, each with its remedy."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from latelift.analysis import immortal_time, numeric_codes, timing_checks
from latelift.cohort import Cohort
from latelift.cohort.balance import BalanceTest, Surprises, level_gap
from latelift.cohort.binding import ROUNDED_CHANCES
from latelift.cohort.exposures import EXPOSURES
from latelift.cohort.rows import Rows
from latelift.errors import listing
from latelift.inference.checks import FEWEST_ROWS, RARELY, Check
from latelift.inference.scores import Scores, unchanged
from latelift.inference.source import Nuisances, ScoreSource
from latelift.metrics.study import Study
from latelift.response.calendar_time import Split
from latelift.types import Array

POOR_OVERLAP = 0.04  # of an arm's share: a propensity below this is poor
MOST_POOR = 0.05  # of the rows
IMBALANCE = 0.1  # standard deviations (Austin, 2009)
LARGE_IMBALANCE = 0.25  # (Rubin, 2001)
FEWEST_RESPONSES = 10  # in an arm
FEWEST_CLUSTERS = 20
GAPS = "gaps"  # the check on confounders that are often missing


def run(study: Study) -> list[Check]:
    """The cohort's own doubts come first."""
    cohort = study.cohort
    return [
        *map(Check.of_doubt, cohort.doubts),
        *timing_checks.run(cohort, study.calendar),
        _size(study.source(study.default).cohort),
        *_clusters(cohort),
        *_one_arm_each(cohort),
        *_assignment(cohort),
        *_immortal_time(study),
        _overlap(study),
        *_balance(study),
    ]


def balance(study: Study) -> pd.DataFrame:
    """A row per feature and arm: the largest standardised difference from the control, `before`
    and `after` weighting, and the standard error of the latter.

    That is of its mean, or of one level. Where they clearly differ, it is also of all its values
    together.
    """
    cohort = study.cohort
    rows = cohort.sample
    source = study.source(study.default)
    propensity = source.weighting.propensity(source.sample)
    dense = cohort.encoding.dense(rows.codes)
    spread = np.sqrt(rows.weight @ dense**2 / rows.weight.sum()) + 1e-12
    in_arm = rows.arm == np.arange(len(cohort.arms))[:, None]

    def shares_of(weight: Array) -> Array:
        by_arm = in_arm * weight
        return by_arm / np.maximum(by_arm.sum(axis=1, keepdims=True), 1e-300)

    def differences(shares: Array) -> Array:
        centres = shares.astype(np.float32) @ dense / spread
        return np.abs(centres[1:] - centres[0]).ravel()

    weighted = shares_of(rows.weight / rows.in_own_arm(propensity))
    variances = (weighted**2).sum(axis=1)
    owners = cohort.encoding.owners
    table = pd.DataFrame(
        {
            "feature": np.tile(np.array(cohort.features, object)[owners], len(in_arm) - 1),
            "arm": np.repeat(np.array(cohort.arms.labels[1:], object), len(owners)),
            "before": differences(shares_of(rows.weight)),
            "after": differences(weighted),
            "std_error": np.repeat(np.sqrt(variances[1:] + variances[0]), len(owners)),
        }
    )
    together = pd.DataFrame(_all_values(cohort, shares_of(rows.weight), weighted))
    both = pd.concat([table, together]) if len(together) else table
    return both.groupby(["feature", "arm"], sort=False, as_index=False).max()


def _all_values(cohort: Cohort, plain: Array, weighted: Array) -> Iterator[dict[str, object]]:
    """Rows for `balance`, from each row's share of each arm before and after weighting.

    A number's values are its bins, so a step or a wave shows. Many levels count as given.
    """
    rows = cohort.sample
    values = dict(enumerate(rows.codes.T))
    many = dict(zip(cohort.encoding.with_many_levels, rows.levels.T, strict=True))
    unit = rows.cluster if cohort.assigned_share < 1 else None
    clear = RARELY / max(len(values) * (len(plain) - 1), 1)
    for (feature, level), arm in product((values | many).items(), range(1, len(plain))):
        after = level_gap(level, weighted[arm] - weighted[0], rows.weight, unit)
        if after.p_value >= clear and feature not in many:
            continue
        before = level_gap(level, plain[arm] - plain[0], rows.weight, unit)
        yield {
            "feature": cohort.features[feature],
            "arm": cohort.arms.labels[arm],
            "before": before.size * (before.p_value < clear),
            "after": after.size * (after.p_value < clear),
        }


def _immortal_time(study: Study) -> Iterator[Check]:
    """Of each response with a column of its own."""
    for name, metric in study.metrics.items():
        if name == "response" or (metric.has_delays and metric.date_columns()):
            yield from immortal_time.checks(study.measured(name), name)


def _size(cohort: Cohort) -> Check:
    rows = cohort.summary["rows"].to_numpy()
    responses = cohort.nonzero
    short = (rows < FEWEST_ROWS) | (responses < FEWEST_RESPONSES)
    arm = int(np.lexsort([responses, ~short])[0])
    noun = "responses" if "responses" in cohort.summary else "outcomes other than 0"
    label = cohort.arms.labels[arm]
    message = f"Arm {label!r} has {responses[arm]:,} {noun} in {rows[arm]:,} rows."
    remedy = "Intervals from so few are rough. Merge arms, or gather more rows."
    return Check.of("size", short.any(), responses[arm], message, remedy)


def _clusters(cohort: Cohort) -> Iterator[Check]:
    if not cohort.clustered:
        return
    count = len(np.unique(cohort.sample.cluster))
    at_least = "at least " if len(cohort.sample) < len(cohort) else ""
    message = f"There are {at_least}{count:,} clusters."
    remedy = "Intervals from so few are rough, and an arm in one cluster has none."
    yield Check.of("clusters", count < FEWEST_CLUSTERS, count, message, remedy)


def _one_arm_each(cohort: Cohort) -> Iterator[Check]:
    """Where that fails, it is among the cohort's doubts."""
    if cohort.exposures is not None and not cohort.exposures["in two arms"]:
        yield Check.of(EXPOSURES, False, 0, "Nobody was seen in more than one arm.", "")


def _assignment(cohort: Cohort) -> Iterator[Check]:
    """Arm sizes against the stated propensities."""
    n_stated = cohort.sample.propensity.shape[1]
    if not (n_stated and cohort.roles.chances):  # strata's chances are read from their sizes
        return
    sizes = cohort.summary["rows"].to_numpy()
    if n_stated == 1:
        expected, variance = _sizes_allowed(cohort)
    else:
        expected, variance = cohort.parts.sum(_expected_sizes)
    if cohort.clustered:  # whole clusters may have been assigned
        _, members = np.unique(cohort.sample.cluster, return_counts=True)
        variance = variance * np.sum(members**2.0) * len(cohort) / len(cohort.sample) ** 2
    squares = (sizes - expected) ** 2 / np.maximum(variance, 1e-9)
    arm = int(np.argmax(squares))
    p_value = min(len(sizes) * chdtrc(1, squares.max()), 1.0)
    message = (
        f"Arm {cohort.arms.labels[arm]!r} has {sizes[arm]:,} rows, where the stated assignment "
        f"gives about {expected[arm]:,.0f} (p = {p_value:.2g})."
    )
    remedy = "Rows were lost or propensity is wrong. Restore the rows, or state the true chances."
    yield Check.of("assignment", p_value < RARELY, p_value, message, remedy)


def _expected_sizes(rows: Rows) -> tuple[Array, Array]:
    chances = rows.propensity.astype(float)
    return rows.count @ chances, rows.count @ (chances * (1 - chances))


def _sizes_allowed(cohort: Cohort) -> tuple[Array, Array]:
    """Expected sizes and their variances, from the chance of the arm received alone.

    An arm's rows, each weighted by the inverse of that, stand for all who had a chance of the arm.
    Those may be few, but cannot be more than everyone: only an arm that is too large shows.
    """
    sizes = cohort.summary["rows"].to_numpy()
    stood_for, variance = cohort.parts.sum(partial(_inverse_sums, len(sizes)))
    most = (1 + ROUNDED_CHANCES) * len(cohort)
    return sizes * np.minimum(most / stood_for, 1.0), variance * (sizes / stood_for) ** 2


def _inverse_sums(n_arms: int, rows: Rows) -> tuple[Array, Array]:
    inverse = 1 / rows.propensity[:, 0].astype(float)
    stood_for = np.bincount(rows.arm, rows.count * inverse, n_arms)
    return stood_for, np.bincount(rows.arm, rows.count * inverse * (inverse - 1), n_arms)


def unexplained(study: Study) -> list[Hashable]:
    """The features that differ between arms, where nothing says whether arms were random."""
    cohort = study.cohort
    if cohort.sample.propensity.shape[1] or cohort.roles.observational:
        return []
    surprises = partial(_surprises, study.calendar.split)
    test = BalanceTest(cohort.encoding, surprises, cohort.clustered, cohort.assigned_share < 1)
    return test.differing(cohort.parts, cohort.sample)


def assumption(study: Study, measure: str, names: list[Hashable]) -> Iterator[Check]:
    """A warning if adjusting for those features moves one metric's effect by more than noise."""
    if not names:
        return
    split = study.calendar.split
    source = study.source(measure)
    table = source.at(source.firm_horizon)
    by_arm = source.unamended().at(source.firm_horizon).map(partial(_plain_sums, split))
    weight, total, squared_weight, squares = by_arm.sum(unchanged)
    plain = total / weight
    variances = (squares / weight - plain**2).clip(0) * squared_weight / weight**2
    adjusted = table.plain_means()
    before = plain[1:] - plain[0]
    after = adjusted[1:] - adjusted[0]
    moves = np.abs(after - before) / (np.sqrt(variances[1:] + variances[0]) + 1e-100)
    arm = int(np.argmax(moves))
    if not moves[arm] > 1:
        return
    message = (
        f"Feature {listing(names)} differs between the arms far beyond chance, and adjusting moves "
        f"the effect of arm {study.cohort.arms.labels[arm + 1]!r} on {measure!r} from "
        f"{before[arm]:+.3g} to {after[arm]:+.3g}. Arms were taken not to be random, and features "
        "to precede treatment."
    )
    remedy = (
        "If the test was random, give its chances as propensity (--propensity), and a feature that "
        "the treatment changed is left out. If not, and all features came first, say so with "
        "observational=True (--observational)."
    )
    yield Check("assumption", "warning", float(moves[arm]), message, remedy)


def gaps(source: ScoreSource) -> Iterator[Check]:
    """What was assumed of confounders that are often missing."""
    found = source.missing_confounders
    if found.gaps:
        names = [source.cohort.features[feature] for feature in found.gaps.features]
        message = (
            f"Feature {listing(names)} bears on both the arm and {source.measure!r}, and is "
            f"missing in {found.gaps.share:.0%} of the rows. It is taken to be missing at random, "
            "so complete rows stand in for those."
        )
        yield Check.of(GAPS, False, found.gaps.share, message, "")
    if found.left:
        message = (
            f"Feature {listing(found.left)} bears on both the arm and {source.measure!r}, and is "
            "often missing. Complete rows are too few or too different to stand in for the rest, "
            "so the effect holds only if the arm did not depend on the values that are missing."
        )
        remedy = (
            "If a gap means that there is no such value, fill it with one of its own, such as 0. "
            "If the value was known when the arm was chosen, recover it, or analyse the complete "
            "rows alone."
        )
        yield Check.of(GAPS, True, np.nan, message, remedy)


def _surprises(split: Split, rows: Rows) -> Surprises:
    return Surprises.of(rows, split.of_rows(rows))


def _plain_sums(split: Split, chunk: Scores) -> Array:
    """By arm, of its own rows: the weights, the outcomes, and the squares of each."""
    rows = chunk.rows
    outcome = rows.in_own_arm(chunk.predicted) + chunk.residual
    weight = rows.weight * split.balancing(rows)
    terms = (weight, weight * outcome, weight**2 / rows.count, weight * outcome**2)
    return np.array([np.bincount(rows.arm, term, len(split.overall)) for term in terms])


def _overlap(study: Study) -> Check:
    source = study.source(study.default)
    fair = POOR_OVERLAP * study.calendar.split.overall
    floor = source.weighting.floor
    poor, clipped = source.nuisances.sum(partial(_below, np.array([fair, floor])))
    share = poor / len(study.cohort)
    message = "Every row had a fair chance of every arm."
    if poor:
        message = (
            f"Overlap is poor in {poor:,} rows ({share:.1%}), whose chance of some "
            f"arm is below {fair.max():.2g}. Clipping raised {clipped:,} of them to "
            f"{floor.max():.2g}, and for those the estimate leans on the outcome model."
        )
    remedy = "Ask for the overlap population, or keep only people who could have had any arm."
    return Check.of("overlap", share > MOST_POOR, share, message, remedy)


def _below(limits: Array, chunk: Nuisances) -> Array:
    """For each set of the arms' `limits`, the rows whose chance of some arm is lower."""
    below = (chunk.propensity[:, None] < limits).any(axis=2)  # (n, n_sets)
    return (chunk.rows.count @ below).astype(np.int64)


def _balance(study: Study) -> Iterator[Check]:
    table = balance(study)
    if not len(table):
        return
    chance = -ndtri(RARELY / len(table))
    failing = (table["after"] > chance * table["std_error"]) & (table["after"] > IMBALANCE)
    # Erratic weights hide an imbalance in their own noise. It counts if it was clear before them.
    plain_error = np.sqrt(np.sum(1 / np.sort(study.cohort.summary["rows"])[:2]))
    failing |= (table["after"] > LARGE_IMBALANCE) & (table["before"] > chance * plain_error)
    candidates = table[failing] if failing.any() else table
    worst = candidates.loc[candidates["after"].idxmax()]
    message = (
        f"Feature {listing([worst['feature']])} differs most between arm {listing([worst['arm']])} "
        f"and the control: by {worst['after']:.2f} standard deviations after weighting, and "
        f"{worst['before']:.2f} before."
    )
    remedy = "Weighting has not removed this imbalance. Check overlap, or give propensity."
    check = Check.of("balance", failing.any(), worst["after"], message, remedy)
    if not failing.any() and worst["after"] > LARGE_IMBALANCE:
        message += " With so few rows, that may be chance."
        check = replace(check, status="cannot tell", message=message)
    yield check
    yield from numeric_codes.checks(study.cohort, set(table["feature"][failing]))
