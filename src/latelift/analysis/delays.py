"""The change in mean delay, with room for a tail that is smaller or larger, shorter or longer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from latelift.analysis.averages import By, by_group
from latelift.inference.intervals import Means, Row
from latelift.metrics.response.delay import LEAST_RATE, delay_tables
from latelift.metrics.response.scores import ResponseSource
from latelift.response.follow_up import VERDICTS, Support

STRETCH = 2.0  # how many times longer or shorter than the model's the tail's delays may be


def delay_means(
    source: ResponseSource, reference: int, limit: float, by: By
) -> tuple[float, list[tuple[int, Row, Means]]]:
    """For each other arm and group: the reference's and the arm's mean delay.

    Longer delays count as `limit`. Where an unlimited mean would be more the tail's than the
    data's, the supported horizon is the limit. The one used comes first.
    """
    tables = partial(delay_tables, reference=reference, limit=limit)
    arms = [arm for arm in range(len(source.arms)) if arm != reference]
    end = float(source.cohort.clock.end(limit))
    found = []
    for arm, grouped in zip(arms, by_group(source, tables, by), strict=True):
        for group, means in grouped:
            pair = [source.arms[reference], source.arms[arm]]
            found.append((arm, group, _with_unseen(_with_tail(means, end), pair, limit)))
    if np.isinf(limit) and not all(_shown(means, source.reach.supported) for _, _, means in found):
        return delay_means(source, reference, source.reach.supported, by)
    return limit, found


def _with_unseen(means: Means, arms: Sequence[Support], limit: float) -> Means:
    """Time that responders may have gained unseen shortens their mean delay."""
    if not arms[0].unseen:
        return means
    ends = [min(limit, arm.horizon) for arm in arms]
    each = [
        arm.unseen_by(end, partial(np.subtract, end)) for arm, end in zip(arms, ends, strict=True)
    ]
    lost, gained, notes = map(np.array, zip(*each, strict=True))
    seen = np.maximum([arm.tail.seen for arm in arms], LEAST_RATE)
    return replace(
        means,
        down=np.hypot(means.down, gained / seen),
        up=np.hypot(means.up, lost / seen),
        notes=np.where(means.notes == "", notes, means.notes),
    )


def _shown(means: Means, horizon: float) -> bool:
    """Whether follow-up shows these means: the tail cannot double them, nor take them past it."""
    errors = np.sqrt(np.diag(means.covariance).clip(0))
    may_double = means.up + 2 * means.remainder > means.value
    may_pass = means.value + means.up + 2 * errors > horizon
    return not np.any(may_double | may_pass)


def _with_tail(found: Means, limit: float) -> Means:
    """The two arms' mean delays, from their means of the three estimands of `delay_tables`."""
    means = found.columns(slice(2))
    verdict = np.array([VERDICTS.index(support.tail.verdict) for support in means.support])
    responders = found.base * found.rows
    if not responders >= 0.5:
        notes = np.full(2, "Hardly anyone here responds under both arms.", object)
        return replace(means, value=np.full(2, np.nan), notes=notes, verdict=verdict)
    delay, later, overrun = found.value.reshape(3, 2)
    moves = [
        _moves(limit, support, delay[arm], later[arm], overrun[arm])
        for arm, support in enumerate(means.support)
    ]
    down, up, to_come = np.transpose(moves)
    return replace(
        means,
        down=np.fmin(down, means.value),
        up=np.fmin(up, limit - means.value),
        remainder=to_come,
        verdict=verdict,
    )


def _moves(
    limit: float, support: Support, delay: float, later: float, overrun: float
) -> tuple[float, float, float]:
    """How far the tail may lower and raise an arm's mean delay, and how much of it it is now.

    `later` is the share of responders after the horizon, and `overrun` their time past it.
    """
    tail = support.tail.with_waves
    later = min(later, 0.99)
    end = min(float(support.table.knots.ends[support.knot]), limit)
    early = (delay - later * end - overrun) / (1 - later)  # the mean delay of those before the end
    excess = overrun / later if later > 1e-9 else 0.0  # the mean overrun of the others

    def mean_if(remainder: float, past: float) -> float:
        """If a `remainder` of people is still to respond, on average this far `past` the end."""
        share = remainder / max(tail.seen + remainder, LEAST_RATE)
        return (1 - share) * early + share * min(end + past, limit)

    expected = min(tail.seen * later / (1 - later), tail.high)
    fewer, _ = tail.slack(expected)
    # More responses to come than the model expects must also come later.
    stretch = STRETCH * max(1.0, tail.high / max(tail.seen, LEAST_RATE))
    least = mean_if(expected - fewer, excess / STRETCH)
    now = mean_if(expected, excess)
    most = mean_if(tail.high, stretch * max(excess, early))
    return now - least, most - now, delay - early
