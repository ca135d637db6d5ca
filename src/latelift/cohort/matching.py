"""Which person each event belongs to, however the two exports spell their ids."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort.events import Ragged
from latelift.cohort.roles import PACKED
from latelift.cohort.rows import scramble
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import Parts
from latelift.tables import values
from latelift.tables.frames import is_dask, pieces
from latelift.types import Array

KEY, SPELLING = "(key)", "(spelling)"
HARDLY_ANY = 0.02  # of the ids in whichever table has fewer


def matched(
    people: Parts[pd.DataFrame], events: Parts[pd.DataFrame], records: Parts[Array], id: Hashable
) -> tuple[Parts[pd.DataFrame], pd.Series, list[Doubt]]:
    """The people, with the `records` of their events and a hash of each one's spelling packed in.

    Case, leading zeros and a final ".0" are ignored, unless they alone tell two people apart.
    """
    table = people.frame(partial(_keyed, id, True))
    if not (loose := _now(table[KEY].nunique()) == _now(table[SPELLING].nunique())):
        table = people.frame(partial(_keyed, id, False))
    log = events.zip(records).frame(partial(_keyed_records, id, loose))
    if is_dask(log):
        empty = _packed(log._meta)
        packed = log.shuffle(KEY).map_partitions(_packed, meta=empty).persist()
        table = table.merge(packed, on=KEY, how="left")
    else:
        packed = _packed(log)
        place = pd.Index(packed[KEY]).get_indexer(table[KEY])
        table[PACKED] = packed[PACKED].array.take(place, allow_fill=True)
    joined = pieces(table, list(table.columns)).kept()
    n_people, n_found, n_matched = joined.sum(_counted)
    n_events, mine, theirs = records.sum(len), _examples(people, id), _examples(events, id)
    examples = f"The people have ids like {listing(mine)}, and the events {listing(theirs)}."
    if n_found <= HARDLY_ANY * min(n_people, len(packed)):
        raise InputError(
            f"Only {n_found:,} of the {len(packed):,} ids in the events' {id!r} match a person. "
            f"{examples} Write them in one way. If the log is right and mostly about other "
            "people, keep only these people's events first."
        )
    doubts, unmatched = [], max(n_events - n_matched, 0)
    if unmatched:
        strangers = listing(_strangers(events, joined, id, loose))
        message = (
            f"Of the {n_events:,} events, {unmatched:,} match nobody and are left out, with ids "
            f"like {strangers}."
        )
        remedy = "That is right if they are other people's. Otherwise write the ids in one way."
        doubts.append(Doubt("events", message, remedy))
    if isinstance(mine[0], str) != isinstance(theirs[0], str):
        message = f"Column {id!r} is text in one table and numbers in the other. {examples}"
        doubts.append(
            Doubt("events", message, "They are matched by value. Check that they should.")
        )
    return joined, pd.Series({"in the log": n_events, "unmatched": unmatched}), doubts


def respelled(count: int, id: Hashable) -> list[Doubt]:
    message = (
        f"In {count:,} events, {id!r} matches a person's only if case, leading zeros and a final "
        "'.0' are ignored. They are matched so."
    )
    return [Doubt("events", message, "Check that these are the same people.")] * bool(count)


def _keys(column: pd.Series, loose: bool) -> tuple[Array, Array]:
    """Hashes of each id: the one to match by, and one of its exact spelling. Empty ids get 0."""
    if pd.api.types.is_integer_dtype(column) and not column.hasnans:
        key = exact = scramble(column.to_numpy())
    else:
        found = values.labels(column).cat
        text = pd.Series(found.categories.astype(str), dtype="string[pyarrow]")
        bare = text.str.lower().str.replace(r"^0*(\d+)(\.0*)?$", r"\1", regex=True)
        key, exact = (np.append(_hashed(t), np.uint64(0))[found.codes] for t in (bare, text))
    return (key if loose else exact).view(np.int64), (exact >> np.uint64(11)).astype(float)


def _hashed(text: pd.Series) -> Array:
    """A whole number hashes alike as text and as a number."""
    whole = text.str.fullmatch(r"0|-?[1-9]\d{0,18}").to_numpy(bool)
    hashes = pd.util.hash_array(text.to_numpy(object), categorize=False)
    hashes[whole] = scramble(np.array([int(t) % 2**64 for t in text[whole].tolist()], np.uint64))
    return hashes


def _keyed(id: Hashable, loose: bool, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**dict(zip((KEY, SPELLING), _keys(frame[id], loose), strict=True)))


def _keyed_records(id: Hashable, loose: bool, piece: tuple[pd.DataFrame, Array]) -> pd.DataFrame:
    key, spelling = _keys(piece[0][id], loose)
    columns = {KEY: key, "time": piece[1][:, 0], "amount": piece[1][:, 1], SPELLING: spelling}
    return pd.DataFrame(columns, copy=False)


def _packed(log: pd.DataFrame) -> pd.DataFrame:
    """A row per key, with its records in order of time and then of amount."""
    owner, keys = pd.factorize(log[KEY])
    moment, moments = pd.factorize(log["time"], sort=True)
    place = owner * len(moments) + moment
    order = np.argsort(place)
    tied = np.diff(place[order], prepend=-1, append=-1) == 0
    among = order[tied[1:] | tied[:-1]]
    order[tied[1:] | tied[:-1]] = among[np.lexsort([log["amount"].to_numpy()[among], place[among]])]
    records = np.column_stack([log[name].to_numpy(float)[order] for name in log.columns[1:]])
    return pd.DataFrame({KEY: keys, PACKED: Ragged.of(owner, records, len(keys)).packed()})


def _counted(people: pd.DataFrame) -> Array:
    lengths = Ragged.unpacked(people[PACKED], 3).length
    return np.array([len(lengths), np.count_nonzero(lengths), lengths.sum()])


def _examples(frames: Parts[pd.DataFrame], id: Hashable) -> list[Any]:
    found = frames.sum(lambda frame: frame[id].head(1_000).dropna().unique()[:3].tolist())
    return found[:3] or [None]


def _strangers(
    events: Parts[pd.DataFrame], people: Parts[pd.DataFrame], id: Hashable, loose: bool
) -> list[Any]:
    """A few ids of the log that no person has. On Dask, from a sample of each partition's."""
    most = 1_000 if events.distributed else None
    ids = pd.concat(events.gather(lambda frame: frame[id].drop_duplicates()[:most]))
    keys = pd.Series(_keys(ids, loose)[0])
    known = people.sum(lambda frame: keys.isin(frame[KEY]).to_numpy(int))
    return sorted(ids[known == 0].head(1_000).drop_duplicates().tolist(), key=str)[:3]


def _now(number: Any) -> int:
    return int(number.compute() if hasattr(number, "compute") else number)
