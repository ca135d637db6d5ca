"""The TOY generator of the CFR-DF paper (its section 5.2)."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from latelift.simulate.study import ArmTruth, Study, Truth, observe
from latelift.types import Array


def toy(
    n: int = 20_000,
    *,
    n_features: int = 10,
    b_d: float = 0.5,
    mean_follow_up: float = 1.0,
    X: pd.DataFrame | None = None,
    random_state: int = 0,
) -> Study:
    """Confounded arms 0 and 1, quadratic response logits and exponential delays.

    Arm a responds with probability expit(theta_a . x^2 + 1 + a), after a delay whose mean is
    exp(phi_a . x - a * b_d). Follow-up is exponential. `X` replaces the standard normal features,
    and then sets the size. The coefficients depend on the seed and the number of features alone.
    """
    rng = np.random.default_rng(random_state)
    width = n_features if X is None else X.shape[1]
    assignment = rng.uniform(-1, 1, width)
    theta = rng.uniform(-1, 1, (2, width))  # a row for each arm
    phi = rng.uniform(-0.1, 0.1, (2, width))
    if X is None:
        X = pd.DataFrame(rng.normal(size=(n, width)), columns=[f"x{j + 1}" for j in range(width)])
    names = list(X.columns)

    def values(frame: pd.DataFrame) -> Array:
        return frame[names].to_numpy(float)

    def arm_truth(a: int) -> ArmTruth:
        return ArmTruth(
            rate=lambda frame: expit(values(frame) ** 2 @ theta[a] + 1 + a),
            scale=lambda frame: np.exp(values(frame) @ phi[a] - a * b_d),
            delay=stats.expon(),
        )

    propensity = expit(values(X) @ assignment)
    arm = (rng.random(len(X)) < propensity).astype(int)
    follow_up = rng.exponential(mean_follow_up, len(X))
    truth = Truth({0: arm_truth(0), 1: arm_truth(1)})
    return observe(X, truth, arm, follow_up, rng)
