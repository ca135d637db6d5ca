"""The sign of an arm that people joined only later (Suissa, 2008).

If the arm is "ever treated", its people cannot have had an event while they waited, and all early
events fall to the control. The arm then looks protective, whatever it does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from latelift.cohort import Cohort
from latelift.inference.checks import Check
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.life_table import LifeTable, share
from latelift.types import Array

IMMORTAL = "immortal time"
NEXT_TO_NONE = 0.1  # of the events that the control's pace would give
BY_CHANCE = 1e-4  # the p-value of so few, if the arms are alike
BY_A_STEADY_EFFECT = 0.02  # and if the arm's hazard ratio is the same at all times
FEWEST_LOST = 10  # rows, that show an arm to have been there from the start
FEWEST_IN_WAVE = 20  # events: fewer may all come late by chance


class _Opening(NamedTuple):
    """Up to a `time`: an arm's events, and the control's."""

    time: float
    own: float
    control: float


def checks(cohort: Cohort, measure: str) -> Iterator[Check]:
    """Of a cohort with a first response, unless its roles account for an arm's slow start."""
    roles = cohort.roles
    if roles.chances or roles.strata or roles.due or roles.aged:
        return
    tables = [table.actual or table for table in plain_tables(cohort, knots_of(cohort))]
    for label, table in zip(cohort.arms.labels[1:], tables[1:], strict=True):
        opening = _silent_opening(table, tables[0])
        if opening is None:
            continue
        message = (
            f"In the first {opening.time:.3g} {cohort.unit}, the control has "
            f"{opening.control:,.0f} events of {measure!r} and arm {label!r} has "
            f"{opening.own:,.0f}. If people joined that arm only later, they could have no event "
            "while they waited, and it seems to prevent events whatever it does."
        )
        remedy = (
            "Give the time of treatment as treated_at, with a landmark (--treated-at, --landmark). "
            "If that arm only came into view later, give the time as entry (--entry). If arms were "
            "fixed and watched from the start, give their chances as propensity, or the age at "
            "which that arm's responses begin as due."
        )
        yield Check.of(IMMORTAL, True, opening.time, message, remedy)
        return


def _silent_opening(arm: LifeTable, control: LifeTable) -> _Opening | None:
    """The time from the start in which the arm has next to no events, if that is no accident."""
    own = np.cumsum(arm.responses)
    at_controls_pace = np.cumsum(share(control.responses, control.at_risk) * arm.at_risk)
    silent = np.logical_and.accumulate(own <= 1 + NEXT_TO_NONE * at_controls_pace)
    by_chance = _chance_of_so_few(arm, control, 1.0)
    by_effect = _chance_of_so_few(arm, control, _hazard_ratio(arm, control))
    telling = np.flatnonzero(silent & (by_chance < BY_CHANCE) & (by_effect < BY_A_STEADY_EFFECT))
    if not len(telling):
        return None
    last = int(telling[-1])
    if _loses_rows(arm, control, last) or _is_wave(control, last):
        return None
    return _Opening(arm.knots.time(last), own[last], control.responses[: last + 1].sum())


def _chance_of_so_few(arm: LifeTable, control: LifeTable, hazard_ratio: float) -> Array:
    """By each knot: that the arm has no more of the two's events, were that ratio steady."""
    events = arm.responses + control.responses
    exposed = hazard_ratio * arm.at_risk
    expected = np.cumsum(events * share(exposed, exposed + control.at_risk))
    own = np.cumsum(arm.responses)
    others = np.cumsum(control.responses)
    binomial_tail = betainc(others, own + 1, 1 - share(expected, own + others))
    return np.where(others > 0, binomial_tail, 1.0)


def _hazard_ratio(arm: LifeTable, control: LifeTable) -> float:
    """Mantel and Haenszel's, over all of follow-up."""
    of_arm = share(arm.at_risk, arm.at_risk + control.at_risk)
    return float(arm.responses @ (1 - of_arm) / max(control.responses @ of_arm, 1e-9))


def _loses_rows(arm: LifeTable, control: LifeTable, last: int) -> bool:
    """Nor can people who wait be lost to follow-up, or be too new to have been followed."""
    at_controls_pace = share(control.lost, control.at_risk) * arm.at_risk
    return arm.lost[:last].sum() >= max(FEWEST_LOST, at_controls_pace[:last].sum() / 2)


def _is_wave(control: LifeTable, last: int) -> bool:
    """Whether the control too has a lull at first, as before the end of a shorter free trial."""
    so_far = np.cumsum(control.responses[: last + 1])
    first, middle = np.searchsorted(so_far, [1e-9, so_far[-1] / 2])
    knots = control.knots
    lull = knots.time(first) - knots.clock.resolution
    return so_far[-1] >= FEWEST_IN_WAVE and lull > knots.time(middle) / 2
