"""A cohort's sample: people drawn by their hash, within each arm's responders and its others."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from latelift.cohort.binding import Bound
from latelift.cohort.counts import repeated
from latelift.cohort.hashes import binomial, scramble
from latelift.cohort.roles import Roles
from latelift.parallel.parts import Parts
from latelift.types import Array, Label

SAMPLE_ROWS = 60_000
SAMPLE_SEED = 2**40  # not one that a user will pick for folds

Stratum = tuple[Label, bool]
"""An arm, and whether its people's outcome is other than 0 so far. All doses count as one arm."""


def stratum_sizes(bound: Bound, roles: Roles) -> Counter[Stratum]:
    """The people in each stratum that has any."""
    place, strata = _strata(bound, roles)
    sizes = np.bincount(place, bound.counts.count, len(strata)).astype(np.int64)
    return +Counter(dict(zip(strata, sizes.tolist(), strict=True)))


def sample_of(bound: Parts[Bound], sizes: Counter[Stratum], roles: Roles) -> Bound:
    """A row for each person drawn, whose weight stands for those who were not."""
    return Bound.join(bound.gather(partial(_draw, rates=_rates(sizes), roles=roles)))


def _strata(bound: Bound, roles: Roles) -> tuple[Array, list[Stratum]]:
    """Each row's position in a list of strata, and that list."""
    responded = bound.outcome.so_far != 0
    if roles.dose is not None:
        return responded.astype(int), [(None, False), (None, True)]
    arms = bound.treatment.cat
    strata = [(arm, event) for arm in arms.categories.tolist() for event in (False, True)]
    return 2 * arms.codes.to_numpy(int) + responded, strata


def _rates(sizes: Counter[Stratum]) -> dict[Stratum, float]:
    """Sampling rates that keep small strata whole, and share the rest of the sample evenly."""
    rates = {}
    room = float(SAMPLE_ROWS)
    smallest_first = sorted(sizes.items(), key=lambda item: item[1])
    for taken, (stratum, size) in enumerate(smallest_first):
        even_share = room / (len(sizes) - taken)
        rates[stratum] = min(1.0, even_share / size)
        room -= rates[stratum] * size
    return rates


def _draw(bound: Bound, rates: Mapping[Stratum, float], roles: Roles) -> Bound:
    place, strata = _strata(bound, roles)
    rate = np.array([rates.get(stratum, 1.0) for stratum in strata])[place]
    n_drawn = binomial(bound.counts.count, rate, scramble(bound.key, SAMPLE_SEED))
    return replace(bound, weight=bound.weight / rate).people(repeated(n_drawn))
