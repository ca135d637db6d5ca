"""The four generators of Chikahara, Yamada and Kashima (UAI 2022), for effect modifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.errors import InputError
from latelift.types import Array

_N_MODIFIERS = 5  # the first features; the others change no effect


@dataclass(frozen=True)
class ModifierStudy:
    """A table with the columns `arm` (0 or 1), `outcome` and the features; and the true answer."""

    frame: pd.DataFrame
    features: list[str]
    modifiers: list[str]
    kind: str

    @cached_property
    def cohort(self) -> Cohort:
        """The table, read with its roles."""
        return Cohort.from_frame(
            self.frame, treatment="arm", outcome="outcome", features=self.features
        )


def lin_mean(n: int = 2000, *, n_features: int = 30, random_state: int = 0) -> ModifierStudy:
    """Y(0) ~ N(-f, 1) and Y(1) ~ N(f, 1), with f = 4 x1 + 2 x2 + x3 + 2 x4 + 4 x5."""
    return _study(_linear, "mean", n, n_features, random_state)


def nonlin_mean(n: int = 2000, *, n_features: int = 30, random_state: int = 0) -> ModifierStudy:
    """As `lin_mean`, with g = -6 + the sum over x1 to x5 of (x - 0.5)^3 + 3 x in place of f."""
    return _study(_cubic, "mean", n, n_features, random_state)


def lin_var(n: int = 2000, *, n_features: int = 30, random_state: int = 0) -> ModifierStudy:
    """Y(0) ~ N(-5, 1) and Y(1) ~ N(0, max(f, 1)^2), with the f of `lin_mean`."""
    return _study(_linear, "spread", n, n_features, random_state)


def nonlin_var(n: int = 2000, *, n_features: int = 30, random_state: int = 0) -> ModifierStudy:
    """As `lin_var`, with the g of `nonlin_mean`."""
    return _study(_cubic, "spread", n, n_features, random_state)


def _linear(x: Array) -> Array:
    return x @ [4, 2, 1, 2, 4]


def _cubic(x: Array) -> Array:
    return np.sum((x - 0.5) ** 3 + 3 * x, axis=1) - 6


def _study(
    signal: Callable[[Array], Array], kind: str, n: int, n_features: int, seed: int
) -> ModifierStudy:
    """Every feature confounds: given the arm, X ~ N(0.2 (2 arm - 1), S) with S_ij = 0.2^|i - j|."""
    if n_features < _N_MODIFIERS:
        raise InputError(f"n_features must be at least {_N_MODIFIERS}, not {n_features}.")
    rng = np.random.default_rng(seed)
    arm = rng.integers(0, 2, n)
    sign = 2 * arm - 1
    positions = np.arange(n_features)
    covariance = 0.2 ** np.abs(np.subtract.outer(positions, positions))
    centred = rng.normal(size=(n, n_features)) @ np.linalg.cholesky(covariance).T
    x = centred + 0.2 * sign[:, None]  # (n, n_features)
    strength = signal(x[:, :_N_MODIFIERS])  # f or g, (n,)
    noise = rng.normal(size=n)
    if kind == "mean":
        outcome = sign * strength + noise
    else:
        outcome = np.where(arm == 1, np.maximum(strength, 1) * noise, noise - 5)
    names = [f"x{j + 1}" for j in range(n_features)]
    frame = pd.DataFrame(x, columns=names).assign(arm=arm, outcome=outcome)
    return ModifierStudy(frame, names, names[:_N_MODIFIERS], kind)
