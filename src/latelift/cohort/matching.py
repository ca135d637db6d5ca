"""Which person each event belongs to, however the two exports spell their ids."""

from collections.abc import Hashable
from functools import partial
from numbers import Number

import numpy as np
import pandas as pd

from latelift.cohort.events import Ragged
from latelift.cohort.hashes import scramble
from latelift.cohort.ids import as_text, hash_text, loosely
from latelift.cohort.roles import PACKED
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import Parts
from latelift.tables.cells import distinct_text
from latelift.tables.frames import is_dask, pieces
from latelift.tables.spelling import matches
from latelift.types import Array, Table

KEY = "(key)"  # the column of the hashes to match by
SPELLING = "(spelling)"  # and that of the hashes of each id's exact spelling
HARDLY_ANY = 0.02  # of the ids in whichever table has fewer
EXACT_FLOATS = 2.0**53  # from here on, a float cannot hold every whole number
_SCIENTIFIC = r"^\d\.\d+[eE]\+\d\d$"  # as a spreadsheet saves a long number


def matched(
    people: Parts[pd.DataFrame],
    events: Parts[pd.DataFrame],
    records: Parts[Array],
    id: Hashable,
    width: int,
) -> tuple[Parts[pd.DataFrame], pd.Series, list[Doubt]]:
    """The people, with the `records` of their events and a hash of each one's spelling packed in.

    Case, leading zeros and a final ".0" are ignored, unless they alone tell two people apart.
    """
    n_events = records.sum(len)
    if not n_events:
        raise InputError("The log of events has no rows, so there is nothing to learn yet.")
    _refuse_rounded(people, id, "people")
    _refuse_rounded(events, id, "events")
    table = people.frame(partial(_keyed, id, True))
    loose = _now(table[KEY].nunique()) == _now(table[SPELLING].nunique())
    if not loose:
        table = people.frame(partial(_keyed, id, False))
    log = events.zip(records).frame(partial(_keyed_records, id, loose))
    table, n_ids = _with_events(table, log)
    joined = pieces(table, list(table.columns)).kept()
    n_people, n_found, n_matched = joined.sum(partial(_counted, width + 1))

    mine = _examples(people, id)
    theirs = _examples(events, id)
    examples = f"The people have ids like {listing(mine)}, and the events {listing(theirs)}."
    if n_found <= HARDLY_ANY * min(n_people, n_ids):
        raise InputError(
            f"Only {n_found:,} of the {n_ids:,} ids in the events' {id!r} match a person. "
            f"{examples} Write them in one way. If the log is right and mostly about other "
            "people, keep only these people's events first."
        )
    doubts = []
    unmatched = max(n_events - n_matched, 0)
    if unmatched:
        strangers = listing(_strangers(events, joined, id, loose))
        message = (
            f"Of the {n_events:,} events, {unmatched:,} match nobody and are left out, with ids "
            f"like {strangers}."
        )
        remedy = "That is right if they are other people's. Otherwise write the ids in one way."
        doubts.append(Doubt("events", message, remedy))
    if isinstance(mine[0], Number) != isinstance(theirs[0], Number):
        message = f"Column {id!r} is text in one table and numbers in the other. {examples}"
        remedy = "They are matched by value. Check that they should."
        doubts.append(Doubt("events", message, remedy))
    return joined, pd.Series({"in the log": n_events, "unmatched": unmatched}), doubts


def respelled(count: int, id: Hashable) -> list[Doubt]:
    if not count:
        return []
    message = (
        f"In {count:,} events, {id!r} matches a person's only if case, leading zeros and a final "
        "'.0' are ignored. They are matched so."
    )
    return [Doubt("events", message, "Check that these are the same people.")]


def _refuse_rounded(frames: Parts[pd.DataFrame], id: Hashable, table: str) -> None:
    rounded = frames.sum(lambda frame: rounded_ids(frame[id]))
    if rounded:
        raise InputError(
            f"Column {id!r} of the {table} has ids like {rounded[0]}, which lost their last digits "
            "when they were held as floats. Read or export that column as text, as with "
            f"pd.read_csv(..., dtype={{{id!r}: str}})."
        )


def rounded_ids(column: pd.Series) -> list[object]:
    """One of any keys that are too long for the floats that they are, or once were."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "floating":
        column = column.astype(float)
    if pd.api.types.is_float_dtype(column):
        exact = 2.0**24 if column.dtype.itemsize == 4 else EXACT_FLOATS
        return column[column.abs() >= exact].head(1).tolist()
    if pd.api.types.is_integer_dtype(column):
        return []
    _, text = distinct_text(column)
    return text.filter(matches(text, _SCIENTIFIC))[:1].to_pylist()


def _with_events(people: Table, log: Table) -> tuple[Table, int]:
    """The people with their packed events, and the number of ids in the log."""
    if is_dask(log):
        packed = log.shuffle(KEY).map_partitions(_packed, meta=_packed(log._meta)).persist()
        return people.merge(packed, on=KEY, how="left"), len(packed)
    packed = _packed(log)
    place = pd.Index(packed[KEY]).get_indexer(people[KEY])
    people[PACKED] = packed[PACKED].array.take(place, allow_fill=True)
    return people, len(packed)


def _keys(column: pd.Series, loose: bool) -> tuple[Array, Array]:
    """Hashes of each id: the one to match by, and one of its exact spelling. Empty ids get 0."""
    if pd.api.types.is_integer_dtype(column) and not column.hasnans:
        exact = scramble(column.to_numpy())
        return exact.view(np.int64), as_floats(exact)
    positions, text = as_text(column)
    exact = np.append(hash_text(text), np.uint64(0))[positions]
    key = np.append(hash_text(loosely(text)), np.uint64(0))[positions] if loose else exact
    return key.view(np.int64), as_floats(exact)


def as_floats(hashes: Array) -> Array:
    """As many of each hash's bits as a float holds exactly."""
    return (hashes >> np.uint64(11)).astype(float)


def _keyed(id: Hashable, loose: bool, frame: pd.DataFrame) -> pd.DataFrame:
    key, spelling = _keys(frame[id], loose)
    return frame.assign(**{KEY: key, SPELLING: spelling})


def _keyed_records(id: Hashable, loose: bool, piece: tuple[pd.DataFrame, Array]) -> pd.DataFrame:
    frame, records = piece
    key, spelling = _keys(frame[id], loose)
    numbers = {str(k): column for k, column in enumerate(records.T)}
    return pd.DataFrame({KEY: key, **numbers, SPELLING: spelling}, copy=False)


def _packed(log: pd.DataFrame) -> pd.DataFrame:
    """A row per key, with its records in order of time, then of amount, then of their marks."""
    columns = [log[name].to_numpy(float) for name in log.columns[1:]]
    owner, keys = pd.factorize(log[KEY])
    moment, moments = pd.factorize(columns[0], sort=True)
    place = owner * len(moments) + moment
    order = np.argsort(place)
    # Only the few records that share a person and a time need the slower sort.
    same = np.diff(place[order], prepend=-1, append=-1) == 0
    tied = same[1:] | same[:-1]
    among = order[tied]
    tie_breakers = [column[among] for column in columns[:0:-1]]
    order[tied] = among[np.lexsort([*tie_breakers, place[among]])]
    records = np.column_stack(columns).take(order, axis=0)
    return pd.DataFrame({KEY: keys, PACKED: Ragged.of(owner, records, len(keys)).packed()})


def _counted(width: int, people: pd.DataFrame) -> Array:
    """The people, those with any events, and their events."""
    lengths = Ragged.unpacked(people[PACKED], width).length
    return np.array([len(lengths), np.count_nonzero(lengths), lengths.sum()])


def _examples(frames: Parts[pd.DataFrame], id: Hashable) -> list[object]:
    found = frames.sum(lambda frame: frame[id].head(1_000).dropna().unique()[:3].tolist())
    return found[:3] or [None]


def _strangers(
    events: Parts[pd.DataFrame], people: Parts[pd.DataFrame], id: Hashable, loose: bool
) -> list[object]:
    """A few ids of the log that no person has. On Dask, from a sample of each partition's."""
    most = 1_000 if events.distributed else None
    ids = pd.concat(events.gather(lambda frame: frame[id].drop_duplicates()[:most]))
    keys = pd.Series(_keys(ids, loose)[0])
    known = people.sum(lambda frame: keys.isin(frame[KEY]).to_numpy(int))
    return sorted(ids[known == 0].head(1_000).drop_duplicates().tolist(), key=str)[:3]


def _now(number: Table) -> int:
    """A count that pandas has made, or that Dask is yet to."""
    return int(number.compute() if hasattr(number, "compute") else number)
