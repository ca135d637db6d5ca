"""Does a pseudo-outcome depend on a feature, given the others? Tests made of sums over parts.

The pseudo-outcome and a feature's columns are both regressed on the other features' columns. The
score is the weighted covariance of the two residuals, and it is centred if either regression is
right. Its variance is a sandwich of the residuals under the null hypothesis. This is the
generalised covariance measure (Shah and Peters, 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.special import fdtrc

from latelift.modifiers.basis import CURVE, MISSING, TREND, Basis
from latelift.modifiers.multiplicity import cauchy_combination
from latelift.modifiers.pseudo_outcomes import PseudoOutcome
from latelift.parallel.parts import Parts
from latelift.types import Array

# How a feature's evidence is split: its trend, its cubic, all its curves, its products with others.
_SHARES = np.array([0.65, 0.2, 0.1, 0.05])
_ROWS_PER_COLUMN = 15  # that a regression needs to take all columns of one order
# Clusters are hashed into this many independent groups, so that their sums have a fixed size.
_BUCKETS = 1024


@dataclass(frozen=True)
class Dependence:
    """Per group of features: a p-value, and the partial correlation with the pseudo-outcome."""

    p_value: Array
    correlation: Array


@dataclass(frozen=True)
class _Regressions:
    """Coefficients on the basis columns and, last, the pseudo-outcome, that give residuals."""

    features: Array  # (n_columns + 1, n_tested): each tested column, less its fit on the others
    nulls: Array  # (n_columns + 1, n_groups + 1): the pseudo-outcome without each group; with all
    group: Array  # (n_tested,) the group that each tested column speaks for
    column: Array  # (n_tested,) its place in the basis
    adjusted: Array  # the columns regressed on
    inverse: Array  # the inverse of their weighted Gram matrix
    crowded: bool  # whether they are so many, for the rows, that leverage matters


def dependence(
    parts: Parts[PseudoOutcome],
    basis: Basis,
    groups: Sequence[Array],
    *,
    conditional: bool,
    n_clusters: int | None,
) -> Dependence:
    """Test each group of features, given the others or, if not `conditional`, alone."""
    gram, squared_weight = parts.sum(partial(_gram, basis=basis, conditional=conditional))
    size = gram[0, 0] ** 2 / squared_weight  # effective rows
    clustered = n_clusters is not None
    # Features of whole clusters use up clusters, not rows, so clusters count for only a few rows.
    room = size if n_clusters is None else min(size, 5 * n_clusters)
    fits = _regressions(gram, room, basis, groups, conditional)

    summed = partial(_sums, basis=basis, fits=fits, conditional=conditional, clustered=clustered)
    variance, (seen_noise, least_noise), product_scores = parts.sum(summed)
    if conditional and not basis.products:
        richer = basis.with_products(*product_scores)
        if richer.products:
            return dependence(parts, richer, groups, conditional=True, n_clusters=n_clusters)
    if clustered:
        bucket_scores, bucket_columns, bucket_weights = variance
        variance = _sandwich(bucket_scores, bucket_columns, bucket_weights, fits)
    noise = np.maximum(seen_noise, least_noise)[:-1]  # (n_groups,)
    statistics, dof = _statistics(gram, fits, basis, linalg.block_diag(*variance), noise)

    p_values = _f_tests(statistics, dof, parts)
    bonferroni = p_values[-1] * _partners(basis, groups)  # products were picked among many
    p_values[-1] = np.where(bonferroni > 0.5, np.nan, bonferroni)
    excess = np.maximum(statistics - dof, 0).max(axis=0)
    return Dependence(cauchy_combination(p_values, _SHARES), np.sqrt(excess / size))


def _statistics(
    gram: Array, fits: _Regressions, basis: Basis, variance: Array, noise: Array
) -> tuple[Array, Array]:
    """Chi-square statistics and their degrees of freedom, each (len(_SHARES), n_groups)."""
    cross = fits.features.T @ gram
    scores = np.einsum("ij,ji->i", cross, fits.nulls[:, fits.group])  # (n_tested,)
    information = cross @ fits.features / gram[0, 0]

    order = basis.order[fits.column]
    trend = order == TREND
    products = order < 0
    curves = ~products
    cubic = curves & (order <= CURVE + 1)

    n_groups = len(noise)
    statistics = np.zeros((len(_SHARES), n_groups))
    dof = np.zeros((len(_SHARES), n_groups))
    for test, tested in enumerate([trend, cubic, curves, products]):
        # Groups with as many columns as each other are worked on together.
        widths = np.where(noise > 0, np.bincount(fits.group[tested], minlength=n_groups), 0)
        for width in np.unique(widths[widths > 0]):
            alike = widths == width
            columns = np.flatnonzero(tested & alike[fits.group]).reshape(-1, width)
            blocks = (columns[:, :, None], columns[:, None])
            statistics[test, alike], dof[test, alike] = _chi_square(
                scores[columns], variance[blocks], information[blocks], noise[alike]
            )
    return statistics, dof


def _f_tests(statistics: Array, dof: Array, parts: Parts[PseudoOutcome]) -> Array:
    """F, not chi-square: the variance is itself estimated, from as many rows as the weights leave.

    A test without degrees of freedom has no p-value.
    """
    weight, squared_weight = parts.sum(_sampling_weights)
    residual_dof = weight**2 / squared_weight - 1
    bounded = np.minimum(statistics, residual_dof)  # no regression explains more than everything
    terms = np.maximum(dof, 1)
    p_values = fdtrc(terms, max(residual_dof, 1e-3), bounded / terms)
    return np.where(dof > 0, p_values, np.nan)


def _sampling_weights(part: PseudoOutcome) -> tuple[float, float]:
    return part.rows.weight.sum(), float(part.rows.squared_weight.sum())


def _design(part: PseudoOutcome, basis: Basis, conditional: bool) -> tuple[Array, Array]:
    """The basis columns with the pseudo-outcome last, and the rows' weights.

    Weighting by precision would change whom a marginal test averages over, so it has none.
    """
    weight = part.rows.weight * (part.precision if conditional else part.relevance)
    return np.vstack([basis.columns(part.rows.codes).T, part.value]).T, weight


def _gram(part: PseudoOutcome, basis: Basis, conditional: bool) -> tuple[Array, float]:
    design, weight = _design(part, basis, conditional)
    design *= np.sqrt(weight)[:, None]
    return design.T @ design, float(weight @ (weight / part.rows.count))


def _regressions(
    gram: Array, size: float, basis: Basis, groups: Sequence[Array], conditional: bool
) -> _Regressions:
    adjusted = _adjusted(gram, size, basis.order) if conditional else np.array([0])
    inverse = _inverse(gram, adjusted)
    fitted = inverse @ gram[adjusted]
    identity = np.eye(len(gram))
    features = []
    nulls = []
    owned = []
    no_group = np.array([], int)  # leaves the full regression
    for members in [*groups, no_group]:
        involved = (basis.owners[..., None] == members).any(axis=(1, 2))
        own = np.flatnonzero(involved)
        out = np.flatnonzero(involved[adjusted])
        targets = np.append(own, -1)
        # Taking the group out of the regression needs only its block of the inverse.
        undone = np.linalg.solve(inverse[out][:, out], fitted[out][:, targets])
        residual = identity[:, targets]
        residual[adjusted] -= fitted[:, targets] - inverse[:, out] @ undone
        features.append(residual[:, :-1])
        nulls.append(residual[:, -1])
        owned.append(own)
    group = np.repeat(np.arange(len(owned)), [len(own) for own in owned])
    return _Regressions(
        features=np.hstack(features),
        nulls=np.column_stack(nulls),
        group=group,
        column=np.concatenate(owned),
        adjusted=adjusted,
        inverse=inverse,
        crowded=size < 100 * len(adjusted),
    )


def _adjusted(gram: Array, size: float, order: Array) -> Array:
    """The columns to regress on: all where rows abound, otherwise sparing the idle curves."""
    affordable = [
        top for top in np.unique(order) if np.sum(order <= top) * _ROWS_PER_COLUMN <= size
    ]
    smooth = np.flatnonzero(order <= max([MISSING, *affordable]))
    left = gram - gram[:, smooth] @ _inverse(gram, smooth) @ gram[smooth]
    # A rougher column joins if its squared z, given the smooth ones, is above 6.
    covariance = left[-1, :-1]
    telling = size * covariance**2 > 6 * left[-1, -1] * np.diag(left)[:-1]
    return np.union1d(smooth, np.flatnonzero(telling))


def _inverse(gram: Array, columns: Array) -> Array:
    ridge = 1e-7 * gram[0, 0] * (columns > 0)
    return np.linalg.inv(gram[np.ix_(columns, columns)] + np.diag(ridge))


def _sums(
    part: PseudoOutcome, basis: Basis, fits: _Regressions, conditional: bool, clustered: bool
) -> tuple[tuple[Array, ...], tuple[Array, float], tuple[Array, Array]]:
    """The scores' variance (with clusters, what it is made of), the noise, and product scores."""
    design, weight = _design(part, basis, conditional)
    count = part.rows.count
    residuals = (fits.nulls.T @ design.T) * weight  # (n_groups + 1, n)
    features = fits.features[:-1].T.astype(np.float32) @ design.T[:-1].astype(np.float32)
    scores = features * residuals[fits.group]  # (n_tested, n)
    del features
    variance: tuple[Array, ...]
    if clustered:
        buckets = _buckets(part.rows.cluster)
        adjusted = design[:, fits.adjusted] * weight[:, None]
        variance = (buckets @ scores.T, buckets @ adjusted, buckets @ weight)
    else:
        scores /= np.sqrt(count)  # so that a row's square is the sum of its people's
        if fits.crowded:
            of_one_person = weight / count
            adjusted = design[:, fits.adjusted] * of_one_person[:, None]
            variance = _sandwich(scores.T, adjusted, of_one_person, fits)
        else:
            variance = _squares(scores, fits)
    seen_noise = np.einsum("ij,ij->i", residuals, residuals / count)
    least_noise = weight**2 / count @ part.least_variance
    product_scores = basis.product_scores(design[:, :-1], residuals[-1], count)
    return variance, (seen_noise, least_noise), product_scores


def _buckets(cluster: Array) -> sparse.csr_array:
    """(_BUCKETS, n): the matrix that sums rows into their clusters' buckets."""
    n = len(cluster)
    bucket = (cluster % np.uint64(_BUCKETS)).astype(int)
    return sparse.csr_array((np.ones(n), (bucket, np.arange(n))), (_BUCKETS, n))


def _sandwich(
    scores: Array, columns: Array, weight: Array, fits: _Regressions
) -> tuple[Array, ...]:
    """Each group's summed squared scores, over independent units, enlarged by their leverage."""
    leverage = np.einsum("ij,ij->i", columns @ fits.inverse, columns) / np.maximum(weight, 1e-300)
    return _squares(scores.T / np.sqrt(np.maximum(1 - leverage, 0.05)), fits)


def _squares(scores: Array, fits: _Regressions) -> tuple[Array, ...]:
    """Each group's block of `scores @ scores.T`."""
    n_groups = fits.nulls.shape[1] - 1
    starts = np.searchsorted(fits.group, np.arange(1, n_groups))
    return tuple(block @ block.T for block in np.split(scores, starts))


def _chi_square(
    score: Array, variance: Array, information: Array, noise: Array
) -> tuple[Array, Array]:
    """Statistics and their degrees of freedom, over the directions that the others leave free.

    A sandwich is too small where a few rare outcomes happen not to have occurred. So no direction
    gets much less variance than it would have if all rows were equally noisy.
    """
    room, directions = np.linalg.eigh(information)
    free = room > 1e-4
    even_errors = np.sqrt(np.maximum(room, 1e-4) * noise[:, None])
    whitening = directions * (free / even_errors)[:, None]
    ratio, axes = np.linalg.eigh(whitening.mT @ variance @ whitening)
    standard = (score[:, None] @ whitening @ axes)[:, 0]
    return np.sum(standard**2 / np.maximum(ratio, 0.8), axis=1), free.sum(axis=1)


def _partners(basis: Basis, groups: Sequence[Array]) -> Array:
    """How many products with other features were looked at for each group."""
    trends = np.array([np.sum(order == TREND) for order in basis.orders])
    own = np.array([trends[members].sum() for members in groups])
    return np.maximum(own * (trends.sum() - own), 1)
