"""Features as one byte each: a number's bin or a category's level, with 0 for missing."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latelift.cohort.arms import label_text
from latelift.cohort.roles import PAST, SECONDS
from latelift.cohort.ruler import Ruler
from latelift.cohort.splines import spread_points, tamed
from latelift.errors import InputError, listing, warn
from latelift.tables import values as read
from latelift.types import Array

MOST_CODES = 255
MOST_LEVELS = 20_000
MOST_DENSE_FLAGS = 32  # levels of one feature that get a column of their own
POOLED = "(other)"
PAST_SECONDS = "past_seconds"  # the attribute of a frame that says how its past features were made
PAST_GAP = 0.1  # of the window of the past features: a larger change moves them noticeably


@dataclass(frozen=True, eq=False)
class Feature:
    """One column's codes. `shares[c]` is the share of the cohort that has code c.

    A number with code c lies in (edges[c - 2], edges[c - 1]], and `values[c]` stands for it.
    A category's code c is `levels[c - 1]`; the rarest levels, `pooled`, share the last code.
    A category with no levels is ignored. Numbers given as `text` are read with `decimal`.
    """

    name: Hashable
    categorical: bool
    shares: Array
    values: Array
    edges: Array
    levels: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    decimal: str | None = None
    text: bool = False

    @staticmethod
    def of_numbers(name: Hashable, numbers: Array, weight: Array) -> "Feature":
        known = ~np.isnan(numbers)
        points = spread_points(numbers[known], MOST_CODES)
        edges = _midpoints(points, numbers[known])
        codes = np.where(known, Ruler(edges).below(numbers) + 1, 0)
        size = len(points) + 1
        shares = np.bincount(codes, weight, size) / weight.sum()
        return Feature(name, False, shares, np.append(np.nan, points), edges)

    @staticmethod
    def of_levels(name: Hashable, counts: pd.Series, total: float) -> "Feature":
        """`counts` is the weight of each level, out of `total` with the missing."""
        if len(counts) > MOST_LEVELS:
            raise InputError(
                f"Feature {name!r} has {len(counts):,} levels, and the limit is {MOST_LEVELS:,}. "
                "Group them, or give the column as cluster."
            )
        by_name = (counts / total).sort_index().round(12)
        ranked = by_name.sort_values(ascending=False, kind="stable")
        n_own = len(ranked) if len(ranked) <= MOST_CODES else MOST_CODES - 1
        common = ranked.iloc[:n_own].sort_index()
        rare = ranked.iloc[n_own:]
        if len(rare):
            common = pd.concat([common, pd.Series({POOLED: rare.sum()})])
        missing = 1 - common.sum()
        return Feature(
            name,
            categorical=True,
            shares=np.append(missing if missing > 1e-7 else 0.0, common.to_numpy(float)),
            values=np.append(np.nan, np.arange(len(common))),
            edges=np.zeros(0),
            levels=tuple(common.index),
            pooled=tuple(rare.index),
        )

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def n_levels(self) -> int:
        """As given, before any were pooled."""
        return len(self.levels) + max(len(self.pooled) - 1, 0)

    @property
    def median_code(self) -> int:
        present = np.cumsum(self.shares[1:])
        return int(np.searchsorted(present, present[-1] / 2)) + 1 if len(present) else 0

    def encode(self, column: pd.Series) -> tuple[Array, list[str]]:
        """The codes, and what the column holds that the cohort did not: levels, or "missing"."""
        if self.size == 1:
            return np.zeros(len(column), np.uint8), []
        return self._encode_levels(column) if self.categorical else self._encode_numbers(column)

    @cached_property
    def _ruler(self) -> Ruler:
        return Ruler(self.edges)

    def _encode_numbers(self, column: pd.Series) -> tuple[Array, list[str]]:
        numbers = read.numbers(column, self.decimal)
        codes = self._ruler.below(numbers) + 1
        missing = np.isnan(numbers)
        never_missing = not self.shares[0]
        codes[missing] = self.median_code if never_missing else 0
        unseen = ["missing"] if never_missing and missing.any() else []
        return codes.astype(np.uint8), unseen

    def _encode_levels(self, column: pd.Series) -> tuple[Array, list[str]]:
        found = read.labels(column).cat.remove_unused_categories().cat
        texts = [label_text(level) for level in found.categories]
        code_of_text = [self._codes.get(text, 0) for text in texts]
        lookup = np.array([*code_of_text, 0], np.uint8)  # pandas numbers an empty cell -1
        unseen = [text for text in texts if text not in self._codes]
        return lookup[found.codes.to_numpy()], unseen

    def level_numbers(self, column: pd.Series) -> Array:
        """Each row's level as given, from 1, with the pooled ones last; 0 for any other."""
        found = read.labels(column).cat
        numbers = [self._numbers.get(label_text(level), 0) for level in found.categories]
        return np.array([*numbers, 0], np.uint16)[found.codes.to_numpy()]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        given = self.levels[:-1] + self.pooled if self.pooled else self.levels
        return {level: number for number, level in enumerate(given, 1)}

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {level: code for code, level in enumerate(self.levels, 1)}
        return codes | dict.fromkeys(self.pooled, len(self.levels))

    def indicators(self, most: int) -> Array:
        """(size, k): centred flags for the `most` commonest levels, and for any missing."""
        flagged = np.argsort(-self.shares[1:], kind="stable")[:most] + 1
        if not self.categorical or self.size < 3:
            flagged = flagged[:0]
        if 0 < self.shares[0] < 1:
            flagged = np.append(flagged, 0)
        table = np.eye(self.size)[:, flagged] - self.shares[flagged]
        table[0] *= self.shares[0] > 0  # an unseen level counts as the average of the others
        return table

    def columns(self) -> Array:
        """(size, k): what `Encoding.dense` holds for each code."""
        flags = self.indicators(MOST_DENSE_FLAGS)
        present = self.shares[1:]
        if self.categorical or np.count_nonzero(present) < 2:
            return flags
        standardised = tamed(self.values[1:], present / present.sum())
        return np.column_stack([np.append(0, standardised), flags])


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a cohort's features become codes. It is fixed by the cohort, never by a later batch.

    `past` is the window of any features that were made from a log, in seconds; otherwise 0.
    """

    features: Sequence[Feature]
    past: float = 0.0

    @property
    def names(self) -> list[Hashable]:
        return [feature.name for feature in self.features]

    def require_columns(self, columns: pd.Index) -> None:
        absent = [name for name in self.names if name not in columns]
        if not absent:
            return
        message = (
            f"The table lacks the features {listing(absent, 20)}. "
            f"Its columns are {listing(columns, 30)}."
        )
        if any(name in PAST for name in absent):
            message += " The past features come from a log: see with_past (--events)."
        raise InputError(message)

    def require_past(self, past: float) -> None:
        """Refuse features of another window, which mean something else under the same names."""
        if self.past and past and abs(past / self.past - 1) > PAST_GAP:
            days = self.past / SECONDS["days"]
            raise InputError(
                f"The model's past features span {days:g} days, and these "
                f"{past / SECONDS['days']:g}. Make them with the same window: past={days:g} in "
                "from_events or with_past (--past), if the unit is days."
            )

    def typical_codes(self, count: int) -> Array:
        """(count, n_features): made-up people, each of whose features is drawn by its shares."""
        rng = np.random.default_rng(0)
        codes = np.empty((count, len(self.features)), np.uint8)
        for j, feature in enumerate(self.features):
            chances = feature.shares / feature.shares.sum()
            codes[:, j] = rng.choice(feature.size, count, p=chances)
        return codes

    def encode(self, frame: pd.DataFrame, *, quiet: bool = False) -> Array:
        """(n_rows, n_features) uint8. Unless `quiet`, what the cohort never held is warned of."""
        self.require_columns(frame.columns)
        self.require_past(frame.attrs.get(PAST_SECONDS, 0.0))
        codes = np.empty((len(frame), len(self.features)), np.uint8)
        for j, feature in enumerate(self.features):
            column = frame[feature.name]
            if column.ndim > 1:
                raise InputError(f"More than one column is named {feature.name!r}. Rename them.")
            codes[:, j], unseen = feature.encode(column)
            if unseen and not quiet:
                warn(_unseen_message(feature, unseen))
        return codes

    @property
    def with_many_levels(self) -> list[int]:
        """The features that have more levels than `dense` has flags for."""
        return [j for j, each in enumerate(self.features) if each.n_levels > MOST_DENSE_FLAGS]

    def levels(self, frame: pd.DataFrame) -> Array:
        """(n_rows, len(with_many_levels)) uint16: their `level_numbers`."""
        levels = np.empty((len(frame), len(self.with_many_levels)), np.uint16)
        for column, j in enumerate(self.with_many_levels):
            levels[:, column] = self.features[j].level_numbers(frame[self.names[j]])
        return levels

    @cached_property
    def _columns(self) -> list[Array]:
        return [feature.columns().astype(np.float32) for feature in self.features]

    @property
    def owners(self) -> Array:
        """The feature behind each column of `dense`."""
        widths = [table.shape[1] for table in self._columns]
        return np.repeat(np.arange(len(self.features)), widths)

    def dense(self, codes: Array) -> Array:
        """float32 columns of mean 0: standardised numbers, and flags for levels and for missing."""
        return looked_up(self._columns, codes)


def _unseen_message(feature: Feature, unseen: list[str]) -> str:
    if feature.categorical:
        return (
            f"Feature {feature.name!r} has levels that the model never saw ({listing(unseen)}). "
            "They count as missing."
        )
    return (
        f"Feature {feature.name!r} has missing values, and had none when the model was fitted. "
        "Its median stands in for them."
    )


def looked_up(tables: Sequence[Array], codes: Array) -> Array:
    """Each feature's table at its codes, side by side, as float32."""
    blocks = [table.take(codes[:, j], axis=0) for j, table in enumerate(tables)]
    return np.concatenate([np.zeros((len(codes), 0)), *blocks], axis=1, dtype=np.float32)


def _midpoints(points: Array, numbers: Array) -> Array:
    """A number that lies on one is below it, however the two were rounded."""
    gaps = np.diff(points)
    middles = points[:-1] + gaps / 2
    ordered = np.sort(numbers)
    last_below = np.searchsorted(ordered, middles + 1e-9 * gaps, side="right") - 1
    return np.maximum(middles, ordered[last_below])
