"""The effect across a feature's values, as a table to plot."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.analysis.averages import tidy
from latelift.analysis.groups import Groups
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError, checked_level, listing
from latelift.inference.estimator import Strata, group_means
from latelift.inference.intervals import COLUMNS, Row
from latelift.learners.training import seed_from
from latelift.modifiers.aspects import Effects, cohort_of, effects_of
from latelift.modifiers.doubly_robust import doubly_robust_tests
from latelift.parallel.parts import Parts, threads
from latelift.response.follow_up import worst
from latelift.types import Array

_LABELS = ["feature", "kind", "measure", "arm", "group", "value", "rows"]
_FDR = 0.05


def modifier_profiles(
    analysis_or_cohort: Analysis | Cohort,
    *,
    features: Sequence[Hashable] | None = None,
    scale: str = "difference",
    horizon: float | None = None,
    level: float = 0.95,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    measure: str | None = None,
) -> pd.DataFrame:
    """Each aspect of the effect, averaged within groups of a feature's values.

    Groups are those of `Analysis.ate(by=...)`: the values themselves if they are few, otherwise
    quartiles. The other features are not held fixed. `features` defaults to those that
    `find_modifiers` selects; the other options are as there.

    Returns:
        A row per `feature`, `measure`, treated `arm` and `group`. `kind` is the measure's kind,
        `value` a numeric feature's mean in the group, and `rows` the group's size. Then `estimate`,
        `std_error`, `lower`, `upper` and `p_value`; for delayed responses, `horizon` and `verdict`.
    """
    cohort = cohort_of(analysis_or_cohort)
    wanted = [features] if isinstance(features, str) else features
    if wanted is not None:
        _require_features(cohort, wanted)
    level = checked_level(level)
    seed = seed_from(random_state)
    rows: list[Row] = []
    with threads(n_jobs):
        effects = effects_of(analysis_or_cohort, scale, horizon, seed, measure)
        for name in _selected(cohort, effects) if wanted is None else wanted:
            rows += _profile(cohort, effects, name, level)
    if rows:
        return tidy(rows)
    columns = [*_LABELS, *COLUMNS]
    if effects.horizon is not None:
        columns.append("horizon")
    if effects.verdicts:
        columns.append("verdict")
    return pd.DataFrame(columns=columns)


def _require_features(cohort: Cohort, names: Sequence[Hashable]) -> None:
    unknown = [name for name in names if name not in cohort.features]
    if unknown:
        raise InputError(
            f"{listing(unknown)} is not among the cohort's features, "
            f"which are {listing(cohort.features, 30)}."
        )


def _selected(cohort: Cohort, effects: Effects) -> list[Hashable]:
    """The features that `find_modifiers` selects by default, strongest evidence first."""
    tests = doubly_robust_tests(cohort, effects, conditional=True).sort_values("p_value")
    return [cohort.features[j] for j in tests.index[tests["q_value"] <= _FDR]]


def _profile(cohort: Cohort, effects: Effects, name: Hashable, level: float) -> Iterator[Row]:
    groups = Groups.of(cohort, name)
    numbers = cohort.tables.map(groups.numbers).kept()
    strata = Strata(numbers, len(groups.labels))
    centres = _centres(cohort, name, numbers, strata.count)
    for aspect in effects.aspects:
        relevance = aspect.parts.map(lambda part: part.relevance)
        found = group_means(aspect.table, strata, relevance)
        for label, centre, means in zip(groups.labels, centres, found, strict=True):
            if means is None:
                continue
            row = {
                "feature": name,
                "kind": aspect.measure.kind,
                "measure": aspect.measure.name,
                "arm": cohort.arms.labels[aspect.arm],
                "group": str(label),
                "value": centre,
                "rows": means.rows,
                **means.difference(1, 0, level),
            }
            if effects.horizon is not None:
                row["horizon"] = effects.horizon
            if effects.verdicts:
                row["verdict"] = worst(support.outlook for support in means.support)
            yield row


def _centres(cohort: Cohort, name: Hashable, groups: Parts[Array], n_groups: int) -> Array:
    """A numeric feature's mean in each group; NaN for a category."""
    place = cohort.features.index(name)
    feature = cohort.encoding.features[place]
    if feature.categorical:
        return np.full(n_groups, np.nan)
    summed = partial(_value_sums, feature.values, place, n_groups)
    total, weight = cohort.parts.zip(groups).sum(summed)
    return total / np.where(weight > 0, weight, np.nan)


def _value_sums(
    values: Array, place: int, n_groups: int, piece: tuple[Rows, Array]
) -> tuple[Array, Array]:
    """By group, the sum of a feature's values and the weight of the rows that have one."""
    rows, group = piece
    value = values[rows.codes[:, place]]
    total = np.bincount(group, rows.weight * np.nan_to_num(value), n_groups)
    weight = np.bincount(group, rows.weight * ~np.isnan(value), n_groups)
    return total, weight
