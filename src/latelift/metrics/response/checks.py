"""Checks of a first response: its history, its waves, its follow-up, and the fit of its curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latelift.errors import listing
from latelift.inference.checks import CLEARLY_OFF, RARELY, Check
from latelift.metrics.response import history_checks
from latelift.metrics.response.scores import ResponseSource
from latelift.response.cohort_tables import differ_in_follow_up
from latelift.response.life_table import LifeTable, coarse, share
from latelift.response.likelihood import response_rate
from latelift.response.waves import waves

N_TIMES = 12


def run(source: ResponseSource) -> Iterator[Check]:
    yield from history_checks.run(source)
    yield from source.timing_checks()
    yield from _waves(source)
    yield _censoring(source)
    yield _fit(source)


def curves(source: ResponseSource) -> pd.DataFrame:
    """Per arm and time, among the arm's own rows of the sample: the held-out `fitted` rate, and
    Kaplan-Meier's."""
    tables = [_curve(source, arm, table) for arm, table in enumerate(source.plain)]
    return pd.concat(tables, ignore_index=True)


def _curve(source: ResponseSource, arm: int, table: LifeTable) -> pd.DataFrame:
    cohort = source.cohort
    clock = cohort.clock
    ends = table.knots.ends
    size = max(int(np.searchsorted(ends, clock.end(source.reach.supported) * (1 + 1e-9))), 1)
    picks = coarse(ends[:size], table.responses[:size], N_TIMES)
    times = ends[picks] - clock.resolution

    rows = source.sample.rows
    own = rows.arm == arm
    parameters = source.sample.own[:, own]
    rates = response_rate(source.training.task.family, parameters, clock.scaled(times))

    still_silent = np.maximum(table.at_risk - table.responses, 1)
    greenwood = table.silent**2 * np.cumsum(share(table.responses, table.at_risk) / still_silent)
    variance = greenwood[picks] + 1 / table.size**2 + source.dating_error(arm, times) ** 2
    if not source.training.task.complete:
        variance += rates.var(axis=1) / own.sum()
    return pd.DataFrame(
        {
            "arm": cohort.arms.labels[arm],
            "horizon": times,
            "fitted": np.average(rates, axis=1, weights=source.sample.starting_weight[own]),
            "observed": 1 - table.silent[picks],
            "std_error": np.sqrt(variance),
        }
    )


def _waves(source: ResponseSource) -> Iterator[Check]:
    pooled = LifeTable.pooled(source.plain)
    times = waves(pooled, pooled.supported())
    if times:
        shown = listing(float(f"{time:.3g}") if time % 1 else int(time) for time in times)
        message = f"Responses come in waves, after about {shown} {source.cohort.unit}."
        remedy = "Another may come after follow-up ends. Ask by horizon."
        open_ended = any(tail.verdict != "mature" for tail in source.tails)
        yield Check.of("waves", open_ended, len(times), message, remedy)


def _censoring(source: ResponseSource) -> Check:
    """A log-rank test of loss to follow-up between the arms, and the size of the difference.

    Those who are lost between visits are dated by the one before, so an arm that is seen less
    often may lead by that much.
    """
    end = source.cohort.clock.end(source.reach.supported)
    ends = source.censoring.knots.ends
    within = ends <= end * (1 + 1e-9)
    later = np.searchsorted(ends, ends[within] + source.between_visits).clip(max=len(ends) - 1)
    stayed = np.array([table.not_lost for table in source.plain])
    gap = max(np.max(stayed[:, later].max(axis=0) - stayed[:, within].min(axis=0)), 0.0)
    message = f"The share still followed differs between arms by at most {gap:.1%}."
    if source.censoring.model is not None:
        message += " Features predict follow-up."
    remedy = (
        "Follow-up that differs by arm is allowed for. But if the arms began at different times, "
        "or the treatment makes people leave, the comparison is biased: find out why it differs."
    )
    failed = differ_in_follow_up(source.plain) < RARELY and gap > 0.05
    return Check.of("censoring", failed, gap, message, remedy)


def _fit(source: ResponseSource) -> Check:
    table = curves(source)
    gap = (table["fitted"] - table["observed"]).abs()
    failed = (gap > CLEARLY_OFF * table["std_error"]) & (gap > 0.05 * table["observed"].max())
    message = f"The fitted curves are within {gap.max():.3f} of Kaplan-Meier's."
    remedy = "Average effects and the forecast still hold, but per-person timing is rough."
    return Check.of("fit", failed.any(), gap.max(), message, remedy)
