"""Average effects, overall and by group, as tidy tables with a row per arm, horizon and group."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, takewhile
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from latelift.analysis.groups import groups_of
from latelift.errors import LateliftWarning, listing, warn
from latelift.inference.estimator import Strata, group_means
from latelift.inference.intervals import COLUMNS, Means, Row, band_multiplier
from latelift.inference.populations import among_treated, overlap_weights, treated_weights
from latelift.inference.projection import AS_BEFORE, ASSUMPTION
from latelift.inference.scores import Estimand, ScoreTable
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.types import Array

S = TypeVar("S", bound=ScoreSource)

MOST_APART = 200  # groups; more are too small for weights of their own
TAKEN = ("arm", "horizon", "verdict", "rows", "note", "borrowed", *COLUMNS)
OWN = ("estimate", "lower", "upper")

By = Hashable | list[Hashable]
"""A column to group by, several to cross, or None."""

Grouped = list[tuple[Row, Means]]
"""Each group's columns in a table of results, none for the whole cohort, with its means."""

Tilt = Callable[[ScoreSource], Parts[Array]]
"""What a population multiplies a source's weights by."""


class Averages:
    """The means of one source's scores. Each is worked out once."""

    def __init__(self, source: ScoreSource) -> None:
        self.source = source
        self.labels = source.cohort.arms.labels
        self._known: dict[Hashable, Grouped] = {}
        self._own = Averages(source.own) if source.own else None

    def means(
        self, estimands: Sequence[Estimand], by: By, population: str = "all", arm: int = 0
    ) -> Grouped:
        """Only the "treated" depend on the `arm`."""
        treated = population == "treated"
        tilts: dict[str, Tilt] = {
            "overlap": overlap_weights,
            "treated": partial(treated_weights, arm),
        }

        def tables(source: ScoreSource) -> list[ScoreTable]:
            table = source.for_groups(estimands)
            return [among_treated(table, arm) if treated else table]

        key = (*estimands, repr(by), population, arm if treated else None)
        if key not in self._known:
            (self._known[key],) = by_group(self.source, tables, by, tilts.get(population))
        return self._known[key]

    def table(
        self,
        estimands: Sequence[Estimand],
        by: By,
        reference: int | None,
        contrast: Callable[[Means, int], Row],
        population: str = "all",
        information: float = 0.0,
        jointly: bool = False,
    ) -> pd.DataFrame:
        """`contrast` of each arm but the reference. With `information`, it is sequential.

        With `jointly`, it comes from the `means` of all the estimands at once.
        """
        batches = [estimands] if jointly else self._batches(estimands)
        rows = []
        for arm, label in enumerate(self.labels):
            if arm == reference:
                continue
            for batch in batches:
                found = self.means(batch, by, population, arm)
                for (k, estimand), (group, means) in product(enumerate(batch), found):
                    width = len(means.value) // len(batch)
                    means = means.columns(slice(k * width, (k + 1) * width))
                    said = contrast(replace(means, information=information), arm)
                    rows.append({"arm": label, "horizon": estimand.horizon} | said | group)
        table = tidy(rows, by)
        if self._own and "borrowed" in table:
            with warnings.catch_warnings(action="ignore", category=LateliftWarning):
                own = self._own.table(estimands, by, reference, contrast, population, information)
            return beside(table, own)
        return table

    def _batches(self, estimands: Sequence[Estimand]) -> list[Sequence[Estimand]]:
        """A projection quadruples the sums of all that is read with it. So the leading horizons
        that are within the supported one are read apart."""
        reach = self.source.reach
        if reach is None or not any(reach.projects(each.horizon) for each in estimands):
            return [estimands]
        seen = list(takewhile(lambda each: each.horizon <= reach.supported, estimands))
        return [batch for batch in (seen, estimands[len(seen) :]) if batch]

    def curve(self, estimands: Sequence[Estimand], reference: int, level: float) -> pd.DataFrame:
        """Differences over time, with a band that holds at every time at once."""
        difference = partial(Means.difference, reference=reference, level=level)
        tabulated = partial(self.table, estimands, None, reference, jointly=True)
        table = tabulated(difference)
        ((_, joint),) = self.means(estimands, None)
        covariance = np.nan_to_num(joint.covariance)
        unit = np.eye(len(self.labels))
        wider = []
        for arm in np.delete(unit, reference, axis=0):
            contrasts = np.kron(np.eye(len(estimands)), arm - unit[reference])
            wider.append(band_multiplier(contrasts @ covariance @ contrasts.T, level))
        reach = np.ptp(estimands[0].bounds)
        for end in ("lower", "upper"):
            gap = np.repeat(wider, len(estimands)) * (table[end] - table["estimate"])
            table[f"band_{end}"] = (table["estimate"] + gap).clip(-reach, reach)
        if "verdict" not in table:
            return table

        # Most of a projection's interval is not chance, so it is asked again, and not stretched.
        levels = 2 * ndtr(np.insert(wider, reference, 1) * ndtri(0.5 + level / 2)) - 1
        stricter = tabulated(lambda means, arm: difference(means, arm, level=levels[arm]))
        projected = table["verdict"] == "projected"
        for end in ("lower", "upper"):
            table.loc[projected, f"band_{end}"] = stricter[end]
        return table


def by_group(
    source: S, tables: Callable[[S], Iterable[ScoreTable]], by: By, tilt: Tilt | None = None
) -> list[Grouped]:
    """The groups' means in each of the `tables` of a source.

    Groups share the cohort's weights, unless they differ in follow-up or in their split between
    the arms. Then each is weighted as a cohort of its own.
    """

    def read(some: S, strata: Strata | None = None) -> list[list[Means | None]]:
        """By table, and then by stratum."""
        tilted = tilt(some) if tilt else None
        return [group_means(table, strata, tilted) for table in tables(some)]

    if by is None:
        return [[({}, whole)] if whole else [] for (whole,) in read(source)]
    groups = groups_of(source.cohort, by)
    numbers = source.cohort.tables.map(groups.numbers).kept()
    count = len(groups.labels)
    if count > MOST_APART or not source.tells_apart(numbers, count):
        return [_labelled(groups.labels, found) for found in read(source, Strata(numbers, count))]
    filled = np.flatnonzero(numbers.sum(partial(np.bincount, minlength=count))).tolist()
    labels = [groups.labels[number] for number in filled]
    apart = [read(source.within(numbers.map(partial(np.equal, number)))) for number in filled]
    grouped = []
    for of_table in zip(*apart, strict=True):
        by_group = [means for (means,) in of_table]
        grouped.append(_labelled(labels, by_group))
    return grouped


def _labelled(labels: Sequence[Hashable], found: Sequence[Means | None]) -> Grouped:
    pairs = zip(labels, found, strict=True)
    return [({"group": label, "rows": means.rows}, means) for label, means in pairs if means]


def tidy(rows: Iterable[Row], by: By = None) -> pd.DataFrame:
    """Results as a table. It has a `horizon` where time plays a part, and a `note` if needed."""
    table = pd.DataFrame(rows)
    if "horizon" in table and table["horizon"].isna().all():
        del table["horizon"]
    if "borrowed" in table:
        table["borrowed"] = table["borrowed"].notna()
    if "note" in table:
        table["note"] = table.pop("note").fillna("")
        noted = table[~table["note"].isin(["", ASSUMPTION, AS_BEFORE])]
        if by is not None and len(noted):
            groups = listing(noted["group"].unique().tolist())
            warn(f"In {by!r}, see the note on {groups}. {noted['note'].iloc[0]}")
    if isinstance(by, list):
        columns = zip(*table.pop("group"), strict=True)
        for place, (name, values) in enumerate(zip(by, columns, strict=True), 1):
            table.insert(place, f"group_{name}" if name in TAKEN else name, values)
    elif by is not None:
        table.insert(1, "group" if by in TAKEN else by, table.pop("group"))
    return table


def beside(
    table: pd.DataFrame, other: pd.DataFrame, prefix: str = "own", names: Sequence[str] = OWN
) -> pd.DataFrame:
    """A table with other answers for the same rows: by default, those without history."""
    return table.assign(**{f"{prefix}_{name}": other[name] for name in names})
