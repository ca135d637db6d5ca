"""A heap of responses at the start: a delay family with a mass there, and the search for one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from latelift.cohort.clock import BEFORE_START, INSTANT, Clock, Observed
from latelift.cohort.rows import Rows
from latelift.response.families import (
    NUMPY,
    Backend,
    Family,
    LogLogistic,
    LogNormal,
    Weibull,
    softplus,
)
from latelift.response.likelihood import Prepared
from latelift.types import Array

SMOOTH = (Weibull(), LogNormal(), LogLogistic())
OPENING = 0.1  # of the mean delay seen: the longest that a heap can last
N_QUANTILES = 11  # that describe its timing
LEAST_SHARE = 0.01  # of responses: a smaller heap bends no curve
LEAST_GAIN = 3.0  # in log likelihood, which chance gives about once in a hundred tables
LOG_ZERO = -1e30  # finite, so that derivatives stay numbers


@dataclass(frozen=True)
class Heap:
    """Evenly spaced `quantiles` of a heap's delays, in scaled time. By default all are zero."""

    quantiles: tuple[float, ...] = (BEFORE_START, INSTANT)

    @property
    def end(self) -> float:
        return self.quantiles[-1]

    @property
    def mean(self) -> float:
        middles = np.add(self.quantiles[1:], self.quantiles[:-1]) / 2
        return float(middles.mean())

    def log_sf(self, t: Array, backend: Backend = NUMPY) -> Array:
        xp = backend.xp
        waiting = xp.interp(t, xp.array(self.quantiles), xp.linspace(1, 0, len(self.quantiles)))
        return xp.where(waiting > 0, xp.log(xp.maximum(waiting, INSTANT)), LOG_ZERO)


@dataclass(frozen=True)
class Heaped(Family):
    """A share of responders is in the `heap`, and the others have a delay of the `family`.

    `theta` is the family's, with the logit of that share put in after the location. The density
    holds only past the heap's end, so a response before that must be given as an interval.
    """

    family: Family
    heap: Heap

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    @property
    def n_shapes(self) -> int:
        return 1 + self.family.n_shapes

    @property
    def unshifted(self) -> Family:
        return self.family

    def adapted(self, delays: Array) -> "Heaped":
        later = delays[delays > max(self.heap.end, delays.min())]
        return replace(self, family=self.family.adapted(later))

    def prepared(self, t: Array) -> "_Prepared":
        return _Prepared(self.family.prepared(t), self.heap.log_sf(t))

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        in_heap = self.heap.log_sf(t, backend) + theta[1]
        others = self.family.log_sf(t, _own(theta, backend), backend)
        either = backend.xp.logaddexp(in_heap, others) - softplus(theta[1], backend)
        return backend.xp.minimum(either, 0.0)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return self.family.log_pdf(t, _own(theta, backend), backend) - softplus(theta[1], backend)

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        ready = self._ready(t)
        others, by_own = self.family.log_sf_gradient(ready.times, _own(theta))
        in_heap = ready.log_waiting + theta[1]
        heap_chance = expit(in_heap - others)  # for one who is still waiting
        value = np.logaddexp(in_heap, others) - softplus(theta[1])
        by_logit = heap_chance - expit(theta[1])
        return value, np.insert(by_own * (1 - heap_chance), 1, by_logit, axis=0)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        others, by_own = self.family.log_pdf_gradient(self._ready(t).times, _own(theta))
        return others - softplus(theta[1]), np.insert(by_own, 1, -expit(theta[1]), axis=0)

    def mean(self, theta: Array) -> Array:
        return expit(theta[1]) * self.heap.mean + expit(-theta[1]) * self.family.mean(_own(theta))

    def restricted_mean(self, limit: float, theta: Array) -> Array:
        in_heap = Heap(tuple(np.minimum(self.heap.quantiles, limit))).mean
        others = self.family.restricted_mean(limit, _own(theta))
        return expit(theta[1]) * in_heap + expit(-theta[1]) * others

    def _ready(self, t: "Array | _Prepared") -> "_Prepared":
        return t if isinstance(t, _Prepared) else _Prepared(t, self.heap.log_sf(t))


@dataclass(frozen=True, eq=False)
class _Prepared:
    """Times as the inner family likes them, and the log share of the heap that is later."""

    times: Array
    log_waiting: Array


def _own(theta: Array, backend: Backend = NUMPY) -> Array:
    """The inner family's parameters."""
    return backend.xp.concatenate([theta[:1], theta[2:]])


def suspected(rows: Rows, clock: Clock) -> Heap | None:
    """The heap that the rows show when their features are ignored, if any.

    It lies at time zero, unless the times are fine enough to show that it lasts a little while.
    """
    at_zero = rows.event & (clock.end(rows.time) <= clock.resolution)
    if not (rows.event & ~at_zero).any():
        return None
    mean_delay = np.average(rows.time, weights=rows.weight * rows.event)
    opening = float(clock.end(OPENING * mean_delay))
    if opening > clock.resolution and _first_step_stands_out(rows.take(~at_zero), clock, opening):
        delays = clock.scaled(rows.time[rows.event])
        end = opening / clock.scale
        quantiles = np.quantile(delays[delays <= end], np.linspace(0, 1, N_QUANTILES)[1:-1])
        return Heap((BEFORE_START, *quantiles.tolist(), end))
    if clock.resolution:
        return Heap() if _first_step_stands_out(rows, clock, clock.resolution) else None
    return Heap() if rows.weight @ at_zero >= LEAST_SHARE * (rows.weight @ rows.event) else None


def _first_step_stands_out(rows: Rows, clock: Clock, step: float) -> bool:
    """Whether more respond in the first step of this length than a smooth curve allows."""
    steps = np.floor((rows.watched.clip(0) + clock.resolution / 2) / step)
    kinds, kind = np.unique(2 * steps + rows.event, return_inverse=True)
    weight = np.bincount(kind, rows.weight / rows.weight.mean())
    steps, event = np.divmod(kinds, 2)
    first, second = (weight @ (event * (steps == k)) for k in (0, 1))
    if first - second <= np.sqrt(first + second):
        return False

    typical = np.average(steps + 1, weights=weight * event)
    seen = Observed(np.maximum(steps / typical, BEFORE_START), (steps + 1) / typical, event > 0)
    smooth = max(_maximised(family, seen, weight)[0] for family in SMOOTH)
    heaped = [_maximised(Heaped(family, Heap()), seen, weight) for family in SMOOTH]
    best, parameters = max(heaped, key=lambda found: found[0])
    return bool(best - smooth > LEAST_GAIN and expit(parameters[2]) >= LEAST_SHARE)


def _maximised(family: Family, seen: Observed, weight: Array) -> tuple[float, Array]:
    """The highest log likelihood where all rows have the same parameters, and those."""
    by_row = Prepared.of(family, seen)
    total = weight.sum()

    def loss(parameters: Array) -> tuple[float, Array]:
        values, gradients = by_row(np.repeat(parameters[:, None], len(weight), axis=1))
        return -weight @ values / total, -gradients @ weight / total

    start = np.zeros(2 + family.n_shapes)
    with np.errstate(all="ignore"):  # a wild trial step is refused by its value
        found = minimize(loss, start, jac=True, method="BFGS", tol=1e-2 / total)
    return -found.fun * total, found.x
