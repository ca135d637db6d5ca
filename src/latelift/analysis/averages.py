"""Average effects, overall and by group, as tidy tables with a row per arm, horizon and group."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis.groups import groups_of
from latelift.errors import LateliftWarning, listing, warn
from latelift.inference.estimator import Strata, group_means
from latelift.inference.intervals import COLUMNS, Means, Row, band_multiplier
from latelift.inference.populations import among_treated, overlap_weights, treated_weights
from latelift.inference.source import Estimand, ScoreSource, ScoreTable
from latelift.parallel.parts import Parts
from latelift.types import Array

MOST_APART = 200  # groups; more are too small for weights of their own
TAKEN = ("arm", "horizon", "verdict", "rows", "note", "borrowed", *COLUMNS)
OWN = ("estimate", "lower", "upper")

Grouped = list[tuple[Row, Means]]
"""Each group's columns in a table of results, none for the whole cohort, with its means."""


class Averages:
    """The means of one source's scores. Each is worked out once."""

    def __init__(self, source: Any) -> None:
        self.source, self.labels = source, source.cohort.arms.labels
        self._known: dict[Hashable, Grouped] = {}
        self._own = source.own and Averages(source.own)

    def means(
        self, estimands: Sequence[Estimand], by: Any, population: str = "all", arm: int = 0
    ) -> Grouped:
        """Only the "treated" depend on the `arm`."""
        treated = population == "treated"
        key = (*estimands, repr(by), population, arm * treated)
        tilts: dict[str, Any] = {
            "overlap": overlap_weights,
            "treated": partial(treated_weights, arm),
        }

        def tables(source: ScoreSource) -> list[ScoreTable]:
            table = source.table(estimands)
            return [among_treated(table, arm) if treated else table]

        if key not in self._known:
            (self._known[key],) = by_group(self.source, tables, by, tilts.get(population))
        return self._known[key]

    def table(
        self,
        estimands: Sequence[Estimand],
        by: Any,
        reference: int | None,
        contrast: Callable[[Means, int], Row],
        population: str = "all",
        information: float = 0.0,
    ) -> pd.DataFrame:
        """`contrast` of each arm but the reference. With `information`, it is sequential."""
        rows = []
        for arm in (arm for arm in range(len(self.labels)) if arm != reference):
            found = self.means(estimands, by, population, arm)
            for (k, estimand), (group, means) in product(enumerate(estimands), found):
                width = len(means.value) // len(estimands)
                means = means.columns(slice(k * width, (k + 1) * width))
                said = contrast(replace(means, information=information), arm)
                rows.append({"arm": self.labels[arm], "horizon": estimand.horizon} | said | group)
        table = tidy(rows, by)
        if self._own and "borrowed" in table:
            with warnings.catch_warnings(action="ignore", category=LateliftWarning):
                own = self._own.table(estimands, by, reference, contrast, population, information)
            return beside(table, own)
        return table

    def curve(self, estimands: Sequence[Estimand], reference: int, level: float) -> pd.DataFrame:
        """Differences over time, with a band that holds at every time at once."""
        table = self.table(
            estimands, None, reference, lambda m, a: m.difference(a, reference, level)
        )
        ((_, joint),), unit = self.means(estimands, None), np.eye(len(self.labels))
        contrasts = [np.kron(np.eye(len(estimands)), row - unit[reference]) for row in unit]
        del contrasts[reference]
        covariance = np.nan_to_num(joint.covariance)
        wider = [band_multiplier(c @ covariance @ c.T, level) for c in contrasts]
        reach = np.ptp(estimands[0].bounds)
        for end in ("lower", "upper"):
            gap = np.repeat(wider, len(estimands)) * (table[end] - table["estimate"])
            table[f"band_{end}"] = (table["estimate"] + gap).clip(-reach, reach)
        return table


def by_group(
    source: Any,
    tables: Callable[[Any], Iterable[ScoreTable]],
    by: Any,
    tilt: Callable[[ScoreSource], Parts[Array]] | None = None,
) -> list[Grouped]:
    """The groups' means in each of the `tables` of a source.

    Groups share the cohort's weights, unless they differ in follow-up or in their split between
    the arms. Then each is weighted as a cohort of its own.
    """

    def read(some: ScoreSource, strata: Strata | None = None) -> list[list[Means | None]]:
        tilted = tilt(some) if tilt else None
        return [group_means(table, strata, tilted) for table in tables(some)]

    if by is None:
        return [[({}, means) for means in found if means] for found in read(source)]
    groups = groups_of(source.cohort, by)
    numbers, count = source.cohort.tables.map(groups.numbers).kept(), len(groups.labels)
    if count <= MOST_APART and source.tells_apart(numbers, count):
        filled = np.flatnonzero(numbers.sum(partial(np.bincount, minlength=count))).tolist()
        each = [read(source.within(numbers.map(partial(np.equal, k)))) for k in filled]
        labels, found = (
            [groups.labels[k] for k in filled],
            [[m for (m,) in own] for own in zip(*each, strict=True)],
        )
    else:
        labels, found = list(groups.labels), read(source, Strata(numbers, count))
    return [
        [({"group": label, "rows": m.rows}, m) for label, m in zip(labels, means, strict=True) if m]
        for means in found
    ]


def tidy(rows: Iterable[Row], by: Any = None) -> pd.DataFrame:
    """Results as a table. It has a `horizon` where time plays a part, and a `note` if needed."""
    table = pd.DataFrame(rows)
    if "horizon" in table and table["horizon"].isna().all():
        del table["horizon"]
    if "borrowed" in table:
        table["borrowed"] = table["borrowed"].notna()
    if "note" in table:
        table["note"] = notes = table.pop("note").fillna("")
        if by is not None:
            groups = table.loc[notes != "", "group"].unique().tolist()
            warn(f"In {by!r}, see the note on {listing(groups)}. {notes[notes != ''].iloc[0]}")
    if isinstance(by, list):
        for place, values in enumerate(zip(*table.pop("group"), strict=True)):
            table.insert(
                1 + place, f"group_{by[place]}" if by[place] in TAKEN else by[place], values
            )
    elif by is not None:
        table.insert(1, "group" if by in TAKEN else by, table.pop("group"))
    return table


def beside(
    table: pd.DataFrame, other: pd.DataFrame, prefix: str = "own", names: Sequence[str] = OWN
) -> pd.DataFrame:
    """A table with other answers for the same rows: by default, those without history."""
    return table.assign(**{f"{prefix}_{name}": other[name] for name in names})
