"""The loss on one batch, and the compiled round of Adam steps that lowers it."""

from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import optax

from latelift.learners.neural.balance import DISTANCES
from latelift.learners.neural.examples import Examples
from latelift.learners.neural.network import Network, Tower, depth, forward
from latelift.learners.neural.settings import Settings
from latelift.response.families import Backend, Family, softplus
from latelift.response.likelihood import delay_log_likelihood, log_likelihood, log_silences, pending
from latelift.types import Array

JAX = Backend(jnp, jax.scipy.special)
BALANCE_ROWS = 32  # for each group: a distance costs the square of its rows, so it sees a few
FULL_BATCH_BALANCE_ROWS = 256  # likewise, where each step reads every row
OPTIMISER = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(5.0), optax.scale_by_adam())


class Program(NamedTuple):
    """What the compiled code depends on. Penalties, folds and cohorts all share one."""

    settings: Settings
    family: Family
    distance: str | None


class Constants(NamedTuple):
    """The numbers that stay the same through one training."""

    start: Network  # read for its shapes
    basis: Array  # (n_arms, n_terms)
    groups: Array  # (n_groups, n_arms): 1 where the arm is in the group; groups are balanced
    penalties: Array  # (2,): on the rate's and on the delay's representation
    n_rows: Array  # the effective number
    memory: Array  # the number of steps that the running average of the network spans


class State(NamedTuple):
    """The network, its running average and Adam's moments, each as one vector."""

    weights: jax.Array
    average: jax.Array
    moments: optax.OptState
    steps: jax.Array


def first_state(network: Network) -> State:
    weights = jnp.asarray(np.concatenate([array.ravel() for array in jax.tree.leaves(network)]))
    shapes = jax.eval_shape(OPTIMISER.init, weights)
    moments = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)
    return jax.device_put(State(weights, weights, moments, steps=jnp.asarray(np.float32(0))))


def unpacked(weights: Array | jax.Array, like: Network, xp: ModuleType = np) -> Network:
    """One vector as a network. Adam compiles and runs several times faster on the vector."""
    models, structure = jax.tree.flatten(like)
    ends = np.cumsum([model.size for model in models])
    pieces = xp.split(weights, ends[:-1])
    arrays = [piece.reshape(model.shape) for piece, model in zip(pieces, models, strict=True)]
    return jax.tree.unflatten(structure, arrays)


@partial(jax.jit, static_argnums=0)
def advance(
    program: Program, constants: Constants, state: State, batches: Examples
) -> tuple[State, jax.Array | None]:
    """One step on each of `batches`, and the losses if a tolerance on them decides the stop.

    Under EM a round is one iteration: its E step (the paper's Eq. 5) uses the network that the
    round starts from, and its steps are the M step.
    """
    settings = program.settings
    first = unpacked(state.weights, constants.start, jnp)

    def step(state: State, batch: Examples) -> tuple[State, jax.Array | None]:
        posterior = None
        if settings.training == "em":
            parameters, _ = forward(settings, first, batch.x, batch.arm, constants.basis, JAX)
            posterior = pending(program.family, parameters, batch.seen, JAX)
        value, gradient = jax.value_and_grad(loss)(
            state.weights, program, constants, batch, posterior
        )
        direction, moments = OPTIMISER.update(gradient, state.moments)
        weights = state.weights - settings.learning_rate * jnp.asarray(direction)
        share = jnp.maximum(1 / constants.memory, 3 / (state.steps + 3))
        average = share * weights + (1 - share) * state.average
        watched = None if settings.tolerance is None else value
        return State(weights, average, moments, state.steps + 1), watched

    return jax.lax.scan(step, state, batches)


def loss(
    weights: jax.Array,
    program: Program,
    constants: Constants,
    batch: Examples,
    posterior: Array | None = None,
) -> jax.Array:
    """Minus the mean log likelihood, plus the penalties on the weights and on imbalance.

    Given `posterior`, the chance that each row responds in the end, the likelihood is EM's
    completed one: the sum of the paper's Eq. 8 and 9, with the minus sign that Eq. 9 lacks.
    """
    settings = program.settings
    network = unpacked(weights, constants.start, jnp)
    parameters, representations = forward(
        settings, network, batch.x, batch.arm, constants.basis, JAX
    )
    if posterior is None:
        by_row = log_likelihood(program.family, parameters, batch.seen, JAX)
    else:
        logit = parameters[0]
        delay = delay_log_likelihood(program.family, parameters[1:], batch.seen, JAX)
        by_row = posterior * (logit + delay) - softplus(logit, JAX)
        by_row += log_silences(program.family, parameters, batch.seen, JAX)

    size = _size(network["rate"], settings.rate_decay, settings.sparsity)
    size += _size(network["delay"], settings.delay_decay, settings.sparsity)
    total = size / constants.n_rows - (batch.weight * by_row).mean()
    if program.distance is None:
        return total

    distance = DISTANCES[program.distance]
    rows_per_group = BALANCE_ROWS if settings.batch_size else FULL_BATCH_BALANCE_ROWS
    rows = slice(rows_per_group * len(constants.groups))
    mass = jnp.asarray(constants.groups[:, batch.arm[rows]] * batch.weight[rows])
    for tower, representation in enumerate(representations):
        total += constants.penalties[tower] * distance(jnp.asarray(representation[rows]), mass)
    return total


def _size(tower: Tower, decay: float, sparsity: float) -> jax.Array:
    """A ridge on all weights, and a group lasso on those that leave each input."""
    layers = [tower["head"], *(tower[f"weight{i}"] for i in range(depth(tower)))]
    ridge = 0.5 * decay * sum((layer**2).sum() for layer in layers)
    norm_by_input = jnp.sqrt((tower["weight0"] ** 2).sum(axis=2) + 1e-6)
    return ridge + sparsity * norm_by_input.sum()
