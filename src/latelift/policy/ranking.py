"""A ranking of the cohort as blocks of rows, each with its place from the top. Ties share one."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from latelift.cohort import Cohort
from latelift.cohort.counts import repeated
from latelift.errors import InputError, listing
from latelift.inference.scores import Scores, ScoreTable
from latelift.learners.folds import Folds
from latelift.parallel.parts import Parts
from latelift.tables import values
from latelift.types import Array

MOST_CUTS = 2_000  # scores at which the ranking is cut into blocks
ROWS_FOR_CUTS = 200_000  # at most, roughly


@dataclass(frozen=True, eq=False)
class Ranking:
    """`blocks` has each row's block. Block b spans the shares `above[b]` to `through[b]`.

    `share` is each block's share of the cohort, and `score` its mean score.
    """

    blocks: Parts[Array]
    above: Array
    through: Array
    share: Array
    score: Array

    @staticmethod
    def of_model(table: ScoreTable, predicted: Parts[Array], arm: int) -> "Ranking":
        """Ranks within each fold, by each row's `predicted` mean in each arm.

        A fold that drew a high effect leaves the others to predict a low one for it. Ranked
        together, folds would be sorted by that noise, and in the wrong order.
        """
        sign = 1.0 if table.source.desirable else -1.0
        benefit = predicted.map(lambda means: sign * (means[:, arm] - means[:, 0]))
        # Rounding keeps people with equal features tied, wherever they stand in a chunk.
        grain = 1e-9 * (table.estimands[0].step or 1.0)
        rounded = benefit.map(lambda piece: np.round(piece / grain) * grain)
        return _ranked(table, rounded, table.source.folds)

    @staticmethod
    def of_scores(table: ScoreTable, scores: Any, option: str) -> "Ranking":
        cohort = table.source.cohort
        named = isinstance(scores, Hashable) and np.ndim(scores) == 0  # type: ignore[arg-type]
        read = _column if named else _given
        numbers = read(cohort, scores, option).kept()
        unknown = numbers.sum(lambda piece: int((~np.isfinite(piece)).sum()))
        if unknown:
            raise InputError(
                f"{option} is missing or infinite for {unknown:,} rows. Give every row a number; "
                "a low one puts it last."
            )
        return _ranked(table, numbers, None)

    def top(self, shares: Array) -> Array:
        """(n_blocks, len(shares)): how much of each block lies within each top share."""
        return np.clip((shares - self.above[:, None]) / self._width[:, None], 0, 1)

    def areas(self) -> Array:
        """(n_blocks, 2): the weights on the effect that give the Qini area and the TOC area."""
        toc = (xlogy(self.above, self.above) - xlogy(self.through, self.through)) / self._width
        return np.column_stack([0.5 - self.middle, toc])

    @property
    def middle(self) -> Array:
        return (self.above + self.through) / 2

    @property
    def _width(self) -> Array:
        return np.maximum(self.through - self.above, 1e-300)


def _ranked(table: ScoreTable, scores: Parts[Array], folds: Folds | None) -> Ranking:
    """With `folds`, each is ranked by itself."""
    pieces = table.pieces.zip(scores)
    cuts = _cuts(pieces, len(table.source.cohort))
    blocks = pieces.map(partial(_blocks, cuts, folds)).kept()
    n_folds = folds.count if folds else 1
    weight, total = pieces.zip(blocks).sum(partial(_sums, n_folds * _n_places(cuts)))

    reached = np.cumsum(weight.reshape(n_folds, -1), axis=1)
    through = reached / np.maximum(reached[:, -1:], 1e-300)
    above = np.pad(through[:, :-1], ((0, 0), (1, 0)))
    score = total / np.maximum(weight, 1e-300)
    return Ranking(blocks, above.ravel(), through.ravel(), weight / weight.sum(), score)


def _cuts(pieces: Parts[tuple[Scores, Array]], n_rows: int) -> Array:
    """The distinct scores of rows picked by their hash; if those are too many, their quantiles."""
    step = n_rows // ROWS_FOR_CUTS + 1

    def picked(piece: tuple[Scores, Array]) -> Array:
        chunk, scores = piece
        return scores[chunk.rows.one_in(step)]

    ordered = np.sort(np.concatenate(pieces.gather(picked)))
    distinct = np.unique(ordered)
    if len(distinct) <= MOST_CUTS:
        return distinct
    evenly = np.linspace(0, len(ordered) - 1, MOST_CUTS).astype(int)
    return np.unique(ordered[evenly])


def _n_places(cuts: Array) -> int:
    return 2 * len(cuts) + 1


def _blocks(cuts: Array, folds: Folds | None, piece: tuple[Scores, Array]) -> Array:
    """From the top down: a block for each cut's own value, and one for each gap between cuts."""
    chunk, scores = piece
    n_below = np.searchsorted(cuts, scores)
    on_a_cut = cuts[np.minimum(n_below, len(cuts) - 1)] == scores
    place = 2 * (len(cuts) - n_below) - on_a_cut
    fold = folds(chunk.rows).astype(np.int32) if folds else 0
    return (fold * _n_places(cuts) + place).astype(np.int32)


def _sums(size: int, piece: tuple[tuple[Scores, Array], Array]) -> tuple[Array, Array]:
    (chunk, scores), blocks = piece
    weight = chunk.rows.weight
    return np.bincount(blocks, weight, size), np.bincount(blocks, weight * scores, size)


def _column(cohort: Cohort, name: Hashable, option: str) -> Parts[Array]:
    allowed = [*cohort.roles.features, *cohort.roles.keep]
    if name not in allowed:
        raise InputError(
            f"{option} must be a number for each row, or the name of a feature or kept column "
            f"({listing(allowed, 30) or 'there are none'}), not {name!r}. Name the column in keep."
        )
    formats = cohort.roles.formats
    return cohort.tables.map(lambda table: formats.numbers(table[name]))


def _given(cohort: Cohort, scores: Any, option: str) -> Parts[Array]:
    """From a number for each row of the table, or for each person."""
    if cohort.parts.distributed:
        raise InputError(f"On Dask, give {option} as the name of a column that is listed in keep.")
    first, *others = cohort.given.gather(lambda table: table.index)
    index = first.append(others)
    count = np.concatenate(cohort.parts.gather(lambda rows: rows.count))
    by_person = cohort.counted and np.shape(scores) == (len(cohort),) and len(cohort) > len(index)
    if by_person and not (isinstance(scores, pd.Series) and scores.index.is_unique):
        numbers = _alike_in_each_row(_numbers(scores, option), count, option)
    else:
        numbers = _numbers(_on_index(scores, index, option), option)[_rows_of_table(cohort)]
    ends = np.cumsum(cohort.parts.gather(len))
    return cohort.parts.beside(np.split(numbers, ends[:-1]))


def _on_index(scores: Any, index: pd.Index, option: str) -> Any:
    if isinstance(scores, pd.Series) and not scores.index.equals(index):
        if not (scores.index.is_unique and index.is_unique and index.isin(scores.index).all()):
            raise InputError(
                f"The index of {option} does not match the table's. Give it the table's index, or "
                "pass an array in the order of the rows."
            )
        scores = scores.reindex(index)
    if np.shape(scores) != (len(index),):
        raise InputError(
            f"{option} has the shape {np.shape(scores)}, and the cohort has {len(index):,} rows. "
            "Give one number per row. If rows were dropped, give a Series on the table's index."
        )
    return scores


def _numbers(scores: Any, option: str) -> Array:
    return values.numbers(pd.Series(np.asarray(scores), name=option))


def _rows_of_table(cohort: Cohort) -> Array | slice:
    """For each row of the cohort's parts, the position of the table's row that it comes from."""
    if not cohort.counted:
        return slice(None)
    roles = cohort.roles
    in_table = cohort.given.gather(lambda table: roles.formats.numbers(table[roles.count]))
    in_parts = cohort.parts.gather(lambda rows: rows.count)
    return np.searchsorted(np.cumsum(np.concatenate(in_table)), np.cumsum(np.concatenate(in_parts)))


def _alike_in_each_row(of_people: Array, count: Array, option: str) -> Array:
    of_rows = of_people[np.cumsum(count).astype(int) - 1]
    if not np.array_equal(of_rows[repeated(count)], of_people, equal_nan=True):
        raise InputError(
            f"{option} differs between people of one row, whom a table of counts cannot tell "
            "apart. Give one number for each row of the table."
        )
    return of_rows
