"""Jumps in a number: an age limit, a price band. A spline needs many terms for one, and ripples."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from latelift.learners.additive.design import PRODUCT, Pair, Term
from latelift.learners.additive.misfit import (
    Misfit,
    cuts,
    in_any_block,
    log_bayes_factor,
    standardised,
)
from latelift.learners.additive.prior import first_sizes
from latelift.parallel.parts import in_threads
from latelift.types import Array

CURVE_SIZES = np.array([0.05, 0.3, 1.0, 3.0])  # of the typical: a jump may leave the curve no work


def jumps(misfit: Misfit) -> list[Term]:
    """Each number's jump, averaged over where it may lie. The evidence allows for their count."""
    design = misfit.design
    curved = np.unique(design.owners[design.orders == 2]).tolist()
    tried = in_threads(lambda feature: _jump(misfit, feature), curved)
    found = [term for term in tried if term is not None]
    return [term._replace(evidence=term.evidence - np.log(len(found))) for term in found]


def _jump(misfit: Misfit, feature: int) -> Term | None:
    design = misfit.design
    n_codes = len(design.tables[feature])
    shares, scores, information = misfit.by_code(misfit.codes[:, feature], n_codes)
    shares = shares[1:]  # code 0 is for missing, which lies on neither side
    scores = scores[:, 1:]
    information = information[:, 1:]
    places, chances = cuts(shares)
    if not len(places):
        return None
    # Few rows show their information poorly, so it leans on the average.
    average = shares * information.sum(axis=1, keepdims=True)
    information = (information + average) / 2 + 1e-12

    own = design.owners == feature
    smooth = design.orders[own] > 0
    curves = design.tables[feature][1:, smooth].astype(float)  # (n_codes - 1, n_terms)
    fitted = misfit.weights[:, own][:, smooth] @ curves.T
    scores_without_curve = scores + information * fitted
    sizes = CURVE_SIZES[:, None] * first_sizes(design.orders[own][smooth])
    factors = _beside_curve(scores_without_curve, information, curves, sizes, shares, places)

    log_posterior = in_any_block(factors) + np.log(chances)
    step = np.cumsum(np.bincount(places + 1, softmax(log_posterior), n_codes - 1))
    table = np.append(0.0, standardised(step, shares))[:, None]
    pair = Pair(feature, feature, rows=np.arange(n_codes), columns=np.zeros(n_codes, int))
    return Term(pair, table, np.array([PRODUCT]), float(logsumexp(log_posterior)))


def _beside_curve(
    scores: Array, information: Array, curves: Array, sizes: Array, shares: Array, places: Array
) -> Array:
    """(n_blocks, n_places): log Bayes factors of a jump and a curve, over a curve alone.

    The curve is fitted afresh, under each row of prior `sizes`. `scores` are for no curve at all.
    """
    # Take each block's intercept out of the scores and the curves.
    total = information.sum(axis=1, keepdims=True)
    scores = scores - information * scores.sum(axis=1, keepdims=True) / total
    centred = curves - (information @ curves / total)[:, None]  # (n_blocks, n_codes, n_terms)
    weighted = information[:, :, None] * centred
    curve = _fitted_curve(scores @ curves, weighted.transpose(0, 2, 1) @ centred, sizes)

    # A step of variance 1 at each place.
    share_below = np.cumsum(shares)[places] / shares.sum()
    height = 1 / np.sqrt(share_below * (1 - share_below))
    step_score = np.cumsum(scores, axis=1)[:, places] * height
    information_below = np.cumsum(information, axis=1)[:, places]
    step_information = information_below * (1 - information_below / total) * height**2

    # What the curve leaves of the step's score and information.
    shared = np.cumsum(weighted, axis=1)[:, places] * height[:, None]
    explained_score = (shared @ curve.mean)[..., 0]
    explained_information = np.einsum("sbpk,bpk->sbp", shared @ curve.covariance, shared)
    factors = log_bayes_factor(
        step_score - explained_score, step_information - explained_information
    )
    return np.logaddexp.reduce(factors + curve.log_chance[:, :, None])


class _Curve(NamedTuple):
    """The posterior of a curve's coefficients, for each prior size and block."""

    mean: Array  # (n_sizes, n_blocks, n_terms, 1)
    covariance: Array  # (n_sizes, n_blocks, n_terms, n_terms)
    log_chance: Array  # (n_sizes, n_blocks): of each size


def _fitted_curve(score: Array, information: Array, sizes: Array) -> _Curve:
    """From each block's score (n_blocks, n_terms) and information matrix."""
    prior_precision = np.eye(sizes.shape[1]) / sizes[:, None, None] ** 2
    precision = information + prior_precision
    covariance = np.linalg.inv(precision)
    mean = covariance @ score[:, :, None]
    fit = np.sum(score[:, :, None] * mean, axis=(2, 3))
    _, log_determinant = np.linalg.slogdet(precision)
    evidence = 0.5 * (fit - log_determinant) - np.log(sizes).sum(axis=1)[:, None]
    return _Curve(mean, covariance, log_chance=evidence - np.logaddexp.reduce(evidence))
