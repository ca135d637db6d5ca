"""Signs that rows were not watched without a break from their start, where no role says so.

An arm that enters late, or is seen seldom, seems to respond less. Such a table gets no advice.
"""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import bdtr

from latelift.cohort import ages
from latelift.cohort.arms import Arms
from latelift.cohort.late_entry import ENTRY, first_event
from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows
from latelift.cohort.visits import VISITS
from latelift.errors import Doubt, InputError
from latelift.tables.faults import Inspection
from latelift.tables.formats import Formats
from latelift.tables.frames import pieces
from latelift.types import Array, Table

ENTRY_NAME = re.compile(
    r"(?<![a-z])(entry|enter|enrol|recruit|join|regist|inclu|trunc|admi[st]|tstart)", re.I
)
CLEARLY_MISSING = 10  # events that would have come before such a column, were it unrelated to them
FEWEST = 30  # responses, or times of loss: with fewer, these patterns arise by chance
MOST_BINS = 40  # of the responses of two arms
LULL = 0.25  # of its usual share of the responses: an arm with less is in a lull
RARELY = 1e-3  # the p-value of a lull
QUICKENS = 0.01  # the p-value of a heap, against the arm's own pace before it
LEAST_UNSEEN = 0.4  # of the other arm's responses, which come in an arm's lulls
GIVE_ENTRY = (
    "If people came into view only some time after their start, give that time as entry "
    "(--entry). If all were followed from the start, give entry a column of zeros."
)


def doubts(sample: Rows, roles: Roles, arms: Arms) -> list[Doubt]:
    if not _could_say(roles):
        return []
    return [*_nothing_early(sample, roles), *_schedules(sample, roles, arms)][:1]


def _could_say(roles: Roles) -> bool:
    """Whether the roles are those of a first response to which either option could be added."""
    simple = roles.log is None and roles.dose is None and roles.reported is None
    return roles.own_measure == "response" and simple and not roles.aged


def entry_columns(table: Table, roles: Roles) -> list[Doubt]:
    """Among all of the table's columns: one that is named like an entry, and that events follow."""
    header = list(table.columns)
    names = [name for name in header if ENTRY_NAME.search(str(name)) and header.count(name) == 1]
    names = [name for name in names if name not in (*roles.columns().values(), roles.cutoff)]
    for name in names if _could_say(roles) else ():
        with suppress(InputError):  # it holds no times
            if _precedes_events(table, roles, name, header):
                message = (
                    f"Column {name!r} looks like a time of entry: it lies after the start, and no "
                    "event comes before it. Those who had one earlier are then not in the table."
                )
                return [Doubt(ENTRY, message, GIVE_ENTRY)]
    return []


def _precedes_events(
    table: Table, roles: Roles, name: Hashable, header: Sequence[Hashable]
) -> bool:
    bare = replace(roles, features=(), keep=(), metrics={}, received=None, lag=None, entry=name)
    frames = pieces(table, bare.used(header))
    bare = ages.settled(bare, frames)
    bare = replace(bare, formats=Formats.of(frames, bare.dated, roles.formats.dayfirst))
    rows, filled, before, by_chance = frames.sum(partial(_events_before, bare))
    return bool(filled > 0.95 * rows and by_chance > CLEARLY_MISSING and before < by_chance / 10)


def _events_before(roles: Roles, frame: pd.DataFrame) -> Array:
    """The rows; those with an entry; those that end before it; and the events that would."""
    seen = first_event(frame, roles, Inspection(frame.index))
    entered = ages.read(frame, roles, roles.entry)
    known = np.sort(entered[np.isfinite(entered)])
    if np.isin(known, (0, 1)).all():  # a flag, and no time
        return np.zeros(4)
    ended = seen.event | seen.left
    entering_later = len(known) - np.searchsorted(known, seen.time[ended])
    before = np.count_nonzero(seen.time < entered)
    at_entry = np.count_nonzero(ended & (seen.time == entered) & (entered > 0))
    if at_entry > ended.sum() / 2:  # it is the event's own time
        before += at_entry
    return np.array([len(frame), len(known), before, entering_later.sum() / max(len(known), 1)])


def _nothing_early(sample: Rows, roles: Roles) -> list[Doubt]:
    """As when time is age: nobody responds or is lost for long, and then both set in gradually."""
    times = sample.time[sample.event]
    first = sample.time.min()
    span = np.ptp(sample.time)
    if len(times) < FEWEST or first < span:
        return []
    losses = np.unique(sample.time[~sample.ended & (sample.time < np.median(times))])
    gradual = np.mean(times < first + span / 10) < 0.1
    if len(losses) < FEWEST or not gradual:
        return []
    message = (
        f"Nobody responds or is lost in the first {first:g} {roles.unit}, which is most of "
        "follow-up. It may be that nobody was watched then."
    )
    return [Doubt(ENTRY, message, GIVE_ENTRY)]


def _schedules(sample: Rows, roles: Roles, arms: Arms) -> list[Doubt]:
    """Waves that the user has said are `due` are no sign of visits."""
    responders = sample.take(sample.event)
    times = [responders.time[responders.arm == arm] for arm in range(len(arms))]
    pairs = [pair for arm in range(1, len(arms)) for pair in ((0, arm), (arm, 0))]
    for arm, other in pairs if roles.due is None else ():
        heaps = _heaps_after_lulls(times[arm], times[other])
        if len(heaps) >= 2:
            message = (
                f"Responses in arm {arms.labels[arm]!r} come in heaps, as at {heaps[0]:.3g} and "
                f"{heaps[1]:.3g} {roles.unit}, while those of arm {arms.labels[other]!r} also come "
                "in between. If they are found at visits, the arm seen less often seems slower."
            )
            remedy = (
                "Give each row's last visit without a response as last_negative "
                "(--last-negative). If responses truly come at those times, give them as due."
            )
            if roles.competes:
                remedy += " With last_negative, count the competing event as a response too."
            return [Doubt(VISITS, message, remedy)]
    return []


def _heaps_after_lulls(own: Array, other: Array) -> list[float]:
    """The times of an arm's heaps, if it has little between them and the other has much."""
    if min(len(own), len(other)) < FEWEST / 2:
        return []
    pooled = np.append(own, other)
    n_bins = min(len(pooled) // 6, MOST_BINS)
    edges = np.unique(np.quantile(pooled, np.arange(1, n_bins) / n_bins, method="lower"))
    # A time that is an edge has a bin to itself.
    place = np.searchsorted(edges, pooled) + np.searchsorted(edges, pooled, "right")
    _, place = np.unique(place, return_inverse=True)
    everyone = np.bincount(place)
    own_place = place[: len(own)]
    theirs = np.bincount(own_place, minlength=len(everyone))
    usual = len(own) / len(pooled)
    in_lull = theirs < LULL * usual * everyone

    step = np.diff(np.unique(pooled)).min(initial=np.inf)
    heaps = []
    unseen = 0
    runs = np.split(np.arange(len(everyone)), np.flatnonzero(np.diff(in_lull)) + 1)
    for lull, heap in pairwise(runs):
        if not in_lull[lull[0]] or bdtr(theirs[lull].sum(), everyone[lull].sum(), usual) > RARELY:
            continue
        early, middle, late = np.quantile(own[np.isin(own_place, heap)], [0.25, 0.5, 0.75])
        before = own[own_place < lull[0]].max(initial=0)
        if early - before > 2 * (late - early) and _quickens(own, before, early, late, step):
            unseen += np.sum((everyone - theirs)[lull])
            heaps.append(float(middle))
    strays = theirs[in_lull].sum() / len(own)
    return heaps if unseen > LEAST_UNSEEN * len(other) and strays < LULL / 2 else []


def _quickens(own: Array, before: float, early: float, late: float, step: float) -> bool:
    """Whether an arm's own pace is clearly higher from `early` to `late` than since `before`.

    Beside a much faster arm, one that keeps a steady pace also has a small share for a while.
    """
    in_lull = np.count_nonzero((own > before) & (own < early))
    in_heap = np.count_nonzero((own >= early) & (own <= late)) - 1  # one of them sets the place
    lull_share = (early - before - step) / (late - before)
    return bool(in_heap > 0 and bdtr(in_lull, in_lull + in_heap, max(lull_share, 0)) < QUICKENS)
