"""The T-learner, and the baselines with one representation and a head for each arm."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.baselines.layers import (
    HEAD,
    WIDTH,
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


@dataclass(frozen=True)
class TLearner:
    """Künzel et al., 2019: a separate network for each arm."""

    def start(self, rng, n_features):
        return [mlp(rng, n_features, WIDTH, WIDTH, HEAD, 1) for _ in range(2)]

    def logits(self, parameters, x):
        return both_arms(parameters, x)

    def loss(self, parameters, x, treated, y, key):
        return log_loss(factual(self.logits(parameters, x), treated), y).mean()


class SharedRepresentation:
    def start(self, rng, n_features):
        return {"body": mlp(rng, n_features, WIDTH, WIDTH), "heads": heads(rng, WIDTH)}

    def logits(self, parameters, x):
        return both_arms(parameters["heads"], represent(parameters["body"], x))

    def forward(self, parameters, x, treated):
        """The representation, and the logit under the arm that each row had."""
        phi = represent(parameters["body"], x)
        return phi, factual(both_arms(parameters["heads"], phi), treated)


@dataclass(frozen=True)
class CFR(SharedRepresentation):
    """Shalit et al., 2017: arms weighted equally, and the MMD between their representations."""

    alpha: float = 0.1

    def loss(self, parameters, x, treated, y, key):
        phi, logit = self.forward(parameters, x, treated)
        share = jnp.clip(treated.mean(), 0.01, 0.99)
        weight = treated / (2 * share) + (1 - treated) / (2 * (1 - share))
        return (weight * log_loss(logit, y)).mean() + self.alpha * mmd(phi, treated, 1 - treated)


@dataclass(frozen=True)
class CFRISW(SharedRepresentation):
    """Hassanpour and Greiner, 2019: CFR with importance weights read from the representation."""

    alpha: float = 0.1

    def start(self, rng, n_features):
        return super().start(rng, n_features) | {"propensity": mlp(rng, WIDTH, 1)}

    def loss(self, parameters, x, treated, y, key):
        phi, logit = self.forward(parameters, x, treated)
        propensity = apply(parameters["propensity"], jax.lax.stop_gradient(phi))[:, 0]
        outcome = importance(propensity, treated) * log_loss(logit, y)
        balance = mmd(phi, treated, 1 - treated)
        return (outcome + log_loss(propensity, treated)).mean() + self.alpha * balance


@dataclass(frozen=True)
class Dragonnet(SharedRepresentation):
    """Shi et al., 2019: a propensity head on the representation, and targeted regularisation."""

    alpha: float = 1.0
    beta: float = 1.0

    def start(self, rng, n_features):
        extra = {"propensity": mlp(rng, WIDTH, 1), "epsilon": np.zeros((), np.float32)}
        return super().start(rng, n_features) | extra

    def loss(self, parameters, x, treated, y, key):
        phi, logit = self.forward(parameters, x, treated)
        propensity = apply(parameters["propensity"], phi)[:, 0]
        chance = (jax.nn.sigmoid(propensity) + 0.01) / 1.02
        clever = treated / chance - (1 - treated) / (1 - chance)
        targeted = (y - jax.nn.sigmoid(logit) - parameters["epsilon"] * clever) ** 2
        assignment = log_loss(propensity, treated)
        return (log_loss(logit, y) + self.alpha * assignment + self.beta * targeted).mean()


@dataclass(frozen=True)
class SITE(SharedRepresentation):
    """Yao et al., 2018: keep local similarity (PDDM) and balance midpoints (MPDM).

    Both terms use three pairs of hard rows from each minibatch, picked by a logistic propensity.
    """

    beta: float = 0.1
    gamma: float = 0.01

    def start(self, rng, n_features):
        return super().start(rng, n_features) | {
            "propensity": mlp(rng, n_features, 1),
            "gap": mlp(rng, WIDTH, HEAD),
            "position": mlp(rng, WIDTH, HEAD),
            "similarity": mlp(rng, 2 * HEAD, HEAD, 1),
        }

    def loss(self, parameters, x, treated, y, key):
        phi, logit = self.forward(parameters, x, treated)
        propensity = apply(parameters["propensity"], x)[:, 0]
        score = jax.lax.stop_gradient(jax.nn.sigmoid(propensity))
        i, j, k, near_k, m, near_m = self._hard_rows(score, treated == 1)

        a, b = jnp.stack([k, m, k, i, j]), jnp.stack([near_k, near_m, m, m, k])
        wanted = 0.75 * abs((score[a] + score[b]) / 2 - 0.5) - abs(score[a] - score[b]) / 2 + 0.5
        pddm = ((self._similarity(parameters, phi[a], phi[b]) - wanted) ** 2).mean()
        mpdm = (((phi[i] + phi[m] - phi[j] - phi[k]) / 2) ** 2).mean()
        fit = (log_loss(logit, y) + log_loss(propensity, treated)).mean()
        return fit + self.beta * pddm + self.gamma * mpdm

    @staticmethod
    def _hard_rows(score, treated):
        """The most doubtful row of each arm; in each arm the farthest, and its neighbour."""
        rows = jnp.arange(len(score))

        def least(cost, among):
            return jnp.argmin(jnp.where(among, cost, jnp.inf))

        i, j = least(abs(score - 0.5), treated), least(abs(score - 0.5), ~treated)
        k, m = least(-abs(score - score[i]), ~treated), least(-abs(score - score[j]), treated)
        near_k = least(abs(score - score[k]), ~treated & (rows != k))
        near_m = least(abs(score - score[m]), treated & (rows != m))
        return i, j, k, near_k, m, near_m

    @staticmethod
    def _similarity(parameters, first, second):
        def unit(v):
            return v * jax.lax.rsqrt((v**2).sum(axis=1, keepdims=True) + 1e-6)

        gap = represent(parameters["gap"], unit(abs(first - second)))
        position = represent(parameters["position"], unit(abs(first + second) / 2))
        return apply(parameters["similarity"], unit(gap), unit(position))[:, 0]
