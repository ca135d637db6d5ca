"""The ages at which responses are expected to bunch, as the role `due` gives them."""

from collections.abc import Hashable, Iterable, Mapping
from math import inf
from numbers import Real

from latelift.cohort.arms import Arms, find_label
from latelift.errors import InputError, listing

Ages = tuple[float, ...]
"""Ascending times since a person's start, in the cohort's unit."""

Due = Mapping[Hashable, Ages] | Ages | None


def checked_due(given: object, unit: str) -> Due:
    """One age or several, for all arms or by arm, with the ages in order."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {arm: _ages(ages, unit) for arm, ages in given.items()}
    return _ages(given, unit)


def _ages(given: object, unit: str) -> Ages:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    ages = set()
    for age in listed:
        if isinstance(age, bool) or not isinstance(age, Real) or not 0 < float(age) < inf:
            raise InputError(
                f"due takes times since a person's start, in {unit} and above 0, not {age!r}. "
                "Give them by arm, as in {'long trial': 30}, or for all arms, as in [30, 60]."
            )
        ages.add(float(age))
    return tuple(sorted(ages))


def require_due_arms(due: Due, arms: Arms) -> None:
    for label in due if isinstance(due, Mapping) else ():
        if find_label(label, arms.labels) is None:
            raise InputError(
                f"due names the arm {label!r}, but the arms are {listing(arms.labels, 50)}."
            )


def due_in(due: Due, label: Hashable) -> Ages | None:
    """None where nothing was said of the arm."""
    if not isinstance(due, Mapping):
        return due
    position = find_label(label, due)
    return None if position is None else list(due.values())[position]
