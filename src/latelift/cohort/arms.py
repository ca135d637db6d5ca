"""The treatment's values: labelled arms, or the levels of a dose."""

import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from latelift.cohort.splines import smooth_basis, spread_points
from latelift.errors import InputError, listing
from latelift.tables.spelling import look_alikes
from latelift.types import Array, Label

MOST_ARMS = 50
DOSE_LEVELS = 64
DOSE_TERMS = 4
DOSE_SLACK = 0.02  # of the doses' range: how far outside it one may be asked for
PLAIN_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))  # the control first


def label_text(label: object) -> str:
    """One spelling for a label however it was typed or stored: 1, 1.0 and "1" are alike."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    text = unicodedata.normalize("NFC", str(label)).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def find_label(label: Label, labels: Iterable[Label]) -> int | None:
    """The position of a label that a user gave, if it is there."""
    text = label_text(label)
    for position, other in enumerate(labels):
        if other == label or label_text(other) == text:
            return position
    return None


@dataclass(frozen=True, eq=False)
class Arms:
    """Discrete `labels` have the control first. Doses ascend, on a grid fine enough to interpolate.

    `basis` (n_arms, n_terms) lets arms share coefficients: a column of ones, then orthonormal
    contrasts between arms, or smooth curves in the dose.
    """

    labels: tuple[Any, ...]  # of any hashable type, and for doses floats
    control: Any
    basis: Array
    continuous: bool = False

    @staticmethod
    def discrete(found: Iterable[Label], control: Label, column: Hashable) -> "Arms":
        labels = sorted(found, key=_numbers_first)
        if len(labels) > MOST_ARMS:
            raise InputError(
                f"Column {column!r} has {len(labels):,} labels ({listing(labels, 5)}), and the "
                f"limit is {MOST_ARMS} arms. Merge some, or give an amount as dose."
            )
        if alike := look_alikes(labels):
            raise InputError(
                f"Column {column!r} seems to have one arm spelled in several ways: "
                f"{listing(alike)}. Spell it one way, or give different arms distinct names."
            )
        first = _plain_control(labels) if control is None else find_label(control, labels)
        if first is None and len(labels) > 1:
            said = "Say which is the control" if control is None else f"{control!r} is not there"
            raise InputError(
                f"Column {column!r} has the arms {listing(labels, MOST_ARMS)}. {said}: "
                "give one of them as control."
            )
        labels.insert(0, labels.pop(first or 0))
        contrasts = helmert(len(labels)).T
        return Arms(tuple(labels), control=labels[0], basis=_with_constant(contrasts))

    @staticmethod
    def of_doses(doses: Array, control: Label) -> "Arms":
        """The control dose is the lowest unless given."""
        levels = spread_points(doses, DOSE_LEVELS)
        n_terms = min(DOSE_TERMS, len(levels) - 1)
        if len(levels) <= DOSE_LEVELS // 2:
            levels = np.union1d(levels, np.linspace(levels[0], levels[-1], DOSE_LEVELS // 2))
        shares = np.bincount(nearest(levels, doses), minlength=len(levels)) / len(doses)
        basis = _with_constant(smooth_basis(levels, shares, n_terms))
        labels = tuple(levels.tolist())
        lowest = Arms(labels, labels[0], basis, continuous=True)
        return lowest if control is None else replace(lowest, control=lowest.dose(control))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def from_control(self) -> Array:
        """A basis of the control, and of what each treatment adds to it. For doses, `basis`."""
        return self.basis if self.continuous else _with_constant(np.eye(len(self))[:, 1:])

    @property
    def doses(self) -> Array | None:
        return np.array(self.labels) if self.continuous else None

    def dose(self, value: object) -> float:
        """`value` as a dose within those seen."""
        dose = pd.to_numeric(value, errors="coerce") if np.isscalar(value) else np.nan
        low = self.labels[0]
        high = self.labels[-1]
        slack = DOSE_SLACK * (high - low)
        if not low - slack <= dose <= high + slack:
            raise InputError(
                f"Give a dose from {low:g} to {high:g}, as in the data, not {value!r}."
            )
        return float(dose)

    def number(self, label: Label) -> int:
        """The position of a discrete arm."""
        found = find_label(label, self.labels)
        if found is None:
            raise InputError(f"There is no arm {label!r}. The arms are {listing(self.labels, 50)}.")
        return found

    def treated(self, arm: Label) -> Label:
        """The arm to set against the control: `arm`, which may be left out if there is but one."""
        if self.continuous:
            return self.dose(arm)
        if arm is None and len(self) > 2:
            raise InputError(f"Give arm as one of {listing(self.labels[1:], MOST_ARMS)}.")
        return self.labels[1 if arm is None else self.number(arm)]

    def mixture(self, arm: Label) -> list[tuple[int, float]]:
        """The positions whose parameters, so weighted, are those of an arm or a dose."""
        if not self.continuous:
            return [(self.number(arm), 1.0)]
        place = float(np.interp(self.dose(arm), self.labels, np.arange(len(self))))
        below = min(int(place), len(self) - 2)
        return [(below, below + 1 - place), (below + 1, place - below)]

    def numbers(self, treatment: pd.Series) -> Array:
        """The position of each row's arm, or of the level nearest its dose."""
        if self.continuous:
            return nearest(np.array(self.labels), treatment.to_numpy()).astype(np.int8)
        used = treatment.cat.remove_unused_categories().cat
        positions = np.array([self.number(label) for label in used.categories], np.int8)
        return positions[used.codes.to_numpy()]

    def require_discrete(self, purpose: str) -> None:
        if self.continuous:
            raise InputError(
                f"{purpose} needs discrete arms, and this cohort has doses. Ask for "
                "analyze(cohort).dose_curve (latelift doses), or group the doses into bands and "
                "give those as treatment."
            )


def nearest(levels: Array, values: Array) -> Array:
    """The position of the ascending level that is closest to each value."""
    midpoints = (levels[1:] + levels[:-1]) / 2
    return np.searchsorted(midpoints, values)


def _numbers_first(label: Label) -> tuple[bool, object]:
    return isinstance(label, str), label if isinstance(label, Real) else str(label)


def _with_constant(columns: Array) -> Array:
    return np.hstack([np.ones((len(columns), 1)), columns])


def _plain_control(labels: list[Label]) -> int | None:
    """The position of the control, where the labels leave no doubt of it."""
    texts = [label_text(label).lower() for label in labels]
    for pair in PLAIN_PAIRS:
        if set(texts) == set(pair):
            return texts.index(pair[0])
    return texts.index("control") if texts.count("control") == 1 else None
