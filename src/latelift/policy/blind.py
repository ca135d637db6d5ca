"""What an analyst would see who read "no response yet" as "never"."""

from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.policy.evidence import Evidence, Scored
from latelift.policy.modelled import Schedule


def blind_scores(evidence: Evidence) -> Parts[Array]:
    """(n, n_arms): scores of having responded so far. They still adjust for confounding."""
    seen, expected = evidence.parts.sum(partial(_totals, evidence.horizon))
    scale = seen / np.maximum(expected, 1e-300)
    return evidence.parts.map(partial(_scores, evidence.horizon, scale))


def blind_schedule(evidence: Evidence) -> Schedule:
    """Each response counts as often as follow-up in its arm would have shown it."""
    scorer = evidence.analysis.crossfit.scorer
    longest = max(tail.longest for tail in evidence.analysis.tails)
    end = float(scorer.clock.end(min(evidence.horizon, longest)))
    ends = np.append(scorer.edges[scorer.edges < end], end)
    middles = ends - np.diff(ends, prepend=0.0) / 2
    return Schedule(ends, np.exp(-scorer.censoring.before(middles)))


def _received(horizon: float, chunk: Scored) -> tuple[Array, Array, Array]:
    """In the arm received: the response so far, its prediction, and the propensity."""
    rows = chunk.rows
    own = (np.arange(len(rows)), rows.arm)
    return rows.event & (rows.time <= horizon), chunk.predicted[own], chunk.propensity[own]


def _totals(horizon: float, chunk: Scored) -> tuple[Array, Array]:
    (seen, predicted, _), rows, n_arms = _received(horizon, chunk), chunk.rows, chunk.value.shape[1]
    by_arm = partial(np.bincount, rows.arm, minlength=n_arms)
    return by_arm(rows.weight * seen), by_arm(rows.weight * predicted)


def _scores(horizon: float, scale: Array, chunk: Scored) -> Array:
    (seen, predicted, propensity), arm = _received(horizon, chunk), chunk.rows.arm
    scores = chunk.predicted * scale
    scores[np.arange(len(arm)), arm] += (seen - predicted * scale[arm]) / propensity
    return scores
