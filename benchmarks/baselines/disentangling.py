"""Baselines that split the features into instruments, confounders and adjustments."""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import jax
import jax.numpy as jnp

from benchmarks.baselines.layers import (
    HEAD,
    apply,
    both_arms,
    factual,
    heads,
    importance,
    log_loss,
    mlp,
    mmd,
    represent,
)

FACTORS = ("instrument", "confounder", "adjustment")
FACTOR = 32


class ThreeFactors:
    """Only the confounders and the adjustments predict the outcome."""

    def start(self, rng, n_features):
        bodies = {name: mlp(rng, n_features, FACTOR, FACTOR) for name in FACTORS}
        return bodies | {"heads": heads(rng, 2 * FACTOR)}

    def factors(self, parameters, x):
        return [represent(parameters[name], x) for name in FACTORS]

    def logits(self, parameters, x):
        return both_arms(parameters["heads"], *self.factors(parameters, x)[1:])


@dataclass(frozen=True)
class DRCFR(ThreeFactors):
    """Hassanpour and Greiner, 2020.

    Adjustments are balanced, instruments and confounders predict the arm, and the confounders
    alone set the importance weights.
    """

    alpha: float = 0.1
    beta: float = 1.0

    def start(self, rng, n_features):
        extra = {"policy": mlp(rng, 2 * FACTOR, 1), "propensity": mlp(rng, FACTOR, 1)}
        return super().start(rng, n_features) | extra

    def loss(self, parameters, x, treated, y, key):
        instrument, confounder, adjustment = self.factors(parameters, x)
        logit = factual(both_arms(parameters["heads"], confounder, adjustment), treated)
        policy = apply(parameters["policy"], instrument, confounder)[:, 0]
        propensity = apply(parameters["propensity"], jax.lax.stop_gradient(confounder))[:, 0]
        rows = (
            importance(propensity, treated) * log_loss(logit, y)
            + self.beta * log_loss(policy, treated)
            + log_loss(propensity, treated)
        )
        return rows.mean() + self.alpha * mmd(adjustment, treated, 1 - treated)


@dataclass(frozen=True)
class DeRCFR(ThreeFactors):
    """Wu et al., 2022.

    Adjustments are balanced and predict the outcome. Instruments predict the arm, and within an
    arm say nothing of the outcome. Learned row weights balance the confounders, and each feature
    is pushed into one factor. The weights come from a small network, which suits minibatches,
    where the authors keep a free parameter for each row.
    """

    alpha: float = 0.1
    beta: float = 0.1
    gamma: float = 1.0
    mu: float = 0.1

    def start(self, rng, n_features):
        return super().start(rng, n_features) | {
            "adjusted": mlp(rng, FACTOR, 1),
            "policy": mlp(rng, FACTOR, 1),
            "weights": mlp(rng, n_features, HEAD, 2),
        }

    def loss(self, parameters, x, treated, y, key):
        instrument, confounder, adjustment = self.factors(parameters, x)
        arms = (treated, 1 - treated)
        learned = jnp.exp(jnp.tanh(factual(apply(parameters["weights"], x), treated)))
        learned = learned / sum(arm * (arm @ learned) / (arm.sum() + 1e-6) for arm in arms)
        balance = mmd(jax.lax.stop_gradient(confounder), *(learned * arm for arm in arms))
        weight = jax.lax.stop_gradient(learned)

        logit = factual(both_arms(parameters["heads"], confounder, adjustment), treated)
        adjusted = log_loss(apply(parameters["adjusted"], adjustment)[:, 0], y).mean()
        policy = log_loss(apply(parameters["policy"], instrument)[:, 0], treated).mean()
        leak = sum(mmd(instrument, weight * arm * y, weight * arm * (1 - y)) for arm in arms)
        return (
            (weight * log_loss(logit, y)).mean()
            + self.alpha * (adjusted + mmd(adjustment, *arms))
            + self.beta * (policy + leak)
            + self.gamma * balance
            + self.mu * self._overlap(parameters)
        )

    @staticmethod
    def _overlap(parameters):
        """How far the factors draw on the same features, by the products of their weights."""
        reach = [
            abs(reduce(jnp.matmul, [weights for weights, _ in parameters[name]])).mean(axis=1)
            for name in FACTORS
        ]
        return sum((a / a.sum()) @ (b / b.sum()) for a, b in combinations(reach, 2))
