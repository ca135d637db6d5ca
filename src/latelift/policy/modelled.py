"""The rule that follows the model: each person gets the arm with the best predicted net value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.cohort import tree
from latelift.cohort.arms import Arms
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.encoding import Encoding
from latelift.learners.protocol import Saved
from latelift.metrics.fitted_predictor import FittedPredictor
from latelift.metrics.predictor import pack_all, unpack_all
from latelift.metrics.schedule import Schedule
from latelift.parallel.parts import Parts
from latelift.policy.stakes import Stakes
from latelift.storage.archive import under, within
from latelift.types import Array, Json

BISECTIONS = 30


@dataclass(frozen=True, eq=False)
class ModelRule:
    """Each measure's model, counted by its schedule, is worth `value`.

    `charges` are each arm's cost, plus the price that keeps the rule within its limit. Of each
    arm's effect on the goal, the share `confirmed` is the model's, and `common` is the rest.
    """

    models: Mapping[str, FittedPredictor]
    schedules: Mapping[str, Schedule]
    value: float
    charges: Array
    eligibility: Eligibility
    confirmed: Array
    common: Array

    @staticmethod
    def of(
        predictor: Callable[[str], FittedPredictor],
        terms: Mapping[str, float],
        horizon: float,
        stakes: Stakes,
        eligibility: Eligibility,
    ) -> "ModelRule":
        models = {}
        schedules = {}
        for name, shares in stakes.shares(terms).items():
            models[name] = predictor(name)
            schedule = models[name].schedule(horizon, stakes.discount)
            schedules[name] = replace(schedule, counts=schedule.counts * shares[:, None])
        whole = np.ones(len(stakes.costs))
        return ModelRule(
            models, schedules, stakes.value, stakes.costs, eligibility, whole, common=0 * whole
        )

    @property
    def encoding(self) -> Encoding:
        return next(iter(self.models.values())).encoding

    @property
    def arms(self) -> Arms:
        return next(iter(self.models.values())).arms

    def net(self, codes: Array) -> Array:
        """(n, n_arms). An arm that such people had no chance of is worth minus infinity."""
        each = [self._expected(name, codes) for name in self.models]
        net = self.value * np.sum(each, axis=0) + self.common - self.charges
        return np.where(self.eligibility.comparable(codes), net, -np.inf)

    def _expected(self, name: str, codes: Array) -> Array:
        schedule = self.schedules[name]
        expected = self.models[name].expected(codes, schedule)
        counts = schedule.counts[:, 0]
        if not counts[0]:  # a metric that is only charged for
            return expected
        without_effect = expected[:, :1] * counts / counts[0]
        return expected - (1 - self.confirmed) * (expected - without_effect)

    def assign(self, codes: Array) -> Array:
        return self.net(codes).argmax(axis=1)

    def pack(self) -> Saved:
        model, arrays = pack_all(list(self.models.values()))
        own = {"charges": self.charges, "confirmed": self.confirmed, "common": self.common}
        for k, schedule in enumerate(self.schedules.values()):
            own[f"ends{k}"] = schedule.ends
            own[f"counts{k}"] = schedule.counts
        gates = [tree.packed(gate) for gate in self.eligibility.gates]
        return {"model": model, "worth": self.value, "gates": gates}, own | under("model", arrays)

    @staticmethod
    def unpack(settings: Mapping[str, Json], arrays: Mapping[str, Array]) -> "ModelRule":
        models = {}
        schedules = {}
        for k, model in enumerate(unpack_all(settings["model"], within(arrays, "model"))):
            assert isinstance(model, FittedPredictor)
            models[model.measure] = model
            schedules[model.measure] = Schedule(arrays[f"ends{k}"], arrays[f"counts{k}"])
        encoding = next(iter(models.values())).encoding
        gates = [tree.unpacked(gate, encoding, n_arms=2) for gate in settings["gates"]]
        rule = ModelRule(
            models,
            schedules,
            float(settings["worth"]),
            arrays["charges"],
            Eligibility(gates),
            arrays["confirmed"],
            arrays["common"],
        )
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
        low = np.where(over, middle, low)
        high = np.where(over, high, middle)
    return high + (high - low)  # a margin, so that rounding cannot tip a tied block in


def _excess(load: Array, prices: Array, bids: Bids) -> Array:
    over = bids.weight * (load[bids.choose(load, prices)] - 1 - 1e-12)
    return np.bincount(bids.pool, over, len(prices))
