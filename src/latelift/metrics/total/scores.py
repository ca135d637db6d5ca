"""Doubly robust scores of a count or an amount by a horizon, with unfinished windows used.

With G the chance of still being followed, and M the martingale of its end, a row gives

    Z = sum of amount / G(age-) over its events up to h  +  integral up to h of R(u) dM(u) / G(u),

where R(u) predicts what is still to come from u to h (Bang and Robins, 2005). R is the model's
figure for the row's features, moved by how its own events so far have differed from that. The score
is AIPW of Z. Without features R is the arm's own, and the mean is Nelson-Aalen's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.cohort.clock import Clock
from latelift.inference.censoring import Censoring
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.propensity import Weighting
from latelift.inference.source import Estimand, Payoff, Scores, ScoreSource, aipw, notable
from latelift.learners.folds import Folds
from latelift.learners.training import Training
from latelift.metrics.response.ipcw import BLOCK_ROWS
from latelift.parallel.parts import slices
from latelift.response.horizons import Horizons, as_numbers
from latelift.response.mean_curve import MeanCurve
from latelift.types import Array

N_CELLS = 24
N_SIGNS = 4  # of a row's course so far, from which the rest is predicted


class TotalSource(FollowedSource):
    def __init__(self, training: Training, sibling: ScoreSource | None = None) -> None:
        super().__init__(training, sibling)
        fitted, clock = training.task.likelihood, self.cohort.clock
        starts = np.linspace(0, 1, N_CELLS, endpoint=False)[1:] ** 1.3 * fitted.curve.ends[-1]
        edges, modelled = np.unique(clock.end(starts)), bool(training.task.encoding.features)
        slopes = np.zeros((self.fits.folds.count, len(edges) + 1, N_SIGNS))
        self.course = _Course(
            fitted.curve, fitted.scale * modelled, clock, edges, self.fits.folds, slopes
        )
        if modelled:
            self.course = replace(self.course, slopes=self.course.regressed(self.sample))
        least = min(self.cohort.parts.gather(lambda r: r.outcome.log.records[:, 1].min(initial=0)))
        self.bounds = (-np.inf if least < 0 else 0.0, np.inf)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        """A total has no end, so None is the supported horizon."""
        times = as_numbers(horizons)
        times = self.reach.checked(np.where(np.isinf(times), self.firm_horizon, times))
        ends, rows = self.cohort.clock.end(times), self.sample.rows
        sizes = np.abs(self.course.history(self.sample, ends)[0])
        least = np.abs(rows.outcome.log.flat()[1][:, 1]).sum() / rows.outcome.log.length.sum()
        return [
            Estimand(float(time), self.bounds, max(notable(size, rows.weight), least), payoff)
            for time, size in zip(times, sizes, strict=True)
        ]

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Followed], Scores]:
        ends = self.cohort.clock.end(np.array([estimand.horizon for estimand in estimands]))
        options = (self.course, self.censoring, self.weighting, ends, estimands[0].payoff)
        return partial(_scores, *options)


@dataclass(frozen=True, eq=False)
class _Course:
    """The model of a row's total over time.

    `slopes[fold, k]` turn its `signs` at edge k - 1 into how far above the model it will go on, per
    unit of exposure. They are fitted without that fold.
    """

    curve: MeanCurve
    scale: Array
    clock: Clock
    edges: Array
    folds: Folds
    slopes: Array

    def expected(self, parameters: Array, arm: Array | int, instants: Array) -> Array:
        """(len(instants), n), from the parameters (2, n) under `arm`."""
        total, exposure = self.curve.at(instants)
        return total.T[:, np.atleast_1d(arm)] + (exposure.T * self.scale) @ parameters

    def history(self, chunk: Followed, ends: Array) -> tuple[Array, Array, Array]:
        """(len(ends), n) as far as each row is followed: its total less the model's, its count of
        events, and its exposure."""
        rows, order = chunk.rows, np.argsort(ends)
        owner, records = rows.outcome.log.flat()
        place = np.searchsorted(ends[order], self.clock.end(records[:, 0]) * (1 - 1e-12))
        total, count = (
            _running(place, owner, x, len(ends), len(rows))[np.argsort(order)]
            for x in (records[:, 1], np.sign(records[:, 1]))
        )
        window, own = self.clock.end(rows.time), chunk.own
        at_exit, exposure = self.curve.at(window)
        at_exit = rows.in_own_arm(at_exit.T) + self.scale @ (exposure * own)
        followed = ends[:, None] <= window
        expected = np.where(followed, self.expected(own, rows.arm, ends), at_exit)
        reached = np.where(followed, self.curve.at(ends)[1].sum(axis=0)[:, None], exposure.sum(0))
        return total - expected, count, reached

    def signs(self, chunk: Followed, residual: Array, count: Array) -> Array:
        """(N_SIGNS, n_edges, n). A count is a steadier sign than a skewed amount."""
        departure = (self.curve.at(self.edges)[1].T * self.scale) @ chunk.own
        return np.array([residual, count, departure, np.ones(count.shape)])

    def regressed(self, sample: Followed) -> Array:
        """The `slopes`, from what each row went on to do after each edge."""
        residual, count, reached = self.history(sample, np.append(self.edges, np.inf))
        signs = self.signs(sample, residual[:-1], count[:-1]).transpose(1, 0, 2)
        exposure = reached[-1] - reached[:-1]
        # A row that is followed no further than an edge has nothing to say of what comes after it.
        later = np.where(exposure > 0, residual[-1] - residual[:-1], 0.0)
        fold = self.folds(sample.rows)
        slopes = []
        for left_out in range(self.folds.count):
            weight = sample.rows.weight * (fold != left_out)
            slopes.append(_shrunk_slopes(signs, later, exposure, weight))
        return np.pad(slopes, ((0, 0), (1, 0), (0, 0)))

    def excess(self, chunk: Followed) -> Array:
        """(n_edges + 1, n): how far above the model each row goes on, as seen from each edge."""
        signs = self.signs(chunk, *self.history(chunk, self.edges)[:2])
        slopes = self.slopes[:, 1:].T[:, :, self.folds(chunk.rows)]
        return np.pad(np.sum(signs * slopes, axis=0), ((1, 0), (0, 0)))


def _shrunk_slopes(signs: Array, later: Array, exposure: Array, weight: Array) -> Array:
    """(n_edges, N_SIGNS): least squares at each edge, shrunk by how clearly it differs from zero.

    `signs` is (n_edges, N_SIGNS, n). `later` and `exposure` are (n_edges, n).
    """
    size = np.sqrt(np.sum(signs**2 * (weight * exposure)[:, None], axis=2, keepdims=True))
    standard = np.divide(signs, size, out=np.zeros_like(signs), where=size > 0)
    gram = standard * (weight * exposure)[:, None] @ standard.mT
    terms = standard * (weight * later)[:, None]
    moment = terms.sum(axis=2, keepdims=True)
    slopes = np.linalg.pinv(gram, 1e-9, hermitian=True) @ moment
    wald = moment.mT @ np.linalg.pinv(terms @ terms.mT, 1e-9, hermitian=True) @ moment
    kept = 1 - N_SIGNS / np.maximum(wald, N_SIGNS)
    return np.divide(slopes * kept, size, out=np.zeros_like(slopes), where=size > 0)[..., 0]


def _running(place: Array, owner: Array, values: Array, n_places: int, n_rows: int) -> Array:
    """(n_places, n_rows): the sums of the values up to each place."""
    sums = np.bincount(place * n_rows + owner, values, (n_places + 1) * n_rows)
    return np.cumsum(sums.reshape(n_places + 1, n_rows)[:-1], axis=0)


def _scores(
    course: _Course,
    censoring: Censoring,
    weighting: Weighting,
    ends: Array,
    payoff: Payoff | None,
    chunk: Followed,
) -> Scores:
    rows, paid = chunk.rows, replace(course, curve=course.curve.paid(payoff))
    each = [paid.expected(own.astype(float), a, ends) for a, own in enumerate(chunk.parameters)]
    predicted, propensity = np.stack(each, axis=-1), weighting.propensity(chunk)
    blocks = (chunk.take(at) for at in slices(len(rows), BLOCK_ROWS))  # type: ignore[arg-type]
    completed = np.hstack([_completed(course, paid, censoring, ends, payoff, b) for b in blocks])
    value = aipw(rows, predicted, completed - predicted[:, range(len(rows)), rows.arm], propensity)
    return Scores(rows, np.hstack(list(value)), np.hstack(list(predicted)), propensity)


def _completed(
    course: _Course,
    paid: _Course,
    censoring: Censoring,
    ends: Array,
    payoff: Payoff | None,
    chunk: Followed,
) -> Array:
    """Z, at each of the `ends`."""
    rows, step = chunk.rows, course.clock.resolution
    edges = np.union1d(course.edges[course.edges < ends.max()], ends)
    picks, starts = np.searchsorted(edges, ends), np.append(0.0, edges[:-1])
    owner, records = rows.outcome.log.flat()
    age, arm = course.clock.end(records[:, 0]), rows.arm[owner]
    hazard = censoring.before(age)[arm, range(len(age))]
    worth = records[:, 1] * censoring.inverse(hazard, chunk.risk[owner], arm)
    worth = worth if payoff is None else worth * payoff(age - step / 2)
    place = np.searchsorted(edges, age * (1 - 1e-12))
    seen = _running(place, owner, worth, len(edges), len(rows))[picks]
    if not censoring.before(edges).any():
        return seen
    lost = np.diff(censoring.martingale(rows, chunk.risk, edges), axis=0, prepend=0.0)
    surplus = lost * course.excess(chunk)[np.searchsorted(course.edges, starts, "right")]
    within = (np.arange(len(edges)) <= picks[:, None]).astype(float)
    middles = np.maximum((starts + edges - step) / 2, starts)
    at_end, at_middle = (paid.expected(chunk.own, rows.arm, t) for t in (ends, middles))
    to_end, to_middle = (paid.curve.at(t)[1].sum(axis=0)[:, None] for t in (ends, middles))
    modelled = at_end * (within @ lost) - within @ (lost * at_middle)
    return seen + modelled + to_end * (within @ surplus) - within @ (surplus * to_middle)
