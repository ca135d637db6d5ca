"""An exposure log gives the cohort of its people's first rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latelift as ll

DAY = pd.Timedelta(days=1)
STUDY = ll.simulate.campaign(1_500, random_state=3)
PEOPLE = STUDY.frame.assign(store=lambda frame: frame["customer"] % 50)
ROLES = STUDY.roles | {"features": ["age", "plan"]}
OTHER_ARM = {"control": "coupon", "coupon": "reminder", "reminder": "control"}
SMALL = {"id": "id", "treatment": "arm", "start": "seen", "response": "bought"}


def exposure_log(people=PEOPLE, crossing=0, start="sent_at", after=3 * DAY):
    """Later rows have other features and clusters. The first `crossing` people change arms."""
    again = people.assign(**{start: people[start] + after}, age=-1.0, store=-1)
    crossed = again[:crossing].assign(arm=lambda frame: frame["arm"].map(OTHER_ARM))
    log = pd.concat([people, again[::2], crossed, people[::5]])
    return log.sample(frac=1, random_state=0).reset_index(drop=True)


def first(log, **roles):
    return ll.Cohort.from_frame(log, **ROLES | roles, repeated="first")


def small(rows, columns=("id", "arm", "seen", "bought"), **roles):
    frame = pd.DataFrame(rows, columns=list(columns))
    return ll.Cohort.from_frame(frame, **SMALL | roles, cutoff="2026-02-01", repeated="first")


def assert_same(found, expected):
    for name in ("key", "codes", "arm", "time", "event", "cluster", "weight"):
        np.testing.assert_array_equal(getattr(found.sample, name), getattr(expected.sample, name))


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize(
    "roles", [{}, {"cluster": "store"}, {"strata": ["store"]}, {"weight": "store", "lag": 2}]
)
def test_each_person_has_their_first_row(roles, on_dask):
    log = exposure_log(crossing=10)
    cohort = first(dd.from_pandas(log, npartitions=3) if on_dask else log, **roles)
    assert_same(cohort, ll.Cohort.from_frame(PEOPLE, **ROLES | roles))
    seen = (PEOPLE["sent_at"][:10] + 3 * DAY <= ROLES["cutoff"]).sum()
    assert cohort.exposures.tolist() == [len(log), len(PEOPLE), seen, 0, 0]


@pytest.mark.parametrize("on_dask", [False, True])
def test_events_count_from_the_first_exposure(on_dask):
    orders = PEOPLE[["customer"]].assign(at=PEOPLE["sent_at"] + DAY, total=PEOPLE["age"].fillna(1))
    roles = {name: role for name, role in ROLES.items() if name != "response"}
    roles |= {"time": "at", "amount": "total"}
    log = dd.from_pandas(exposure_log(), npartitions=3) if on_dask else exposure_log()
    found = ll.Cohort.from_events(log, orders, **roles, repeated="first")
    expected = ll.Cohort.from_events(PEOPLE, orders, **roles)
    assert_same(found, expected)
    assert found.events.equals(expected.events)


def test_the_refusal_of_repeated_ids_names_the_option():
    with pytest.raises(ll.InputError, match=r"repeated='first' \(--repeated first\)"):
        ll.Cohort.from_frame(exposure_log(), **ROLES)


@pytest.mark.parametrize(
    ("roles", "said"),
    [
        ({"id": None}, "needs id and start"),
        ({"start": None, "response": None, "cutoff": None, "outcome": "age"}, "needs id and start"),
        ({"count": "store"}, "Leave count out"),
        ({"metrics": {"spend": ll.Mean("store")}}, "'store' differs between the rows of one"),
    ],
)
def test_what_has_no_first_is_refused(roles, said):
    with pytest.raises(ll.InputError, match=said):
        first(exposure_log(), **roles)


def test_the_earliest_event_counts_in_whichever_row_it_stands():
    rows = [
        ("a", 0, "2026-01-01", None, None),
        ("a", 0, "2026-01-09", "2026-01-10", "2026-01-11"),
        (" a", 0, "2026-01-04", "2026-01-05", "2026-01-20"),
        ("b", 1, "2026-01-02", None, None),
    ]
    columns = ("id", "arm", "seen", "bought", "other")
    assert small(rows, columns).gathered().time.tolist() == [4, 30]
    for role, expected in (("reported", "2026-01-20"), ("competing", "2026-01-11")):
        people = small(rows, columns, **{role: "other"}).given.frame(lambda piece: piece)
        assert people["other"][0] == expected


def test_impossible_rows_are_refused_or_left_out():
    rows = [
        ("a", 0, "2026-01-03", None),
        ("a", 0, None, "2026-01-05"),
        ("b", 1, "2026-01-02", None),
        ("c", 1, "2026-01-05", None),
        ("c", 1, "2026-01-06", "2026-01-04"),
        (None, 1, "2026-01-02", None),
        (None, 1, "2026-01-03", None),
    ]
    with pytest.raises(ll.InputError, match=r"'seen' is empty in 1 row \(row 1\)"):
        small(rows)
    cohort = small(rows, invalid="drop")
    assert cohort.dropped["first_rows"].tolist() == [[1], [3], [5, 6]]
    assert cohort.gathered().time.tolist() == [2, 30]


def test_a_tie_favours_no_arm_and_no_order():
    people = pd.DataFrame({"id": range(2_000), "seen": "2026-01-01", "bought": None})
    log = pd.concat([people.assign(arm=arm, x=x) for x, arm in enumerate([0, 1, 1, 1])])
    cohort = small(log, log.columns, features=["x"])
    assert_same(cohort, small(log[::-1], log.columns, features=["x"]))
    n_control, n_treated = cohort.summary["rows"]
    assert abs(n_control - n_treated) < 3 * np.sqrt(2_000)
    assert cohort.exposures[["in two arms", "tied"]].tolist() == [2_000, n_treated]


@pytest.mark.parametrize(("crossing", "is_broken"), [(0, False), (30, False), (200, True)])
def test_many_people_in_two_arms_stop_the_advice(crossing, is_broken):
    analysis = ll.analyze(
        first(exposure_log(crossing=crossing)), learner="additive", delay="exponential"
    )
    decision = ll.decide(analysis, horizon=7, depth=0)
    assert (decision.action == "fix") == is_broken
    assert ("more than one arm" in decision.reason) == is_broken
    (status,) = analysis.diagnostics.query("message.str.contains('more than one arm')")["status"]
    assert status == ("warning" if crossing else "ok")


def test_an_earlier_look_sees_no_later_exposure():
    then = pd.Timestamp("2026-02-10")
    log = exposure_log(crossing=600, after=then + DAY - PEOPLE["sent_at"].min())
    cohort = first(log)
    earlier = first(log[log["sent_at"] <= then], cutoff=then)
    assert_same(cohort.as_of(then), earlier)
    assert cohort.as_of(then).exposures["in two arms"] == 0

    options = {"horizon": 7, "delay": "exponential", "cutoffs": [then, ROLES["cutoff"]], "depth": 0}
    looks = ll.monitor(cohort, **options)
    unmixed = ll.monitor(ll.Cohort.from_frame(PEOPLE, **ROLES), **options)
    pd.testing.assert_frame_equal(looks[:2], unmixed[:2], rtol=1e-4)
    assert set(looks["action"][2:]) == {"fix"}
