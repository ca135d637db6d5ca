"""What a fitted model's gradients say of columns that it lacks, without fitting them.

A column's score Q and information S give its Bayes factor under a normal prior (Wakefield, 2009).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Piece, Problem
from latelift.types import Array

SIZE = 0.25  # expected of the coefficient of a standardised column that matters
MATTERS = 0.25  # the chance that such a column matters to any one block
MOST_OUTPUTS = 4  # that are searched, counting from the first
MOST_TERMS = 3  # of the arms' basis, likewise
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
        design = problem.design
        rows = problem.task.sample
        outputs = outputs or slice(min(design.n_wide, MOST_OUTPUTS))
        n_terms = MOST_TERMS if design.specific else 1
        terms = design.basis[problem.sample.group, :n_terms]  # (n, n_terms)
        centres = np.append(0.0, terms[:, 1:].mean(axis=0))

        by_output = problem.sample_gradients(coefficients)[outputs] * (problem.scale * rows.weight)
        by_block = by_output[:, None] * (terms - centres).T  # (n_outputs, n_terms, n)
        weights = design.weights(coefficients)[outputs, :, : len(centres)]
        weights[:, :, 0] += weights @ centres  # the common part takes up what centring removes
        return Misfit(
            design=design,
            codes=np.asfortranarray(rows.codes),
            gradients=by_block.reshape(-1, len(rows)),
            weights=weights.transpose(0, 2, 1).reshape(-1, len(design.orders)),
        )

    def by_code(self, code: Array, size: int) -> tuple[Array, Array, Array]:
        """Each code's share of the rows, and its score and information in each block."""
        code = code.astype(np.intp)
        shares = np.bincount(code, minlength=size) / len(code)
        scores = np.array([np.bincount(code, block, size) for block in self.gradients])
        information = np.array([np.bincount(code, block**2, size) for block in self.gradients])
        return shares, scores, information


def p_value(problem: Problem, coefficients: Array, outputs: slice) -> float:
    """Of "no feature moves these outputs", against one feature that does and against many.

    Both are tried for what the arms share and for how they differ, with Bonferroni's correction.
    """
    statistics = _score_statistics(problem, coefficients, outputs)
    p_values = _one_feature_and_many(statistics[:1], problem.design)
    if len(statistics) > 1:
        p_values += _one_feature_and_many(statistics[1:], problem.design)
    return float(len(p_values) * min(p_values))


def _score_statistics(problem: Problem, coefficients: Array, outputs: slice) -> Array:
    """(n_terms, n_columns - 1, n_outputs): a chi-square for each column but the constant."""
    design = problem.design
    pieces = problem.sample.pieces
    gradients = problem.sample_gradients(coefficients)[outputs] * problem.task.sample.weight
    ends = np.cumsum(pieces.gather(lambda piece: len(piece.rows)))
    by_piece = pieces.beside(np.split(gradients.T, ends[:-1]))

    def summed_by_code(both: tuple[Piece, Array]) -> Array:
        piece, own = both
        return piece.transposed @ np.hstack([own, own**2])

    totals = pieces.zip(by_piece).sum(summed_by_code)
    totals = totals.reshape(len(design.basis), -1, totals.shape[1])
    sums, squares = np.split(totals, 2, axis=2)  # (n_groups, all codes, n_outputs) each

    basis = design.basis if design.specific else design.basis[:, :1]
    basis = _uncorrelated(basis, problem.sample.group)
    scores = np.tensordot(basis, [design.sums(group) for group in sums], (0, 0))
    information = np.tensordot(basis**2, [design.squares(group) for group in squares], (0, 0))
    statistics = scores**2 / np.maximum(information, 1e-300)
    return statistics[:, 1:]


def _uncorrelated(basis: Array, group: Array) -> Array:
    """The terms of a basis, each without what the ones before it explain among these rows."""
    root_counts = np.sqrt(np.bincount(group, minlength=len(basis)) + 1e-9)[:, None]
    orthonormal, _ = np.linalg.qr(root_counts * basis)
    return orthonormal / root_counts


def _one_feature_and_many(statistics: Array, design: Design) -> list[float]:
    """The p-values of the best feature, and of all together. Only up to parabolas count."""
    n_terms, _, n_outputs = statistics.shape
    owners = design.owners[1:]
    counted = design.orders[1:] <= 2
    column_statistic = np.where(counted, statistics.sum(axis=(0, 2)), 0.0)
    column_dof = np.where(counted, n_terms * n_outputs, 0)
    feature_statistic = np.bincount(owners, column_statistic)
    feature_dof = np.maximum(np.bincount(owners, column_dof), 1)
    best_feature = len(feature_dof) * chdtrc(feature_dof, feature_statistic).min()
    together = chdtrc(column_dof.sum(), column_statistic.sum())
    return [best_feature, together]


def log_bayes_factor(score: Array, information: Array, size: Array | float = SIZE) -> Array:
    """Of a coefficient that is normal with standard deviation `size`, over one that is zero."""
    precision = size**2 * np.maximum(information, 0)  # in units of the prior's
    return 0.5 * ((size * score) ** 2 / (1 + precision) - np.log1p(precision))


def in_any_block(log_factors: Array) -> Array:
    """From the blocks' log Bayes factors, on the first axis, to that of "in at least one"."""
    log_idle = np.log1p(-MATTERS)
    in_none = len(log_factors) * log_idle
    in_any_number = np.logaddexp(log_idle, np.log(MATTERS) + log_factors).sum(axis=0)
    posterior_over_prior = np.expm1(np.minimum(in_none - in_any_number, -1e-12)) / np.expm1(in_none)
    return in_any_number + np.log(posterior_over_prior)


def cuts(shares: Array) -> tuple[Array, Array]:
    """The ascending codes after which a number may jump, and the prior chance of each."""
    below = np.cumsum(shares) / (shares.sum() or 1.0)
    places = np.flatnonzero((shares > 0) & (below > LEAST_SHARE) & (below < 1 - LEAST_SHARE))
    return places, shares[places] / (shares[places].sum() or 1.0)


def standardised(columns: Array, shares: Array) -> Array:
    """Of mean 0 and variance 1 under `shares`."""
    centred = columns - shares @ columns / (shares.sum() or 1.0)
    return centred / np.sqrt(np.maximum(shares @ centred**2, 1e-12))
