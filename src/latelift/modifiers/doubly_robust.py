"""Method "dr": test every aspect of the effect against every feature, and pool the evidence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.errors import warn
from latelift.inference.estimator import whole_means
from latelift.modifiers.aspects import Effects
from latelift.modifiers.dependence import Dependence, dependence
from latelift.modifiers.duplicates import duplicate_groups
from latelift.modifiers.multiplicity import adapted_shares, cauchy_combination, result_table
from latelift.modifiers.pseudo_outcomes import Aspect
from latelift.types import Array

_FEW_CLUSTERS = 20  # with fewer, the tests have hardly any power


def doubly_robust_tests(cohort: Cohort, effects: Effects, conditional: bool) -> pd.DataFrame:
    """A row per feature, in the cohort's order. Near-duplicates count as one hypothesis."""
    if conditional:
        groups = duplicate_groups(cohort.sample, effects.basis)
    else:
        groups = [np.array([j]) for j in range(len(cohort.features))]
    n_clusters = len(np.unique(cohort.sample.cluster)) if cohort.clustered else None
    _warn_if_weak(cohort, conditional, n_clusters)

    evidence = []
    for aspect in effects.aspects:
        found = dependence(
            aspect.parts, effects.basis, groups, conditional=conditional, n_clusters=n_clusters
        )
        if np.isnan(whole_means(aspect.table).covariance).any():  # the effect has no interval
            found = Dependence(np.full(len(groups), np.nan), found.correlation)
        evidence.append((aspect, found))
    table = _pooled(cohort, effects, _confirmed(evidence))
    return _by_feature(table, groups, cohort)


def _warn_if_weak(cohort: Cohort, conditional: bool, n_clusters: int | None) -> None:
    n_features = len(cohort.features)
    if conditional and 3 * n_features > len(cohort):
        warn(
            f"{len(cohort):,} rows can say little about one of {n_features:,} features given all "
            "the others. Name fewer features, or test each alone with conditional=False."
        )
    if n_clusters is not None and n_clusters < _FEW_CLUSTERS:
        warn(
            f"With {n_clusters} clusters, even a strong modifier can hardly be told from chance. "
            "Finding none here is no evidence that there are none."
        )


def _confirmed(evidence: Sequence[tuple[Aspect, Dependence]]) -> list[tuple[Aspect, Dependence]]:
    """The aspects with a share of the evidence. One without a share is a check: those of its kind
    and arm get no smaller p-value than its own."""
    checks = {
        (aspect.measure.kind, aspect.arm): found.p_value
        for aspect, found in evidence
        if not aspect.measure.share
    }
    confirmed = []
    for aspect, found in evidence:
        if aspect.measure.share:
            check = checks.get((aspect.measure.kind, aspect.arm), 0)
            p_value = np.maximum(found.p_value, check)
            confirmed.append((aspect, Dependence(p_value, found.correlation)))
    return confirmed


def _pooled(
    cohort: Cohort, effects: Effects, evidence: Sequence[tuple[Aspect, Dependence]]
) -> pd.DataFrame:
    """A row per group of features, which names the aspect that shows the most."""
    p_values = np.array([found.p_value for _, found in evidence])  # (n_aspects, n_groups)
    correlations = np.array([found.correlation for _, found in evidence])
    shares = np.array([aspect.measure.share for aspect, _ in evidence])
    kinds = np.array([aspect.measure.kind for aspect, _ in evidence])
    arms = np.array([aspect.arm for aspect, _ in evidence])

    overall = cauchy_combination(p_values, adapted_shares(p_values, shares / shares.sum()))
    weighted = np.nan_to_num(p_values, nan=1) / shares[:, None]
    leading = np.lexsort([-correlations, weighted], axis=0)[0]
    importance = correlations[leading, np.arange(len(leading))]
    table = result_table(overall, kinds[leading], importance)
    table["arm"] = [cohort.arms.labels[arm] for arm in arms[leading]]
    for kind in dict.fromkeys(kinds):
        own = kinds == kind
        combined = cauchy_combination(p_values[own], shares[own] / shares[own].sum())
        table[f"p_{kind}"] = np.nan_to_num(combined, nan=1)
    if effects.horizon is not None:
        table["horizon"] = effects.horizon
    if effects.verdicts:
        table["verdict"] = [effects.verdicts[arm] for arm in arms[leading]]
    return table


def _by_feature(by_group: pd.DataFrame, groups: Sequence[Array], cohort: Cohort) -> pd.DataFrame:
    """Each feature gets its group's row, and the names of the group's other features."""
    names = cohort.features
    group_of = np.empty(len(names), int)
    for number, members in enumerate(groups):
        group_of[members] = number
    tested_with = []
    for feature, number in enumerate(group_of):
        others = [str(names[other]) for other in groups[number] if other != feature]
        tested_with.append(", ".join(others))
    return by_group.iloc[group_of].reset_index(drop=True).assign(tested_with=tested_with)
