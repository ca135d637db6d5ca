"""What a fitted model's gradients say of columns that it lacks, without fitting them.

A column's score Q and information S give its Bayes factor under a normal prior (Wakefield, 2009).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.types import Array

SIZE = 0.25  # expected of the coefficient of a standardised column that matters
MATTERS = 0.25  # the chance that such a column matters to any one block
MOST_OUTPUTS, MOST_TERMS = 4, 3
LEAST_SHARE = 0.02  # of the rows, on each side of a jump


@dataclass(frozen=True, eq=False)
class Misfit:
    """A block is one output, in all arms alike or in one contrast between them.

    `gradients` is (n_blocks, n), and `weights` (n_blocks, n_columns) has the model's coefficients.
    """

    design: Design
    codes: Array
    gradients: Array
    weights: Array

    @staticmethod
    def of(problem: Problem, coefficients: Array, outputs: slice | None = None) -> "Misfit":
        """On the problem's sample; by default, for the outputs that features move."""
        design, rows = problem.design, problem.task.sample
        outputs = outputs or slice(min(design.n_wide, MOST_OUTPUTS))
        terms = design.basis[problem.sample.group, : MOST_TERMS if design.specific else 1]
        centres = np.append(0.0, terms[:, 1:].mean(axis=0))
        gradients = problem.sample_gradients(coefficients)[outputs] * (problem.scale * rows.weight)
        weights = design.weights(coefficients)[outputs, :, : len(centres)]
        weights[:, :, 0] += weights @ centres
        return Misfit(
            design,
            np.asfortranarray(rows.codes),
            (gradients[:, None] * (terms - centres).T).reshape(-1, len(rows)),
            weights.transpose(0, 2, 1).reshape(-1, len(design.orders)),
        )

    def by_code(self, code: Array, size: int) -> tuple[Array, Array, Array]:
        """Each code's share of the rows, and its score and information in each block."""
        code = code.astype(np.intp)
        scores = np.array([np.bincount(code, g, size) for g in self.gradients])
        information = np.array([np.bincount(code, g * g, size) for g in self.gradients])
        return np.bincount(code, minlength=size) / len(code), scores, information


def p_value(problem: Problem, coefficients: Array, outputs: slice) -> float:
    """Of "no feature moves these outputs", against one feature that does and against many."""
    design, rows = problem.design, problem.task.sample
    gradients = problem.sample_gradients(coefficients)[outputs] * rows.weight
    ends = np.cumsum(problem.sample.pieces.gather(lambda piece: len(piece.rows)))
    own = problem.sample.pieces.beside(np.split(gradients.T, ends[:-1]))
    sums = problem.sample.pieces.zip(own).sum(
        lambda p: p[0].transposed @ np.hstack([p[1], p[1] ** 2])
    )
    by_code = np.split(sums.reshape(len(design.basis), -1, sums.shape[1]), 2, axis=2)
    basis = design.basis if design.specific else design.basis[:, :1]
    basis = basis - np.append(0.0, basis[problem.sample.group, 1:].mean(axis=0))
    scores = np.tensordot(basis, [design.sums(each) for each in by_code[0]], (0, 0))
    information = np.tensordot(basis**2, [design.squares(each) for each in by_code[1]], (0, 0))
    statistic = (scores**2 / np.maximum(information, 1e-300))[:, 1:]
    owners, leading = design.owners[1:], design.orders[1:] <= 2
    tests = []
    for part in filter(len, (statistic[:1], statistic[1:])):  # alike, and differing between arms
        total, each = part.sum(axis=(0, 2)) * leading, len(part) * part.shape[2] * leading
        dof = np.maximum(np.bincount(owners, each), 1)
        tests += [len(dof) * chdtrc(dof, np.bincount(owners, total)).min()]
        tests += [chdtrc(each.sum(), total.sum())]
    return float(len(tests) * min(tests))


def log_bayes_factor(score: Array, information: Array, size: float = SIZE) -> Array:
    precision = size**2 * np.maximum(information, 0)
    return 0.5 * ((size * score) ** 2 / (1 + precision) - np.log1p(precision))


def in_any_block(log_factors: Array) -> Array:
    """From the blocks' log Bayes factors, on the first axis, to that of "in at least one"."""
    none = len(log_factors) * np.log1p(-MATTERS)
    total = np.logaddexp(np.log1p(-MATTERS), np.log(MATTERS) + log_factors).sum(axis=0)
    return total + np.log(np.expm1(np.minimum(none - total, -1e-12)) / np.expm1(none))


def cuts(shares: Array) -> tuple[Array, Array]:
    """The ascending codes after which a number may jump, and the prior chance of each."""
    below = np.cumsum(shares) / (shares.sum() or 1.0)
    places = np.flatnonzero((shares > 0) & (below > LEAST_SHARE) & (below < 1 - LEAST_SHARE))
    return places, shares[places] / (shares[places].sum() or 1.0)


def standardised(columns: Array, shares: Array) -> Array:
    """Of mean 0 and variance 1 under `shares`."""
    centred = columns - shares @ columns / (shares.sum() or 1.0)
    return centred / np.sqrt(np.maximum(shares @ centred**2, 1e-12))
