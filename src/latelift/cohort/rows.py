"""Validated rows as arrays, and the hashes that identify and sample them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from latelift.types import Array


@dataclass(frozen=True)
class Rows:
    """One chunk of a cohort. Every array has the rows on its first axis."""

    codes: Array  # (n, n_features) uint8: each feature's bin or level; see `Encoding`
    arm: Array  # the arm's number, 0 for the control; for doses, the nearest level's
    outcome: Any  # the cohort's kind of `Outcome`
    weight: Array  # sampling weights, of mean 1 over the cohort
    key: Array  # uint64 hash of the row's id, or of its position
    cluster: Array  # uint64 hash of the row's cluster; `key` where there are no clusters
    propensity: Array  # (n, n_arms) where assignment is known, otherwise (n, 0)

    def __len__(self) -> int:
        return len(self.arm)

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

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(chunks: Sequence["Rows"]) -> "Rows":
        return Rows(*(joined([getattr(c, f.name) for c in chunks]) for f in fields(Rows)))

    def in_own_arm(self, per_arm: Array) -> Array:
        """From (n, n_arms, ...), each row's entry for the arm that it received."""
        return per_arm[np.arange(len(self)), self.arm]


def joined(chunks: Sequence[Any]) -> Any:
    """Arrays, or outcomes, end to end."""
    return np.concatenate(chunks) if isinstance(chunks[0], np.ndarray) else chunks[0].join(chunks)


def scramble(keys: Array, seed: int = 0) -> Array:
    """A fresh uint64 hash of `keys` for each seed."""
    salt = pd.util.hash_array(np.array([seed % 2**63], dtype=np.int64) + 1)[0]
    return pd.util.hash_array(keys.astype(np.uint64) ^ salt)


def uniform(keys: Array) -> Array:
    """A number in [0, 1] for each hash."""
    return keys / 2.0**64


def hash_labels(labels: pd.Series) -> Array:
    """A uint64 hash of each id or cluster. Whole numbers hash alike as integers and as floats."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        return hash_labels(pd.Series(labels.cat.categories))[labels.cat.codes.to_numpy()]
    if pd.api.types.is_numeric_dtype(labels) and (labels.to_numpy() % 1 == 0).all():
        return scramble(labels.to_numpy(np.int64))
    if labels.dtype == object and pd.api.types.infer_dtype(labels) == "integer":  # past 64 bits
        high = np.array([(n + 2**63) >> 64 & 2**64 - 1 for n in labels], np.uint64)
        low = np.array([n & 2**64 - 1 for n in labels], np.uint64)
        return scramble(np.where(high > 0, low ^ scramble(high), low))
    return pd.util.hash_array(labels.astype(str).to_numpy(object))
