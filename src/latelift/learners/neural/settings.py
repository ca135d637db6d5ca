"""The shape of the networks and the way that they are trained, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from latelift.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What CFR-DF and T-DF share.

    rate_layers, delay_layers
        The widths of each representation's ELU layers. None is as wide as the encoded features.
    bends
        Learned one-feature units set beside each feature, so that the first layer starts from
        curves and not only from lines.
    architecture
        "shared": one representation for all arms, and heads that vary with the arm.
        "paper": a representation for each arm, batch normalisation, a softplus hazard, and
        random starting heads.
    training
        "direct" follows the likelihood's gradient. "em" alternates the posterior chance that
        each silent row responds in the end with a round of steps on the completed likelihood.
    batch_size
        Rows in a step, or None for all of them.
    patience
        Stop after this many checks, about an epoch apart, with no better held-out likelihood.
    tolerance
        If given, stop instead when one step moves the training loss by less than this.
    rate_decay, delay_decay, sparsity
        Ridge penalties on each network's weights, and a group lasso on the inputs of both. They
        are set against the summed log likelihood, so they fade as the rows grow.
    n_networks
        How many networks, from different starts, are averaged.
    """

    rate_layers: tuple[int | None, ...] = (64, 32)
    delay_layers: tuple[int | None, ...] = (16, 16)
    bends: int = 2
    architecture: str = "shared"
    training: str = "direct"
    learning_rate: float = 0.01
    batch_size: int | None = 256
    max_steps: int = 20_000
    patience: int = 6
    tolerance: float | None = None
    rate_decay: float = 2.0
    delay_decay: float = 10.0
    sparsity: float = 5.0
    n_networks: int = 3

    def __post_init__(self) -> None:
        self._choice("architecture", ("shared", "paper"))
        self._choice("training", ("direct", "em"))
        for name in ("rate_layers", "delay_layers"):
            self._numbers(name, least=1, whole=True, optional=True)
        for name in ("max_steps", "patience", "n_networks"):
            self._number(name, least=1, whole=True)
        for name in ("rate_decay", "delay_decay", "sparsity"):
            self._number(name, least=0)
        self._number("bends", least=0, whole=True)
        self._number("batch_size", least=2, whole=True, optional=True)
        self._number("learning_rate", least=1e-8)
        self._number("tolerance", least=0, optional=True)

    def shared(self) -> "Settings":
        """These settings without whatever a learner adds to them."""
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _choice(self, name: str, choices: Sequence[str]) -> None:
        value = getattr(self, name)
        if value not in choices:
            raise InputError(f"{name}={value!r} is not known. Use one of {listing(choices)}.")

    def _number(
        self, name: str, *, least: float, whole: bool = False, optional: bool = False
    ) -> None:
        checked = _checked(name, getattr(self, name), least, whole, optional)
        object.__setattr__(self, name, checked)

    def _numbers(
        self, name: str, *, least: float, whole: bool = False, optional: bool = False
    ) -> None:
        """Keep one number or several as a tuple, which compiled code can be looked up by."""
        given = getattr(self, name)
        values = tuple(given) if hasattr(given, "__iter__") else (given,)
        if not values:
            raise InputError(f"{name} is empty. Give at least one number.")
        checked = tuple(_checked(name, value, least, whole, optional) for value in values)
        object.__setattr__(self, name, checked)


def _checked(name: str, value: object, least: float, whole: bool, optional: bool) -> float | None:
    if value is None and optional:
        return None
    right_kind = isinstance(value, Integral) or not whole
    if not (isinstance(value, Real) and right_kind and least <= float(value) < math.inf):
        kind = "whole numbers" if whole else "numbers"
        raise InputError(f"{name} takes {kind} of at least {least:g}, not {value!r}.")
    return int(float(value)) if whole else float(value)


PAPER: dict[str, Any] = {
    "rate_layers": (None, None, None),
    "delay_layers": (None, None),
    "bends": 0,
    "architecture": "paper",
    "batch_size": None,
    "max_steps": 3000,
    "tolerance": 0.002,
    "rate_decay": 0.0,
    "delay_decay": 0.0,
    "sparsity": 0.0,
    "n_networks": 1,
}
"""Algorithm 1 and Appendix B.1 of the CFR-DF paper, which states no learning rate."""
