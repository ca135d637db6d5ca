"""The effect across a feature's values, as a table to plot."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.parts import threads
from latelift.errors import InputError, listing
from latelift.inference import Analysis
from latelift.inference.averages import Terms, means
from latelift.inference.estimates import COLUMNS, Levels
from latelift.inference.groups import Groups
from latelift.learners.training import seed_from
from latelift.modifiers.aspects import Effects, cohort_of, effects_of
from latelift.modifiers.doubly_robust import doubly_robust_tests
from latelift.modifiers.pseudo_outcomes import PseudoOutcome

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
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    seed = seed_from(random_state)
    with threads(n_jobs):
        effects = effects_of(analysis_or_cohort, scale, horizon, seed)
        if wanted is None:
            tests = doubly_robust_tests(cohort, effects, conditional=True).sort_values("p_value")
            wanted = [cohort.features[j] for j in tests.index[tests["q_value"] <= 0.05]]
        rows = [row for name in wanted for row in _profile(cohort, effects, name, level)]
    timing = [] if effects.horizon is None else ["horizon", "verdict"]
    return pd.DataFrame(rows, columns=[*_LABELS, *COLUMNS, *timing])


def _profile(
    cohort: Cohort, effects: Effects, name: Hashable, level: float
) -> Iterator[dict[str, Any]]:
    place = cohort.features.index(name)
    feature, groups = cohort.encoding.features[place], Groups.of(cohort, name)
    numbers = cohort.tables.map(groups.numbers)
    terms = partial(
        _terms,
        place=place,
        values=np.full(feature.size, np.nan) if feature.categorical else feature.values,
    )
    for aspect in effects.aspects:
        found = means(aspect.parts.zip(numbers), terms, cohort.clustered, len(groups.labels))
        for label, mean in zip(groups.labels, found, strict=True):
            if mean is None:
                continue
            grain = aspect.measure.step * len(cohort.arms) / mean.rows
            seen = Levels.seen(
                mean.value[:1], mean.covariance[:1, :1], mean.freedom, np.array([grain])
            )
            yield {
                "feature": name,
                "kind": aspect.measure.kind,
                "measure": aspect.measure.name,
                "arm": cohort.arms.labels[aspect.arm],
                "group": str(label),
                "value": mean.value[1] if mean.value[2] else np.nan,
                "rows": mean.rows,
                **seen.combination(np.ones(1), level),
                "horizon": effects.horizon,
                "verdict": effects.verdicts.get(aspect.arm),
            }


def _terms(piece: tuple[PseudoOutcome, Array], place: int, values: Array) -> Terms:
    """The pseudo-outcome, the feature's value, and whether it has one."""
    part, group = piece
    value = values[part.rows.codes[:, place]]
    columns = np.column_stack([part.value, np.nan_to_num(value), ~np.isnan(value)])
    return Terms(columns, part.rows.weight * part.relevance, part.rows.unit, group)
