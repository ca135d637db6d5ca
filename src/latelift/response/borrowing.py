"""Borrow the tail: each arm's curve is p H(t exp(-s)), with p free and H the past's shape.

The drift s has Student's t for its prior, and the arm's early responses for its likelihood. Two
rivals share the rest of the prior: any other pace, and any other shape. As they gain, the answer
moves back to the arm's own, as with a robust mixture prior (Schmidli et al., 2014).
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp, xlogy

from latelift.response.follow_up import Z95, Support
from latelift.response.history import Shape
from latelift.response.life_table import coarse
from latelift.response.loan import Loan
from latelift.types import Array

PRIOR_DOF, FURTHEST, N_DRIFTS, N_CELLS = 4, 3.0, 241, 8
PART_DRIFT = 0.25  # how far the pace of some of an arm's people may lie from the whole arm's
RIVAL_ODDS = 0.03  # of each rival, before any response
OCCAM = 1.5  # in log likelihood, for each cell that another shape is free to fit
SAME_WITHIN = 0.05  # no two studies' cells agree more closely, however large they are
DOUBTED, REJECTED = 0.15, 0.85  # the rivals' chances between which the loan fades out
FEWEST_RESPONSES, LEAST_SHARE = 10, 0.02  # with less of either, there is nothing to scale up
EVER = 1e6  # supported horizons


class _Evidence(NamedTuple):
    drifts: Array
    likelihood: Array  # times the width of each drift's cell, in logs
    rivals: Array  # each one's log Bayes factor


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
    joint = np.sum([np.zeros(2), *(each.rivals for each in found if each)], axis=0)
    lent = list(map(copy, arms))
    for arm, shape, evidence, own in zip(lent, shapes, found, expected, strict=True):
        if shape and evidence:
            chance = expit(np.log(RIVAL_ODDS) + logsumexp(np.maximum(evidence.rivals, joint)))
            conflict = float(np.clip((chance - DOUBTED) / (REJECTED - DOUBTED), 0, 1))
            arm.loan = _loan(arm, shape, evidence, conflict, own)
    return lent


def obstacle(arm: Support, shape: Shape | None) -> str:
    """Why an arm can borrow nothing, if it cannot."""
    end = arm.table.knots.ends[arm.knot]
    if shape is None:
        return "the history has too few responses"
    if shape.ends[-1] <= end:
        return "the history is followed no further than it is"
    if arm.table.responses[: arm.knot + 1].sum() < FEWEST_RESPONSES or (
        shape.seen(end) < LEAST_SHARE
    ):
        return "too few responses have come to scale up"
    return ""


def _evidence(arm: Support, shape: Shape) -> _Evidence:
    """The counts in a few cells of time, given their total. The past's own noise tempers them."""
    table, ends = arm.table, arm.table.knots.ends
    size = max(table.last, arm.knot) + 1
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]
    counts, at_risk = table.cells(bounds)
    exposure = at_risk / np.append(1.0, table.silent[bounds[:-1]]).clip(1e-9) + 1e-9
    reach = np.arcsinh(FURTHEST / shape.drift)
    drifts = shape.drift * np.sinh(np.linspace(-reach, reach, N_DRIFTS))
    curves = shape.at(np.exp(-drifts)[:, None] * ends[bounds])
    due = exposure * (np.diff(curves, prepend=0.0) + 1e-3 * curves[:, -1:] / len(bounds) + 1e-12)
    total, end = counts.sum(), ends[arm.knot]
    past = shape.seen(end) ** 2 / shape.variance_at(end)
    dispersion = 1 + total / past + total / len(counts) * SAME_WITHIN**2
    lag = (
        np.log(due / due.sum(axis=1, keepdims=True)) @ counts - xlogy(counts, counts / total).sum()
    )
    likelihood = lag / dispersion + np.log(np.gradient(drifts))
    alike = logsumexp(likelihood + stats.t.logpdf(drifts, PRIOR_DOF, scale=shape.drift))
    other_pace = logsumexp(likelihood + stats.norm.logpdf(drifts, scale=max(1, 3 * shape.drift)))
    return _Evidence(drifts, likelihood, np.array([other_pace, -OCCAM * (len(counts) - 1)]) - alike)


def _loan(arm: Support, shape: Shape, evidence: _Evidence, conflict: float, own: float) -> Loan:
    tail, (drifts, likelihood, _) = arm.tail, evidence
    end = arm.table.knots.ends[arm.knot]
    room = (1 - tail.gone) / tail.seen - 1
    further = max(shape.ends[-1], 2 * end) * np.geomspace(1.1, 20, 12)
    ends = np.unique([end, *shape.ends[shape.ends > end], *further, EVER * further[-1]])
    posterior = likelihood + stats.t.logpdf(drifts, PRIOR_DOF, scale=shape.drift)
    weights = np.exp(posterior - logsumexp(posterior))
    low, middle, high = _limits(shape, ends, drifts, weights, tail.high / tail.seen)
    apart = np.exp(-0.5 * ((drifts - drifts[:, None]) / PART_DRIFT) ** 2) * np.gradient(drifts)
    spread = weights @ (apart / apart.sum(axis=1, keepdims=True))
    lowest, _, highest = _limits(shape, ends, drifts, spread, tail.high / tail.seen)
    past = np.array([np.minimum(lowest, low), low, middle, high, np.maximum(highest, high)])

    progress = middle / middle[-1] if middle[-1] > 1e-9 else 1 - end / ends
    least = (own - tail.slack(own)[0]) * progress
    most = np.maximum(np.minimum(tail.high, tail.seen * ((ends / end) ** 3 - 1)), own * progress)
    alone = np.array([least, least, own * progress, most, most]) / tail.seen
    free = np.exp(likelihood - 0.5 * drifts**2 - logsumexp(likelihood - 0.5 * drifts**2))
    # At another pace, a wave that the past had may still come, though the arm itself shows none.
    paced = _limits(shape, ends, drifts, free, tail.high / tail.seen)[2]
    if min(paced[-1], room) > alone[-1, -1] + 1e-9:
        alone[3:], conflict = np.maximum(alone[3:], paced), min(conflict, 0.99)
    growth = np.minimum((1 - conflict) * past + conflict * alone, room)
    stretch = np.exp(((1 - conflict) * weights + conflict * free) @ drifts)
    return Loan(ends, np.maximum.accumulate(growth.clip(1e-9), axis=1), conflict, float(stretch))


def _limits(shape: Shape, ends: Array, drifts: Array, weights: Array, most_own: float) -> Array:
    """(3, len(ends)): the growth's median and limits, from the drift and the past's own errors.

    The late part may also drift apart from the early one. What the past left unseen is no more than
    the present allows.
    """
    times = np.exp(-drifts)[:, None] * ends
    curves = shape.at(times)
    growth = curves / curves[:, :1].clip(1e-9) - 1
    order = np.argsort(growth, axis=0, kind="stable")
    reached, ranked = np.cumsum(weights[order], axis=0), np.take_along_axis(growth, order, axis=0)
    low, middle, high = (
        ranked[np.argmax(reached >= share, axis=0), np.arange(len(ends))].clip(0)
        for share in (0.025, 0.5, 0.975)
    )
    typical = times[np.argmax(np.cumsum(weights) >= 0.5)]
    variance, seen = shape.variance_at(typical), max(float(shape.at(typical[0])), 1e-9)
    noise = (variance - variance[0] + middle**2 * variance[0]) / seen**2
    noise = Z95 * np.sqrt(noise + (shape.drift * middle) ** 2)
    unseen = shape.unseen(typical) / seen
    less, more = np.diff(shape.later)[:, None] * unseen
    below = np.linalg.norm([middle - low, noise, less], axis=0)
    above = np.hypot(high - middle, noise) + np.minimum(more, most_own)
    return np.array([(middle - below).clip(0), middle, middle + above])
