"""Learning the rule that follows the model, and what it would choose without each fold."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.inference.scores import Scores, ScoreTable, unchanged
from latelift.learners.folds import Folds
from latelift.parallel.parts import Parts
from latelift.policy.modelled import Bids, ModelRule, clearing_prices
from latelift.policy.stakes import Stakes
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class Average:
    """What stands in for the part of each effect that is not `confirmed`, as in `model.effect`.

    `alike` is the rule with no effects on the goal. `by_fold` (n_folds, n_arms) is how far the
    scores outside each fold gain more than that, and `overall` how far all do.
    """

    confirmed: Array
    alike: ModelRule
    by_fold: Array
    overall: Array

    @staticmethod
    def of(scores: ScoreTable, rule: ModelRule, confirmed: Array) -> "Average":
        alike = replace(rule, confirmed=0 * confirmed)
        summed = partial(_surplus, scores.slope, scores.offset, scores.source.folds, alike)
        surplus, weight = scores.map(summed).sum(unchanged)
        outside = np.maximum(weight.sum(axis=0) - weight, 1e-300)
        by_fold = (surplus.sum(axis=0) - surplus) / outside
        overall = surplus.sum(axis=0) / np.maximum(weight.sum(axis=0), 1e-300)
        return Average(confirmed, alike, by_fold, overall)

    def drawn(self, net: Array, codes: Array, fold: Array) -> Array:
        """Held-out `net` values, drawn as far towards the other folds' average."""
        usable = np.isfinite(net)
        own = np.where(usable, net - net[:, :1], 0.0)
        alike = self.alike.net(codes)
        common = np.where(usable, alike - alike[:, :1], 0.0) + self.by_fold[fold]
        return np.where(usable, self.confirmed * own + (1 - self.confirmed) * common, -np.inf)

    def taken_up(self, rule: ModelRule) -> ModelRule:
        return replace(rule, confirmed=self.confirmed, common=(1 - self.confirmed) * self.overall)


def following_folds(stakes: Stakes, scores: ScoreTable, average: Average | None) -> Parts[Array]:
    """Each row's best arm by its held-out prediction. Each fold keeps to the limit by itself."""
    folds = scores.source.folds
    eligibility = scores.source.cohort.eligibility
    slope = scores.slope
    offset = scores.offset

    def bids_of(chunk: Scores) -> Bids:
        rows = chunk.rows
        fold = folds(rows)
        net = slope * chunk.predicted + offset
        net = np.where(eligibility.comparable(rows.codes), net, -np.inf)
        return Bids(average.drawn(net, rows.codes, fold) if average else net, rows.weight, fold)

    bids = scores.map(bids_of).kept()
    prices = clearing_prices(bids, stakes, folds.count)
    return bids.map(lambda own: own.choose(stakes.load, prices))


def following_model(
    stakes: Stakes, scores: ScoreTable, rule: ModelRule
) -> tuple[ModelRule, Parts[Array]]:
    """The rule at the price that keeps it within the limit, and each row's arm under it."""
    net = rule.net
    bids = scores.map(lambda c: Bids(net(c.rows.codes), c.rows.weight, 0 * c.rows.arm)).kept()
    price = clearing_prices(bids, stakes, 1)
    choices = bids.map(lambda own: own.choose(stakes.load, price))
    return replace(rule, charges=stakes.costs + price * stakes.load), choices


def _surplus(
    slope: Array | float, offset: Array | float, folds: Folds, alike: ModelRule, chunk: Scores
) -> tuple[Array, Array]:
    """By fold and arm, over those who may be given it: the scores' surplus, and the weight."""
    rows = chunk.rows
    modelled = alike.net(rows.codes)
    usable = np.isfinite(modelled)
    gap = np.where(usable, slope * chunk.value + offset, 0.0) - np.where(usable, modelled, 0.0)
    weight = (folds(rows) == np.arange(folds.count)[:, None]) * rows.weight
    return weight @ (usable * (gap - gap[:, :1])), weight @ usable
