"""Which features modify the effect, with false discoveries controlled."""

from numbers import Real

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort import Cohort
from latelift.cohort.counts import repeated
from latelift.errors import InputError, checked_measure, listing, require_extra
from latelift.inference.source import ScoreSource
from latelift.learners.training import seed_from
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.study import Fitting, Study
from latelift.modifiers import samplers
from latelift.modifiers.aspects import cohort_of, effects_of, source_of
from latelift.modifiers.basis import MISSING, TREND, Basis
from latelift.modifiers.doubly_robust import doubly_robust_tests
from latelift.modifiers.mmd import mmd_tests
from latelift.modifiers.multiplicity import result_table
from latelift.modifiers.selective import selective_tests
from latelift.parallel.parts import threads

METHODS = ("dr", "mmd", "si-em", "naive")


def find_modifiers(
    analysis_or_cohort: Analysis | Cohort,
    *,
    method: str = "dr",
    fdr: float = 0.05,
    random_state: int | None = 0,
    conditional: bool = True,
    scale: str = "difference",
    horizon: float | None = None,
    sampler: str | samplers.Sampler | None = None,
    n_jobs: int | None = None,
    measure: str | None = None,
) -> pd.DataFrame:
    """Test each feature for whether the treatment's effect depends on it.

    Args:
        analysis_or_cohort: A cohort, or its analysis, whose cross-fit is then reused.
        method: "dr" tests doubly robust scores, and takes any cohort with discrete arms. "mmd" is
            the test of Chikahara, Yamada and Kashima (2022); "naive" and "si-em" are its baselines.
        fdr: The false discovery rate that `selected` holds to, by Benjamini-Hochberg.
        conditional: Whether a feature must matter given the others. If False, one that only
            goes along with a modifier is selected too.
        scale: "difference", or "odds" to compare response rates by their odds ratio and mean
            delays by their ratio.
        horizon: For delayed responses, count those by this time. The default is the supported
            horizon, which also stands in for one past follow-up, with a warning.
        sampler: How "mmd" draws a feature given the rest: "linear" (the default), "vae", or a
            function like those in `latelift.modifiers.samplers`.
        measure: The name of a metric; by default the cohort's first.

    Returns:
        A row per feature, strongest evidence first, with `feature`, `p_value`, `q_value`,
        `selected`, `kind` and `importance`. "dr" adds the `arm` with most evidence, a p-value for
        each kind, and `tested_with`, the near-duplicates that share the row's result; for delayed
        responses, also `horizon` and `verdict`.
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {listing(METHODS)}, not {method!r}.")
    if not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"fdr must be a number between 0 and 1, such as 0.05, not {fdr!r}.")
    seed = seed_from(random_state)
    if sampler is not None and not (method == "mmd" and conditional):
        raise InputError("Only the conditional test of method 'mmd' has a sampler. Leave it out.")
    cohort = cohort_of(analysis_or_cohort)
    with threads(n_jobs):
        if method == "dr":
            effects = effects_of(analysis_or_cohort, scale, horizon, seed, measure)
            table = doubly_robust_tests(cohort, effects, conditional)
        else:
            default = (
                analysis_or_cohort.measure if isinstance(analysis_or_cohort, Analysis) else None
            )
            name = checked_measure(cohort.measures, measure or default)
            _require_simple(cohort, name, method, conditional, scale, horizon)
            if method == "si-em":
                table = _selective(source_of(analysis_or_cohort, name, seed), seed)
            else:
                draw = _sampler(sampler) if method == "mmd" and conditional else samplers.marginal
                table = _randomisation(Study(cohort, Fitting(seed=seed)), name, draw, fdr)
    table.insert(0, "feature", pd.Series(cohort.features))
    table.insert(3, "selected", table["q_value"] <= fdr)
    return table.sort_values(["p_value", "importance"], ascending=[True, False], ignore_index=True)


def _randomisation(study: Study, name: str, sampler: samplers.Sampler, fdr: float) -> pd.DataFrame:
    cohort = study.measured(name)
    rows = cohort.gathered()
    rows = rows.take(np.argsort(rows.key))
    study.fitted_metric(name).require_something(name, cohort)
    propensity = study.splits[0].propensity.predict(rows)
    seed = study.fitting.seed
    p_values, importance = mmd_tests(rows, cohort.encoding, propensity, sampler, fdr, seed)
    return result_table(p_values, "distribution", importance)


def _selective(source: ScoreSource, seed: int) -> pd.DataFrame:
    cohort = source.cohort
    rows = cohort.gathered()
    basis = Basis.of(cohort.encoding, len(cohort))
    table = source.at(None)
    chunks = table.pieces.gather(table.compute)
    row_of = repeated(np.concatenate([chunk.rows.count for chunk in chunks]))  # each person
    means = np.vstack([chunk.predicted for chunk in chunks])[row_of]
    treated = np.vstack([chunk.propensity for chunk in chunks])[row_of, 1]
    columns = basis.columns(rows.codes)
    linear = np.isin(basis.order, (TREND, MISSING))
    expected = (1 - treated) * means[:, 0] + treated * means[:, 1]
    kept, kept_p, coefficients = selective_tests(
        columns[:, linear],
        basis.owners[linear, 0],
        rows.outcome.value - expected,
        rows.arm - treated,
        np.random.default_rng(seed),
    )
    p_values = np.full(len(cohort.features), np.nan)
    p_values[kept] = kept_p
    importance = np.zeros(len(cohort.features))
    importance[kept] = coefficients
    return result_table(p_values, "mean", importance)


def _sampler(sampler: str | samplers.Sampler | None) -> samplers.Sampler:
    if callable(sampler):
        return sampler
    if sampler in (None, "linear"):
        return samplers.linear
    if sampler != "vae":
        raise InputError(f"sampler must be 'linear', 'vae' or a function, not {sampler!r}.")
    for module in ("jax", "optax"):
        require_extra("neural", module, "The sampler 'vae'")
    from latelift.modifiers.vae import conditional_vae

    return conditional_vae


def _require_simple(
    cohort: Cohort, name: str, method: str, conditional: bool, scale: str, horizon: float | None
) -> None:
    """The paper's methods take two arms of independent, unweighted rows with a plain outcome."""
    metrics = metrics_of(cohort)
    timed = metrics[name].is_timed(metrics)
    obstacles = {
        "responses that come late": timed,
        f"metric {name!r}": metrics[name].aspects != "distribution",
        "more than two arms": len(cohort.arms) > 2,
        "clusters": cohort.clustered,
        "sampling weights": cohort.roles.weight is not None,
        "a table on Dask": cohort.parts.distributed,
        f"scale={scale!r}": scale != "difference",
        "a horizon": horizon is not None,
        "conditional=False": method == "si-em" and not conditional,
    }
    if met := [what for what, present in obstacles.items() if present]:
        raise InputError(f"Method {method!r} cannot take {' or '.join(met)}. Use method 'dr'.")
