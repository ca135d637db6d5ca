"""The layers, losses and distances that the baselines are built from."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

WIDTH = 64
HEAD = 32
MMD_ROWS = 128  # the distance costs the square of its rows, so it sees the first of each batch

log_loss = optax.sigmoid_binary_cross_entropy


def mlp(rng, *sizes):
    """Weights and biases of a perceptron with these layer sizes, input first."""
    return [
        (rng.normal(0, a**-0.5, (a, b)).astype(np.float32), np.zeros(b, np.float32))
        for a, b in pairwise(sizes)
    ]


def apply(layers, *inputs):
    """The perceptron's linear output, for its inputs side by side. ELU stands between layers."""
    x = jnp.column_stack(inputs)
    for weights, bias in layers[:-1]:
        x = jax.nn.elu(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def represent(layers, *inputs):
    return jax.nn.elu(apply(layers, *inputs))


def heads(rng, width, outputs=1):
    """One small perceptron for each arm."""
    return [mlp(rng, width, HEAD, outputs) for _ in range(2)]


def both_arms(pair, *inputs):
    """(n, 2): the output of each arm's head."""
    return jnp.column_stack([apply(head, *inputs) for head in pair])


def factual(by_arm, treated):
    return jnp.where(treated == 1, by_arm[:, 1], by_arm[:, 0])


def mmd(representation, first, second):
    """Squared MMD between two weightings of the rows, with a Gaussian kernel.

    The bandwidth follows the representation's spread, so that shrinking it gains nothing.
    """
    representation, first, second = (a[:MMD_ROWS] for a in (representation, first, second))
    centred = representation - representation.mean(axis=0)
    points = centred * jax.lax.rsqrt((centred**2).sum(axis=1).mean() + 1e-6)
    half = 0.5 * (points**2).sum(axis=1)
    contrast = first / (first.sum() + 1e-6) - second / (second.sum() + 1e-6)
    return contrast @ jnp.exp(points @ points.T - half - half[:, None]) @ contrast


def importance(propensity_logit, treated):
    """1 + P(t) / P(not t) * P(not t | representation) / P(t | representation), of mean 1."""
    share = jnp.clip(treated.mean(), 0.01, 0.99)
    log_ratio = (2 * treated - 1) * (jnp.log(share / (1 - share)) - propensity_logit)
    weight = 1 + jnp.exp(jnp.minimum(log_ratio, 3.0))
    return jax.lax.stop_gradient(weight / weight.mean())
