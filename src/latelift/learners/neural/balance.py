"""Distances between the arms' representations: the penalty that makes T-DF into CFR-DF.

Each takes points (n_rows, width) and `mass` (n_groups, n_rows), the weight of every row in every
group, and returns the mean distance from the first group to the others. The points are scaled to a
total variance of 1 first, or a network would escape the penalty by shrinking them. Groups with too
few rows in the batch are left out.
"""

import jax
import jax.numpy as jnp

TINY = 1e-8  # keeps divisions finite in single precision
SHARPNESS = 10.0  # the inverse of Sinkhorn's entropic blur, in units of the mean distance
SINKHORN_ROUNDS = 10  # of rescaling the plan's rows and columns


def mmd(points: jax.Array, mass: jax.Array) -> jax.Array:
    """The squared maximum mean discrepancy under a Gaussian kernel, estimated without bias."""
    shares = _shares(mass)
    kernel = jnp.exp(-0.5 * _squared_distances(points))
    similarity = shares @ kernel @ shares.T  # (n_groups, n_groups)
    self_pairs = (shares**2).sum(axis=1)  # the weight of each row's pair with itself
    usable = (self_pairs > 0) & (self_pairs < 0.99)
    within = (jnp.diag(similarity) - self_pairs) / jnp.where(usable, 1 - self_pairs, 1.0)
    between = similarity[0, 1:]
    return _mean_over_groups(within[0] + within[1:] - 2 * between, usable)


def wasserstein(points: jax.Array, mass: jax.Array) -> jax.Array:
    """The 1-Wasserstein distance along Sinkhorn's plan, which is held still for the gradient."""
    shares = _shares(mass)
    cost = jnp.sqrt(_squared_distances(points) + 1e-6)
    kernel = jax.lax.stop_gradient(jnp.exp(-SHARPNESS * cost / cost.mean()) + TINY)

    def rescale(_: int, scalings: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        source, target = scalings  # (n_groups - 1, n_rows) each
        source = shares[0] / (target @ kernel + TINY**2)
        target = shares[1:] / (source @ kernel + TINY**2)
        return source, target

    source, target = jax.lax.fori_loop(0, SINKHORN_ROUNDS, rescale, (shares[1:], shares[1:]))
    usable = mass.sum(axis=1) > 0
    compared = usable[0] & usable[1:, None]
    source = jnp.where(compared, source, 0.0)
    target = jnp.where(compared, target, 0.0)
    distances = ((source @ (kernel * cost)) * target).sum(axis=1)
    return _mean_over_groups(distances, usable)


DISTANCES = {"mmd": mmd, "wasserstein": wasserstein}


def _shares(mass: jax.Array) -> jax.Array:
    return mass / (mass.sum(axis=1, keepdims=True) + TINY)


def _squared_distances(points: jax.Array) -> jax.Array:
    centred = points - points.mean(axis=0)
    lengths = (centred**2).sum(axis=1)
    squared = lengths[:, None] + lengths - 2 * centred @ centred.T
    return jnp.maximum(squared, 0.0) / (lengths.mean() + 1e-6)


def _mean_over_groups(distances: jax.Array, usable: jax.Array) -> jax.Array:
    counted = usable[0] & usable[1:]
    return jnp.where(counted, distances, 0.0).sum() / jnp.maximum(counted.sum(), 1)
