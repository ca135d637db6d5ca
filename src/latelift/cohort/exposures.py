"""An exposure log, with a row each time that a person saw the test, as a row for each person.

People stay in the arm of their first exposure. To leave out those who were later seen in another
would select on what followed assignment.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.hashes import scramble
from latelift.cohort.ids import hash_ids
from latelift.cohort.roles import Roles
from latelift.cohort.timestamps import moments, seconds
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import Parts
from latelift.tables.frames import pieces
from latelift.types import Array

EXPOSURES = "exposures"  # the check on an exposure log
TWO_ARMS = "two arms"  # and its name where it stops all advice
# People who had both arms can hide twice their share of an effect: here, a tenth of it.
MOST_IN_TWO_ARMS = 0.05

_PERSON = "(person)"  # the column of each id's hash, or 0 where it is empty
_ALIKE = "(alike)"  # of a hash that ids share if they differ only in case or in zeros
_RESPELLED = "(respelled)"  # of whether another person has such an id
_N_ROWS = "(exposures)"  # of how many rows each person had
_CROSSED = "(other arm)"  # of when they were first seen in another arm, in seconds since 1970
_TIED = "(tied)"  # of whether their first rows, in one arm, differ


def first_exposures(frames: Parts[pd.DataFrame], roles: Roles) -> Parts[pd.DataFrame]:
    """A row for each person. Rows with no id or no start stay, to be refused or left out."""
    if roles.repeated != "first":
        return frames
    if frames.distributed:
        table = frames.frame(partial(_with_person, roles.id)).shuffle(_ALIKE)
        frames = pieces(table, list(table.columns))
    else:
        frames = frames.map(partial(_with_person, roles.id))
    return frames.map(partial(_first_rows, roles, frames.distributed)).kept()


def counts(people: Parts[pd.DataFrame], roles: Roles) -> pd.Series | None:
    """Of a cohort's usable rows. Another arm counts only if it was seen by the cut-off."""
    if roles.repeated != "first":
        return None
    return people.sum(partial(_counts, roles)).astype(int)


def doubts(found: pd.Series | None) -> list[Doubt]:
    """About the `counts`."""
    if found is None:
        return []
    raised = []
    if found["in two arms"]:
        raised.append(_two_arms(found["in two arms"], found["people"]))
    if found["tied"]:
        message = (
            f"For {found['tied']:,} people, several rows share the first start and differ in a "
            "feature or another column that describes the person. One was taken at random."
        )
        remedy = "Give the starts their times of day, or the columns as they stood before the test."
        raised.append(Doubt(EXPOSURES, message, remedy))
    if found["ids alike"]:
        message = (
            f"For {found['ids alike']:,} people, the id differs from another's only in case, "
            "leading zeros or a final '.0'. Each spelling counts as a person."
        )
        remedy = "If they are the same people, write the ids in one way, or rates come out wrong."
        raised.append(Doubt(EXPOSURES, message, remedy))
    return raised


def too_mixed(people: Parts[pd.DataFrame], roles: Roles, looks: Sequence[pd.Timestamp]) -> Array:
    """For each look, whether too many of those who had begun had been seen in two arms by then."""
    if roles.repeated != "first":
        return np.zeros(len(looks), bool)
    times = np.array([look.timestamp() for look in looks])
    n_begun, n_crossed = people.sum(partial(_counts_by, roles, times))
    return n_crossed > MOST_IN_TWO_ARMS * n_begun


def _two_arms(n_crossed: int, n_people: int) -> Doubt:
    message = (
        f"Of the {n_people:,} people, {n_crossed:,} ({n_crossed / n_people:.1%}) were seen in more "
        "than one arm. Each counts in their first, so the arms differ less than the treatments do."
    )
    if n_crossed <= MOST_IN_TWO_ARMS * n_people:
        return Doubt(EXPOSURES, message, "Check that assignment stays with a person.")
    remedy = (
        "Check that the log is of one test, and that id is what arms were drawn by. If arms were "
        "drawn again on some date, put the cut-off before it."
    )
    return Doubt(TWO_ARMS, message, remedy)


def _counts(roles: Roles, people: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "in the log": people[_N_ROWS].sum(),
            "people": len(people),
            "in two arms": np.isfinite(_crossings(roles, people)).sum(),
            "tied": people[_TIED].sum(),
            "ids alike": people[_RESPELLED].sum(),
        }
    )


def _counts_by(roles: Roles, times: Array, people: pd.DataFrame) -> tuple[Array, Array]:
    starts = np.sort(seconds(moments(people, roles).start))
    crossings = np.sort(_crossings(roles, people))
    return np.searchsorted(starts, times, "right"), np.searchsorted(crossings, times, "right")


def _crossings(roles: Roles, people: pd.DataFrame) -> Array:
    """When each was first seen in another arm; infinite if that was not by their cut-off."""
    crossed = people[_CROSSED].to_numpy(float)
    return np.where(crossed <= seconds(moments(people, roles).cutoff), crossed, np.inf)


def _with_person(id: Hashable, frame: pd.DataFrame) -> pd.DataFrame:
    person = _hashes(frame[id]).view(np.int64)
    alike = _hashes(frame[id], loose=True).view(np.int64)
    return frame.assign(**{_PERSON: person, _ALIKE: alike})


def _hashes(column: pd.Series, loose: bool = False) -> Array:
    """Of each label, or 0 where there is none."""
    hashes, empty = hash_ids(column, loose)
    return np.where(empty, hashes, hashes | np.uint64(1))


def _first_rows(roles: Roles, shuffled: bool, log: pd.DataFrame) -> pd.DataFrame:
    """Of a piece that holds all of its people's rows. A `shuffled` one has them in no fixed order,
    so its people come in the order of their hashes."""
    key = log[_PERSON].to_numpy().view(np.uint64)
    person, _ = pd.factorize(key, sort=True)
    start = _times(log, roles, roles.start)
    usable = (key != 0) & np.isfinite(start)
    has_arms = roles.treated_at is None
    arm = _hashes(log[roles.arm_column]) if has_arms else np.ones(len(log), np.uint64)

    first, tied = _earliest(log, roles, person, start, scramble(key ^ arm))
    other_arm = (arm != arm[first][person]) & (arm != 0)
    crossed = _least(np.where(other_arm, start, np.inf), person)
    _require_agreement(log, roles, first[person], usable)

    rows = np.append(first[usable[first]], np.flatnonzero(~usable))
    if not shuffled:
        rows.sort()
    people = log.iloc[rows].drop(columns=[_PERSON, _ALIKE])
    for name, source in _first_events(log, roles, person).items():
        people[name] = log[name].array.take(source[person[rows]])
    people[_N_ROWS] = np.bincount(person)[person[rows]]
    people[_CROSSED] = crossed[person[rows]]
    people[_TIED] = tied[person[rows]]
    people[_RESPELLED] = log[_ALIKE].iloc[first].duplicated(keep=False).to_numpy()[person[rows]]
    return people


def _earliest(
    log: pd.DataFrame, roles: Roles, person: Array, start: Array, arm_draw: Array
) -> tuple[Array, Array]:
    """Each person's first row, and whether it was drawn from several in its arm that differ.

    Ties are broken by hashes, so that neither the order of rows nor any outcome has a say. The arm
    is drawn first, so that the one with more rows is not favoured.
    """
    rows = np.flatnonzero(start == _least(start, person)[person])
    rows = rows[arm_draw[rows] == _least(arm_draw[rows], person[rows])[person[rows]]]
    owner = person[rows]
    shared = np.bincount(owner)[owner] > 1
    row_draw = arm_draw[rows]
    for name in _baseline(roles):
        if name in log:
            row_draw[shared] = scramble(row_draw[shared] ^ _hashes(log[name].iloc[rows[shared]]))
    first = _position_of_least(row_draw, owner)
    differing = row_draw != row_draw[first][owner]
    return rows[first], np.bincount(owner, differing) > 0


def _baseline(roles: Roles) -> list[Hashable]:
    """The columns that describe a person as they came into the test."""
    chances = [chance for chance in roles.chances.values() if isinstance(chance, str)]
    return [*roles.features, *roles.strata, roles.cluster, roles.weight, *chances]


def _first_events(log: pd.DataFrame, roles: Roles, person: Array) -> dict[Hashable, Array]:
    """For each column of dated events, the row that holds each person's earliest."""
    sources = {}
    for name in _dated_events(roles):
        if name in log:
            sources[name] = _position_of_least(_times(log, roles, name), person)
    if roles.reported is not None:  # the first report of that response
        response = _times(log, roles, roles.response)
        reported = _times(log, roles, roles.reported)
        is_first = response == response[sources[roles.response]][person]
        reported = np.where(is_first, reported.clip(max=np.finfo(float).max), np.inf)
        sources[roles.reported] = _position_of_least(reported, person)
    return sources


def _dated_events(roles: Roles) -> list[Hashable]:
    names = [roles.response, roles.competing if roles.end is None else None]
    for metric in roles.metrics.values():
        names += metric.date_columns()
    return [name for name in names if name is not None]


def _require_agreement(log: pd.DataFrame, roles: Roles, first: Array, usable: Array) -> None:
    """Any other column about what followed: a person's rows might be meant to add up, or not."""
    later = [roles.end, roles.event, roles.received, roles.competing, *roles.aged.values()]
    later += [*roles.metric_columns(), roles.cutoff if isinstance(roles.cutoff, str) else None]
    for name in later:
        if name not in log or name in _dated_events(roles):
            continue
        codes, _ = pd.factorize(log[name])
        differing = usable & (codes != codes[first])
        if differing.any():
            ids = log[roles.id][differing].unique().tolist()
            raise InputError(
                f"Column {name!r} differs between the rows of one person ({listing(ids, 5)}), and "
                "is about what followed their first exposure. Give each of a person's rows the "
                "same value, or give amounts as the events of Cohort.from_events (--events)."
            )


def _times(log: pd.DataFrame, roles: Roles, name: Hashable) -> Array:
    """In seconds, and infinite where a cell is empty."""
    times = seconds(roles.formats.timestamps(log[name]))
    return np.where(np.isnan(times), np.inf, times)


def _least(numbers: Array, person: Array) -> Array:
    """Of each person's `numbers`. People are numbered from 0, with no gaps."""
    return pd.Series(numbers).groupby(person).min().to_numpy()


def _position_of_least(numbers: Array, person: Array) -> Array:
    rows = np.flatnonzero(numbers == _least(numbers, person)[person])
    return _least(rows, person[rows])
