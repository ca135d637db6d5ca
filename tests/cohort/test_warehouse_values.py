"""Values that warehouses write, and that frames seldom hold."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import latelift as ll

PEOPLE = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "arm": [0, 1, 0, 1],
        "seen": ["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-04"],
        "bought": [None, "2026-01-21", None, "2026-01-05"],
        "until": ["2026-01-11", "9999-12-31", "9999-12-31", "9999-12-31"],
    }
)
ROLES = {"id": "id", "treatment": "arm", "start": "seen"}


def followed(cohort):
    return sorted(cohort.sample.time.tolist())


@pytest.mark.parametrize("base", [0, 2**100])
def test_ids_of_128_bits_are_exact(base):
    ids = pl.Series([base + k for k in range(4)], dtype=pl.Int128)
    people = pl.from_pandas(PEOPLE).with_columns(id=ids)
    orders = pl.DataFrame({"id": ids[1:2], "at": ["2026-01-09"]})
    cohort = ll.Cohort.from_events(people, orders, **ROLES, time="at", cutoff="2026-01-21")
    assert followed(cohort) == [7, 17, 18, 20]


def test_parquet_with_128_bits_names_the_cure(tmp_path):
    file = tmp_path / "people.parquet"
    people = pl.from_pandas(PEOPLE).cast({"id": pl.Int128})
    roles = ROLES | {"response": "bought", "cutoff": "2026-01-21"}
    people.write_parquet(file)
    with pytest.raises(ll.InputError, match="Cast them to text"):
        ll.Cohort.read(file, **roles)
    people.cast({"id": pl.String}).write_parquet(file)
    assert followed(ll.Cohort.read(file, **roles)) == [1, 18, 19, 20]


def test_decimal_ids_meet_integers():
    people = PEOPLE.assign(id=[Decimal(2**60 + k) for k in range(4)])
    orders = pd.DataFrame({"id": [2**60 + 1], "at": ["2026-01-09"]})
    cohort = ll.Cohort.from_events(people, orders, **ROLES, time="at", cutoff="2026-01-21")
    assert followed(cohort) == [7, 17, 18, 20]


def test_views_of_text_in_arrow_and_in_pandas():
    table = pa.table({name: PEOPLE[name].astype("string") for name in PEOPLE})
    table = table.cast(pa.schema(dict.fromkeys(PEOPLE, pa.string_view())))
    for frame in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        cohort = ll.Cohort.from_frame(frame, **ROLES, response="bought", cutoff="2026-01-21")
        assert followed(cohort) == [1, 18, 19, 20]


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize(
    ("cutoff", "expected"), [("until", [1, 10, 18, 19]), ("9999-12-31", [1, 18, 19, 20])]
)
def test_an_open_cut_off_is_the_end_of_the_records(cutoff, expected, on_dask):
    frame = dd.from_pandas(PEOPLE, npartitions=2) if on_dask else PEOPLE
    with pytest.warns(ll.LateliftWarning, match="read as no end.* 2026-01-21"):
        cohort = ll.Cohort.from_frame(frame, **ROLES, response="bought", cutoff=cutoff)
    assert followed(cohort) == expected
    assert cohort.calendar[1] == pd.Timestamp("2026-01-21")


@pytest.mark.parametrize("zone", ["", "T00:00:00Z", "T00:00:00-05:00"])
def test_an_open_end_in_any_zone(zone):
    ended = PEOPLE["bought"].fillna(PEOPLE["until"])
    frame = PEOPLE.assign(seen=PEOPLE["seen"] + zone, ended=ended + zone, event=[0, 1, 0, 1])
    cohort = ll.Cohort.from_frame(frame, **ROLES, end="ended", event="event")
    assert followed(cohort) == [1, 10, 18, 19]


def test_an_open_cut_off_reaches_the_last_event_of_a_log():
    until = np.array(PEOPLE["until"], "datetime64[us]")
    orders = pd.DataFrame({"id": [2, 2], "at": ["2026-01-05", "2026-01-31"]})
    people = PEOPLE.assign(until=until)
    cohort = ll.Cohort.from_events(people, orders, **ROLES, time="at", cutoff="until")
    assert followed(cohort) == [3, 10, 27, 28]


@pytest.mark.parametrize("cutoff", ["until", "9999-12-31"])
def test_the_end_of_the_records_keeps_the_last_response(cutoff):
    frame = PEOPLE.assign(bought=pd.to_datetime(PEOPLE["bought"]) + pd.Timedelta(nanoseconds=1))
    cohort = ll.Cohort.from_frame(frame, **ROLES, response="bought", cutoff=cutoff)
    assert cohort.summary["responses"].tolist() == [0, 2]
