"""Scores of several measures of the same rows, as one table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.scores.source import Scores, ScoreTable


def plus(table: ScoreTable, other: ScoreTable, factors: Array) -> ScoreTable:
    """Each arm's scores plus so many times its `other` ones, by a finite horizon."""
    (first,), (second,) = table.estimands, other.estimands
    step = first.step + float(np.abs(factors).max()) * second.step
    return replace(
        table,
        estimands=[replace(first, bounds=(-np.inf, np.inf), step=step)],
        pieces=table.pieces.zip(other.pieces),
        compute=partial(_added, table.compute, other.compute, factors),
    )


def _added(
    first: Callable[[Any], Scores], second: Callable[[Any], Scores], factors: Array, piece: Any
) -> Scores:
    one, other = first(piece[0]), second(piece[1])
    value, predicted = one.value + factors * other.value, one.predicted + factors * other.predicted
    return replace(one, value=value, predicted=predicted)
