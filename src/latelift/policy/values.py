"""What the learned policy is worth, beside nobody, everybody and the delay-blind policy."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.inference.averages import Terms, means
from latelift.policy.evidence import Evidence, Exposure, Scored
from latelift.policy.stakes import Stakes

Choices = tuple[Array, Array]
"""Each row's arm under the rule learned without its fold, and under the rule learned on all."""

Piece = tuple[Scored, tuple[Choices, Choices]]


def value_tables(
    evidence: Evidence,
    stakes: Stakes,
    rules: tuple[Parts[Choices], Parts[Choices]],
    level: float,
    tuned_together: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each policy's value, and the learned policy's lead over each of the others.

    `rules` are the learned one and the delay-blind one. Each is valued by its folds' rules. Where
    those differ from the final rule, the noise of that difference is added to the variance: it is
    as far as the final rule's value may lie from theirs, and it grows when rules rest on chance.
    Folds that were `tuned_together` agree more than chance would have them, so there the noise of
    the targeting itself, the rule's lead over dealing out the same arms at random, counts twice.
    """
    learned, blind = rules
    labels = evidence.cohort.arms.labels
    names = ["learned", "nobody", *(f"everybody: {arm}" for arm in labels[1:]), "delay-blind"]
    pieces, n = evidence.parts.zip(learned.zip(blind)), len(names)
    (mean,) = means(pieces, partial(_terms, stakes), evidence.cohort.clustered)
    assert mean is not None
    mass, later = (total / evidence.weight for total in pieces.sum(_by_arm))

    # The columns are the n policies, then the final learned rule and the final blind one.
    unit, final = np.eye(n + 2), [n, *range(1, n - 1), n + 1]
    # A rule that gives everyone one arm is that policy, and has its value.
    judged = [
        1 + int(mass[f].argmax()) if mass[f].max() > 1 - 1e-12 else k for k, f in enumerate(final)
    ]

    def estimate(policy: int, less: int | None = None) -> dict[str, Any]:
        slopes, drift, targeting = directions = np.zeros((3, n + 2))
        for sign, k in ((1, policy), (-1, less)):
            if k is not None:
                own = unit[judged[k]]
                slopes += sign * own
                drift += sign * (unit[final[k]] - own)
                targeting += sign * tuned_together * (own - own @ mass @ unit[1 : n - 1])
        value = float(slopes @ mean.value)
        variance = float(np.trace(directions @ mean.covariance @ directions.T))
        reach = abs(stakes.worth) * (np.abs(slopes) @ mass > 0)
        exposure = Exposure(stakes.worth * slopes @ mass, stakes.worth * slopes @ later, reach)
        return evidence.estimate(value, variance, mean.freedom, exposure, level)

    def verdict(*policies: int) -> dict[str, str]:
        # A learned rule rests on every arm, also on those that it turned down.
        chose = {0, n - 1} & set(policies)
        return evidence.verdict(range(len(labels)) if chose else [k - 1 for k in policies])

    values, leads = [], []
    for k, name in enumerate(names):
        gain, shares = estimate(k, less=1), mass[final[k]]
        row = {"policy": name, "horizon": evidence.horizon, **estimate(k), "gain": gain["estimate"]}
        row |= {f"gain_{column}": gain[column] for column in ("lower", "upper", "p_value")}
        row |= {"share_treated": shares[1:].sum(), "cost": shares @ stakes.costs}
        values.append(row | {"within_limit": bool(shares @ stakes.load <= 1 + 1e-9)} | verdict(k))
        if k:
            about = {"against": name, "horizon": evidence.horizon}
            leads.append(about | estimate(0, less=k) | verdict(0, k))
    return pd.DataFrame(values), pd.DataFrame(leads)


def _arms(piece: Piece) -> Array:
    """(n_rows, n_columns): the arm that each column gives each row."""
    chunk, ((learned, final), (blind, final_blind)) = piece
    constant = np.broadcast_to(np.arange(chunk.value.shape[1]), chunk.value.shape)
    return np.column_stack([learned, constant, blind, final, final_blind])


def _terms(stakes: Stakes, piece: Piece) -> Terms:
    rows, net = piece[0].rows, stakes.net(piece[0].value)
    return Terms(np.take_along_axis(net, _arms(piece), axis=1), rows.weight, rows.unit)


def _by_arm(piece: Piece) -> tuple[Array, Array]:
    """Each (n_columns, n_arms): the weight given each arm, and what is still to come of it."""
    chunk, arms, weight = piece[0], _arms(piece), piece[0].rows.weight
    sums = np.array(
        [np.array([weight, weight * later]) @ (arms == a) for a, later in enumerate(chunk.later.T)]
    )
    return sums[:, 0].T, sums[:, 1].T
