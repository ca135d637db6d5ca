"""Spans of entry, and of dates, whose hazard differs from that of others at the same ages.

Arrays are Lexis diagrams of shape (n_bins, n_bins): by bin of entry, and by age, the bins since.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from latelift.cohort import Cohort
from latelift.cohort.roles import SECONDS
from latelift.response.date_bins import bin_of
from latelift.response.life_table import from_here_on
from latelift.types import Array

CHANCE = 0.01  # Bonferroni's bound on finding a change where there is none
MOST_CHANGES = 3  # that are sought, one after another
LEAST_RATIO = 1.2  # of hazards: a smaller change is real in any large table, and hardly matters
LEAST_VARIANCE = 5  # of a window's count, for its deviance to be chi-square
NEXT_TO_NONE = 1e-3  # stands for a ratio of zero


class Span(NamedTuple):
    """From one instant up to another, in seconds since 1970, the hazard is `ratio` times usual."""

    start: float
    end: float
    ratio: float


class _Window(NamedTuple):
    """Bins from `first` up to `end`, whose hazard is `ratio` times that of the rest."""

    first: int
    end: int
    ratio: float
    deviance: float


def changes_of_hazard(cohort: Cohort, edges: Array) -> tuple[list[Span], list[Span]]:
    """The drift, by time of entry, and the shocks, by date.

    The strongest is found by a scan of log-rank tests, and allowed for; then the next.
    """
    events, exposure = _lexis(cohort, edges)
    all_events = events.sum(axis=0)
    n_bins = len(edges) - 1
    entry, age = np.indices((n_bins, n_bins))
    date = np.minimum(entry + age, n_bins - 1)
    drift: list[Span] = []
    shocks: list[Span] = []
    allowed_for = np.ones((n_bins, n_bins))
    for _ in range(MOST_CHANGES):
        expected = _expected(events, exposure, allowed_for)
        by_entry = _scan(all_events, expected, entry)
        by_date = _scan(all_events, expected, date)
        is_shock = by_date.deviance > by_entry.deviance
        first, end, ratio, deviance = by_date if is_shock else by_entry
        place = date if is_shock else entry
        if n_bins**2 * chdtrc(1, deviance) > CHANCE:
            break

        # Name the later entrants as the ones who differ, and of dates the lesser part.
        is_greater_part = 2 * expected[date < end].sum() > expected.sum()
        if first == 0 and (is_greater_part or not is_shock):
            first = end
            end = int(place[expected > 0].max()) + 1
            ratio = 1 / max(ratio, NEXT_TO_NONE)

        span = Span(edges[first], edges[end], ratio)
        if not is_shock:
            drift.append(span)
        elif all(span.end < shock.start or shock.end < span.start for shock in shocks):
            shocks.append(span)
        allowed_for[(place >= first) & (place < end)] *= max(ratio, NEXT_TO_NONE)
    return drift, shocks


def _lexis(cohort: Cohort, edges: Array) -> tuple[Array, Array]:
    """(n_arms, n_bins, n_bins) each: the sample's responses, and its rows at risk."""
    rows = cohort.sample.take(cohort.sample.time >= 0)
    n_bins = len(edges) - 1
    # Scale the weights so that responses count as their effective number.
    response_weight = np.sum(rows.weight * rows.event)
    response_squares = np.sum(rows.weight**2 * rows.event + 1e-300)
    weight = rows.weight * response_weight / response_squares

    entry = rows.outcome.entry
    unit = SECONDS[cohort.unit]
    first = bin_of(edges, entry)
    last = bin_of(edges, entry + unit * rows.time)
    rest_of_bin = edges[last + 1] - entry - unit * cohort.clock.end(rows.time)
    share_missed = (rest_of_bin / (edges[1] - edges[0])).clip(0, 1)

    shape = (len(cohort.arms), n_bins, n_bins)
    cell = np.ravel_multi_index((rows.arm, first, last - first), shape)

    def counted(amount: Array) -> Array:
        return np.bincount(cell, amount, np.prod(shape)).reshape(shape)

    events = counted(weight * rows.event)
    missed = counted(np.where(rows.event, 0.0, weight * share_missed))
    return events, from_here_on(counted(weight)) - missed


def _expected(events: Array, exposure: Array, allowed_for: Array) -> Array:
    """The responses if each arm's hazard depends on age alone, times the ratios `allowed_for`."""
    expected = np.zeros(allowed_for.shape)
    for arm_events, arm_exposure in zip(events, exposure, strict=True):
        exposure_by_age = (allowed_for * arm_exposure).sum(axis=0)
        hazard = arm_events.sum(axis=0) / np.maximum(exposure_by_age, 1e-300)
        expected += hazard * arm_exposure
    return allowed_for * expected


def _scan(events: Array, expected: Array, place: Array) -> _Window:
    """The window of `place` with the largest deviance, among those with a ratio that matters."""
    observed, due, variance = _log_rank(events, expected, place)
    usable = np.triu(variance >= LEAST_VARIANCE)
    variance = np.where(usable, variance, 1.0)
    due = np.where(usable, due, 1.0)

    # The window's hazard over the rest's, as if all ages shared the window's share of exposure.
    due_outside = due * variance / np.maximum(due - variance, 1e-9)
    observed_outside = (due + due_outside - observed).clip(0)
    ratio = observed / due / np.maximum(1 - (observed - due) / due_outside, NEXT_TO_NONE)
    inside = xlogy(observed, observed / due)
    outside = xlogy(observed_outside, observed_outside / due_outside)

    matters = (ratio > LEAST_RATIO) | (ratio < 1 / LEAST_RATIO)
    deviance = np.where(usable & matters, 2 * (inside + outside), 0)
    first, end = np.unravel_index(np.argmax(deviance), deviance.shape)
    return _Window(int(first), int(end), float(ratio[first, end]), float(deviance[first, end]))


def _log_rank(events: Array, expected: Array, place: Array) -> tuple[Array, Array, Array]:
    """At [first, end]: the responses in that window, those expected, and the log-rank variance."""
    n_bins = len(events)
    events_by_place = np.bincount(place.ravel(), events.ravel(), n_bins)
    events_before = np.append(0, np.cumsum(events_by_place))
    observed = (events_before - events_before[:, None]).clip(0)

    cell = place * n_bins + np.arange(n_bins)
    by_place_and_age = np.bincount(cell.ravel(), expected.ravel(), n_bins**2).reshape(n_bins, -1)
    before_by_age = np.vstack([np.zeros(n_bins), np.cumsum(by_place_and_age, axis=0)])
    due_before = before_by_age.sum(axis=1)
    due = due_before - due_before[:, None]

    # The variance is `due`, less the sum over ages of (the window's part)^2 / (the age's total).
    gram = before_by_age / np.maximum(before_by_age[-1], 1e-300) @ before_by_age.T
    squares = np.diag(gram) + np.diag(gram)[:, None] - 2 * gram
    return observed, due, due - squares
