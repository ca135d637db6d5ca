"""SI-EM: a lasso for modifiers of the mean effect, with p-values that allow for the selection.

From Zhao, Small and Ertefaie (JRSS-B, 2022), with the polyhedral lemma of Lee et al. (2016).
"""

import numpy as np
from scipy.special import log_ndtr

from latelift.types import Array


def selective_tests(
    features: Array, owners: Array, outcome: Array, treatment: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The features that the lasso keeps, with their p-values and their largest coefficients.

    `outcome` and `treatment` are residuals on the features; `owners` names each column's feature.
    """
    from sklearn.linear_model import lasso_path

    n = len(outcome)
    # The average effect is taken out of both sides, so that it is not penalised.
    design = features * treatment[:, None]
    design -= np.outer(treatment, treatment @ design / (treatment @ treatment))
    outcome = outcome - treatment * (treatment @ outcome) / (treatment @ treatment)
    gram = design.T @ design
    cross = design.T @ outcome

    solution, _, rank, _ = np.linalg.lstsq(gram, cross, rcond=1e-10)
    noise = np.std(outcome - design @ solution) * np.sqrt(n / max(n - rank - 1, 1))
    penalty = 1.1 * noise * _largest_chance_score(gram, rng)
    if not penalty > 0:
        return np.zeros(0, int), np.zeros(0), np.zeros(0)

    _, path, _ = lasso_path(
        design, outcome, alphas=[penalty / n], precompute=gram, Xy=cross, tol=1e-10
    )
    lasso = path[:, 0]
    active = np.flatnonzero(np.abs(lasso) > 1e-8 * np.abs(lasso).max())
    covariance = np.linalg.pinv(gram[np.ix_(active, active)], hermitian=True)
    estimates = covariance @ cross[active]
    p_values = _polyhedral_p(estimates, lasso[active], covariance * noise**2)

    kept = np.unique(owners[active])
    columns = [owners[active] == feature for feature in kept]
    bonferroni = [min(p_values[own].min() * own.sum(), 1) for own in columns]
    largest = [np.abs(estimates[own]).max() for own in columns]
    return kept, np.array(bonferroni), np.array(largest)


def _largest_chance_score(gram: Array, rng: np.random.Generator) -> float:
    """The expected largest |X'e| for standard normal errors e, by simulation."""
    variances, axes = np.linalg.eigh(gram)
    scores = rng.normal(size=(500, len(gram))) * np.sqrt(np.abs(variances)) @ axes.T
    return np.abs(scores).max(axis=1, initial=0).mean()


def _polyhedral_p(estimates: Array, lasso: Array, covariance: Array) -> Array:
    """Two-sided p-values of least-squares estimates, given the lasso's choice and signs.

    Moving one estimate moves every lasso coefficient along that estimate's covariance. The
    estimate is normal, truncated to where none of them changes sign.
    """
    p_values = np.ones(len(estimates))
    for j, estimate in enumerate(estimates):
        error = np.sqrt(covariance[j, j])
        moving = covariance[j] != 0
        steps = -lasso[moving] * error / covariance[j, moving]
        z = estimate / error
        low = z + steps[steps < 0].max(initial=-np.inf)
        high = z + steps[steps > 0].min(initial=np.inf)
        tail = _truncated_tail(z, low, high) if z >= 0 else _truncated_tail(-z, -high, -low)
        p_values[j] = 2 * min(tail, 1 - tail)
    return p_values


def _truncated_tail(z: float, low: float, high: float) -> float:
    """P(Z > z | low < Z < high) for a standard normal Z, in a form that holds for large z."""
    log_above_low, log_above, log_above_high = log_ndtr(-np.array([low, z, high]))
    untruncated = np.exp(log_above - log_above_low)
    kept_above = np.expm1(log_above_high - log_above)
    kept_in_all = np.expm1(log_above_high - log_above_low)
    return untruncated * kept_above / kept_in_all
