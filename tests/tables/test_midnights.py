"""Dates as local midnights, across a change to or from summer time."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latelift as ll

QUICK = {"learner": "additive", "delay": "weibull"}
LIMITS = ["estimate", "lower", "upper"]
CHANGES = [
    ("Europe/Berlin", "2026-03-24"),
    ("Europe/Berlin", "2026-10-10"),  # it comes after the last start
    ("America/Sao_Paulo", "2018-10-30"),  # November 4 had no midnight
]


def dated(first):
    rng = np.random.default_rng(0)
    sent = pd.Timestamp(first) + pd.to_timedelta(np.sort(rng.integers(0, 10, 900)), "D")
    bought = sent + pd.to_timedelta(rng.geometric(0.1, 900) - 1, "D")
    people = pd.DataFrame({"id": range(900), "arm": np.arange(900) % 2, "sent": sent})
    cutoff = pd.Timestamp(first) + pd.Timedelta(days=20)
    return people.assign(bought=bought.where(bought <= cutoff)), str(cutoff.date())


def local(people, zone, spelling=None):
    def midnights(days):
        times = days.dt.tz_localize(zone, nonexistent="shift_forward")
        return times if spelling is None else times.dt.strftime(spelling)

    return people.assign(sent=midnights(people["sent"]), bought=midnights(people["bought"]))


def answers(people, cutoff):
    roles = {"id": "id", "treatment": "arm", "start": "sent", "cutoff": cutoff}
    cohort = ll.Cohort.from_frame(people, response="bought", **roles)
    log = people.dropna()[["id", "bought"]]
    joined = ll.Cohort.from_events(people.drop(columns="bought"), log, time="bought", **roles)
    assert cohort.resolution == joined.resolution == 1
    rates = ll.analyze(cohort, **QUICK).rates([0, 7, 12])
    counts = ll.analyze(joined, **QUICK).rates([0, 7, 12], measure="count")
    return pd.concat([rates, counts])[LIMITS]


@pytest.mark.parametrize(("zone", "first"), CHANGES)
def test_midnights_give_the_answer_of_their_dates(zone, first):
    people, cutoff = dated(first)
    expected = answers(people, cutoff)
    zoned = local(people, zone)
    times = zoned[["sent", "bought"]]
    written = zoned.assign(**times.astype(str).mask(times.isna()))
    for table in (zoned, written, local(people, zone, "%d %b %Y %H:%M %z")):
        np.testing.assert_allclose(answers(table, cutoff), expected, atol=1e-6)

    roles = {"treatment": "arm", "start": "sent", "response": "bought", "cutoff": cutoff}
    in_pieces = dd.from_pandas(written, npartitions=4)
    assert ll.Cohort.from_frame(in_pieces, **roles).resolution == 1


def test_looks_pass_a_day_with_no_midnight():
    people, cutoff = dated("2018-10-30")
    roles = {"treatment": "arm", "start": "sent", "response": "bought", "cutoff": cutoff}

    def looks(table):
        analysis = ll.analyze(ll.Cohort.from_frame(table, **roles), **QUICK)
        return ll.monitor(analysis, horizon=3, every=5)[["rows", *LIMITS]]

    zoned = looks(local(people, "America/Sao_Paulo"))
    np.testing.assert_allclose(zoned, looks(people), atol=1e-3)  # the folds differ
