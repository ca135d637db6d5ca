"""Joining a table of people with a log of events."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import latelift as ll
from latelift.metrics.catalogue import metrics_of

ROLES = {"id": "id", "treatment": "arm", "start": "sent", "time": "at", "amount": "total"}
ROLES["cutoff"] = "2026-03-01"


@pytest.fixture
def people():
    sent = ["2026-02-01", "2026-02-11", "2026-02-01", "2026-02-11"]
    return pd.DataFrame({"id": [1, 2, 3, 4], "arm": [0, 0, 1, 1], "sent": sent})


@pytest.fixture
def log():
    rows = [
        (1, "2026-01-01", 5.0),  # the log's first day, 31 before the first start
        (1, "2026-01-30", 7.0),
        (2, "2026-01-05", 100.0),  # 37 days before this person's start
        (2, "2026-02-13", 20.0),
        (3, "2026-02-01", 30.0),
        (3, "2026-03-01", 40.0),
        (3, "2026-03-02", 50.0),
    ]
    return pd.DataFrame(rows, columns=["id", "at", "total"])


def joined(people, log, **roles):
    return ll.Cohort.from_events(people, log, **ROLES | roles)


def measured(cohort, measure):
    return metrics_of(cohort)[measure].measured(measure, cohort)


def totals(cohort, measure="amount"):
    return measured(cohort, measure).gathered().outcome.so_far.tolist()


def said(cohort):
    return " ".join(doubt.message for doubt in cohort.doubts)


def test_people_stay_in_and_events_are_sorted_into_past_present_and_future(people, log):
    cohort = joined(people, log)
    table, rows = cohort.tables.frame(lambda piece: piece), cohort.gathered()
    assert (totals(cohort), totals(cohort, "count")) == ([0, 20, 70, 0], [0, 1, 2, 0])
    assert (rows.time.tolist(), rows.event.tolist()) == ([28, 2, 0, 18], [0, 1, 1, 0])
    assert cohort.features == ["past_amount", "past_count", "past_recency"]
    assert table["past_amount"].tolist() == [12, 0, 0, 0]
    np.testing.assert_array_equal(table["past_recency"], [2, np.nan, np.nan, np.nan])
    counts = {"counted": 3, "in the past": 2, "before the past": 1, "after the cut-off": 1}
    assert cohort.events[cohort.events > 0].to_dict() == {"in the log": 7, **counts}
    assert cohort.doubts == []
    assert joined(people, log, past=0).features == []
    assert totals(cohort.as_of("2026-02-12")) == [0, 0, 30, 0]
    assert totals(joined(people, log, lag=1)) == [0, 20, 30, 0]


def test_new_people_get_the_same_past(people, log):
    roles = {"id": "id", "time": "at", "amount": "total", "past": 31}
    new = ll.with_past(people, log, start="sent", **roles)
    own = joined(people, log).tables.frame(lambda piece: piece)
    pd.testing.assert_frame_equal(new.filter(like="past_"), own.filter(like="past_"))
    today = ll.with_past(people[["id"]], log, start="2026-03-02", **roles)
    assert today["past_amount"].tolist() == [7, 20, 70, 0]


@pytest.mark.parametrize(
    ("extra", "amount", "count", "words"),
    [
        ((9, "2026-02-20", 1.0), 20, 1, "1 match nobody and are left out, with ids like 9"),
        ((None, "2026-02-20", 1.0), 20, 1, "1 match nobody"),
        ((2, "2026-02-13", 20.0), 40, 2, "repeat another's"),
        ((2, "2026-02-14", -5.0), 15, 1, "negative amounts: 1 of"),
        ((2, "2026-02-14", None), 20, 2, "missing amounts: 1 of"),
    ],
)
def test_nothing_is_handled_silently(people, log, extra, amount, count, words):
    with pytest.warns(ll.LateliftWarning, match=words):
        cohort = joined(
            people, pd.DataFrame([*log.to_numpy().tolist(), extra], columns=log.columns)
        )
    assert (totals(cohort)[1], totals(cohort, "count")[1]) == (amount, count)


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (int, str, "text in one table"),
        (int, "{:04}".format, "leading zeros"),
        (int, "{}.0".format, "leading zeros"),
        (int, float, ""),
        ("Ab{}".format, " aB{} ".format, "case"),
        (lambda k: 2**62 + k, lambda k: str(2**62 + k), "text in one table"),
    ],
)
def test_ids_of_another_type_or_spelling_are_matched_and_named(people, log, ours, theirs, words):
    cohort = joined(people.assign(id=people["id"].map(ours)), log.assign(id=log["id"].map(theirs)))
    assert totals(cohort) == [0, 20, 70, 0]
    assert words in said(cohort)


def test_case_that_tells_people_apart_is_kept(people, log):
    names = {1: "a", 2: "A", 3: "b", 4: "B"}
    cohort = joined(people.assign(id=people["id"].map(names)), log.assign(id=log["id"].map(names)))
    assert totals(cohort) == [0, 20, 70, 0]


def test_amounts_are_trimmed_only_when_asked(people, log):
    cohort = joined(people, log, cap=25)
    assert totals(cohort) == [0, 20, 50, 0]
    assert "over the cap: 2 of" in said(cohort)


def test_an_order_dated_on_the_day_of_a_timed_start_is_no_feature(people, log):
    cohort = joined(people.assign(sent=people["sent"] + " 09:30"), log)
    assert totals(cohort) == [0, 20, 70, 0]
    assert "first day" in said(cohort)


def test_days_stay_whole_across_summer_time(people, log):
    def zoned(column):
        return (pd.to_datetime(column) + pd.Timedelta(days=45)).dt.tz_localize("Europe/Warsaw")

    late = joined(
        people.assign(sent=zoned(people["sent"])),
        log.assign(at=zoned(log["at"])),
        cutoff="2026-04-15",
    )
    assert late.gathered().outcome.log.flat()[1][:, 0].tolist() == [2, 0, 28]


@pytest.mark.parametrize(
    ("change", "roles", "words"),
    [
        ({"id": lambda f: "C-" + f["id"].astype(str)}, {}, r"Only 0 of the 3.*like 1, 2.*'C-1'"),
        ({"at": lambda f: f["at"].mask(f.index == 3)}, {}, "'at' of the events is empty in 1"),
        ({"at": lambda f: f["at"] + "T00:00Z"}, {}, "time zone"),
        ({}, {"amount": "totl"}, "Did you mean 'total'"),
        ({}, {"cutoff": None}, "need a cutoff"),
        ({}, {"past": -1}, "past must be"),
        ({}, {"id": None}, "needs id"),
    ],
)
def test_what_cannot_be_joined_is_refused(people, log, change, roles, words):
    with pytest.raises(ll.InputError, match=words):
        joined(people, log.assign(**change), **roles)


def test_files_polars_and_dask_give_the_same(people, log, tmp_path):
    people.to_csv(tmp_path / "people.csv", index=False)
    log.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    shuffled = dd.from_pandas(log.sample(frac=1, random_state=0, ignore_index=True), 3)
    for tables in [
        (tmp_path / "people.csv", str(tmp_path / "log.csv")),
        (pl.from_pandas(people), pl.from_pandas(log)),
        (dd.from_pandas(people, 2), shuffled),
        (people, shuffled),
    ]:
        cohort = joined(*tables)
        pd.testing.assert_series_equal(cohort.events, joined(people, log).events)
        assert measured(cohort, "amount").summary["mean"].tolist() == [10, 35]
