"""The rule that follows the model: each person gets the arm with the best predicted net value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import by_measure
from latelift.learners.protocol import Saved
from latelift.metrics.predictor import Predictor
from latelift.metrics.schedule import Schedule
from latelift.model import saving
from latelift.parallel.parts import Parts
from latelift.policy.stakes import Stakes
from latelift.storage.archive import under, within
from latelift.types import Array

BISECTIONS = 30


@dataclass(frozen=True, eq=False)
class ModelRule:
    """Each measure's model, counted by its schedule, is worth `value`.

    `charges` are each arm's cost, plus the price that keeps the rule within its limit.
    """

    models: Mapping[str, Predictor]
    schedules: Mapping[str, Schedule]
    value: float
    charges: Array

    @staticmethod
    def of(
        models: Mapping[str, Predictor], measure: str, horizon: float, stakes: Stakes
    ) -> "ModelRule":
        schedules = {}
        for name, shares in stakes.shares(measure).items():
            schedule = models[name].schedule(horizon, stakes.discount)
            schedules[name] = replace(schedule, counts=schedule.counts * shares[:, None])
        return ModelRule({n: models[n] for n in schedules}, schedules, stakes.value, stakes.costs)

    @property
    def encoding(self) -> Encoding:
        return by_measure(self.models, None).encoding

    @property
    def arms(self) -> Arms:
        return by_measure(self.models, None).arms

    def net(self, codes: Array) -> Array:
        each = [model.expected(codes, self.schedules[n]) for n, model in self.models.items()]
        return self.value * np.sum(each, axis=0) - self.charges

    def assign(self, codes: Array) -> Array:
        return self.net(codes).argmax(axis=1)

    def pack(self) -> Saved:
        model, arrays = saving.pack_each(self.models)
        own = {"charges": self.charges}
        for k, schedule in enumerate(self.schedules.values()):
            own |= {f"ends{k or ''}": schedule.ends, f"counts{k or ''}": schedule.counts}
        return {"model": model, "worth": self.value}, own | under("model", arrays)

    @staticmethod
    def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "ModelRule":
        models = saving.unpack_each(settings["model"], within(arrays, "model"))
        schedules = {
            name: Schedule(arrays[f"ends{k or ''}"], arrays[f"counts{k or ''}"])
            for k, name in enumerate(models)
        }
        rule = ModelRule(models, schedules, float(settings["worth"]), arrays["charges"])
        rule.assign(np.zeros((1, len(rule.encoding.features)), np.uint8))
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
