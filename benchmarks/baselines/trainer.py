"""The one trainer: Adam on minibatches, stopped by the log loss of held-out observed outcomes.

A baseline is a hashable object with three methods:

    start(rng, n_features) -> parameters
    loss(parameters, x, treated, y, key) -> the number to minimise on one minibatch
    logits(parameters, x) -> (n, 2), the response logit under each arm

Methods with several players add up their losses, each with the others' parameters held still.
"""

from functools import partial

import jax
import numpy as np
import optax
from scipy.special import expit

from benchmarks.baselines.layers import factual, log_loss

BATCH = 256
STEPS_PER_CHECK = 25
MOST_CHECKS = 100
PATIENCE = 10
HELD_OUT = 0.2
OPTIMISER = optax.chain(optax.clip_by_global_norm(5.0), optax.adamw(3e-3, weight_decay=0.01))
AVERAGING = 0.05  # each step's share in the moving average of the parameters that predicts


@partial(jax.jit, static_argnums=0)
def _advance(baseline, state, batches, key):
    def step(state, inputs):
        parameters, average, moments = state
        gradient = jax.grad(baseline.loss)(parameters, *inputs)
        updates, moments = OPTIMISER.update(gradient, moments, parameters)
        parameters = optax.apply_updates(parameters, updates)
        return (parameters, optax.incremental_update(parameters, average, AVERAGING), moments), None

    return jax.lax.scan(step, state, (*batches, jax.random.split(key, STEPS_PER_CHECK)))[0]


@partial(jax.jit, static_argnums=0)
def _logits(baseline, parameters, x):
    return baseline.logits(parameters, x)


@partial(jax.jit, static_argnums=0)
def _observed_loss(baseline, parameters, x, treated, y):
    return log_loss(factual(baseline.logits(parameters, x), treated), y).mean()


def estimate_rates(baseline, x, treated, y, x_new, *, seed=0):
    """Fit standardised features `x`, and return (n, 2): P(y = 1) at `x_new` under each arm."""
    rng = np.random.default_rng(seed)
    columns = [np.asarray(column, np.float32) for column in (x, treated, y)]
    held_out, fitted = np.split(rng.permutation(len(y)), [int(HELD_OUT * len(y))])
    validation = [column[held_out] for column in columns]

    parameters = baseline.start(rng, columns[0].shape[1])
    state = (parameters, parameters, OPTIMISER.init(parameters))
    best, best_loss, best_check = parameters, np.inf, 0
    for check in range(MOST_CHECKS):
        rows = rng.choice(fitted, (STEPS_PER_CHECK, BATCH))
        key = jax.random.key(rng.integers(2**31))
        state = _advance(baseline, state, [column[rows] for column in columns], key)
        loss = float(_observed_loss(baseline, state[1], *validation))
        if loss < best_loss:
            best, best_loss, best_check = state[1], loss, check
        elif check - best_check >= PATIENCE:
            break
    return expit(np.asarray(_logits(baseline, best, np.asarray(x_new, np.float32)), float))
