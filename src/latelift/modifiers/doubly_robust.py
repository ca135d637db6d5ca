"""Method "dr": test every aspect of the effect against every feature, and pool the evidence."""

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.errors import warn
from latelift.inference.estimator import whole_means
from latelift.modifiers.aspects import Effects
from latelift.modifiers.dependence import dependence
from latelift.modifiers.duplicates import duplicate_groups
from latelift.modifiers.multiplicity import adapted_shares, cauchy_combination, result_table
from latelift.types import Array

_FEW_CLUSTERS = 20


def doubly_robust_tests(cohort: Cohort, effects: Effects, conditional: bool) -> pd.DataFrame:
    """A row per feature, in the cohort's order. Near-duplicates count as one hypothesis."""
    names, aspects = cohort.features, effects.aspects
    alone = list(np.arange(len(names))[:, None])
    groups = duplicate_groups(cohort.sample, effects.basis) if conditional else alone
    if conditional and 3 * len(names) > len(cohort):
        warn(
            f"{len(cohort):,} rows can say little about one of {len(names):,} features given all "
            "the others. Name fewer features, or test each alone with conditional=False."
        )
    n_clusters = len(np.unique(cohort.sample.cluster)) if cohort.clustered else None
    if n_clusters is not None and n_clusters < _FEW_CLUSTERS:
        warn(
            f"With {n_clusters} clusters, even a strong modifier can hardly be told from chance. "
            "Finding none here is no evidence that there are none."
        )
    evidence = [
        dependence(a.parts, effects.basis, groups, conditional=conditional, n_clusters=n_clusters)
        for a in aspects
    ]
    for aspect, found in zip(aspects, evidence, strict=True):
        if np.isnan(whole_means(aspect.table).covariance).any():  # the effect has no interval
            found.p_value[:] = np.nan
    checks = {
        (a.measure.kind, a.arm): e.p_value
        for a, e in zip(aspects, evidence, strict=True)
        if not a.measure.share
    }
    evidence = [e for a, e in zip(aspects, evidence, strict=True) if a.measure.share]
    aspects = [a for a in aspects if a.measure.share]
    p_values = np.array(
        [
            np.maximum(e.p_value, checks.get((a.measure.kind, a.arm), 0))
            for a, e in zip(aspects, evidence, strict=True)
        ]
    )
    correlations = np.array([e.correlation for e in evidence])
    shares = np.array([a.measure.share for a in aspects])
    kinds = np.array([a.measure.kind for a in aspects])

    def combined(among: Array) -> Array:
        return cauchy_combination(p_values[among], shares[among] / shares[among].sum())

    overall = cauchy_combination(p_values, adapted_shares(p_values, shares / shares.sum()))
    weighted = np.nan_to_num(p_values, nan=1) / shares[:, None]
    leading = np.lexsort([-correlations, weighted], axis=0)[0]
    arms = np.array([a.arm for a in aspects])[leading]
    table = result_table(overall, kinds[leading], correlations[leading, np.arange(len(groups))])
    table["arm"] = [cohort.arms.labels[arm] for arm in arms]
    for kind in dict.fromkeys(kinds):
        table[f"p_{kind}"] = np.nan_to_num(combined(kinds == kind), nan=1)
    if effects.horizon is not None:
        table["horizon"] = effects.horizon
    if effects.verdicts:
        table["verdict"] = [effects.verdicts[arm] for arm in arms]

    group_of = {int(j): g for g, members in enumerate(groups) for j in members}
    table = table.iloc[[group_of[j] for j in range(len(names))]].reset_index(drop=True)
    table["tested_with"] = [
        ", ".join(str(names[other]) for other in groups[group_of[j]] if other != j)
        for j in range(len(names))
    ]
    return table
