"""The rule that follows the model: each person gets the arm with the best predicted net value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.learners.protocol import Saved
from latelift.model import saving
from latelift.model.predictor import Predictor
from latelift.model.schedule import Schedule
from latelift.parallel.parts import Parts
from latelift.policy.stakes import Stakes
from latelift.storage.archive import under, within

BISECTIONS = 30


@dataclass(frozen=True, eq=False)
class ModelRule:
    """`charges` are each arm's cost, plus the price that keeps the rule within its limit."""

    model: Predictor
    schedule: Schedule
    value: float
    charges: Array

    @property
    def encoding(self) -> Encoding:
        return self.model.encoding

    @property
    def arms(self) -> Arms:
        return self.model.arms

    def net(self, codes: Array) -> Array:
        return self.value * self.model.expected(codes, self.schedule) - self.charges

    def assign(self, codes: Array) -> Array:
        return self.net(codes).argmax(axis=1)

    def pack(self) -> Saved:
        model, arrays = saving.pack(self.model)
        own = {"charges": self.charges, "ends": self.schedule.ends, "counts": self.schedule.counts}
        return {"model": model, "worth": self.value}, own | under("model", arrays)

    @staticmethod
    def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "ModelRule":
        model = saving.unpack(settings["model"], within(arrays, "model"))
        schedule = Schedule(arrays["ends"], arrays["counts"])
        rule = ModelRule(model, schedule, float(settings["worth"]), arrays["charges"])
        rule.assign(np.zeros((1, len(model.encoding.features)), np.uint8))
        return rule


@dataclass(frozen=True, eq=False)
class Bids:
    """A chunk's predicted `net` values (n, n_arms). Each `pool` of rows has the limit to itself."""

    net: Array
    weight: Array
    pool: Array

    def choose(self, load: Array, prices: Array) -> Array:
        return (self.net - prices[self.pool, None] * load).argmax(axis=1)


def clearing_prices(bids: Parts[Bids], stakes: Stakes, n_pools: int) -> Array:
    """For each pool, the lowest price per unit of load that keeps it within the limit."""
    low = np.zeros(n_pools)
    if not stakes.limited:
        return low
    # At this price no arm that loads is chosen.
    most = max(bids.gather(lambda b: float((b.net - b.net[:, :1]).max(initial=0))))
    high = low + 1.01 * most / stakes.load[stakes.load > 0].min()
    high[bids.sum(partial(_excess, stakes.load, low)) <= 0] = 0.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        over = bids.sum(partial(_excess, stakes.load, middle)) > 0
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    return high + (high - low)  # a margin, so that rounding cannot tip a tied block in


def _excess(load: Array, prices: Array, bids: Bids) -> Array:
    over = bids.weight * (load[bids.choose(load, prices)] - 1 - 1e-12)
    return np.bincount(bids.pool, over, len(prices))
