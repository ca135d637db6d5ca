"""The paper's sampler: a conditional variational autoencoder of one feature given the others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import ndtri

from latelift.modifiers.samplers import Binned
from latelift.parallel.parts import slices
from latelift.types import Array

_HIDDEN = 32  # units in each network's one hidden layer
_LATENT = 2  # dimensions
_BATCH = 128  # rows in a step
_STEPS = 20  # in a round, after which the held-out loss is read
_ROUNDS = 100  # at most
_PATIENCE = 3  # rounds without a lower held-out loss, after which training stops
_DRAWS = 16  # of the latent variable, over which the decoder is averaged
_OPTIMISER = optax.adamw(5e-3, weight_decay=0.1)


class _Network(NamedTuple):
    """One hidden layer, beside a linear map from the inputs straight to the outputs."""

    hidden: jax.Array  # (n_in, _HIDDEN)
    hidden_bias: jax.Array
    output: jax.Array  # (_HIDDEN, n_out)
    direct: jax.Array  # (n_in, n_out)
    output_bias: jax.Array


class _Weights(NamedTuple):
    encoder: _Network
    decoder: _Network


class _Bins(NamedTuple):
    """What the networks know of each bin, and the log of its share."""

    traits: Array  # (n_bins, n_traits)
    log_share: Array  # (n_bins,)


class _Examples(NamedTuple):
    inputs: jax.Array  # (n, n_inputs): the other features
    bin: Array  # (n,)


_Progress = tuple[_Weights, optax.OptState]


def conditional_vae(feature: Binned, others: Array, rng: np.random.Generator) -> Array:
    """Train on the evidence lower bound, stopping on a fifth of the rows, and average the decoder.

    The decoder gives the chance of each bin, so one network serves numbers and categories. For
    numbers its output is a smooth function of the bin's rank.
    """
    key = jax.random.key(rng.integers(2**31))
    # Shapes are padded, so that most features share one compiled program.
    inputs = np.pad(others, ((0, 0), (0, 16 - others.shape[1] % 16)))
    bins = _described(feature)
    order = rng.permutation(len(inputs))
    held, used = np.split(order, [min(len(order) // 5, 4096)])
    training = _Examples(jnp.asarray(inputs[used]), feature.bins[used])
    validation = _Examples(jnp.asarray(inputs[held]), feature.bins[held])

    weights = _fit(training, validation, bins, rng, key)
    chances = [_chances(weights.decoder, inputs[rows], bins, key) for rows in slices(len(inputs))]
    return np.concatenate(chances)[:, : len(feature.centres)]


def _fit(
    training: _Examples,
    validation: _Examples,
    bins: _Bins,
    rng: np.random.Generator,
    key: jax.Array,
) -> _Weights:
    """The weights with the lowest loss on `validation`."""
    n_rows, n_inputs = training.inputs.shape
    weights = _initial(rng, n_inputs, bins.traits.shape[1])
    state = _OPTIMISER.init(weights)
    best = weights
    lowest = np.inf
    waited = 0
    for round_ in range(_ROUNDS):
        loss = float(_loss(weights, validation, bins, key))
        if loss < lowest:
            best = weights
            lowest = loss
            waited = 0
        else:
            waited += 1
        if waited == _PATIENCE:
            break
        batches = rng.integers(n_rows, size=(_STEPS, _BATCH))
        round_key = jax.random.fold_in(key, round_)
        weights, state = _train((weights, state), training, batches, bins, round_key)
    return best


def _described(feature: Binned) -> _Bins:
    """A number's bin has its normal score and that score's square, and any other a flag."""
    shares = feature.shares
    ordered = ~np.isnan(feature.centres)
    rank = (np.cumsum(shares * ordered) - shares / 2) / max(shares[ordered].sum(), 1e-9)
    score = np.where(ordered, ndtri(np.clip(rank, 1e-6, 1 - 1e-6)), 0)
    bend = np.where(ordered, score**2 - 1, 0)
    flags = np.eye(len(shares))[:, ~ordered]
    traits = np.column_stack([score, bend, flags])

    spare_bins = -len(shares) % 64
    spare_traits = -traits.shape[1] % 16
    traits = np.pad(traits, ((0, spare_bins), (0, spare_traits)))
    log_share = np.pad(np.log(shares), (0, spare_bins), constant_values=-1e9)
    return _Bins(traits.astype(np.float32), log_share.astype(np.float32))


def _initial(rng: np.random.Generator, n_inputs: int, n_traits: int) -> _Weights:
    """An encoder and a decoder that start as the prior and the feature's own distribution."""

    def network(n_in: int, n_out: int) -> _Network:
        hidden = rng.normal(size=(n_in, _HIDDEN)) / np.sqrt(n_in)
        return _Network(
            hidden=jnp.asarray(hidden, jnp.float32),
            hidden_bias=jnp.zeros(_HIDDEN),
            output=jnp.zeros((_HIDDEN, n_out)),
            direct=jnp.zeros((n_in, n_out)),
            output_bias=jnp.zeros(n_out),
        )

    encoder = network(n_inputs + n_traits, 2 * _LATENT)
    decoder = network(n_inputs + _LATENT, n_traits)
    return _Weights(encoder, decoder)


def _apply(network: _Network, *inputs: Array | jax.Array) -> jax.Array:
    joined = jnp.concatenate(inputs, axis=1)
    hidden = jnp.tanh(joined @ network.hidden + network.hidden_bias)
    return hidden @ network.output + joined @ network.direct + network.output_bias


def _decode(decoder: _Network, inputs: jax.Array, latent: jax.Array, bins: _Bins) -> jax.Array:
    """(n, n_bins): the log chance of each bin."""
    return jax.nn.log_softmax(_apply(decoder, inputs, latent) @ bins.traits.T + bins.log_share)


@jax.jit
def _loss(weights: _Weights, examples: _Examples, bins: _Bins, key: jax.Array) -> jax.Array:
    """The negative evidence lower bound per row."""
    encoded = _apply(weights.encoder, examples.inputs, bins.traits[examples.bin])
    mean, log_variance = jnp.split(encoded, 2, axis=1)
    latent = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    log_chances = _decode(weights.decoder, examples.inputs, latent, bins)
    fit = log_chances[jnp.arange(len(examples.bin)), examples.bin]
    divergence = jnp.sum(mean**2 + jnp.exp(log_variance) - log_variance - 1, axis=1) / 2
    return jnp.mean(divergence - fit)


@jax.jit
def _train(
    start: _Progress, examples: _Examples, batches: jax.Array, bins: _Bins, key: jax.Array
) -> _Progress:
    """One step of the optimiser for each batch of row numbers."""

    def step(progress: _Progress, batch: tuple[jax.Array, jax.Array]) -> tuple[_Progress, None]:
        weights, state = progress
        rows, batch_key = batch
        chosen = _Examples(examples.inputs[rows], examples.bin[rows])
        gradient = jax.grad(_loss)(weights, chosen, bins, batch_key)
        updates, state = _OPTIMISER.update(gradient, state, weights)
        return (optax.apply_updates(weights, updates), state), None

    keys = jax.random.split(key, len(batches))
    end, _ = jax.lax.scan(step, start, (batches, keys))
    return end


@jax.jit
def _chances(decoder: _Network, inputs: jax.Array, bins: _Bins, key: jax.Array) -> jax.Array:
    """(n, n_bins): the decoder's chances, averaged over the prior."""
    latents = jax.random.normal(key, (_DRAWS, len(inputs), _LATENT))
    log_chances = jax.lax.map(lambda latent: _decode(decoder, inputs, latent, bins), latents)
    return jnp.exp(log_chances).mean(axis=0)
