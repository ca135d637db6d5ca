"""The two networks as plain arrays, with one forward pass for NumPy and JAX.

Each is a representation of the features followed by a linear head. The rate network gives the
response logit, and the delay network the family's location and shapes. A head has one set of
weights for each column of the arms' basis, so what is common to the arms is learned once, and a
response is smooth in the dose.

A layer's arrays have a first axis of copies: one, or one for each arm in the paper's architecture.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from latelift.learners.neural.settings import Settings
from latelift.response.families import NUMPY, Backend, softplus
from latelift.types import Array

Tower = dict[str, Array]
Network = dict[str, Tower]

TOWERS = ("rate", "delay")
BEND_SLOPE = 1.5
LEAST_VARIANCE = 1e-5


def layout(
    settings: Settings, n_inputs: int, basis: Array, n_parameters: int
) -> dict[str, dict[str, tuple[int, ...]]]:
    """The shape of every array in a trained network."""
    copies = len(basis) if settings.architecture == "paper" else 1

    def tower(layers: tuple[int | None, ...], n_outputs: int) -> dict[str, tuple[int, ...]]:
        widths = [n_inputs * (1 + settings.bends), *(w or max(n_inputs, 1) for w in layers)]
        shapes: dict[str, tuple[int, ...]] = {
            "slope": (settings.bends, n_inputs),
            "offset": (settings.bends, n_inputs),
            "head": (widths[-1], basis.shape[1] * n_outputs),
            "level": (basis.shape[1], n_outputs),
        }
        for i, (before, after) in enumerate(pairwise(widths)):
            shapes |= {f"weight{i}": (copies, before, after), f"bias{i}": (copies, 1, after)}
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
    coefficients = np.linalg.lstsq(basis, levels, rcond=1e-6)[0]
    knots = np.linspace(-1.5, 1.5, settings.bends)[:, None]
    slope = np.where(knots > 0, BEND_SLOPE, -BEND_SLOPE) * np.ones(n_inputs)
    network = {}
    for name, shapes in layout(settings, n_inputs, basis, levels.shape[1]).items():
        tower = {key: np.zeros(shape) for key, shape in shapes.items()}
        tower |= {"slope": slope, "offset": -slope * knots}
        for i in range(depth(tower)):
            shape = shapes[f"weight{i}"]
            tower[f"weight{i}"] = rng.normal(0, max(shape[1], 1) ** -0.5, shape)
        if settings.architecture == "paper":
            tower |= {f"gain{i}": np.ones(shapes[f"bias{i}"]) for i in range(depth(tower))}
            tower["head"] = rng.uniform(-1, 1, shapes["head"]) * shapes["head"][0] ** -0.5
        else:
            tower["level"] = coefficients[:, :1] if name == "rate" else coefficients[:, 1:]
        network[name] = {key: value.astype(np.float32) for key, value in tower.items()}
    return network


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
    representations = [represent(network[name], x, arm, xp) for name in TOWERS]
    logit, theta = (
        _head(network[name], representation, basis[arm])
        for name, representation in zip(TOWERS, representations, strict=True)
    )
    if settings.architecture == "paper":
        theta = xp.concatenate([-xp.log(softplus(theta[:1], backend) + 1e-12), theta[1:]])
    return xp.concatenate([logit, theta]), representations


def represent(tower: Tower, x: Array, arm: Array, xp: Any = np) -> Array:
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
        centre, factor = _normalisation(hidden @ tower[f"weight{i}"], tower.pop(f"gain{i}"), np)
        tower[f"weight{i}"] = tower[f"weight{i}"] * factor
        tower[f"bias{i}"] = tower[f"bias{i}"] - centre * factor
        hidden = _elu(hidden @ tower[f"weight{i}"] + tower[f"bias{i}"], np)
    return tower


def depth(tower: Tower) -> int:
    return sum(key.startswith("weight") for key in tower)


def _inputs(tower: Tower, x: Array, xp: Any) -> Array:
    pairs = zip(tower["slope"], tower["offset"], strict=True)
    return xp.concatenate([x, *(_elu(x * slope + offset, xp) for slope, offset in pairs)], axis=1)


def _head(tower: Tower, representation: Array, mix: Array) -> Array:
    terms = (representation @ tower["head"]).reshape(len(mix), *tower["level"].shape)
    return ((terms + tower["level"]) * mix[:, :, None]).sum(axis=1).T


def _normalisation(z: Array, gain: Array, xp: Any) -> tuple[Array, Array]:
    spread = xp.sqrt(z.var(axis=1, keepdims=True) + LEAST_VARIANCE)
    return z.mean(axis=1, keepdims=True), gain / spread


def _elu(z: Array, xp: Any) -> Array:
    return xp.maximum(z, 0) + xp.exp(xp.minimum(z, 0)) - 1
