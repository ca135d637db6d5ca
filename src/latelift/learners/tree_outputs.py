"""What trees read, what their outputs move, and the derivatives that they are grown on."""

from typing import NamedTuple

import numpy as np

from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.learners.additive import AdditiveFit
from latelift.learners.likelihoods import Gradient, Likelihood
from latelift.types import Array

SIDE = 0.7  # the effect's output moves the treated up by this much, and the control down
LEAST_HESSIAN = 1e-4  # keeps each row's Newton step finite


class Forest(NamedTuple):
    """A LightGBM model as text, with the first of the outputs that it moves."""

    first_output: int
    text: str


class Derivatives(NamedTuple):
    """Each row's log likelihood, and by each output its gradient and a positive Hessian."""

    value: Array  # (n_rows,)
    gradient: Array  # (n_outputs, n_rows)
    hessian: Array  # (n_outputs, n_rows)


class Outputs(NamedTuple):
    """The trees move the `n_wide` parameters that features move and, if arms matter, the effect.

    The effect has trees of its own. It is small beside what all arms share, and trees that had to
    split on the arm to reach it would seldom do so.
    """

    n_wide: int
    has_effect: bool

    @staticmethod
    def of(anchor: AdditiveFit) -> "Outputs":
        return Outputs(anchor.design.n_wide, has_effect=len(anchor.design.basis) > 1)

    @property
    def size(self) -> int:
        return self.n_wide + 1 if self.has_effect else self.n_wide

    def shifted(self, parameters: Array, moves: Array, arm: Array) -> Array:
        """`parameters` after the trees' `moves`, of shape (size, n_rows)."""
        moved = parameters.copy()
        moved[: self.n_wide] += moves[: self.n_wide]
        if self.has_effect:
            moved[0] += _side(arm) * moves[self.n_wide]
        return moved

    def derivatives(
        self, likelihood: Likelihood, rows: Rows, on_rows: Gradient, parameters: Array
    ) -> Derivatives:
        """At `parameters`, where `on_rows` is `likelihood.on(rows)`."""
        value, gradient = on_rows(parameters)
        hessian = likelihood.hessian(rows, parameters, gradient)[: self.n_wide]
        gradient = gradient[: self.n_wide]
        if self.has_effect:
            side = _side(rows.arm)
            gradient = np.vstack([gradient, gradient[0] * side])
            hessian = np.vstack([hessian, hessian[0] * side**2])
        return Derivatives(value, gradient, hessian + LEAST_HESSIAN)


def _side(arm: Array) -> Array:
    return np.where(arm > 0, SIDE, -SIDE)


def tree_inputs(encoding: Encoding, codes: Array, arm: Array) -> Array:
    """(n_rows, n_features + 1): the codes, with NaN for missing, and then the arm."""
    inputs = np.empty((len(arm), len(encoding.features) + 1), np.float32)
    features = inputs[:, :-1]
    features[:] = codes
    features[codes == 0] = np.nan
    inputs[:, -1] = arm
    return inputs


def categories(encoding: Encoding) -> list[int]:
    """The columns of `tree_inputs` that are categories."""
    features = [j for j, feature in enumerate(encoding.features) if feature.categorical]
    arm = len(encoding.features)
    return [*features, arm]
