"""What is still to come: responses by date, the curves' unseen part, and how long to wait."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.learners.additive import AdditiveFit
from latelift.response.families import Family
from latelift.response.follow_up import Z95
from latelift.response.likelihood import response_rate
from latelift.scores.extrapolation import Extrapolation
from latelift.scores.first_response import ResponseSource
from latelift.scores.ipcw import Followed

DRAWS, DRAWN_ROWS = 30, 1_500
WAITED_SHARE = 0.95  # of eventual responses: by then a verdict is usually "mature"
LEAST_WAIT = {"mature": 0.0, "maturing": 0.25, "too early": 0.5}  # in supported horizons
AHEAD = np.geomspace(1, 11, 49)  # multiples of the supported horizon


def to_come(
    fitted: ResponseSource,
    anchor: AdditiveFit,
    after: Array,
    level: float,
) -> pd.DataFrame:
    """The rows of each arm that will respond within each of the waits `after` the cut-off.

    The interval adds up chance, the model's sampling error, and the tail's slack.
    """
    cohort, ending = fitted.cohort, fitted.extrapolation
    family, clock = ending.scorer.family, cohort.clock
    expected, variance, beyond = fitted.nuisances.sum(
        partial(_totals, ending, np.append(after, np.inf))
    )
    reached = beyond[:, :-1] / np.maximum(beyond[:, -1:], 1e-300)
    expected, variance = expected[:, :-1], variance[:, :-1]
    variance = variance + (expected * _relative_error(cohort, family, anchor, after)) ** 2 + 1

    sizes, z = cohort.summary["rows"].to_numpy()[:, None], ndtri(0.5 + level / 2)
    down, up = (
        slack[:, None] * sizes * reached
        for slack in np.transpose(
            [t.slack(r) for t, r in zip(ending.tails, ending.remainder, strict=True)]
        )
    )
    silent = sizes - cohort.summary["responses"].to_numpy()[:, None]
    up = np.where([[tail.unbounded] for tail in ending.tails], silent * reached, up)
    table = pd.DataFrame(
        {
            "arm": np.repeat(pd.Index(cohort.arms.labels), len(after)),
            "after": np.tile(after, len(sizes)),
            "so_far": np.repeat(sizes - silent, len(after)),
            "estimate": expected.ravel(),
            "lower": np.maximum(expected - z * np.hypot(np.sqrt(variance), down / Z95), 0).ravel(),
            "upper": np.minimum(
                expected + z * np.hypot(np.sqrt(variance), up / Z95), silent
            ).ravel(),
            "verdict": np.repeat([tail.verdict for tail in ending.tails], len(after)),
        }
    )
    if cohort.calendar is not None:
        seconds = table["after"].replace(np.inf, np.nan) * SECONDS[clock.unit]
        table.insert(2, "date", cohort.calendar[1] + pd.to_timedelta(seconds.round(), unit="s"))
    return table


def progress(
    fitted: ResponseSource, ending: Extrapolation, arm: int, times: Array
) -> tuple[Array, float]:
    """The share of an arm's remainder that the model expects by each time, and that remainder."""
    some, clock = slice(DRAWN_ROWS), ending.scorer.clock
    ends = clock.scaled(np.append(ending.horizons[arm], times))
    parameters = fitted.sample.parameters[arm][:, some].astype(float)
    weight = fitted.sample.rows.weight[some]
    waiting = expit(parameters[0]) - response_rate(ending.scorer.family, parameters, ends)
    left = waiting @ weight
    return np.clip(1 - left[1:] / max(left[0], 1e-300), 0, 1), float(ending.remainder[arm])


def waits(fitted: ResponseSource) -> list[float]:
    """Roughly how much longer each arm needs to mature. It rests on the tail that is in doubt."""
    found, ending = [], fitted.extrapolation
    for arm, tail in enumerate(ending.tails):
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


def _chances(family: Family, clock: Clock, rows: Rows, parameters: Array, until: Array) -> Array:
    """(k, n): the chance that each silent row responds by its own times `until`."""
    now = np.exp(family.log_sf(clock.scaled(rows.time), parameters[1:]))
    ends = np.minimum(np.maximum(until, clock.end(rows.time)) / clock.scale + 1e-12, 1e30)
    rate, then = expit(parameters[0]), np.exp(family.log_sf(ends, parameters[1:, None]))
    return ~rows.event * rate * np.maximum(now - then, 0) / np.maximum(1 - rate + rate * now, 1e-12)


def _totals(ending: Extrapolation, after: Array, chunk: Followed) -> tuple[Array, Array, Array]:
    """Per arm and wait: responses expected, their variance, and those past the horizon."""
    rows, clock = chunk.rows, ending.scorer.clock
    chances = partial(_chances, ending.scorer.family, clock, rows, chunk.own)
    whole = chances(clock.end(rows.time) + after[:, None])
    beyond = np.maximum(whole - chances(clock.end(ending.horizons)[None, rows.arm]), 0)
    whole -= (1 - ending.trust[rows.arm]) * beyond
    arms = (rows.arm == np.arange(len(ending.tails))[:, None]).astype(float)
    return arms @ whole.T, arms @ (whole * (1 - whole)).T, arms @ beyond.T


def _relative_error(cohort: Cohort, family: Family, anchor: AdditiveFit, after: Array) -> Array:
    """(n_arms, len(after)): the spread of the forecast over draws of the additive coefficients."""
    rows, clock = cohort.sample.take(slice(DRAWN_ROWS)), cohort.clock
    arms = (rows.arm == np.arange(len(cohort.arms))[:, None]) * rows.weight
    noise = np.random.default_rng(0).standard_normal((DRAWS, len(anchor.root))) @ anchor.root.T
    until, totals = clock.end(rows.time) + after[:, None], []
    for shift in noise:
        drawn = replace(anchor, coefficients=anchor.coefficients + shift)
        totals.append(
            arms @ _chances(family, clock, rows, drawn.parameters(rows.codes, rows.arm), until).T
        )
    return np.std(totals, axis=0) / np.maximum(np.mean(totals, axis=0), 1e-300)
