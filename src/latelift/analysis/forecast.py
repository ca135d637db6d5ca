"""What is still to come: responses by date, and how long to wait."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.metrics.response.extrapolation import Extrapolation
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.recalibration import Course
from latelift.metrics.response.scores import ResponseSource
from latelift.response.awaited import chance_by, over_by
from latelift.response.ceiling import Z95
from latelift.response.follow_up import Tail
from latelift.response.life_table import LifeTable
from latelift.response.likelihood import response_rate
from latelift.response.loan import Loan
from latelift.tables.dates import durations
from latelift.types import Array

DRAWN_ROWS = 1_500  # of the sample, over which the model's curve is averaged
SURGE = 1.5  # times the late pace: how fast responses may come past follow-up, short of maturity
WAITED_SHARE = 0.95  # of eventual responses: by then a verdict is usually "mature"
LEAST_WAIT = {"mature": 0.0, "maturing": 0.25, "too early": 0.5}  # in supported horizons
AHEAD = np.geomspace(1, 11, 49)  # multiples of the supported horizon
DEEPEST_OUTAGE = 0.25  # of the usual pace: a deeper one widens the interval no further


class _Scenarios(NamedTuple):
    """Each arm's course: as expected, and with the least and the most that its tail allows."""

    expected: Sequence[Course]
    least: Sequence[Course]
    most: Sequence[Course]


def to_come(
    source: ResponseSource, model: CurePredictor, after: Array, level: float
) -> pd.DataFrame:
    """The rows of each arm that will respond within each of the waits `after` the cut-off.

    The interval adds up chance, the life table's sampling error, and the least and the most that
    the tail allows. A sale leaves the usual pace untold, and an outage may have hidden it.
    """
    cohort = source.cohort
    n_arms = len(cohort.arms)
    totals = partial(_totals, model, _scenarios(model), after)
    (expected, least, most), variance, crossing = cohort.parts.sum(totals)  # by arm and wait
    for arm, (life_table, course) in enumerate(zip(source.plain, model.courses, strict=True)):
        variance[arm] += _table_variance(life_table, course, crossing[arm])
        if arm in model.loans:  # what is borrowed is a multiple of a count that has its own noise
            variance[arm] += expected[arm] ** 2 * course.relative_variance

    paces = [1.0, *(shock.ratio for shock in source.training.calendar.shocks)]
    had_sale = max(paces) > 1
    down = (expected if had_sale else expected - least).clip(0)
    up = (most / max(min(paces), DEEPEST_OUTAGE) - expected).clip(0)

    z = ndtri(0.5 + level / 2)
    lower = expected - z * np.hypot(np.sqrt(variance), down / Z95)
    upper = expected + z * np.hypot(np.sqrt(variance), up / Z95)
    waiting = cohort.parts.sum(lambda rows: np.bincount(rows.arm, rows.count * ~rows.ended, n_arms))
    table = pd.DataFrame(
        {
            "arm": np.repeat(pd.Index(cohort.arms.labels), len(after)),
            "after": np.tile(after, n_arms),
            "so_far": np.repeat(cohort.nonzero, len(after)),
            "estimate": expected.ravel(),
            "lower": np.maximum(lower, 0).ravel(),
            "upper": np.minimum(upper, waiting[:, None]).ravel(),
            "verdict": np.repeat([tail.verdict for tail in model.tails], len(after)),
        }
    )
    if model.loans:
        table["borrowed"] = np.repeat([arm in model.loans for arm in range(n_arms)], len(after))
    if cohort.calendar is not None:
        _, cutoff = cohort.calendar
        seconds = table["after"].replace(np.inf, np.nan) * SECONDS[cohort.unit]
        table.insert(2, "date", cutoff + durations(seconds.round()))
    return table


def progress(
    fitted: ResponseSource, ending: Extrapolation, arm: int, times: Array
) -> tuple[Array, float]:
    """The share of an arm's remainder that the model expects by each time, and that remainder."""
    clock = ending.scorer.clock
    support = fitted.arms[arm]
    if support.loan and support.borrows(np.inf):
        growth = support.loan.expected(clock.end(np.append(times, np.inf)))
        return growth[:-1] / growth[-1], float(support.tail.seen * growth[-1])
    ends = clock.scaled(np.append(ending.horizons[arm], times))
    parameters = fitted.sample.parameters[arm][:, :DRAWN_ROWS].astype(float)
    weight = fitted.sample.rows.weight[:DRAWN_ROWS]
    waiting = expit(parameters[0]) - response_rate(ending.scorer.family, parameters, ends)
    left = waiting @ weight  # at the horizon, and then at each time
    share = np.clip(1 - left[1:] / max(left[0], 1e-300), 0, 1)
    return share, float(ending.remainder[arm])


def waits(fitted: ResponseSource) -> list[float]:
    """Roughly how much longer each arm needs to mature. It rests on the tail that is in doubt."""
    ending = fitted.extrapolation
    found = []
    for arm, tail in enumerate(fitted.tails):
        if tail.verdict == "mature":
            found.append(0.0)
            continue
        span = float(ending.scorer.clock.end(tail.horizon))
        share, remainder = progress(fitted, ending, arm, span * AHEAD)
        enough = tail.seen + share * remainder >= WAITED_SHARE * (tail.seen + remainder)
        multiple = AHEAD[enough].min(initial=AHEAD[-1])
        wait = span * max(multiple - 1, LEAST_WAIT[tail.verdict])
        due = [wave.age for wave in tail.waves if wave.due]
        if due:  # the first of them bounds the others
            wait = max(wait, over_by(ending.scorer.clock, due[0]) - span)
        found.append(float(f"{wait:.2g}"))
    return found


def _scenarios(model: CurePredictor) -> _Scenarios:
    extremes = [
        _extremes(course, model.tails[arm], model.loans.get(arm))
        for arm, course in enumerate(model.courses)
    ]
    least, most = zip(*extremes, strict=True)
    most_with_waves = [_with_waves(*each) for each in zip(most, model.tails, strict=True)]
    return _Scenarios(model.courses, least, most_with_waves)


def _with_waves(course: Course, tail: Tail) -> Course:
    """The course if each of the arm's waves comes in full, as soon as it may."""
    if not tail.waves:
        return course
    horizon = course.ends[course.n_seen - 1]
    starts = np.maximum([wave.age for wave in tail.waves], horizon)
    around = np.outer([1 + 1e-9, 1 + 2e-9], starts)
    later = np.union1d(course.ends[course.n_seen :], around)
    hazard = np.interp(later, course.ends, course.observed) - course.observed[course.n_seen - 1]
    missed = 1 - chance_by(tail.waves, later / (1 + 1.5e-9)) * (later > horizon * (1 + 1.5e-9))
    return course.going_on(later, 1 - np.exp(-hazard) * missed)


def _extremes(course: Course, tail: Tail, loan: Loan | None) -> tuple[Course, Course]:
    """The course with the least and with the most that may come past the horizon."""
    if loan:
        _, least, _, most, _ = loan.growth
        return course.growing(loan.ends, least), course.growing(loan.ends, most)
    horizon = course.ends[course.n_seen - 1]
    later = course.ends[course.n_seen :]
    silent = max(1 - tail.seen, 1e-9)

    # All chances are those of one who is silent at the horizon, by each later end.
    chance = -np.expm1(course.observed[course.n_seen - 1] - course.observed[course.n_seen :])
    ever = chance[-1]
    reached = chance / ever if ever > 1e-9 else 1 - horizon / later
    fewer, _ = tail.slack(silent * ever)
    least = reached * (ever - fewer / silent)
    most = reached * tail.high / silent
    if tail.verdict != "mature":
        ceiling = tail.high / silent
        smooth = 2 * chance if tail.unbounded else most
        most = np.minimum(np.maximum(_surge(course, tail), smooth), ceiling)
        most[-1] = ceiling
    return course.going_on(later, least), course.going_on(later, most)


def _surge(course: Course, tail: Tail) -> Array:
    """The chance of a response by each end past the horizon, if another wave comes at once.

    Short of maturity, any stretch may bring more than the busiest one of its length has.
    """
    seen_ends = course.ends[: course.n_seen]
    hazard_by = partial(np.interp, xp=seen_ends, fp=course.observed[: course.n_seen])
    horizon = seen_ends[-1]
    lengths = course.ends[course.n_seen :] - horizon
    since = horizon / 3 if tail.plateau else 0.0
    stops = seen_ends[seen_ends >= since]
    starts = (stops - lengths[:, None]).clip(since)  # (n_lengths, n_stops)
    busiest = np.max(hazard_by(stops) - hazard_by(starts), axis=1)
    repeats = np.maximum(1.5 * lengths / max(horizon, 1e-300), 1)  # for lengths never seen whole
    return -np.expm1(-SURGE * busiest * repeats)


def _table_variance(table: LifeTable, course: Course, crossing: Array) -> Array:
    """(n_waits,): what the life table's sampling error adds to the variance of a forecast.

    `crossing` (n_waits, n_cells) counts the silent rows that pass through each cell of the course.
    """
    cell_ends = course.ends[1 : course.n_seen]
    if not len(cell_ends):
        return np.ones(len(crossing))
    responses, at_risk = table.cells(np.searchsorted(table.knots.ends, cell_ends))
    influence = crossing[:, : len(responses)] / np.maximum(at_risk, 1.0)  # of one more response
    return influence**2 @ responses + influence.max(axis=1, initial=0) ** 2 + 1


def _totals(
    model: CurePredictor, scenarios: _Scenarios, after: Array, rows: Rows
) -> tuple[Array, Array, Array]:
    """By arm and wait: the responses in each scenario, their variance in the first, and how many
    silent rows pass through each cell of the course."""
    in_arm = (rows.arm == np.arange(len(model.tails))[:, None]) * rows.count  # (n_arms, n)
    chances = [
        model.chances(rows.codes, rows.arm, rows.outcome, after, courses) for courses in scenarios
    ]
    responses = np.array([in_arm @ chance.T for chance in chances])
    variance = in_arm @ (chances[0] * (1 - chances[0])).T
    return responses, variance, _crossing(model, after, rows)


def _crossing(model: CurePredictor, after: Array, rows: Rows) -> Array:
    """(n_arms, n_waits, n_cells): the silent rows that pass each cell's middle within the wait."""
    n_cells = max(course.n_seen for course in model.courses)
    crossing = np.zeros((len(model.courses), len(after), n_cells))
    for arm, course in enumerate(model.courses):
        silent = (rows.arm == arm) & ~rows.ended
        now = model.clock.end(rows.time[silent])
        order = np.argsort(now)
        people_before = np.append(0, np.cumsum(rows.count[silent][order]))
        ends = course.ends[: course.n_seen]
        middles = (ends[1:] + ends[:-1]) / 2
        not_there_yet = people_before[np.searchsorted(now[order], middles)]
        too_far = people_before[np.searchsorted(now[order], middles - after[:, None])]
        crossing[arm, :, : len(middles)] = not_there_yet - too_far
    return crossing
