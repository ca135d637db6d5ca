"""Baselines that generate the missing outcome."""

from dataclasses import dataclass
from itertools import product

import jax
import jax.numpy as jnp

from benchmarks.baselines.layers import (
    HEAD,
    WIDTH,
    apply,
    both_arms,
    factual,
    heads,
    log_loss,
    mlp,
    represent,
)


@dataclass(frozen=True)
class CEVAE:
    """Louizos et al., 2017: a latent confounder z behind the features, the arm and the outcome.

    The loss is the negative evidence lower bound plus the auxiliary q(t | x) and q(y | x, t),
    through which new rows reach the posterior q(z | x, t, y).
    """

    latent: int = 20

    def start(self, rng, n_features):
        return {
            "encoder": mlp(rng, n_features + 1, WIDTH),
            "posterior": heads(rng, WIDTH, 2 * self.latent),
            "x given z": mlp(rng, self.latent, WIDTH, 2 * n_features),
            "t given z": mlp(rng, self.latent, 1),
            "z body": mlp(rng, self.latent, WIDTH),
            "y given z": heads(rng, WIDTH),
            "t given x": mlp(rng, n_features, 1),
            "x body": mlp(rng, n_features, WIDTH),
            "y given x": heads(rng, WIDTH),
        }

    def _posterior(self, parameters, x, treated, y):
        hidden = represent(parameters["encoder"], x, y)
        control, treatment = (apply(head, hidden) for head in parameters["posterior"])
        mean, spread = jnp.split(jnp.where(treated[:, None] == 1, treatment, control), 2, axis=1)
        return mean, jax.nn.softplus(spread) + 1e-3

    def _auxiliary(self, parameters, x):
        outcome = both_arms(parameters["y given x"], represent(parameters["x body"], x))
        return apply(parameters["t given x"], x)[:, 0], outcome

    def _outcome(self, parameters, z):
        return both_arms(parameters["y given z"], represent(parameters["z body"], z))

    def loss(self, parameters, x, treated, y, key):
        mean, spread = self._posterior(parameters, x, treated, y)
        z = mean + spread * jax.random.normal(key, mean.shape)
        divergence = (0.5 * (mean**2 + spread**2 - 1) - jnp.log(spread)).sum(axis=1)
        centre, noise = jnp.split(apply(parameters["x given z"], z), 2, axis=1)
        noise = 0.1 + 0.2 * jax.nn.sigmoid(noise)  # bounded, or z ignores independent features
        features = (0.5 * ((x - centre) / noise) ** 2 + jnp.log(noise)).sum(axis=1)
        arm = log_loss(apply(parameters["t given z"], z)[:, 0], treated)
        outcome = log_loss(factual(self._outcome(parameters, z), treated), y)
        arm_guess, outcome_guess = self._auxiliary(parameters, x)
        auxiliary = log_loss(arm_guess, treated) + log_loss(factual(outcome_guess, treated), y)
        return (divergence + features + arm + outcome + auxiliary).mean()

    def logits(self, parameters, x):
        """Sums over the four values of (t, y), with z at its posterior mean."""
        arm_guess, outcome_guess = self._auxiliary(parameters, x)
        rate = 0.0
        for t, y in product((0, 1), repeat=2):
            chance = jnp.exp(-log_loss(arm_guess, t) - log_loss(outcome_guess[:, t], y))
            z, _ = self._posterior(parameters, x, jnp.full(len(x), t), jnp.full(len(x), y))
            rate += chance[:, None] * jax.nn.sigmoid(self._outcome(parameters, z))
        return jax.scipy.special.logit(jnp.clip(rate, 1e-6, 1 - 1e-6))


@dataclass(frozen=True)
class GANITE:
    """Yoon et al., 2018: a generator fills in the other arm's outcome, a discriminator guesses
    which of the two was real, and a third network learns both from the features alone.

    Filled-in outcomes are drawn as 0 or 1, or the discriminator would need only to spot a
    fraction. The third network has the supervised loss alone, as its mean is all that is scored.
    """

    alpha: float = 1.0

    def start(self, rng, n_features):
        return {
            "generator": mlp(rng, n_features + 1, WIDTH, WIDTH, 2),
            "discriminator": mlp(rng, n_features + 2, WIDTH, HEAD, 1),
            "body": mlp(rng, n_features, WIDTH, WIDTH),
            "heads": heads(rng, WIDTH),
        }

    def logits(self, parameters, x):
        return both_arms(parameters["heads"], represent(parameters["body"], x))

    def loss(self, parameters, x, treated, y, key):
        still = jax.lax.stop_gradient
        noise = jax.random.uniform(key, (len(x), 2))
        # The generator is not shown the row's outcome: its supervised loss would just copy it.
        generated = apply(parameters["generator"], x, noise[:, 0] - 0.5)
        chance = jax.nn.sigmoid(generated)
        drawn = chance + still((noise[:, 1:] < chance) - chance)
        real = jnp.column_stack([1 - treated, treated]) == 1
        completed = jnp.where(real, y[:, None], drawn)

        def guessing(discriminator, outcomes):
            return log_loss(apply(discriminator, x, outcomes)[:, 0], treated).mean()

        discriminator = guessing(parameters["discriminator"], still(completed))
        fooling = -guessing(still(parameters["discriminator"]), completed)
        generator = fooling + self.alpha * log_loss(factual(generated, treated), y).mean()
        targets = still(jnp.where(real, y[:, None], chance))
        return discriminator + generator + log_loss(self.logits(parameters, x), targets).mean()
