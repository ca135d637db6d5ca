"""The paper's sampler: a conditional variational autoencoder of one feature given the others."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import ndtri

from latelift.modifiers.samplers import Binned
from latelift.parallel.parts import slices
from latelift.types import Array

_HIDDEN, _LATENT = 32, 2
_BATCH, _STEPS, _ROUNDS, _PATIENCE = 128, 20, 100, 3
_DRAWS = 16
_OPTIMISER = optax.adamw(5e-3, weight_decay=0.1)


def conditional_vae(feature: Binned, others: Array, rng: np.random.Generator) -> Array:
    """Train on the evidence lower bound, stopping on a fifth of the rows, and average the decoder.

    The decoder gives the chance of each bin, so one network serves numbers and categories. For
    numbers its output is a smooth function of the bin's rank.
    """
    key = jax.random.key(rng.integers(2**31))
    # Shapes are padded, so that most features share one compiled program.
    inputs = np.pad(others, ((0, 0), (0, 16 - others.shape[1] % 16)))
    traits, offset = _bin_traits(feature)
    order = rng.permutation(len(inputs))
    held, used = np.split(order, [min(len(order) // 5, 4096)])
    training, validation = ((jnp.asarray(inputs[r]), feature.bins[r]) for r in (used, held))

    best = weights = _initial(rng, inputs.shape[1], traits.shape[1])
    state, lowest, waited = _OPTIMISER.init(weights), np.inf, 0
    for round_ in range(_ROUNDS):
        loss = float(_loss(weights, *validation, traits, offset, key))
        best, lowest, waited = (weights, loss, 0) if loss < lowest else (best, lowest, waited + 1)
        if waited == _PATIENCE:
            break
        batches = rng.integers(len(used), size=(_STEPS, _BATCH))
        noise = jax.random.fold_in(key, round_)
        weights, state = _train(weights, state, training, batches, traits, offset, noise)
    chances = [_chances(best, inputs[rows], traits, offset, key) for rows in slices(len(inputs))]
    return np.concatenate(chances)[:, : len(feature.centres)]


def _bin_traits(feature: Binned) -> tuple[Array, Array]:
    """What the networks know of each bin, and the log of its share."""
    shares, ordered = feature.shares, ~np.isnan(feature.centres)
    rank = (np.cumsum(shares * ordered) - shares / 2) / max(shares[ordered].sum(), 1e-9)
    score = np.where(ordered, ndtri(np.clip(rank, 1e-6, 1 - 1e-6)), 0)
    bend = np.where(ordered, score**2 - 1, 0)
    traits = np.column_stack([score, bend, np.eye(len(shares))[:, ~ordered]])
    extra = -len(shares) % 64
    traits = np.pad(traits, ((0, extra), (0, -traits.shape[1] % 16)))
    offset = np.pad(np.log(shares), (0, extra), constant_values=-1e9)
    return traits.astype(np.float32), offset.astype(np.float32)


def _initial(rng: np.random.Generator, n_inputs: int, n_traits: int) -> Any:
    """An encoder and a decoder that start as the prior and the feature's own distribution."""

    def network(n_in: int, n_out: int) -> list[Any]:
        hidden = rng.normal(size=(n_in, _HIDDEN)) / np.sqrt(n_in)
        shapes = (_HIDDEN,), (_HIDDEN, n_out), (n_in, n_out), (n_out,)
        return [jnp.asarray(hidden, jnp.float32), *map(jnp.zeros, shapes)]

    return network(n_inputs + n_traits, 2 * _LATENT), network(n_inputs + _LATENT, n_traits)


def _apply(network: list[Any], *inputs: Any) -> Any:
    hidden, bias, output, direct, level = network
    joined = jnp.concatenate(inputs, axis=1)
    return jnp.tanh(joined @ hidden + bias) @ output + joined @ direct + level


def _decode(decoder: list[Any], inputs: Any, latent: Any, traits: Any, offset: Any) -> Any:
    return jax.nn.log_softmax(_apply(decoder, inputs, latent) @ traits.T + offset)


@jax.jit
def _loss(weights: Any, inputs: Any, bins: Any, traits: Any, offset: Any, key: Any) -> Any:
    """The negative evidence lower bound per row."""
    encoder, decoder = weights
    mean, log_variance = jnp.split(_apply(encoder, inputs, traits[bins]), 2, axis=1)
    latent = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    fit = _decode(decoder, inputs, latent, traits, offset)[jnp.arange(len(bins)), bins]
    divergence = jnp.sum(mean**2 + jnp.exp(log_variance) - log_variance - 1, axis=1) / 2
    return jnp.mean(divergence - fit)


@jax.jit
def _train(
    weights: Any, state: Any, table: Any, batches: Any, traits: Any, offset: Any, key: Any
) -> Any:
    def step(carry: Any, batch: Any) -> Any:
        (weights, state), (rows, key) = carry, batch
        gradient = jax.grad(_loss)(weights, table[0][rows], table[1][rows], traits, offset, key)
        updates, state = _OPTIMISER.update(gradient, state, weights)
        return (optax.apply_updates(weights, updates), state), None

    return jax.lax.scan(step, (weights, state), (batches, jax.random.split(key, len(batches))))[0]


@jax.jit
def _chances(weights: Any, inputs: Any, traits: Any, offset: Any, key: Any) -> Any:
    decode = partial(_decode, weights[1], inputs, traits=traits, offset=offset)
    latents = jax.random.normal(key, (_DRAWS, len(inputs), _LATENT))
    return jnp.exp(jax.lax.map(decode, latents)).mean(axis=0)
