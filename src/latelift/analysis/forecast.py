"""What is still to come: responses by date, the curves' unseen part, and how long to wait."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.metrics.response.extrapolation import Extrapolation
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.recalibration import Course
from latelift.metrics.response.scores import ResponseSource
from latelift.response.follow_up import Z95, Tail
from latelift.response.likelihood import response_rate
from latelift.response.loan import Loan
from latelift.tables.dates import durations
from latelift.types import Array

DRAWN_ROWS = 1_500
SURGE = 1.5  # times the late pace: how fast responses may come past follow-up, short of maturity
WAITED_SHARE = 0.95  # of eventual responses: by then a verdict is usually "mature"
LEAST_WAIT = {"mature": 0.0, "maturing": 0.25, "too early": 0.5}  # in supported horizons
AHEAD = np.geomspace(1, 11, 49)  # multiples of the supported horizon


def to_come(
    source: ResponseSource, model: CurePredictor, after: Array, level: float
) -> pd.DataFrame:
    """The rows of each arm that will respond within each of the waits `after` the cut-off.

    The interval adds up chance, the life table's sampling error, and the least and the most that
    the tail allows. A sale leaves the usual pace untold, and an outage may have hidden it.
    """
    cohort, z = source.cohort, ndtri(0.5 + level / 2)
    loans = map(model.loans.get, range(len(model.tails)))
    ranges = list(map(_extremes, model.courses, model.tails, loans))
    scenarios = (model.courses, *zip(*ranges, strict=True))
    (expected, least, most), variance, crossing = cohort.parts.sum(
        partial(_totals, model, scenarios, after)
    )
    for arm, (table, course) in enumerate(zip(source.plain, model.courses, strict=True)):
        ends = course.ends[: course.n_seen]
        counts, at_risk = (
            table.cells(np.searchsorted(table.knots.ends, ends[1:]))
            if len(ends) > 1
            else np.zeros((2, 0))
        )
        each = crossing[arm][:, : len(counts)] / np.maximum(at_risk, 1.0)
        variance[arm] += each**2 @ counts + each.max(axis=1, initial=0) ** 2 + 1
    for arm in model.loans:  # what is borrowed is a multiple of a count that has its own noise
        variance[arm] += expected[arm] ** 2 * model.courses[arm].relative_variance
    ratios = [1.0, *(span.ratio for span in source.training.calendar.shocks)]
    down = (expected - least * (max(ratios) == 1)).clip(0)
    up = (most / max(min(ratios), 0.25) - expected).clip(0)
    sizes = cohort.summary["rows"].to_numpy()
    waiting = cohort.parts.sum(lambda rows: np.bincount(rows.arm, ~rows.ended, len(sizes)))
    table = pd.DataFrame(
        {
            "arm": np.repeat(pd.Index(cohort.arms.labels), len(after)),
            "after": np.tile(after, len(sizes)),
            "so_far": np.repeat(cohort.nonzero, len(after)),
            "estimate": expected.ravel(),
            "lower": np.maximum(expected - z * np.hypot(np.sqrt(variance), down / Z95), 0).ravel(),
            "upper": np.minimum(
                expected + z * np.hypot(np.sqrt(variance), up / Z95), waiting[:, None]
            ).ravel(),
            "verdict": np.repeat([tail.verdict for tail in model.tails], len(after)),
        }
    )
    if model.loans:
        table["borrowed"] = np.repeat([k in model.loans for k in range(len(sizes))], len(after))
    if cohort.calendar is not None:
        seconds = table["after"].replace(np.inf, np.nan) * SECONDS[cohort.unit]
        table.insert(2, "date", cohort.calendar[1] + durations(seconds.round()))
    return table


def progress(
    fitted: ResponseSource, ending: Extrapolation, arm: int, times: Array
) -> tuple[Array, float]:
    """The share of an arm's remainder that the model expects by each time, and that remainder."""
    some, clock, support = slice(DRAWN_ROWS), ending.scorer.clock, fitted.arms[arm]
    if support.loan and support.borrows(np.inf):
        growth = support.loan.expected(clock.end(np.append(times, np.inf)))
        return growth[:-1] / growth[-1], float(support.tail.seen * growth[-1])
    ends = clock.scaled(np.append(ending.horizons[arm], times))
    parameters = fitted.sample.parameters[arm][:, some].astype(float)
    weight = fitted.sample.rows.weight[some]
    waiting = expit(parameters[0]) - response_rate(ending.scorer.family, parameters, ends)
    left = waiting @ weight
    return np.clip(1 - left[1:] / max(left[0], 1e-300), 0, 1), float(ending.remainder[arm])


def waits(fitted: ResponseSource) -> list[float]:
    """Roughly how much longer each arm needs to mature. It rests on the tail that is in doubt."""
    found, ending = [], fitted.extrapolation
    for arm, tail in enumerate(fitted.tails):
        span = float(ending.scorer.clock.end(tail.horizon))
        share, remainder = progress(fitted, ending, arm, span * AHEAD)
        enough = tail.seen + share * remainder >= WAITED_SHARE * (tail.seen + remainder)
        needed = AHEAD[np.argmax(enough) if enough.any() else -1] - 1
        wait = 0.0 if tail.verdict == "mature" else span * max(needed, LEAST_WAIT[tail.verdict])
        found.append(float(f"{wait:.2g}"))
    return found


def extrapolated(
    fitted: ResponseSource, last: pd.DataFrame, eventual: pd.DataFrame
) -> pd.DataFrame:
    """Each arm's curve from its rate at the `last` horizon drawn, towards its `eventual` rate."""
    start, tables, ending = float(last["horizon"].iloc[0]), [], fitted.extrapolation
    times = start + np.linspace(0, 1, 13) * max(start, ending.scorer.clock.scale)
    common = replace(ending, tails=[replace(tail, horizon=start) for tail in ending.tails])
    for arm in range(len(last)):
        share, _ = progress(fitted, common, arm, times)
        path = {
            name: last[name].iloc[arm] + share * (eventual[name].iloc[arm] - last[name].iloc[arm])
            for name in ("estimate", "lower", "upper")
        }
        tables.append(pd.DataFrame({"arm": last["arm"].iloc[arm], "horizon": times, **path}))
    return pd.concat(tables, ignore_index=True)


def _extremes(course: Course, tail: Tail, loan: Loan | None) -> tuple[Course, Course]:
    """The course with the least and with the most that may come past the horizon.

    Short of maturity, any stretch may bring more than the busiest one of its length has, so
    another wave may come at once.
    """
    if loan:
        return course.growing(loan.ends, loan.growth[1]), course.growing(loan.ends, loan.growth[3])
    seen, silent = course.n_seen, max(1 - tail.seen, 1e-9)
    start, horizon = course.observed[seen - 1], course.ends[seen - 1]
    chance = -np.expm1(start - course.observed[seen:])
    reached = chance / chance[-1] if chance[-1] > 1e-9 else 1 - horizon / course.ends[seen:]
    least = reached * (chance[-1] - tail.slack(silent * chance[-1])[0] / silent)
    most = reached * tail.high / silent
    if tail.verdict != "mature":
        since = horizon / 3 * tail.plateau
        late, waits = (
            course.ends[:seen][course.ends[:seen] >= since],
            course.ends[seen:] - horizon,
        )
        by = partial(np.interp, xp=course.ends[:seen], fp=course.observed[:seen])
        busiest = np.max(by(late) - by((late - waits[:, None]).clip(since)), axis=1)
        paced = -np.expm1(-SURGE * busiest * np.maximum(1.5 * waits / max(horizon, 1e-300), 1))
        most = np.minimum(
            np.maximum(paced, 2 * chance if tail.unbounded else most), tail.high / silent
        )
        most[-1] = tail.high / silent
    return course.going_on(course.ends[seen:], least), course.going_on(course.ends[seen:], most)


def _totals(
    model: CurePredictor, scenarios: Sequence[Sequence[Course]], after: Array, rows: Rows
) -> tuple[Array, Array, Array]:
    """By arm and wait: the responses in each scenario, their variance in the first, and how many
    silent rows pass through each cell of the course."""
    arms = (rows.arm == np.arange(len(model.tails))[:, None]).astype(float)
    chances = [model.chances(rows.codes, rows.arm, rows.outcome, after, each) for each in scenarios]
    crossing = np.zeros((len(arms), len(after), max(course.n_seen for course in model.courses)))
    for arm, course in enumerate(model.courses):
        now = np.sort(model.clock.end(rows.time[(rows.arm == arm) & ~rows.ended]))
        middles = (course.ends[1 : course.n_seen] + course.ends[: course.n_seen - 1]) / 2
        passed = np.searchsorted(now, middles) - np.searchsorted(now, middles - after[:, None])
        crossing[arm, :, : len(middles)] = passed
    return (
        np.array([arms @ each.T for each in chances]),
        arms @ (chances[0] * (1 - chances[0])).T,
        crossing,
    )
