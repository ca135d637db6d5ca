"""Validated rows as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from latelift.cohort.counts import Counts, personal_keys, repeated
from latelift.cohort.hashes import binomial, scramble, uniform
from latelift.types import Array


@dataclass(frozen=True)
class Rows:
    """One chunk of a cohort. Every array has the rows on its first axis.

    A row stands for `count` people, and its `weight` is the sum of theirs. So the sum of people's
    squared weights is that of `squared_weight`, and the number of people that of `count`.
    """

    codes: Array  # (n, n_features) uint8: each feature's bin or level; see `Encoding`
    levels: Array  # (n, k) uint16: the levels as given, of the features that have many
    arm: Array  # the arm's number, 0 for the control; for doses, the nearest level's
    outcome: Any  # the cohort's kind of `Outcome`
    weight: Array  # sampling weights, of mean 1 over the cohort's people
    key: Array  # uint64 hash of the row's id, or of its position
    cluster: Array  # uint64 hash of the row's cluster; without clusters, of its row of the table
    stratum: Array  # the number of the stratum in which its arm was drawn; without strata, 0
    propensity: Array  # as stated: (n, n_arms); (n, 1) for the arm received alone; or (n, 0)
    counts: Counts

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def count(self) -> Array:
        return self.counts.count

    @property
    def squared_weight(self) -> Array:
        return self.weight**2 / self.count

    @property
    def time(self) -> Array:
        return self.outcome.time

    @property
    def event(self) -> Array:
        return self.outcome.event

    @property
    def left(self) -> Array:
        return self.outcome.left

    @property
    def ended(self) -> Array:
        """By an event of any kind, and not by loss to follow-up."""
        return self.outcome.event | self.outcome.left

    @property
    def watched(self) -> Array:
        return self.outcome.watched

    @property
    def entered(self) -> Array | None:
        return self.outcome.entered

    @property
    def whole_clusters(self) -> bool:
        """Whether each cluster's rows share an arm."""
        with_arms = np.unique(self.cluster + self.arm.astype(np.uint64))
        return len(with_arms) == len(np.unique(self.cluster))

    def take(self, rows: Array | slice) -> "Rows":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)  # once, and not for each field
        return Rows(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(chunks: Sequence["Rows"]) -> "Rows":
        columns = {}
        for field in fields(Rows):
            columns[field.name] = joined([getattr(chunk, field.name) for chunk in chunks])
        return Rows(**columns)

    def in_own_arm(self, per_arm: Array) -> Array:
        """From (n, n_arms, ...), each row's entry for the arm that it received."""
        return per_arm[np.arange(len(self)), self.arm]

    def draws(self, seed: int) -> Array:
        """A uniform number for each row. A row's pieces draw from one stretch of [0, 1] each, so
        that together they stand for its people."""
        within_piece = uniform(scramble(self.key, seed))
        return (self.counts.piece + within_piece) / self.counts.n_pieces

    def one_in(self, step: int) -> Array:
        """The row of one person in every `step`, picked by hash. A row may be there many times."""
        of_several = binomial(self.count, 1 / step, self.key)
        return repeated(np.where(self.count > 1, of_several, self.key % np.uint64(step) == 0))

    def thinned(self, share: float, seed: int) -> "Rows":
        """About a `share` of the people, picked by hash."""
        kept = binomial(self.count, share, scramble(self.key, seed))
        counts = replace(self.counts, count=kept)
        return replace(self, weight=self.weight / self.count * kept, counts=counts).take(kept > 0)

    def people(self, rows: Array | None = None) -> "Rows":
        """A row for one person from each of these ascending `rows`; by default for everyone."""
        rows = repeated(self.count) if rows is None else rows
        return replace(
            self.take(rows),
            weight=(self.weight / self.count)[rows],
            key=personal_keys(self.key, self.count, rows),
            counts=self.counts.singly(rows),
        )


def joined(chunks: Sequence[Any]) -> Any:
    """Arrays, or records of them, end to end."""
    if isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    return chunks[0].join(chunks)
