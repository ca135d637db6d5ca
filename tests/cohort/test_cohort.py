import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latelift import Cohort, DelayedUplift, InputError, LateliftWarning
from latelift.cohort.arms import MOST_ARMS
from latelift.cohort.encoding import MOST_CODES, MOST_LEVELS
from latelift.cohort.roles import MOST_FEATURES
from latelift.learners.folds import Folds
from latelift.simulate import campaign

DURATIONS = {"treatment": "arm", "duration": "days", "event": "bought"}
STAMPS = {"treatment": "arm", "start": "sent", "response": "paid", "cutoff": "2026-03-10"}


def table(n=4, **columns):
    usual = {
        "arm": np.resize(["control", "email"], n),
        "days": np.resize([0, 1, 4, 7], n),
        "bought": np.resize([1, 0, 0, 1, 1], n),
    }
    return pd.DataFrame(usual | columns)


def followed(frame, **options):
    return Cohort.from_frame(frame, **DURATIONS | options)


def dated(sent, paid, *, columns=None, **options):
    frame = pd.DataFrame({"sent": sent, "paid": paid, "arm": "control"} | (columns or {}))
    return Cohort.from_frame(frame, **STAMPS | options)


def assert_same(first, second):
    assert (first.arms.labels, first.features) == (second.arms.labels, second.features)
    rows = [cohort.gathered() for cohort in (first, second)]
    first, second = (r.take(np.argsort(r.key)) for r in rows)
    for name in ("codes", "arm", "time", "event", "weight", "key", "cluster"):
        assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


@pytest.fixture(scope="module")
def study():
    return campaign(300)


CONVERSIONS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype(str).assign(customer=frame["customer"]),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0).iloc[:, ::-1],
    "repeated index": lambda frame: frame.set_axis(["a"] * len(frame)),
}


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_every_kind_of_frame_gives_one_cohort(study, kind):
    before = study.frame.copy()
    assert_same(Cohort.from_frame(CONVERSIONS[kind](study.frame), **study.roles), study.cohort)
    pd.testing.assert_frame_equal(study.frame, before)


FILES = {
    "t.csv.gz": lambda frame, path: frame.to_csv(path, na_rep="NA"),
    "t.tsv": lambda frame, path: frame.to_csv(path, sep="\t", date_format="%m/%d/%y"),
    "t.csv": lambda frame, path: frame.rename(columns=str.upper).to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-8-sig", index=False
    ),
    "t.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, index=False),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_one_cohort(study, name, tmp_path):
    FILES[name](study.frame, tmp_path / name)
    assert_same(Cohort.read(tmp_path / name, **study.roles), study.cohort)


def test_a_files_decimal_mark_reaches_its_prices(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("arm;days;bought;spend\ncontrol;1;yes;1.200 €\nemail;2;no;35 €\n", "utf-8")
    with pytest.raises(InputError, match="--decimal"):
        Cohort.read(path, **DURATIONS, features="spend")
    cohort = Cohort.read(path, **DURATIONS, features="spend", decimal=",")
    assert cohort.encoding.features[0].values[1:].tolist() == [35, 1200]


def test_faults_in_a_file_name_its_lines(tmp_path):
    (tmp_path / "t.csv").write_text("Title\narm,days,bought\ncontrol,1,1\n\nemail,-2,0\n")
    with pytest.raises(InputError, match=r"negative in 1 row \(line 5\)"):
        Cohort.read(tmp_path / "t.csv", **DURATIONS)


@pytest.mark.parametrize(
    ("arms", "control", "expected"),
    [
        (["sms", "Control", "email"], None, ("Control", "email", "sms")),
        ([1.0, 0.0], None, (0, 1)),
        ([True, False], None, (False, True)),
        ([10, 2, 5], "5", (5, 2, 10)),
        (["10%", " None"], "None", ("None", "10%")),
        (["b", "témoin"], "te\u0301moin", ("témoin", "b")),
    ],
)
def test_arms_keep_their_labels_with_the_control_first(arms, control, expected):
    cohort = followed(table(len(arms), arm=arms), control=control)
    assert cohort.arms.labels == expected
    assert cohort.summary["rows"].tolist() == [1] * len(arms)


@pytest.mark.parametrize("control", ["Ctrl", None])
def test_an_unknown_control_lists_the_labels(control):
    with pytest.raises(InputError, match="'ctrl', 'promo'"):
        followed(table(2, arm=["ctrl", "promo"]), control=control)


@pytest.mark.parametrize("twin", ["Email", "email.", "\uff45mail"])
def test_one_arm_spelled_two_ways_is_refused(twin):
    with pytest.raises(InputError, match="one arm spelled in several ways"):
        followed(table(3, arm=["control", "email", twin]))


def test_one_level_spelled_two_ways_is_named():
    frame = table(plan=["basic", "Basic", "plus", "A+"], blood=["A+", "A-", "A", "B"])
    with pytest.warns(LateliftWarning, match="'plan'.*'Basic', 'basic'"):
        assert len(followed(frame, features=["plan", "blood"]).doubts) == 1


def test_an_arm_that_may_mean_missing_is_named():
    with pytest.warns(LateliftWarning, match="'NA'.*counts as an arm"):
        assert len(followed(table(3, arm=["control", "email", "NA"])).arms) == 3


def test_one_arm_or_no_responses_make_a_cohort_but_not_a_fit():
    one_arm, silent = followed(table(arm="promo")), followed(table(bought=0))
    with pytest.raises(InputError, match="only 'promo'"):
        DelayedUplift().fit(one_arm)
    with pytest.raises(InputError, match="no responses in column 'bought'"):
        DelayedUplift().fit(silent)


def test_known_propensities_are_not_weights():
    frame = table(3, arm=["sms", "control", "email"], p=[0.3, 0.3, 0.3])
    for given in ({"sms": 0.2, "control": 0.5, "email": 0.3}, {"email": "p", "sms": 0.2}):
        rows = followed(frame, propensity=given).gathered()
        assert_allclose(rows.propensity, [[0.5, 0.3, 0.2]] * 3, rtol=1e-6)
        assert_array_equal(rows.weight, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"control": 0.5, "email": 0.6}, "add up to 1"),
        ({"sms": 0.5}, "no arm 'sms'"),
        ({"email": 50}, "between 0 and 1"),
        ({"email": pd.Series([0.5] * 4)}, "between 0 and 1"),
        ({"email": "percent"}, "not from 0 to 1"),
        ({"email": "never"}, "propensity 0 in 2 rows"),
        (0.5, "map each arm"),
    ],
)
def test_impossible_propensities(given, message):
    with pytest.raises(InputError, match=message):
        followed(table(percent=50, never=0), propensity=given)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_weights_have_mean_one(scale):
    cohort = followed(table(w=scale * np.array([0, 1, 3, 4])), weight="w")
    assert_allclose(cohort.gathered().weight, [0, 0.5, 1.5, 2])


@pytest.mark.parametrize("dtype", [int, float, str, "category", "int32[pyarrow]"])
def test_a_cluster_stays_in_one_fold(dtype):
    store = pd.Series(np.arange(400) % 40).astype(dtype)
    cohort = followed(table(400, store=store), cluster="store")
    folds = pd.Series(Folds.of(cohort, 0)(cohort.gathered()))
    assert (folds.groupby(np.arange(400) % 40).nunique() == 1).all()
    assert folds.nunique() == 5


def test_repeated_ids_are_refused():
    with pytest.raises(InputError, match=r"'who' repeats.*\('b'\).*from_events"):
        followed(table(who=["a", " b", "c", "b"]), id="who")


def test_zero_is_an_instant_response():
    cohort = followed(table(bought=1))
    rows = cohort.gathered()
    assert (rows.time.tolist(), rows.event.all(), cohort.resolution) == ([0, 1, 4, 7], True, 1)
    seen = cohort.clock.observed(rows)
    assert 0 < seen.lower[0] < seen.upper[0]


@pytest.mark.parametrize("dtype", ["timedelta64[s]", "duration[s][pyarrow]", object])
def test_time_spans_follow_the_unit(dtype):
    frame = table(2, days=pd.Series([timedelta(7), timedelta(21)], dtype=dtype))
    assert followed(frame, unit="weeks").gathered().time.tolist() == [1, 3]


def test_distinct_times_need_no_rows_by_times_array():
    frame = table(50_000, days=np.random.default_rng(0).exponential(size=50_000))
    tracemalloc.start()
    cohort = followed(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cohort.resolution == 0
    assert peak < 2_000 * len(frame)


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("days", -2, "negative"),
        ("days", None, "empty"),
        ("days", np.inf, "infinite"),
        ("bought", None, "empty"),
        ("arm", " ", "empty"),
        ("w", -1, "negative"),
        ("w", None, "empty"),
        ("store", None, "empty"),
        ("who", None, "empty"),
        ("x", np.inf, "infinite"),
        ("x", "-inf", "infinite"),
    ],
)
def test_impossible_rows_are_refused_or_reported(column, value, problem):
    frame = table(6, w=1, store=1, who=range(6), x=1).astype(object).set_axis(list("abcdef"))
    frame.loc[["b", "e"], column] = value
    roles = {"weight": "w", "cluster": "store", "id": "who", "features": "x"}
    message = rf"'{column}' is .*{problem}.* in 2 rows \(rows 'b', 'e'\)"
    with pytest.raises(InputError, match=f"{message}.*--invalid drop"):
        followed(frame, **roles)
    with pytest.warns(LateliftWarning, match=message):
        cohort = followed(frame, **roles, invalid="drop")
    assert cohort.dropped[["count", "first_rows"]].to_numpy().tolist() == [[2, ["b", "e"]]]
    assert_same(cohort, followed(frame.drop(["b", "e"]), **roles))


@pytest.mark.parametrize(
    ("sent", "paid", "problem"),
    [
        ("2026-03-05", "2026-03-04", "'paid' is before 'sent'"),
        ("2026-03-11", None, "'sent' is after the cut-off"),
        (None, None, "'sent' is empty"),
    ],
)
def test_impossible_dates_are_refused_or_reported(sent, paid, problem):
    columns = ["2026-03-01", sent], [None, paid]
    with pytest.raises(InputError, match=rf"{problem} in 1 row \(row 1\)"):
        dated(*columns)
    with pytest.warns(LateliftWarning, match=problem):
        assert len(dated(*columns, invalid="drop")) == 1


@pytest.mark.parametrize("frame", [table(0), table(days=-1)])
def test_no_usable_rows(frame):
    with pytest.raises(InputError, match="no usable rows"):
        followed(frame, invalid="drop")


def test_a_response_after_the_cutoff_is_not_yet_known():
    rows = dated("2026-03-01", ["2026-03-20", None, "9999-12-31", "2026-03-10"]).gathered()
    assert (rows.time.tolist(), rows.event.tolist()) == ([9] * 4, [False, False, False, True])


def test_dates_beside_times_of_day_get_their_own_remedy():
    with pytest.raises(InputError, match="round the starts down"):
        dated("2026-03-01 09:00", ["2026-03-01"])


def test_a_cutoff_for_each_row():
    columns = {"seen": ["2026-03-03", "2026-03-15"]}
    rows = dated("2026-03-01", ["2026-03-08"] * 2, columns=columns, cutoff="seen").gathered()
    assert (rows.time.tolist(), rows.event.tolist()) == ([2, 7], [False, True])


def test_the_cutoff_is_never_assumed():
    with pytest.raises(InputError, match="latest time in the data is 2026-03-20"):
        dated("2026-03-01", ["2026-03-20", None], cutoff=None)


@pytest.mark.parametrize(
    "cutoff", ["today", "03/04/2026", "2026-03-10T00:00Z", pd.Series(["2026-03-10"])]
)
def test_an_unclear_cutoff_is_refused(cutoff):
    with pytest.raises(InputError, match="cutoff"):
        dated("2026-03-01", [None], cutoff=cutoff, columns={"x": 1}, features="*")


def test_a_cutoff_in_the_hour_that_clocks_skip():
    sent = pd.Timestamp("2026-03-01", tz="Europe/Paris")
    with pytest.raises(InputError, match="offset"):
        dated(sent, [None], cutoff="2026-03-29 02:30")


def test_time_zones():
    with pytest.raises(InputError, match="'sent' has a time zone and column 'paid' has none"):
        dated("2026-03-01T00:00Z", ["2026-03-02"])
    sent = ["2026-03-01T12:00+01:00", "2026-03-01T12:00-05:00"]
    assert dated(sent, "2026-03-01T18:00Z", unit="hours").gathered().time.tolist() == [7, 1]


def test_the_order_of_dates_is_settled_or_asked_for():
    options = {"cutoff": "2026-12-31"}
    with pytest.raises(InputError, match="dayfirst"):
        dated("03/04/2026", ["04/04/2026"], **options)
    assert dated("03/04/2026", ["04/04/2026"], **options, dayfirst=True).gathered().time == 1
    assert dated("03/04/2026", ["04/04/2026"], **options, dayfirst=False).gathered().time == 31
    assert dated("03/04/2026", ["13/04/2026"], **options).gathered().time == 10


def test_missing_features_drop_no_row():
    cohort = followed(table(x=[1, None, 3, 9], y=[1, 2, 2, 9]), features=["x", "y"])
    assert len(cohort) == 4
    with pytest.warns(LateliftWarning, match="'y' has missing values"):
        codes = cohort.encoding.encode(pd.DataFrame({"x": [None], "y": [None]}))
    assert_array_equal(codes[0], cohort.gathered().codes[1])


def test_a_rows_codes_never_depend_on_its_batch():
    cohort = followed(table(3, plan=list("abc")), features="plan")
    trained = cohort.gathered().codes
    assert_array_equal(cohort.encoding.encode(pd.DataFrame({"plan": ["c", "b"]})), trained[:0:-1])
    with pytest.warns(LateliftWarning, match=r"never saw \('d'\)"):
        codes = cohort.encoding.encode(pd.DataFrame({"plan": list("abd")}))
    assert_array_equal(codes[:2], trained[:2])


def test_patterns_leave_out_columns_with_other_roles():
    frame = table(spend_1=1, spend_2=2, w=1, team="a")
    assert followed(frame, features="*", weight="w", keep="team").features == ["spend_1", "spend_2"]


def test_inf_can_be_a_level():
    assert len(followed(table(2, ward=["inf", "adult"]), features="ward")) == 2


def test_a_stray_word_needs_a_decision():
    frame = table(x=["1", "2", "3", "4+"])
    with pytest.raises(InputError, match=r"'4\+' in row 3.*--categorical"):
        followed(frame, features="x")
    (feature,) = followed(frame, features="x", categorical="x").encoding.features
    assert feature.levels == ("1", "2", "3", "4+")


@pytest.mark.parametrize("name", ["days", "waited", "paid", "number", "address"])
def test_leaks_and_identifiers_are_named(name):
    rng = np.random.default_rng(0)
    frame = table(200, days=rng.exponential(size=200), number=range(200), age=rng.normal(size=200))
    frame["waited"] = (24 * frame["days"]).where(frame["bought"] == 1)
    frame["paid"] = frame["bought"].map({0: "no", 1: "yes"})
    frame["address"] = [f"{i}@example.org" for i in range(200)]
    with pytest.warns(LateliftWarning, match=f"'{name}'"):
        assert len(followed(frame, features=["age", name]).doubts) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["Agee"]}, "Did you mean 'age'"),
        ({"features": ["spend_*"]}, r"No column matches 'spend_\*'"),
        ({"features": 3}, "No column matches 3"),
        ({"features": np.ones((4, 1))}, "features must be names"),
        ({"features": ["arm"]}, "cannot be a feature"),
        ({"treatment": pd.Series([0, 1])}, "name of a column"),
        ({"treatment": None}, "treatment"),
        ({"event": None}, "You gave duration"),
        ({"event": "days"}, "both the duration and the event"),
        ({"cutoff": "2026-03-01"}, "cutoff goes with start"),
        ({"invalid": "skip"}, "'raise' or 'drop'"),
        ({"resolution": -1}, "resolution"),
        ({"desirable": "no"}, "desirable must be True or False"),
        ({"dayfirst": "no"}, "dayfirst must be True or False"),
    ],
)
def test_faulty_options(options, message):
    with pytest.raises(InputError, match=message):
        followed(table(age=1), **options)


def test_faulty_frames():
    with pytest.raises(InputError, match=r"Cohort\.read"):
        followed("table.csv")
    frame = table(x=1, y=2)
    doubled = [*frame.columns[:-1], "x"]
    for other in (frame.set_axis(doubled, axis=1), pa.table(frame).rename_columns(doubled)):
        with pytest.raises(InputError, match="'x'"):
            followed(other, features="x")


def test_limits():
    n = MOST_ARMS + 1
    assert len(followed(table(n - 1, arm=range(n - 1)), control=0).arms) == MOST_ARMS
    with pytest.raises(InputError, match=f"limit is {MOST_ARMS} arms"):
        followed(table(n, arm=range(n)), control=0)
    wide = table(**{f"x{j}": 0 for j in range(MOST_FEATURES + 1)})
    with pytest.raises(InputError, match=f"limit is {MOST_FEATURES:,}"):
        followed(wide, features="x*")
    shop = np.arange(2 * MOST_LEVELS + 2) // 2
    with pytest.raises(InputError, match=f"'shop'.*limit is {MOST_LEVELS:,}"):
        followed(table(len(shop), shop=shop), features="shop", categorical="shop")


def test_the_rarest_levels_are_pooled():
    shop = np.append(np.arange(300), np.tile(np.arange(MOST_CODES - 1), 2))
    cohort = followed(table(len(shop), shop=shop), features="shop", categorical="shop")
    codes = cohort.gathered().codes[:300, 0]
    assert len(set(codes[: MOST_CODES - 1])) == MOST_CODES - 1
    assert set(codes[MOST_CODES - 1 :]) == {MOST_CODES}
