"""Jumps in a number: an age limit, a price band. A spline needs many terms for one, and ripples."""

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
from latelift.learners.additive.prior import TYPICAL, order_class
from latelift.parallel.parts import in_threads
from latelift.types import Array

CURVE_SIZES = np.array([0.05, 0.3, 1.0, 3.0])  # of the typical: a jump may leave the curve no work


def jumps(misfit: Misfit) -> list[Term]:
    """Each number's jump, averaged over where it may lie. The evidence allows for their count."""
    design = misfit.design
    curved = np.unique(design.owners[design.orders == 2]).tolist()
    found = [term for term in in_threads(lambda j: _jump(misfit, j), curved) if term]
    return [term._replace(evidence=term.evidence - np.log(len(found))) for term in found]


def _jump(misfit: Misfit, feature: int) -> Term | None:
    design = misfit.design
    own, size = design.owners == feature, len(design.tables[feature])
    smooth = design.orders[own] > 0
    curves = design.tables[feature][1:, smooth].astype(float)
    shares, scores, information = (
        x[..., 1:] for x in misfit.by_code(misfit.codes[:, feature], size)
    )
    places, chances = cuts(shares)
    if not len(places):
        return None
    # Few rows show their information poorly, so it leans on the average.
    information = (information + shares * information.sum(axis=1, keepdims=True)) / 2 + 1e-12
    scores = scores + information * (misfit.weights[:, own][:, smooth] @ curves.T)
    sizes = CURVE_SIZES[:, None] * TYPICAL[order_class(design.orders[own][smooth])]
    factors = _beside_curve(scores, information, curves, sizes, shares, places)
    posterior = in_any_block(factors) + np.log(chances)
    step = np.cumsum(np.bincount(places + 1, softmax(posterior), size - 1))
    table = np.append(0.0, standardised(step, shares))[:, None]
    pair = Pair(feature, feature, np.arange(size), np.zeros(size, int))
    return Term(pair, table, np.array([PRODUCT]), float(logsumexp(posterior)))


def _beside_curve(
    scores: Array, information: Array, curves: Array, sizes: Array, shares: Array, places: Array
) -> Array:
    """(n_blocks, n_places): log Bayes factors of a jump and a curve, over a curve alone.

    The curve is fitted afresh, under each row of prior `sizes`. `scores` are for no curve at all.
    """
    total = information.sum(axis=1, keepdims=True)
    scores = scores - information * scores.sum(axis=1, keepdims=True) / total
    centred = curves - (information @ curves / total)[:, None]
    weighted = information[:, :, None] * centred
    below = np.cumsum(shares)[places] / shares.sum()
    height = 1 / np.sqrt(below * (1 - below))
    own_score = np.cumsum(scores, axis=1)[:, places] * height
    own = np.cumsum(information, axis=1)[:, places]
    shared = np.cumsum(weighted, axis=1)[:, places] * height[:, None]
    precision = (
        weighted.transpose(0, 2, 1) @ centred + np.eye(curves.shape[1]) / sizes[:, None, None] ** 2
    )
    covariance, pull = np.linalg.inv(precision), (scores @ curves)[:, :, None]
    mean = covariance @ pull
    evidence = 0.5 * (np.sum(pull * mean, axis=(2, 3)) - np.linalg.slogdet(precision)[1])
    evidence -= np.log(sizes).sum(axis=1)[:, None]
    factors = log_bayes_factor(
        own_score - (shared @ mean)[..., 0],
        own * (1 - own / total) * height**2
        - np.einsum("sbpk,bpk->sbp", shared @ covariance, shared),
    )
    chances = evidence - np.logaddexp.reduce(evidence)
    return np.logaddexp.reduce(factors + chances[:, :, None])
