"""The rule that follows the model: each person gets the arm with the best predicted net value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latelift.archive import under, within
from latelift.arrays import Array
from latelift.cohort.arms import Arms
from latelift.cohort.clock import INSTANT, Clock
from latelift.cohort.encoding import Encoding
from latelift.cohort.parts import Parts
from latelift.learners.protocol import Saved
from latelift.model import saving
from latelift.model.predictor import Predictor
from latelift.policy.stakes import Stakes
from latelift.response.families import Family
from latelift.response.likelihood import response_rate

N_CELLS = 32
BISECTIONS = 30


@dataclass(frozen=True, eq=False)
class Schedule:
    """A response in the cell of time that ends at `ends[k]` counts `counts[arm, k]` times."""

    ends: Array
    counts: Array

    @staticmethod
    def discounted(stakes: Stakes, clock: Clock, horizon: float) -> "Schedule":
        n_arms, end = len(stakes.costs), float(clock.end(horizon))
        if not stakes.discount:
            return Schedule(np.array([end]), np.ones((n_arms, 1)))
        # Cells in which the discount falls by equal amounts, so that none errs by much.
        falls = np.linspace(0, -np.expm1(-stakes.discount * end), N_CELLS + 1)[1:-1]
        early = np.minimum(clock.scale * np.geomspace(0.05, 20, N_CELLS // 2), end)
        ends = np.unique([*(-np.log1p(-falls) / stakes.discount), *early, end])
        worth = np.exp(-stakes.discount * np.append(0.0, ends))
        return Schedule(ends, np.tile((worth[1:] + worth[:-1]) / 2, (n_arms, 1)))

    def expected(self, family: Family, clock: Clock, parameters: Array) -> Array:
        """(n, n_arms), from parameters (n_arms, 2 + n_shapes, n)."""
        times, columns = np.maximum(self.ends / clock.scale, INSTANT), []
        for own, counts in zip(parameters.astype(float), self.counts, strict=True):
            drops = zip(times, -np.diff(counts, append=0.0), strict=True)
            columns.append(sum(drop * response_rate(family, own, float(t)) for t, drop in drops))
        return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class ModelRule:
    """`charges` are each arm's cost, plus the price that keeps the rule within its limit."""

    model: Predictor
    schedule: Schedule
    worth: float
    charges: Array

    @property
    def encoding(self) -> Encoding:
        return self.model.encoding

    @property
    def arms(self) -> Arms:
        return self.model.arms

    def net(self, codes: Array) -> Array:
        model = self.model
        parameters = np.array([model.parameters(codes, arm) for arm in model.arms.labels])
        rates = self.schedule.expected(model.family, model.clock, parameters)
        return self.worth * rates - self.charges

    def assign(self, codes: Array) -> Array:
        return self.net(codes).argmax(axis=1)

    def pack(self) -> Saved:
        model, arrays = saving.pack(self.model)
        own = {"charges": self.charges, **vars(self.schedule)}
        return {"model": model, "worth": self.worth}, own | under("model", arrays)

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
    # No arm can gain more than one response, so at this price none that loads is chosen.
    high = low + abs(stakes.worth) / stakes.load[stakes.load > 0].min()
    high[bids.sum(partial(_excess, stakes.load, low)) <= 0] = 0.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        over = bids.sum(partial(_excess, stakes.load, middle)) > 0
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    return high + (high - low)  # a margin, so that rounding cannot tip a tied block in


def _excess(load: Array, prices: Array, bids: Bids) -> Array:
    over = bids.weight * (load[bids.choose(load, prices)] - 1 - 1e-12)
    return np.bincount(bids.pool, over, len(prices))
