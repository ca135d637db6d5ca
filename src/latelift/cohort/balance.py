"""Features that differ between the arms far beyond what the chances of assignment allow.

Where arms were drawn with known chances, the surprise r = 1[arm] - e has mean 0 whatever was known
before. So the sum of r g over people, for any centred column g of a feature, is noise. Its tail is
bounded by Bernstein's inequality, which holds for rare levels and rare arms too.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc

from latelift.cohort.eligibility import Eligibility
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, listing
from latelift.parallel.parts import Parts, slices
from latelift.types import Array

FALSE_ALARMS = 2e-4  # at most, for all features, levels and arms together
N_BUCKETS = 1_024  # into which clusters are hashed
BLOCK_ROWS = 8_192


class Surprises(NamedTuple):
    """Each (n, n_tested_arms): a value of mean 0, its variance, and the most that it could be."""

    value: Array
    variance: Array
    largest: Array

    @staticmethod
    def of(rows: Rows, chances: Array) -> "Surprises":
        chances = chances.astype(float)
        received = rows.arm[:, None] == np.arange(chances.shape[1])
        variance = chances * (1 - chances)
        return Surprises(received - chances, variance, largest=1.0 * (variance > 0))


def stated_surprises(eligibility: Eligibility, rows: Rows) -> Surprises:
    """Where only the chance of the arm received is stated, the control alone can be tested."""
    if rows.propensity.shape[1] > 1:
        return Surprises.of(rows, rows.propensity)
    own = rows.propensity.astype(float)
    drawn = (own < 1) & eligibility.of_rows(rows)[:, :1]
    inverse = drawn * (rows.arm[:, None] == 0) / own
    return Surprises(inverse - drawn, inverse * (1 / own - 1), np.maximum(inverse, drawn))


@dataclass(frozen=True, eq=False)
class BalanceTest:
    """With `whole_clusters`, each cluster had one draw."""

    encoding: Encoding
    surprises: Callable[[Rows], Surprises]
    clustered: bool
    whole_clusters: bool

    def differing(self, parts: Parts[Rows], sample: Rows) -> list[Hashable]:
        """The names of the features that fail, the clearest first."""
        owners = self.encoding.owners
        if not len(owners):
            return []
        sums = parts.sum(partial(self._sums, self._centres(sample)))
        by_bucket, spread_by_bucket, expected, seen, steps = sums
        gap = np.abs(by_bucket.sum(axis=0))  # (n_arms, n_columns)
        variance = np.maximum(expected, seen)
        step = np.max(steps, axis=0)
        if self.clustered:
            variance = np.maximum(variance, np.square(by_bucket).sum(axis=0))
        if self.whole_clusters:
            variance = np.maximum(variance, np.square(spread_by_bucket).sum(axis=0))
            step = np.maximum(step, np.abs(by_bucket).max(axis=0))

        evidence = (gap**2 / (2 * variance + 2 * step * gap / 3 + 1e-9)).max(axis=0)
        needed = np.log(2 * gap.size / FALSE_ALARMS)
        failing = [column for column in np.argsort(-evidence) if evidence[column] > needed]
        features = [*owners[failing], *self._differing_levels(sample)]
        return list(dict.fromkeys(self.encoding.names[feature] for feature in features))

    def _differing_levels(self, sample: Rows) -> Iterator[int]:
        """The features whose levels differ all told, though each is too small to show it."""
        many = self.encoding.with_many_levels
        found = self.surprises(sample)
        scale = sample.weight @ found.variance + 1e-300
        centred = found.value - found.variance * (sample.weight @ found.value / scale)
        unit = sample.cluster if self.clustered else None
        for feature, level in zip(many, sample.levels.T, strict=True):
            tests = [
                level_gap(level, own, sample.weight, unit) for own in sample.weight * centred.T
            ]
            if min(test.p_value for test in tests) * len(tests) * len(many) < FALSE_ALARMS:
                yield feature

    def _centres(self, sample: Rows) -> Array:
        """(n_arms, n_columns). About these, an arm that is merely too large leaves no gap."""
        weight = sample.weight * self.surprises(sample).variance.T
        shares = weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
        blocks = slices(len(sample), BLOCK_ROWS)
        return np.sum([shares[:, at] @ self.encoding.dense(sample.codes[at]) for at in blocks], 0)

    def _sums(self, centres: Array, rows: Rows) -> tuple[Array, Array, Array, Array, list[Array]]:
        """By bucket, the gaps and their deviations; people's variances; and the largest terms."""
        n_buckets = N_BUCKETS if self.clustered else 1
        by_bucket, spread = np.zeros((2, n_buckets, *centres.shape))
        expected, seen, step = np.zeros((3, *centres.shape))
        for at in slices(len(rows), BLOCK_ROWS):
            block = rows.take(at)
            found = self.surprises(block)
            dense = self.encoding.dense(block.codes)
            bucket = (block.cluster % np.uint64(n_buckets)).astype(int)
            entries = (block.weight, (bucket, np.arange(len(block))))
            summing = sparse.csr_array(entries, shape=(n_buckets, len(block)))
            for arm, centre in enumerate(centres):
                columns = dense - centre
                value, variance, largest = (each[:, arm] for each in found)
                by_bucket[:, arm] += (summing * value) @ columns
                spread[:, arm] += (summing * np.sqrt(variance)) @ columns
                squares = np.square(columns)
                expected[arm] += (block.squared_weight * variance) @ squares
                seen[arm] += (block.squared_weight * value**2) @ squares
                one_person = (largest * block.weight / block.count)[:, None] * np.abs(columns)
                step[arm] = np.maximum(step[arm], one_person.max(axis=0, initial=0))
        return by_bucket, spread, expected, seen, [step]


class LevelGap(NamedTuple):
    size: float
    p_value: float


def level_gap(level: Array, signed: Array, weight: Array, unit: Array | None) -> LevelGap:
    """How far the `signed` weights are from cancelling within levels, beyond what chance gives.

    Where they are one arm's shares less another's, the size is the standardised difference of a
    category (Yang and Dalton, 2012). Chance is left out by counting only products of two
    rows, of different `unit`s if there are any, however small the levels.
    """
    share = np.bincount(level, weight) / weight.sum()
    if unit is not None:
        by_unit = pd.Series(signed).groupby([level, unit]).sum()
        level = by_unit.index.get_level_values(0).to_numpy()
        signed = by_unit.to_numpy()
    terms = signed / np.sqrt(share[level] + 1e-300)
    total = np.bincount(level, terms)
    squares = np.bincount(level, terms**2)
    fourths = np.bincount(level, np.square(terms**2))
    excess = float(np.sum(total**2 - squares))
    variances = 2 * (squares**2 - fourths).clip(0)
    if not (excess > 0 and variances.sum() > 0):
        return LevelGap(0.0, 1.0)
    dof = variances.sum() ** 3 / np.sum(variances**1.5) ** 2  # of a chi-square with the same skew
    p_value = chdtrc(dof, dof + excess * np.sqrt(2 * dof / variances.sum()))
    return LevelGap(np.sqrt(excess), float(p_value))


def after_treatment(names: Sequence[Hashable]) -> Doubt:
    message = (
        f"Feature {listing(names, 20)} differs between the arms far beyond what the stated chances "
        "allow, so it was recorded after treatment, or the assignment is broken. It was not "
        "adjusted for."
    )
    remedy = (
        "If the treatment could change it, move it from features to keep; for the past features of "
        "a log, give a start from before treatment, or past=0. If it came first and bore on who "
        "was treated, leave propensity out and give observational=True (--observational)."
    )
    return Doubt("after treatment", message, remedy)
