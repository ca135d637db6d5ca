"""What a row's total will go on to do, from its features and from its own events so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latelift.cohort.clock import Clock
from latelift.inference.followed import Followed
from latelift.learners.folds import Folds
from latelift.metrics.total.likelihood import Exposed
from latelift.metrics.total.mean_curve import MeanCurve
from latelift.response.life_table import LifeTable
from latelift.types import Array

N_CELLS = 24
N_SIGNS = 4  # of a row's course so far, from which the rest is predicted
FEWEST_STAYING = 0.05  # of an arm: fewer are not taken to bring in all that is still to come


class History(NamedTuple):
    """Each (n_ends, n), as far as the row is followed: its total less the model's, its count of
    events, its exposure, and the model's total."""

    residual: Array
    events: Array
    exposure: Array
    expected: Array


@dataclass(frozen=True, eq=False)
class Course:
    """The model of a row's total over time.

    `slopes[fold, k]` turn its signs at edge k - 1 into how far above the model it will go on, per
    unit of exposure. They are fitted without that fold. What is still to come is all brought in
    by the share of each arm that is `staying`, with no competing event, at the curve's ends.
    """

    curve: MeanCurve
    scale: Array
    clock: Clock
    edges: Array
    folds: Folds
    slopes: Array
    staying: Array

    @staticmethod
    def of(
        likelihood: Exposed,
        folds: Folds,
        sample: Followed,
        modelled: bool,
        tables: Sequence[LifeTable],
    ) -> "Course":
        """Unless it is `modelled` on features, everyone follows their arm's curve."""
        curve = likelihood.curve
        starts = np.linspace(0, 1, N_CELLS, endpoint=False)[1:] ** 1.3 * curve.ends[-1]
        edges = np.unique(likelihood.clock.end(starts))
        flat = np.zeros((folds.count, len(edges) + 1, N_SIGNS))
        scale = likelihood.scale if modelled else np.zeros(2)
        gone = [np.interp(curve.ends, each.knots.ends, each.gone, left=0) for each in tables]
        staying = np.maximum(1 - np.array(gone), FEWEST_STAYING)
        course = Course(curve, scale, likelihood.clock, edges, folds, flat, staying)
        return replace(course, slopes=course._regressed(sample)) if modelled else course

    def expected(self, parameters: Array, arm: Array | int, instants: Array) -> Array:
        """(len(instants), n), from the parameters (2, n) under `arm`."""
        total, exposure = self.curve.at(instants)
        return total.T[:, np.atleast_1d(arm)] + (exposure.T * self.scale) @ parameters

    def exposure(self, instants: Array) -> Array:
        """(len(instants), 1): both parts' together."""
        _, exposure = self.curve.at(instants)
        return exposure.sum(axis=0)[:, None]

    def share_staying(self, arm: Array, instants: Array) -> Array:
        """(len(instants), n), in each row's `arm`."""
        by_arm = [np.interp(instants, self.curve.ends, own) for own in self.staying]
        return np.transpose(by_arm)[:, arm]

    def history(self, chunk: Followed, ends: Array) -> History:
        rows = chunk.rows
        owner, records = rows.outcome.log.flat()
        ages, amounts = records.T
        order = np.argsort(ends)
        as_given = np.argsort(order)
        place = np.searchsorted(ends[order], self.clock.end(ages) * (1 - 1e-12))
        total = running(place, owner, amounts, len(ends), len(rows))[as_given]
        events = running(place, owner, np.sign(amounts), len(ends), len(rows))[as_given]

        parameters = chunk.own
        window = self.clock.end(rows.watched)
        arm_totals, exposure = self.curve.at(window)
        at_exit = rows.in_own_arm(arm_totals.T) + self.scale @ (exposure * parameters)
        followed = ends[:, None] <= window
        expected = np.where(followed, self.expected(parameters, rows.arm, ends), at_exit)
        reached = np.where(followed, self.exposure(ends), exposure.sum(axis=0))
        return History(total - expected, events, reached, expected)

    def excess(self, chunk: Followed) -> Array:
        """(n_edges + 1, n): how far above the model each row goes on, as seen from each edge."""
        so_far = self.history(chunk, self.edges)
        signs = self._signs(chunk, so_far.residual, so_far.events)
        slopes = self.slopes[:, 1:].T[:, :, self.folds(chunk.rows)]
        return np.pad(np.sum(signs * slopes, axis=0), ((1, 0), (0, 0)))

    def _signs(self, chunk: Followed, residual: Array, events: Array) -> Array:
        """(N_SIGNS, n_edges, n). A count is a steadier sign than a skewed amount."""
        _, exposure = self.curve.at(self.edges)
        departure = (exposure.T * self.scale) @ chunk.own
        return np.array([residual, events, departure, np.ones(events.shape)])

    def _regressed(self, sample: Followed) -> Array:
        """The `slopes`, from what each row went on to do after each edge."""
        rows = sample.rows
        residual, events, reached, expected = self.history(sample, np.append(self.edges, np.inf))
        signs = self._signs(sample, residual[:-1], events[:-1]).transpose(1, 0, 2)
        has_left = rows.left & (self.clock.end(rows.time) <= self.edges[:, None])
        exposure = np.where(has_left, 0.0, reached[-1] - reached[:-1])
        for_staying = (expected[-1] - expected[:-1]) * (
            1 / self.share_staying(rows.arm, self.edges) - 1
        )
        # A row that is followed no further than an edge has nothing to say of what comes after it.
        later = np.where(exposure > 0, residual[-1] - residual[:-1] - for_staying, 0.0)
        fold = self.folds(rows)
        each = []
        for number in range(self.folds.count):
            own = np.flatnonzero(fold == number)
            weight = rows.weight[own]
            each.append(_moments(signs[:, :, own], later[:, own], exposure[:, own], weight))
        others = [np.delete(each, number, axis=0).sum(axis=0) for number in range(len(each))]
        return np.pad(list(map(_shrunk_slopes, others)), ((0, 0), (1, 0), (0, 0)))


def _moments(signs: Array, later: Array, exposure: Array, weight: Array) -> Array:
    """Side by side for each edge: the signs' Gram matrix, the covariance of their products with
    what came later, and the sums of those products.

    `signs` is (n_edges, N_SIGNS, n). `later` and `exposure` are (n_edges, n).
    """
    gram = signs * (weight * exposure)[:, None] @ signs.mT
    terms = signs * (weight * later)[:, None]
    return np.concatenate([gram, terms @ terms.mT, terms.sum(axis=2, keepdims=True)], axis=2)


def _shrunk_slopes(moments: Array) -> Array:
    """(n_edges, N_SIGNS): least squares at each edge, shrunk by how clearly it differs from 0."""
    gram, noise, moment = np.split(moments, [N_SIGNS, 2 * N_SIGNS], axis=2)
    size = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))[..., None]
    unit = np.divide(1, size, out=np.zeros_like(size), where=size > 0)  # 0 drops an empty sign

    def solved(matrix: Array) -> Array:
        standard = matrix * unit * unit.mT
        return unit * (np.linalg.pinv(standard, 1e-9, hermitian=True) @ (moment * unit))

    wald = np.sum(solved(noise) * moment, axis=1)
    return solved(gram)[..., 0] * (1 - N_SIGNS / np.maximum(wald, N_SIGNS))


def running(place: Array, owner: Array, values: Array, n_places: int, n_rows: int) -> Array:
    """(n_places, n_rows): the sums of the values up to each place."""
    sums = np.bincount(place * n_rows + owner, values, (n_places + 1) * n_rows)
    return np.cumsum(sums.reshape(n_places + 1, n_rows)[:-1], axis=0)
