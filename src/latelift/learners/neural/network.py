"""The two networks as plain arrays, with one forward pass for NumPy and JAX.

Each is a representation of the features followed by a linear head. The rate network gives the
response logit, and the delay network the family's location and shapes. A head has one set of
weights for each column of the arms' basis, so what is common to the arms is learned once, and a
response is smooth in the dose.

A layer's arrays have a first axis of copies: one, or one for each arm in the paper's architecture.
"""

from itertools import pairwise
from types import ModuleType

import numpy as np

from latelift.learners.neural.settings import Settings
from latelift.response.families import NUMPY, Backend, softplus
from latelift.types import Array

Tower = dict[str, Array]
Network = dict[str, Tower]

Shapes = dict[str, tuple[int, ...]]

BEND_SLOPE = 1.5  # at the start, of each one-feature unit
LEAST_VARIANCE = 1e-5  # in batch normalisation


def layout(settings: Settings, n_inputs: int, basis: Array, n_parameters: int) -> dict[str, Shapes]:
    """The shape of every array in a trained network."""
    n_arms, n_terms = basis.shape
    copies = n_arms if settings.architecture == "paper" else 1

    def tower(layers: tuple[int | None, ...], n_outputs: int) -> Shapes:
        with_bends = n_inputs * (1 + settings.bends)
        widths = [with_bends, *(width or max(n_inputs, 1) for width in layers)]
        shapes: Shapes = {
            "slope": (settings.bends, n_inputs),
            "offset": (settings.bends, n_inputs),
            "head": (widths[-1], n_terms * n_outputs),
            "level": (n_terms, n_outputs),
        }
        for i, (before, after) in enumerate(pairwise(widths)):
            shapes[f"weight{i}"] = (copies, before, after)
            shapes[f"bias{i}"] = (copies, 1, after)
        return shapes

    return {
        "rate": tower(settings.rate_layers, 1),
        "delay": tower(settings.delay_layers, n_parameters - 1),
    }


def start(
    settings: Settings, n_inputs: int, basis: Array, levels: Array, rng: np.random.Generator
) -> Network:
    """A network to train. Unless it is the paper's, it gives everyone their arm's `levels`.

    `levels` has shape (n_arms, n_parameters).
    """
    shapes = layout(settings, n_inputs, basis, levels.shape[1])
    by_term = np.linalg.lstsq(basis, levels, rcond=1e-6)[0]  # (n_terms, n_parameters)
    return {
        "rate": _first_tower(settings, shapes["rate"], by_term[:, :1], rng),
        "delay": _first_tower(settings, shapes["delay"], by_term[:, 1:], rng),
    }


def _first_tower(
    settings: Settings, shapes: Shapes, level: Array, rng: np.random.Generator
) -> Tower:
    tower = {key: np.zeros(shape) for key, shape in shapes.items()}
    knots = np.linspace(-1.5, 1.5, settings.bends)[:, None]
    tower["slope"] = np.where(knots > 0, BEND_SLOPE, -BEND_SLOPE) * np.ones(shapes["slope"])
    tower["offset"] = -tower["slope"] * knots
    for i in range(depth(tower)):
        shape = shapes[f"weight{i}"]
        fan_in = max(shape[1], 1)
        tower[f"weight{i}"] = rng.normal(0, fan_in**-0.5, shape)
    if settings.architecture == "paper":
        tower |= {f"gain{i}": np.ones(shapes[f"bias{i}"]) for i in range(depth(tower))}
        fan_in = shapes["head"][0]
        tower["head"] = rng.uniform(-1, 1, shapes["head"]) * fan_in**-0.5
    else:
        tower["level"] = level
    return {key: value.astype(np.float32) for key, value in tower.items()}


def forward(
    settings: Settings,
    network: Network,
    x: Array,
    arm: Array,
    basis: Array,
    backend: Backend = NUMPY,
) -> tuple[Array, list[Array]]:
    """The likelihood's parameters, (2 + n_shapes, n_rows), and each tower's representation."""
    xp = backend.xp
    for_rate = represent(network["rate"], x, arm, xp)
    for_delay = represent(network["delay"], x, arm, xp)
    logit = _head(network["rate"], for_rate, basis[arm])
    theta = _head(network["delay"], for_delay, basis[arm])
    if settings.architecture == "paper":
        hazard = softplus(theta[:1], backend) + 1e-12
        theta = xp.concatenate([-xp.log(hazard), theta[1:]])
    return xp.concatenate([logit, theta]), [for_rate, for_delay]


def represent(tower: Tower, x: Array, arm: Array, xp: ModuleType = np) -> Array:
    """(n_rows, width). A layer that still has a gain is normalised over these rows."""
    hidden = _inputs(tower, x, xp)
    for i in range(depth(tower)):
        z = hidden @ tower[f"weight{i}"]
        if f"gain{i}" in tower:
            centre, factor = _normalisation(z, tower[f"gain{i}"], xp)
            z = (z - centre) * factor
        hidden = _elu(z + tower[f"bias{i}"], xp)
    return hidden[0] if len(hidden) == 1 else hidden[arm, xp.arange(len(x))]


def frozen(tower: Tower, x: Array) -> Tower:
    """The tower in NumPy, with any batch normalisation over `x` folded into its weights."""
    tower = {key: np.asarray(value) for key, value in tower.items()}
    if "gain0" not in tower:
        return tower
    hidden = _inputs(tower, x, np)
    for i in range(depth(tower)):
        gain = tower.pop(f"gain{i}")
        centre, factor = _normalisation(hidden @ tower[f"weight{i}"], gain, np)
        tower[f"weight{i}"] = tower[f"weight{i}"] * factor
        tower[f"bias{i}"] = tower[f"bias{i}"] - centre * factor
        hidden = _elu(hidden @ tower[f"weight{i}"] + tower[f"bias{i}"], np)
    return tower


def depth(tower: Tower) -> int:
    return sum(key.startswith("weight") for key in tower)


def _inputs(tower: Tower, x: Array, xp: ModuleType) -> Array:
    """The features, and then each bend of them."""
    bends = [
        _elu(x * slope + offset, xp)
        for slope, offset in zip(tower["slope"], tower["offset"], strict=True)
    ]
    return xp.concatenate([x, *bends], axis=1)


def _head(tower: Tower, representation: Array, mix: Array) -> Array:
    """(n_outputs, n_rows), where `mix` (n_rows, n_terms) is the basis at each row's arm."""
    level = tower["level"]
    by_term = (representation @ tower["head"]).reshape(len(mix), *level.shape) + level
    return (by_term * mix[:, :, None]).sum(axis=1).T


def _normalisation(z: Array, gain: Array, xp: ModuleType) -> tuple[Array, Array]:
    """What batch normalisation subtracts, and what it then multiplies by."""
    centre = z.mean(axis=1, keepdims=True)
    spread = xp.sqrt(z.var(axis=1, keepdims=True) + LEAST_VARIANCE)
    return centre, gain / spread


def _elu(z: Array, xp: ModuleType) -> Array:
    return xp.maximum(z, 0) + xp.exp(xp.minimum(z, 0)) - 1
