"""Borrow the tail: each arm's curve is p H(t exp(-s)), with p free and H the past's shape.

The drift s has Student's t for its prior, and the arm's early responses for its likelihood. Two
rivals share the rest of the prior: any other pace, and any other shape. As they gain, the answer
moves back to the arm's own, as with a robust mixture prior (Schmidli et al., 2014).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp, xlogy

from latelift.response.awaited import untold
from latelift.response.ceiling import Z95
from latelift.response.follow_up import Support, Tail
from latelift.response.history import Shape
from latelift.response.life_table import coarse
from latelift.response.loan import Loan
from latelift.types import Array

PRIOR_DOF = 4  # of the drift's Student's t
FURTHEST = 3.0  # the largest drift that is considered, either way
N_DRIFTS = 241  # points on its grid
N_CELLS = 8  # of time, in which the present is compared with the past
PART_DRIFT = 0.25  # how far the pace of some of an arm's people may lie from the whole arm's
RIVAL_ODDS = 0.03  # of each rival, before any response
OCCAM = 1.5  # in log likelihood, for each cell that another shape is free to fit
SAME_WITHIN = 0.05  # no two studies' cells agree more closely, however large they are
DOUBTED = 0.15  # the rivals' chance at which the loan starts to fade
REJECTED = 0.85  # and at which it is gone
FEWEST_RESPONSES = 10  # with fewer, there is nothing to scale up
LEAST_SHARE = 0.02  # likewise, of the past's responses by the arm's horizon
EVER = 1e6  # supported horizons


class _Evidence(NamedTuple):
    drifts: Array
    likelihood: Array  # times the width of each drift's cell, in logs
    rivals: Array  # each one's log Bayes factor

    def posterior(self, log_prior: Array) -> Array:
        """Each drift's chance."""
        log_posterior = self.likelihood + log_prior
        return np.exp(log_posterior - logsumexp(log_posterior))


class _Growth(NamedTuple):
    """By each end, as multiples of the responses seen: the median to come, and its 95% limits."""

    low: Array
    middle: Array
    high: Array


def lend(
    arms: Sequence[Support], shapes: Sequence[Shape | None], expected: Sequence[float] | Array
) -> list[Support]:
    """The arms, each with its loan where the past has something to add.

    `expected` is what the arm's own model has still to come. Arms tend to drift together, so
    their joint evidence against the past counts against each.
    """
    found = [
        _evidence(arm, shape) if shape and not obstacle(arm, shape) else None
        for arm, shape in zip(arms, shapes, strict=True)
    ]
    joint = sum((evidence.rivals for evidence in found if evidence), start=np.zeros(2))
    lent = []
    for arm, shape, evidence, own in zip(arms, shapes, found, expected, strict=True):
        if shape and evidence:
            conflict = _conflict(np.maximum(evidence.rivals, joint))
            loan = _loan(arm, shape, evidence, conflict, own)
            lent.append(arm.with_loan(loan, untold(arm.tail.waves, shape.seen, loan.conflict)))
        else:
            lent.append(arm.with_loan(arm.loan))
    return lent


def obstacle(arm: Support, shape: Shape | None) -> str:
    """Why an arm can borrow nothing, if it cannot."""
    end = arm.table.knots.ends[arm.knot]
    if shape is None:
        return "the history has too few responses"
    if shape.ends[-1] <= end:
        return "the history is followed no further than it is"
    responses = arm.table.responses[: arm.knot + 1].sum()
    if responses < FEWEST_RESPONSES or shape.seen(end) < LEAST_SHARE:
        return "too few responses have come to scale up"
    return ""


def _conflict(rivals: Array) -> float:
    """From 0 to 1, as the rivals' log Bayes factors take their chance from doubted to rejected."""
    chance = expit(np.log(RIVAL_ODDS) + logsumexp(rivals))
    return float(np.clip((chance - DOUBTED) / (REJECTED - DOUBTED), 0, 1))


def _log_prior(drifts: Array, shape: Shape) -> Array:
    return stats.t.logpdf(drifts, PRIOR_DOF, scale=shape.drift)


def _evidence(arm: Support, shape: Shape) -> _Evidence:
    """The counts in a few cells of time, given their total. The past's own noise tempers them."""
    ends, counts, exposure = _cells(arm)
    reach = np.arcsinh(FURTHEST / shape.drift)
    drifts = shape.drift * np.sinh(np.linspace(-reach, reach, N_DRIFTS))
    curves = shape.at(np.exp(-drifts)[:, None] * ends)  # (n_drifts, n_cells)
    stray = 1e-3 * curves[:, -1:] / len(ends)  # so that no cell is impossible
    due = exposure * (np.diff(curves, prepend=0.0) + stray + 1e-12)

    total = counts.sum()
    multinomial = np.log(due / due.sum(axis=1, keepdims=True)) @ counts
    saturated = xlogy(counts, counts / total).sum()
    horizon = arm.table.knots.ends[arm.knot]
    past_responses = shape.seen(horizon) ** 2 / shape.variance_at(horizon)
    dispersion = 1 + total / past_responses + total / len(counts) * SAME_WITHIN**2
    likelihood = (multinomial - saturated) / dispersion + np.log(np.gradient(drifts))

    alike = logsumexp(likelihood + _log_prior(drifts, shape))
    other_pace = logsumexp(likelihood + stats.norm.logpdf(drifts, scale=max(1, 3 * shape.drift)))
    other_shape = -OCCAM * (len(counts) - 1)
    return _Evidence(drifts, likelihood, rivals=np.array([other_pace, other_shape]) - alike)


def _cells(arm: Support) -> tuple[Array, Array, Array]:
    """Each cell's end, its responses, and the rows followed through it, responders included."""
    table = arm.table
    ends = table.knots.ends
    size = max(table.last, arm.knot) + 1
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]
    counts, at_risk = table.cells(bounds)
    silent_at_start = np.append(1.0, table.silent[bounds[:-1]]).clip(1e-9)
    return ends[bounds], counts, at_risk / silent_at_start + 1e-9


def _loan(arm: Support, shape: Shape, evidence: _Evidence, conflict: float, own: float) -> Loan:
    """The past's growth, mixed with the arm's own by their `conflict`."""
    tail = arm.tail
    drifts = evidence.drifts
    ends = _ends(arm.table.knots.ends[arm.knot], shape)
    room = (1 - tail.gone) / tail.seen - 1  # the growth if everyone responds who still can
    growth_under = partial(_growth, shape, ends, drifts, most_own=tail.high / tail.seen)

    chances = evidence.posterior(_log_prior(drifts, shape))
    whole = growth_under(chances)
    part = growth_under(_of_a_part(drifts, chances))
    lowest = np.minimum(part.low, whole.low)
    highest = np.maximum(part.high, whole.high)
    past = np.array([lowest, whole.low, whole.middle, whole.high, highest])

    least, expected, most = _growth_alone(tail, own, ends, whole.middle)
    # At another pace, a wave that the past had may still come, though the arm itself shows none.
    free_chances = evidence.posterior(-0.5 * drifts**2)
    at_other_pace = growth_under(free_chances).high
    if min(at_other_pace[-1], room) > most[-1] + 1e-9:
        most = np.maximum(most, at_other_pace)
        conflict = min(conflict, 0.99)
    alone = np.array([least, least, expected, most, most])

    mixed = np.minimum((1 - conflict) * past + conflict * alone, room)
    growth = np.maximum.accumulate(mixed.clip(1e-9), axis=1)
    mean_drift = ((1 - conflict) * chances + conflict * free_chances) @ drifts
    return Loan(ends, growth, conflict, stretch=float(np.exp(mean_drift)))


def _ends(horizon: float, shape: Shape) -> Array:
    """The arm's horizon, the past's later ends, a few beyond them, and one for "ever"."""
    beyond = max(shape.ends[-1], 2 * horizon) * np.geomspace(1.1, 20, 12)
    return np.unique([horizon, *shape.ends[shape.ends > horizon], *beyond, EVER * beyond[-1]])


def _of_a_part(drifts: Array, chances: Array) -> Array:
    """The chances of the drift of some of an arm's people, from those of the whole arm's."""
    gaps = drifts - drifts[:, None]
    kernel = np.exp(-0.5 * (gaps / PART_DRIFT) ** 2) * np.gradient(drifts)
    return chances @ (kernel / kernel.sum(axis=1, keepdims=True))


def _growth_alone(tail: Tail, own: float, ends: Array, past: Array) -> _Growth:
    """The growth by the arm's `own` model and limits, spread over time as the `past`'s is."""
    horizon = ends[0]
    progress = past / past[-1] if past[-1] > 1e-9 else 1 - horizon / ends
    below, _ = tail.slack(own)
    least = (own - below) * progress
    expected = own * progress
    at_cubic_pace = tail.seen * ((ends / horizon) ** 3 - 1)
    most = np.maximum(np.minimum(tail.high, at_cubic_pace), expected)
    return _Growth(least / tail.seen, expected / tail.seen, most / tail.seen)


def _growth(shape: Shape, ends: Array, drifts: Array, chances: Array, most_own: float) -> _Growth:
    """The past's growth, with limits from the drift and from the past's own errors.

    The late part may also drift apart from the early one. What the past left unseen is no more than
    the present allows.
    """
    times = np.exp(-drifts)[:, None] * ends  # (n_drifts, n_ends), at the past's pace
    curves = shape.at(times)
    low, middle, high = _quantiles(curves / curves[:, :1].clip(1e-9) - 1, chances)

    typical = times[np.argmax(np.cumsum(chances) >= 0.5)]  # at the median drift
    seen = max(float(shape.at(typical[0])), 1e-9)
    variance = shape.variance_at(typical)
    sampling_variance = (variance - variance[0] + middle**2 * variance[0]) / seen**2
    noise = Z95 * np.sqrt(sampling_variance + (shape.drift * middle) ** 2)

    unseen = shape.unseen(typical) / seen
    unseen_less, unseen_more = np.diff(shape.later)[:, None] * unseen
    below = np.linalg.norm([middle - low, noise, unseen_less], axis=0)
    above = np.hypot(high - middle, noise) + np.minimum(unseen_more, most_own)
    return _Growth((middle - below).clip(0), middle, middle + above)


def _quantiles(growth: Array, chances: Array) -> _Growth:
    """Over the drifts, of the growth (n_drifts, n_ends) under each."""
    order = np.argsort(growth, axis=0, kind="stable")
    ranked = np.take_along_axis(growth, order, axis=0)
    reached = np.cumsum(chances[order], axis=0)

    def quantile(share: float) -> Array:
        rank = np.argmax(reached >= share, axis=0)
        return ranked[rank, np.arange(growth.shape[1])].clip(0)

    return _Growth(quantile(0.025), quantile(0.5), quantile(0.975))
