"""What the learned policy is worth, beside nobody, everybody and the delay-blind policy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latelift.analysis.averages import beside, tidy
from latelift.inference.estimator import Strata, weighted_means, whole_means
from latelift.inference.intervals import Row
from latelift.inference.source import ScoreTable
from latelift.parallel.parts import Parts
from latelift.policy.stakes import Stakes
from latelift.response.follow_up import VERDICTS
from latelift.types import Array


def value_tables(
    net: ScoreTable,
    stakes: Stakes,
    rules: dict[str, Parts[Array]],
    level: float,
    tuned_together: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each policy's value (Athey and Wager, 2021), and the learned one's lead over the others.

    Each of the `rules` has two columns of arms: from the rule learned without the row's fold, by
    which it is valued, and from the final rule. The noise of their difference is added to the
    variance: it is as far as the final rule's value may lie from the folds', and it grows when
    rules rest on chance. Folds that were `tuned_together` agree more than chance would have them,
    so there the noise of the targeting itself, against dealing out the same arms, counts twice.
    """
    labels, horizon = net.source.cohort.arms.labels, net.estimands[0].horizon
    choices, each = rules["learned"], np.eye(len(labels))
    for other in list(rules.values())[1:]:
        choices = choices.zip(other).map(np.hstack)
    weights = net.source.cohort.parts.map(lambda rows: rows.weight)
    mass = weights.zip(choices).sum(partial(_mass, len(labels)))
    mass, columns = mass / mass[0].sum(), np.eye(len(mass))

    # For each policy: what is valued, its drift to the final rule, and its targeting.
    parts, shares = {}, {}
    for name, arm in zip(("nobody", *(f"everybody: {a}" for a in labels[1:])), each, strict=True):
        parts[name], shares[name] = np.outer([1, 0, 0], np.append(0 * columns[0], arm)), arm
    for k, name in enumerate(rules):
        folds, final = (np.append(columns[2 * k + j], 0 * each[0]) for j in (0, 1))
        dealt, shares[name] = np.append(0 * columns[0], mass[2 * k]), mass[2 * k + 1]
        parts[name] = np.array([folds, final - folds, tuned_together * (folds - dealt)])
        if shares[name].max() > 1 - 1e-12:  # a rule that gives everyone one arm has its value
            parts[name] = np.outer([1, 0, 0], np.append(0 * columns[0], shares[name].round()))
    names = ["learned", *(name for name in parts if name != "learned")]
    asked = [parts[name] - less * parts["nobody"] for name in names for less in (0, 1)]
    asked += [parts["learned"] - parts[name] for name in names[1:]]
    found = _estimates(net, choices, np.array(asked), level)

    values = []
    for name, value, gain in zip(names, found[::2], found[1::2], strict=False):
        row = {"policy": name, "horizon": horizon, **value, "gain": gain["estimate"]}
        row |= {f"gain_{column}": gain[column] for column in ("lower", "upper", "p_value")}
        row |= {"share_treated": shares[name][1:].sum(), "cost": shares[name] @ stakes.costs}
        row["within_limit"] = bool(shares[name] @ stakes.load <= 1 + 1e-9)
        if "verdict" in row:
            row["verdict"] = max(row.pop("verdict"), gain["verdict"], key=VERDICTS.index)
        values.append(row | ({"note": gain["note"]} if "note" in gain else {}))
    leads = zip(names[1:], found[2 * len(names) :], strict=True)
    table, own = tidy(values), net.source.own
    if own and "borrowed" in table and np.isfinite(net.estimands[0].bounds).all():
        alone = replace(own.table(net.estimands).kept(), slope=net.slope, offset=net.offset)
        unaided = value_tables(alone, stakes, rules, level, tuned_together)[0]
        table = beside(table, unaided, names=("gain", "gain_lower", "gain_upper"))
    return table, tidy({"against": name, "horizon": horizon} | row for name, row in leads)


def _estimates(net: ScoreTable, choices: Parts[Array], asked: Array, level: float) -> list[Row]:
    """`asked` is (contrasts, 3, choices + arms): each with two more whose variance adds to its own.

    Those that are the same for everyone are read from the arms' plain means, as `ate` reads them.
    """
    n_arms, whole = len(net.arms), whole_means(net)
    distinct, place = np.unique(asked.reshape(-1, asked.shape[2]), axis=0, return_inverse=True)
    varies = distinct[:, :-n_arms].any(axis=1)
    found = [(whole, contrast[-n_arms:]) for contrast in distinct]
    if varies.any():
        treated = Strata(choices.map(lambda arms: arms[:, 1]), n_arms)
        weigh = partial(_coefficients, distinct[varies], n_arms)
        for k, means in zip(
            np.flatnonzero(varies), weighted_means(net, choices, weigh, treated), strict=True
        ):
            found[k] = (means, np.ones(n_arms))
    rows = []
    for own, *added in place.reshape(-1, 3):
        extra = sum(found[k][0].variance(found[k][1]) for k in added)
        rows.append(found[own][0].combination(found[own][1], level, extra))
    return rows


def _coefficients(contrasts: Array, n_arms: int, choices: Array) -> Iterator[Array]:
    given = choices.T[:, :, None] == np.arange(n_arms)
    for contrast in contrasts:
        yield np.tensordot(contrast[:-n_arms], given, 1) + contrast[-n_arms:]


def _mass(n_arms: int, piece: tuple[Array, Array]) -> Array:
    return np.array([np.bincount(arms, piece[0], n_arms) for arms in piece[1].T])
