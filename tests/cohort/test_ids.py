"""One id is one person, however a table has typed it."""

from uuid import UUID

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import latelift as ll
from latelift.tables.parquet import read_on_dask

N = 60
NUMBERS = [2**60 + 7 * k for k in range(N)]
UUIDS = [str(UUID(bytes=np.random.default_rng(k).bytes(16))) for k in range(N)]
WIDE = str.maketrans("0123456789", "".join(chr(0xFF10 + k) for k in range(10)))
ROLES = {"id": "id", "treatment": "arm", "start": "seen", "time": "at", "cutoff": "2026-02-01"}


def people(ids, seen="2026-01-01"):
    return pd.DataFrame({"id": ids, "arm": np.arange(N) % 2, "seen": seen})


def orders(ids):
    return pd.DataFrame({"id": ids, "at": [f"2026-01-{3 + k % 20:02}" for k in range(N)]})[::3]


def assert_same(found, expected):
    for name in ("key", "arm", "time", "event"):
        np.testing.assert_array_equal(getattr(found.sample, name), getattr(expected.sample, name))
    assert found.doubts == expected.doubts


def twice_seen(ids, again, on_dask):
    log = pd.concat([people(ids), people(again, "2026-01-02")], ignore_index=True)
    return dd.from_pandas(log, npartitions=3) if on_dask else log


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize(
    ("ids", "retyped"),
    [
        (NUMBERS, [str(number).translate(WIDE) for number in NUMBERS]),
        (UUIDS, [text.translate(WIDE) for text in UUIDS]),
        (UUIDS, [text.upper() for text in UUIDS]),
    ],
)
def test_a_retyped_id_is_the_same_person(ids, retyped, on_dask):
    log = twice_seen(list(map(str, ids)), retyped, on_dask)
    found = ll.Cohort.from_events(log, orders(retyped), **ROLES, repeated="first")
    assert_same(found, ll.Cohort.from_events(people(ids), orders(ids), **ROLES))
    with pytest.raises(ll.InputError, match="repeats an earlier id"):
        ll.Cohort.from_frame(log.assign(bought=1), id="id", treatment="arm", outcome="bought")


@pytest.mark.parametrize("on_dask", [False, True])
def test_ids_that_differ_only_in_case_are_counted(on_dask):
    ids = [f"u{k}" for k in range(N)]
    log = twice_seen(ids, [text.upper() for text in ids[:5]] + ids[5:], on_dask)
    with pytest.warns(ll.LateliftWarning, match="For 10 people, the id differs .* only in case"):
        cohort = ll.Cohort.from_events(log, orders(ids), **ROLES, repeated="first")
    assert cohort.exposures[["people", "ids alike"]].tolist() == [N + 5, 10]


def test_long_numbers_draw_the_same_folds_from_a_csv(tmp_path):
    people(NUMBERS).to_csv(tmp_path / "people.csv", index=False)
    orders(NUMBERS).to_csv(tmp_path / "orders.csv", index=False)
    found = ll.Cohort.from_events(tmp_path / "people.csv", tmp_path / "orders.csv", **ROLES)
    assert_same(found, ll.Cohort.from_events(people(NUMBERS), orders(NUMBERS), **ROLES))


@pytest.mark.parametrize("read", [str, read_on_dask, pd.read_parquet, pl.read_parquet])
def test_uuids_in_parquet_meet_their_text(tmp_path, read):
    file = str(tmp_path / "people.parquet")
    duckdb.from_df(people(UUIDS)).select("id::UUID AS id, arm, seen").write_parquet(file)
    found = ll.Cohort.from_events(read(file), orders(UUIDS), **ROLES)
    assert_same(found, ll.Cohort.from_events(people(UUIDS), orders(UUIDS), **ROLES))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_ids_may_be_any_bytes(kind):
    ids = [bytes([255, k, 200]) for k in range(N)]
    cohort = ll.Cohort.from_events(kind(people(ids)), kind(orders(ids)), **ROLES)
    assert (len(cohort), cohort.events["counted"]) == (N, N // 3)
