"""What the learned policy is worth, beside nobody, everybody and the delay-blind policy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.analysis.averages import beside, tidy
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.rows import Rows
from latelift.inference.combined import side_by_side
from latelift.inference.estimator import Strata, weighted_means, whole_means
from latelift.inference.intervals import Means, Row
from latelift.inference.scores import ScoreTable, then
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.policy.stakes import Stakes
from latelift.response.follow_up import VERDICTS
from latelift.types import Array

Rules = Mapping[str, Parts[Array]]
"""By name, two columns of arms: from the rule learned without the row's fold, and the final one."""


@dataclass(frozen=True, eq=False)
class Worth:
    """One metric's net value by one horizon. `sources` gives any metric that is charged for."""

    source: ScoreSource
    sources: Callable[[str], ScoreSource]
    stakes: Stakes
    horizon: float | None

    @cached_property
    def net(self) -> ScoreTable:
        """Scores whose means are each arm's value."""
        return self.stakes.net(self.source, self.sources, self.horizon)

    @property
    def unaided(self) -> "Worth":
        """Without what its metrics borrow from history."""
        return replace(self, source=_own(self.source), sources=partial(then, self.sources, _own))

    def around(self, choices: Parts[Array] | None = None) -> ScoreTable:
        """Scores that add up over people; see `ScoreSource.around`. Mostly they are `net`."""
        source = self.source.around(choices)
        return self.net if source is self.source else replace(self, source=source).net


class _Parts(NamedTuple):
    """Weights on the columns of choices, and then on the arms given to everyone.

    A policy is `valued` by the first. The noise of the other two adds to its variance.
    """

    valued: Array
    drift: Array
    targeting: Array


def value_tables(
    worth: Worth, rules: Rules, level: float, tuned_together: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each policy's value (Athey and Wager, 2021), and the learned one's lead over the others.

    A rule is valued by what it chooses without each row's fold. The noise of its drift from there
    to the final rule is added to the variance: it is as far as the final rule's value may lie from
    the folds', and it grows when rules rest on chance. Folds that were `tuned_together` agree more
    than chance would have them, so there the noise of the targeting itself, against dealing out
    the same arms, counts twice.
    """
    choices = rules["learned"]
    for other in list(rules.values())[1:]:
        choices = choices.zip(other).map(np.hstack)
    eligibility = worth.source.cohort.eligibility
    if tuned_together and not eligibility.ungated.all():
        widest = worth.source.cohort.parts.map(partial(_wherever_allowed, eligibility))
        choices = choices.zip(widest).map(np.hstack)
    parts, shares = _policies(worth.source, list(rules), choices, tuned_together)
    names = ["learned", *(name for name in parts if name != "learned")]
    asked = [np.array(parts[name]) for name in names]
    asked += [np.subtract(parts[name], parts["nobody"]) for name in names]
    asked += [np.subtract(parts["learned"], parts[name]) for name in names[1:]]
    found = _estimates(worth, choices, np.array(asked), level)
    values = found[: len(names)]
    gains = found[len(names) : 2 * len(names)]
    leads = found[2 * len(names) :]

    horizon = worth.net.horizon
    table = tidy(
        {"policy": name, "horizon": horizon} | _value_row(value, gain, shares[name], worth.stakes)
        for name, value, gain in zip(names, values, gains, strict=True)
    )
    if worth.source.own and "borrowed" in table:
        unaided, _ = value_tables(worth.unaided, rules, level, tuned_together)
        table = beside(table, unaided, names=("gain", "gain_lower", "gain_upper"))
    comparison = zip(names[1:], leads, strict=True)
    return table, tidy({"against": name, "horizon": horizon} | row for name, row in comparison)


def _policies(
    source: ScoreSource, rules: list[str], choices: Parts[Array], tuned_together: bool
) -> tuple[dict[str, _Parts], dict[str, Array]]:
    """By name: what each policy is valued by, and the share of people to whom it gives each arm.

    After the rules' columns, `choices` may have those of `_wherever_allowed`.
    """
    labels = source.cohort.arms.labels
    weights = source.cohort.parts.map(lambda rows: rows.weight)
    mass = weights.zip(choices).sum(partial(_mass, len(labels)))  # (n_columns, n_arms)
    mass = mass / mass[0].sum()
    columns = np.eye(len(mass), len(mass) + len(labels))
    nothing = np.zeros(columns.shape[1])

    def dealt(arm_shares: Array) -> Array:
        return np.append(np.zeros(len(mass)), arm_shares)

    def untargeted(arm_shares: Array) -> Array:
        """The same arms, dealt out at random among those who may have them."""
        first = 2 * len(rules)
        if first == len(mass):
            return dealt(arm_shares)
        allowed = np.diag(mass[first:, 1:])
        chances = arm_shares[1:] / np.maximum(allowed, 1e-300)
        return chances @ columns[first:] + (1 - chances.sum()) * dealt(np.eye(len(labels))[0])

    fixed = ["nobody", *(f"everybody: {label}" for label in labels[1:])]
    shares = dict(zip(fixed, np.eye(len(labels)), strict=True))
    parts = {name: _Parts(dealt(arm), nothing, nothing) for name, arm in shares.items()}
    for k, name in enumerate(rules):
        folds, final = columns[2 * k : 2 * k + 2]
        shares[name] = mass[2 * k + 1]
        targeting = folds - untargeted(mass[2 * k]) if tuned_together else nothing
        parts[name] = _Parts(folds, final - folds, targeting)
        if shares[name].max() > 1 - 1e-12:  # a rule that gives everyone one arm has its value
            parts[name] = _Parts(dealt(shares[name].round()), nothing, nothing)
    return parts, shares


def _wherever_allowed(eligibility: Eligibility, rows: Rows) -> Array:
    """A column of choices for each treated arm: that arm, for all whom a rule may give it."""
    allowed = eligibility.comparable(rows.codes)
    return (allowed * np.arange(allowed.shape[1]))[:, 1:]


def _value_row(value: Row, gain: Row, shares: Array, stakes: Stakes) -> Row:
    row = {
        **value,
        "gain": gain["estimate"],
        "gain_lower": gain["lower"],
        "gain_upper": gain["upper"],
        "gain_p_value": gain["p_value"],
        "share_treated": shares[1:].sum(),
        "cost": shares @ stakes.costs,
        "within_limit": bool(shares @ stakes.load <= 1 + 1e-9),
    }
    if "verdict" in row:
        row["verdict"] = max(row.pop("verdict"), gain["verdict"], key=VERDICTS.index)
    if "note" in gain:
        row["note"] = gain["note"]
    return row


def _estimates(worth: Worth, choices: Parts[Array], asked: Array, level: float) -> list[Row]:
    """`asked` is (n_contrasts, 3, n_columns + n_arms), in the order of `_Parts`.

    Those that are the same for everyone are read from the arms' plain means, as `ate` reads them.
    """
    n_arms = len(worth.net.arms)
    whole = whole_means(worth.net)
    distinct, place = np.unique(asked.reshape(-1, asked.shape[2]), axis=0, return_inverse=True)
    found: list[tuple[Means, Array]] = [(whole, contrast[-n_arms:]) for contrast in distinct]
    varying = np.flatnonzero(distinct[:, :-n_arms].any(axis=1))
    if len(varying):
        table, blocks = _tables_for(worth, choices, distinct.shape[1] - n_arms)
        treated = Strata(choices.map(lambda arms: arms[:, 1]), n_arms)
        weigh = partial(_coefficients, distinct[varying], blocks, n_arms)
        for k, means in zip(varying, weighted_means(table, choices, weigh, treated), strict=True):
            found[k] = (means, np.ones(table.width))
    rows = []
    for valued, *noisy in place.reshape(-1, 3):
        extra = sum(means.variance(weights) for means, weights in map(found.__getitem__, noisy))
        means, weights = found[valued]
        rows.append(means.combination(weights, level, extra))
    return rows


def _tables_for(worth: Worth, choices: Parts[Array], n_columns: int) -> tuple[ScoreTable, Array]:
    """A table that starts with `net`, and the block of its columns for each column of choices."""
    tables = [worth.net]
    blocks = np.zeros(n_columns, int)
    for column in range(n_columns):
        table = worth.around(choices.map(partial(np.take, indices=column, axis=1)))
        if table is not worth.net:
            blocks[column] = len(tables)
            tables.append(table)
    return side_by_side(tables), blocks


def _coefficients(contrasts: Array, blocks: Array, n_arms: int, choices: Array) -> Iterator[Array]:
    given = choices.T[:, :, None] == np.arange(n_arms)  # (n_columns, n, n_arms)
    in_block = blocks == np.arange(blocks.max() + 1)[:, None]
    for contrast in contrasts:
        by_block = np.tensordot(in_block * contrast[:-n_arms], given, 1)
        by_block[0] += contrast[-n_arms:]
        yield np.hstack(list(by_block))


def _own(source: ScoreSource) -> ScoreSource:
    return source.own or source


def _mass(n_arms: int, piece: tuple[Array, Array]) -> Array:
    weight, choices = piece
    return np.array([np.bincount(arms, weight, n_arms) for arms in choices.T])
