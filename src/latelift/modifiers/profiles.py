"""The effect across a feature's values, as a table to plot."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.analysis.averages import tidy
from latelift.analysis.groups import Groups
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError, checked_level, listing
from latelift.inference.estimator import Strata, group_means
from latelift.inference.intervals import COLUMNS
from latelift.learners.training import seed_from
from latelift.modifiers.aspects import Effects, cohort_of, effects_of
from latelift.modifiers.doubly_robust import doubly_robust_tests
from latelift.parallel.parts import Parts, threads
from latelift.response.follow_up import worst
from latelift.types import Array

_LABELS = ["feature", "kind", "measure", "arm", "group", "value", "rows"]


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
    if unknown := [
        name for name in ([] if wanted is None else wanted) if name not in cohort.features
    ]:
        raise InputError(
            f"{listing(unknown)} is not among the cohort's features, "
            f"which are {listing(cohort.features, 30)}."
        )
    level, seed = checked_level(level), seed_from(random_state)
    with threads(n_jobs):
        effects = effects_of(analysis_or_cohort, scale, horizon, seed, measure)
        if wanted is None:
            tests = doubly_robust_tests(cohort, effects, conditional=True).sort_values("p_value")
            wanted = [cohort.features[j] for j in tests.index[tests["q_value"] <= 0.05]]
        rows = [row for name in wanted for row in _profile(cohort, effects, name, level)]
    timing = ["horizon"] * (effects.horizon is not None) + ["verdict"] * bool(effects.verdicts)
    return tidy(rows) if rows else pd.DataFrame(columns=[*_LABELS, *COLUMNS, *timing])


def _profile(
    cohort: Cohort, effects: Effects, name: Hashable, level: float
) -> Iterator[dict[str, Any]]:
    place = cohort.features.index(name)
    feature, groups = cohort.encoding.features[place], Groups.of(cohort, name)
    strata = Strata(cohort.tables.map(groups.numbers).kept(), len(groups.labels))
    values = np.full(feature.size, np.nan) if feature.categorical else feature.values
    pieces = cohort.parts.zip(cast(Parts[Array], strata.numbers))
    total, weight = pieces.sum(partial(_value_sums, values, place, strata.count))
    centres = total / np.where(weight > 0, weight, np.nan)
    for aspect in effects.aspects:
        found = group_means(aspect.table, strata, aspect.parts.map(lambda part: part.relevance))
        for label, centre, means in zip(groups.labels, centres, found, strict=True):
            if means is None:
                continue
            about = (name, aspect.measure.kind, aspect.measure.name, cohort.arms.labels[aspect.arm])
            row = dict(zip(_LABELS, (*about, str(label), centre, means.rows), strict=True))
            row |= means.difference(1, 0, level)
            if effects.horizon is not None:
                row["horizon"] = effects.horizon
            if effects.verdicts:
                row["verdict"] = worst(support.outlook for support in means.support)
            yield row


def _value_sums(values: Array, place: int, count: int, piece: tuple[Rows, Array]) -> Array:
    """By group, the sum of a feature's values and the weight of the rows that have one."""
    (rows, group), value = piece, values[piece[0].codes[:, place]]
    terms = (np.nan_to_num(value), ~np.isnan(value))
    return np.array([np.bincount(group, rows.weight * term, count) for term in terms])
