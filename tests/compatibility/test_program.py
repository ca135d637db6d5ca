"""A user's program, written from the manual of 0.1.0. It must run on every later release.

`program.json` holds the columns, keys and estimates that it met there. Columns and keys may be
added, and estimates may move by a fraction of a standard error. To record a new name, run this
file with LATELIFT_PIN=1, which leaves the recorded ones as they are.

One figure is that of 0.2.0: the standard error of the coupon's `delay_ate`, which was 1.7382. Its
interval now also allows for responses that go on at the pace of the last ones seen.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import gamma
from sklearn.base import clone
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app
from latelift.response.families import LogLocationScale

RECORD = Path(__file__).with_name("program.json")
DRIFT = 0.3  # of a standard error, for the estimate and for the standard error itself
LABELS = ("arm", "horizon", "policy", "plan", "uses_app")

QUICK = {"learner": "additive", "delay": "weibull"}
FEATURES = ["age", "days_since_order", "plan"]
TIMES = {"start": "sent_at", "response": "bought_at", "cutoff": "2026-03-01"}
ROLES = {"treatment": "arm", "features": ["age", "days_*", "plan"], "id": "customer", **TIMES}
ARMS = ["control", "coupon", "reminder"]
STAKES = {"value": 40, "cost": {"coupon": 3, "reminder": 0.2}}

FIT = "--learner additive --delay weibull"
CLOCK = "--start sent_at --response bought_at --cutoff 2026-03-01"
TABLE = f"campaign.csv --treatment arm --features age,days_*,plan --id customer {CLOCK} {FIT}"


def names_in(result, path=""):
    """A table's columns, or the keys at each path through JSON."""
    found = {}
    if isinstance(result, pd.DataFrame):
        found[path] = set(result.columns)
    elif isinstance(result, dict):
        found[path] = set(result)
        for key, item in result.items():
            found |= names_in(item, f"{path}/{key}")
    elif isinstance(result, list):
        for item in result:
            for inner, keys in names_in(item, path).items():
                found[inner] = found.get(inner, set()) | keys
    return found


def estimates_in(table):
    """Each row's estimate and standard error, under its labels."""
    table = pd.DataFrame(table)
    if "horizon" in table:
        table = table.astype({"horizon": float})
    found = {
        ", ".join(str(row[label]) for label in LABELS if label in row): [
            float(f"{row[column]:.5g}") for column in ("estimate", "std_error")
        ]
        for row in table.to_dict("records")
    }
    assert len(found) == len(table)
    return found


class Release:
    """What the release gave, by name."""

    def __init__(self):
        self.record = json.loads(RECORD.read_text())

    def recorded(self, kind, name, found):
        if os.environ.get("LATELIFT_PIN") and name not in self.record[kind]:
            self.record[kind][name] = found
            sections = (
                f'"{section}": {{\n'
                + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(own.items()))
                + "\n}"
                for section, own in self.record.items()
            )
            RECORD.write_text("{\n" + ",\n".join(sections) + "\n}\n")
        return self.record[kind][name]

    def assert_names(self, name, result):
        found = {path: sorted(keys) for path, keys in names_in(result).items() if keys}
        recorded = self.recorded("names", name, found)
        lost = [
            f"{path}/{key}"
            for path, keys in recorded.items()
            for key in keys
            if key not in found.get(path, ())
        ]
        assert recorded, name
        assert lost == [], name

    def assert_estimates(self, name, table):
        found = estimates_in(table)
        recorded = self.recorded("estimates", name, found)
        assert recorded, name
        for row, (estimate, error) in recorded.items():
            near = pytest.approx([estimate, error], abs=DRIFT * error)
            assert found.get(row) == near, f"{name}: {row}"

    def assert_table(self, name, table):
        self.assert_names(name, table)
        self.assert_estimates(name, table)


@pytest.fixture(scope="module")
def release():
    return Release()


@pytest.fixture(scope="module")
def study():
    return ll.simulate.campaign(3_000, days=56, random_state=0)


@pytest.fixture(scope="module")
def cohort(study):
    return ll.Cohort.from_frame(study.frame, **ROLES, control="control", keep=["uses_app"])


@pytest.fixture(scope="module")
def analysis(cohort):
    return ll.analyze(cohort, **QUICK, random_state=0, n_jobs=1)


@pytest.fixture(scope="module")
def policy(analysis):
    return ll.learn_policy(analysis, **STAKES)


@pytest.fixture(scope="module")
def replayed(analysis):
    return ll.replay(analysis, cutoffs=["2026-01-25"], **QUICK)


@pytest.fixture(scope="module")
def plain():
    return ll.simulate.lin_mean(600, n_features=6, random_state=0)


@pytest.fixture
def latelift(study, tmp_path, monkeypatch):
    """Runs a command in a folder that holds campaign.csv, and gives its standard output."""
    monkeypatch.chdir(tmp_path)
    study.frame.to_csv("campaign.csv", index=False)

    def run(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return run


def test_a_cohort_describes_itself(study, cohort, release):
    release.assert_names("summary", cohort.summary)
    release.assert_names("delay_blind", cohort.delay_blind())
    assert cohort.summary["arm"].tolist() == ARMS
    assert cohort.summary["responses"].sum() == study.frame["bought_at"].count()
    assert (len(cohort), cohort.features) == (3_000, FEATURES)
    assert (cohort.unit, cohort.resolution) == ("days", 1)
    assert (cohort.desirable, cohort.plain, cohort.clustered) == (True, False, False)
    assert cohort.calendar == (pd.Timestamp("2026-01-05"), pd.Timestamp("2026-03-01"))
    assert len(cohort.as_of("2026-02-01")) == (study.frame["sent_at"] <= "2026-02-01").sum()


def test_frames_and_files_give_the_same_cohort(study, tmp_path):
    frame = study.frame.iloc[:300]
    cohort = ll.Cohort.from_frame(frame, **ROLES)
    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-16"}
    frame.to_csv(tmp_path / "a.csv", index=False, **european)
    frame.to_csv(tmp_path / "a.tsv.gz", index=False, sep="\t")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", sheet_name="March", index=False)
    for other in (
        ll.Cohort.from_frame(pl.from_pandas(frame), **ROLES),
        ll.Cohort.from_frame(pa.Table.from_pandas(frame), **ROLES),
        ll.Cohort.from_frame(frame.assign(last="2026-03-01"), **ROLES | {"cutoff": "last"}),
        ll.Cohort.read(tmp_path / "a.csv", encoding="utf-16", decimal=",", dayfirst=True, **ROLES),
        ll.Cohort.read(tmp_path / "a.tsv.gz", **ROLES),
        ll.Cohort.read(tmp_path / "a.parquet", **ROLES),
        ll.Cohort.read(tmp_path / "a.xlsx", sheet="March", **ROLES),
    ):
        pd.testing.assert_frame_equal(other.summary, cohort.summary)


def test_impossible_rows_are_refused_or_dropped(study, release):
    faulty = study.frame.copy()
    faulty.loc[:2, "bought_at"] = pd.Timestamp("2025-12-01")
    with pytest.raises(ll.InputError):
        ll.Cohort.from_frame(faulty, **ROLES)
    with pytest.warns(ll.LateliftWarning):
        cohort = ll.Cohort.from_frame(faulty, **ROLES, invalid="drop")
    release.assert_names("dropped", cohort.dropped)
    assert (len(cohort), cohort.dropped["count"].sum()) == (2_997, 3)


def test_durations_weights_clusters_and_known_assignment(study, release):
    frame, key = study.frame, study.frame["customer"]
    ended = frame["bought_at"].fillna(pd.Timestamp(TIMES["cutoff"]))
    frame = frame.assign(
        weeks=(ended - frame["sent_at"]).dt.days // 7,
        left=frame["bought_at"].notna(),
        store=key % 150,
        size=key % 4,
        stands_for=1 + key % 3,
        chance=1 / 3,
    )
    cohort = ll.Cohort.from_frame(
        frame,
        treatment="arm",
        features=["plan", "size"],
        categorical=["size"],
        duration="weeks",
        event="left",
        unit="weeks",
        resolution=1,
        weight="stands_for",
        cluster="store",
        propensity={"coupon": 1 / 3, "reminder": "chance"},
        desirable=False,
    )
    assert (cohort.unit, cohort.clustered, cohort.desirable) == ("weeks", True, False)
    release.assert_estimates("weighted ate", ll.analyze(cohort, **QUICK).ate([1, 4]))


ESTIMATES = {
    "ate": lambda a: a.ate([7, 28, None]),
    "ate by a feature": lambda a: a.ate(14, by="plan"),
    "ate by a kept column": lambda a: a.ate(14, by="uses_app", reference="reminder", level=0.9),
    "ate in the overlap": lambda a: a.ate(14, population="overlap"),
    "lift": lambda a: a.lift([14, None], reference="reminder"),
    "rates": lambda a: a.rates([7, 28, None]),
    "time_gained": lambda a: a.time_gained(28),
    "delay_ate": lambda a: a.delay_ate(),
    "delay_ate by a horizon": lambda a: a.delay_ate(horizon=28),
}
TABLES = {
    "lift by": lambda a: a.lift(14, by="age", level=0.9),
    "rates by": lambda a: a.rates(14, by="plan", level=0.9),
    "time_gained by": lambda a: a.time_gained(by="plan", reference="coupon", level=0.9),
    "delay_ate by": lambda a: a.delay_ate(by="plan", reference="coupon", level=0.9),
    "curve": lambda a: a.curve(),
    "curve at horizons": lambda a: a.curve([7, 14], reference="coupon", level=0.9),
    "response_curves": lambda a: a.response_curves(level=0.9),
    "follow_up": lambda a: a.follow_up,
    "forecast": lambda a: a.forecast([7, None], level=0.9),
    "sensitivity": lambda a: a.sensitivity(28, level=0.9),
    "delay_sensitivity": lambda a: a.delay_sensitivity(ratios=[0.5, 1, 2], defiers=[0, 0.1]),
    "diagnostics": lambda a: a.diagnostics,
    "balance": lambda a: a.balance,
    "fitted_curves": lambda a: a.fitted_curves,
    "calibration": lambda a: a.calibration,
}


@pytest.mark.parametrize("name", ESTIMATES)
def test_estimates(analysis, release, name):
    release.assert_table(name, ESTIMATES[name](analysis))


@pytest.mark.parametrize("name", TABLES)
def test_tables(analysis, release, name):
    table = TABLES[name](analysis)
    release.assert_names(name, table)
    assert len(table)


def test_levels_horizons_and_verdicts(analysis):
    wide, narrow = analysis.ate(14), analysis.ate(14, level=0.8)
    assert ((wide["lower"] < narrow["lower"]) & (narrow["upper"] < wide["upper"])).all()
    assert analysis.ate()["horizon"].tolist() == [np.inf, np.inf]
    assert analysis.verdict() == analysis.verdict("coupon", reference="reminder") == "mature"
    assert 28 < analysis.supported_horizon <= 55
    assert max(analysis.grid(10)) <= analysis.supported_horizon
    assert analysis.ate(365)["verdict"].tolist() == ["projected"] * 2


def test_replay(replayed, release):
    release.assert_names("replay", replayed)
    assert replayed["arm"].tolist() == ARMS[1:]
    assert replayed["verdict"].tolist() == ["too early"] * 2


def test_predictions_for_people(study, cohort, analysis, release):
    model, X = analysis.model, study.X.iloc[100:300]
    asked = {"arm": "coupon", "horizon": 14}
    table, effect = model.predict_frame(X, **asked, level=0.9), model.effect(X, **asked)
    rates = [model.response_rate(X, arm=arm, horizon=14) for arm in ARMS]
    release.assert_names("predict_frame of one arm", table)
    release.assert_names("predict_frame", model.predict_frame(X))
    assert table.index.equals(X.index)
    for same in (
        table["effect"],
        rates[1] - rates[0],
        model.predict(X, **asked),
        model.effect(pl.from_pandas(X), **asked),
        model.effect(pa.Table.from_pandas(X), **asked),
    ):
        np.testing.assert_allclose(same, effect, atol=1e-9)
    limits = model.effect_interval(X, **asked, level=0.9)
    np.testing.assert_allclose(limits, table[["lower", "upper"]].T)
    assert effect.mean() == pytest.approx(study.truth.effect(X, **asked).mean(), abs=0.04)

    assert model.delay_effect(X, arm="reminder").mean() < -4
    waiting = model.waiting_effect(X, times=[3, 7, 14], arm="reminder")
    assert waiting.shape == (200, 3)
    assert (waiting < 0).all()
    strata = model.strata(X, arm="coupon")
    release.assert_names("strata", strata)
    np.testing.assert_allclose(strata[["always", "helped", "harmed", "never"]].sum(axis=1), 1)

    pending, bought = model.pending(cohort), study.frame["bought_at"].notna()
    np.testing.assert_array_equal(pending == 1, bought)
    one_arm = study.frame["arm"] == "control"
    batch = ll.Cohort.from_frame(study.frame[one_arm], **ROLES)
    np.testing.assert_allclose(model.pending(batch), pending[one_arm])


def test_a_model_describes_itself_and_is_saved(study, analysis, release, tmp_path):
    model = analysis.model
    release.assert_names("follow_up_", model.follow_up_)
    assert isinstance(model.family_, ll.Weibull)
    assert model.weights_.to_dict() == {"additive": 1}
    assert clone(model).get_params().items() >= (QUICK | {"random_state": 0, "n_jobs": 1}).items()
    model.save(tmp_path / "model.latelift")
    loaded = ll.load(tmp_path / "model.latelift")
    assert isinstance(loaded, ll.DelayedUplift)
    assert loaded.doubts_ == model.doubts_
    pd.testing.assert_frame_equal(loaded.predict_frame(study.X), model.predict_frame(study.X))


@pytest.mark.parametrize(
    ("learner", "delay", "family"),
    [
        ("auto", "auto", ll.Family),
        ("boosted", "exponential", ll.Exponential),
        (["additive", ll.Boosted(0.2, 4, max_rounds=5)], "lognormal", ll.LogNormal),
        (ll.Stack([ll.Additive(), ll.Boosted(max_rounds=5)]), ll.LogLogistic(), ll.LogLogistic),
        (ll.Additive(n_terms=2, max_steps=100), "loglogistic", ll.LogLogistic),
        ("additive", "kernel", ll.Kernel),
        ("additive", ll.Kernel(4), ll.Kernel),
    ],
)
def test_learners_and_families(study, learner, delay, family):
    cohort = ll.Cohort.from_frame(study.frame, **ROLES | {"features": ["plan"]})
    model = ll.DelayedUplift(learner, delay=delay, random_state=1, n_jobs=1).fit(cohort)
    found, true = (
        source.response_rate(study.X, arm="coupon", horizon=28) for source in (model, study.truth)
    )
    assert isinstance(model.family_, family)
    assert model.weights_.sum() == pytest.approx(1)
    assert found.mean() == pytest.approx(true.mean(), abs=0.04)


def test_doses(study, release):
    doses = ll.Cohort.from_frame(study.frame, dose="past_spend", control=50, **TIMES)
    model = ll.DelayedUplift(delay="weibull").fit(doses)
    curve = model.dose_curve(doses, doses=[50, 100, 200], horizon=28)
    release.assert_names("dose_curve", curve)
    assert curve["effect"].iloc[0] == 0 < curve["effect"].iloc[1] < curve["effect"].iloc[2]
    np.testing.assert_allclose(model.effect(study.X, arm=200, horizon=28), curve["effect"].iloc[2])


class Frechet(LogLocationScale):
    name = "frechet"

    def standard_log_sf(self, z, backend):
        return backend.xp.log(-backend.xp.expm1(-backend.xp.exp(-backend.xp.clip(z, -30, 30))))

    def standard_log_pdf(self, z, backend):
        return -z - backend.xp.exp(-backend.xp.maximum(z, -30))

    def standard_slope(self, z):
        return np.exp(-np.maximum(z, -30)) - 1

    def mean(self, theta):
        spread = np.exp(theta[1])
        return np.where(spread < 0.9, np.exp(theta[0]) * gamma(1 - np.minimum(spread, 0.9)), np.inf)


@dataclass(frozen=True)
class Shrunk:
    anchor: object = None

    def fit(self, task, validation=None):
        return Shrunk(task.anchor)

    refit = finish = fit

    def parameters(self, codes, arm):
        return (self.anchor.parameters(codes, arm) + self.anchor.intercepts[:, None]) / 2


def test_a_family_of_ones_own(study, cohort):
    model = ll.DelayedUplift("additive", delay=Frechet()).fit(cohort)
    assert isinstance(model.family_, Frechet)
    assert model.follow_up_["arm"].tolist() == ARMS
    assert model.effect(study.X, arm="reminder", horizon=7).mean() > 0.05


def test_a_learner_of_ones_own(cohort, release):
    stacked = ll.analyze(cohort, learner=["additive", Shrunk()], delay="weibull")
    assert stacked.model.weights_.index.tolist() == ["additive", "Shrunk"]
    release.assert_estimates("ate", stacked.ate([7, 28, None]))


def test_a_policy_is_learned_and_deployed(study, policy, release, tmp_path):
    values = policy.values
    release.assert_names("policy values", values)
    release.assert_names("policy comparison", policy.comparison)
    fixed = values["policy"].isin(["nobody", "everybody: coupon", "everybody: reminder"])
    release.assert_estimates("policy values", values[fixed])
    assert {"learned", "delay-blind"} <= set(values["policy"])
    assert "coupon" in policy.rules()

    customers = study.frame
    arms = policy.predict(customers[policy.features])
    assigned = duckdb.from_df(customers).select(f"{policy.sql()} AS arm").df()
    assert (assigned["arm"] == arms).all()
    policy.save(tmp_path / "policy.latelift")
    loaded = ll.load(tmp_path / "policy.latelift")
    assert isinstance(loaded, ll.Policy)
    assert (loaded.predict(customers) == arms).all()


@pytest.mark.parametrize(
    "options",
    [
        {"share": 0.2, "depth": None, "discount": 0.02},
        {"budget": 1_800, "depth": 1, "horizon": 28, "level": 0.9},
    ],
)
def test_a_policy_keeps_to_its_limit(study, analysis, options):
    capped = ll.learn_policy(analysis, value=40, cost=3, **options)
    assert 0 < np.mean(capped.predict(study.X) != "control") <= 0.2


def test_rankings(study, analysis, release):
    evaluation = ll.evaluate(analysis, arm="coupon", against="days_since_order")
    assert isinstance(evaluation, ll.Evaluation)
    for name in ("summary", "curves", "comparison", "calibration", "heterogeneity"):
        release.assert_names(f"evaluation {name}", getattr(evaluation, name))
    lapse = study.frame["days_since_order"]
    named, *others = (
        ll.evaluate(analysis, scores=scores, horizon=28, level=0.9).summary
        for scores in ("days_since_order", lapse, lapse.to_numpy())
    )
    release.assert_estimates("qini", named[named["metric"] == "qini"])
    for other in others:
        np.testing.assert_allclose(other["estimate"], named["estimate"])


def test_modifiers_of_delayed_responses(analysis, release):
    found = ll.find_modifiers(analysis)
    release.assert_names("delayed modifiers", found)
    assert sorted(found["feature"]) == FEATURES
    options = {"scale": "odds", "horizon": 28, "random_state": 1, "n_jobs": 1}
    found = ll.find_modifiers(analysis, fdr=0.2, conditional=False, **options)
    assert (found["selected"] == (found["q_value"] <= 0.2)).all()
    profiles = ll.modifier_profiles(analysis, features=["plan"], level=0.9, **options)
    release.assert_names("delayed profiles", profiles)
    assert set(profiles["kind"]) >= {"whether", "when"}


@pytest.mark.parametrize(
    "options",
    [
        {"method": "dr"},
        {"method": "mmd", "sampler": "linear"},
        {"method": "naive"},
        {"method": "si-em"},
    ],
    ids=lambda options: options["method"],
)
def test_modifiers_of_plain_outcomes(plain, release, options):
    found = ll.find_modifiers(plain.cohort, **options)
    release.assert_names(f"modifiers by {options['method']}", found)
    assert found["feature"].iloc[0] in plain.modifiers


def test_profiles_of_plain_outcomes(plain, release):
    cohort = ll.Cohort.from_frame(plain.frame, treatment="arm", outcome="outcome", features=["x*"])
    assert (cohort.plain, cohort.features) == (True, list(plain.features))
    release.assert_names("plain profiles", ll.modifier_profiles(cohort, features=["x1"]))


def test_the_report(analysis, policy, tmp_path):
    for k, rule in enumerate((policy, STAKES)):
        options = {"horizons": [7, 28], "by": ["plan"], "replay": False, "level": 0.9}
        ll.write_report(analysis, tmp_path / f"{k}.html", title="Spring", policy=rule, **options)
        page = (tmp_path / f"{k}.html").read_text(encoding="utf-8")
        assert all(part in page for part in ("Spring", "premium", "<svg"))
        assert "<script" not in page


def test_charts(analysis, policy, replayed, tmp_path):
    coupon = {"arms": ["coupon"], "level": 0.9}
    ranked = {**coupon, "scores": "days_since_order"}
    for name, options in {
        "response_curves": coupon,
        "effect_by_horizon": coupon,
        "more_and_sooner": {"level": 0.9},
        "strata": {},
        "ranked_groups": ranked,
        "qini": ranked,
        "toc": {},
        "profiles": {"features": ["plan"], "level": 0.9},
        "policy_values": {"policy": policy},
        "replay": {"table": replayed},
        "fit": {"arms": ["coupon"]},
        "balance": {},
    }.items():
        chart = getattr(ll.charts, name)(analysis, **options)
        chart.save(tmp_path / f"{name}.svg", width=400)
        assert isinstance(chart, ll.charts.Chart)
        assert ElementTree.parse(tmp_path / f"{name}.svg").getroot().tag.endswith("svg")
        assert "<svg" in chart.svg()


def test_simulated_studies(study, release):
    release.assert_names("campaign", study.frame)
    release.assert_names("true_averages", study.true_averages([7]))
    train, test = ll.simulate.toy(500, n_features=4, b_d=0.5, mean_follow_up=1.0).split(100)
    release.assert_names("toy", train.frame)
    assert (len(train.cohort), test.X.shape, test.delays.shape) == (400, (100, 4), (100, 2))
    for name in ("lin_mean", "lin_var", "nonlin_mean", "nonlin_var"):
        simulated = getattr(ll.simulate, name)(200, n_features=6, random_state=1)
        release.assert_names("modifier study", simulated.frame)
        assert set(simulated.modifiers) < set(simulated.features)


def test_a_simulation_of_ones_own():
    def arm(rate, scale):
        return ll.simulate.ArmTruth(
            lambda X: np.full(len(X), rate), lambda X: np.full(len(X), scale), stats.expon()
        )

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    truth = ll.simulate.Truth({"control": arm(0.3, 5.0), "offer": arm(0.5, 2.0)})
    study = ll.simulate.observe(X, truth, np.arange(200) % 2, np.full(200, 10.0), rng)
    assert study.cohort.summary["rows"].tolist() == [100, 100]
    assert list(truth.draw_delays(X, rng)) == ["control", "offer"]
    assert truth.delay_ate(X) == pytest.approx(-3)
    np.testing.assert_allclose(truth.effect(X), 0.2)
    np.testing.assert_allclose(truth.delay_effect(X), -3)
    np.testing.assert_allclose(truth.waiting_effect(X, times=[10]), np.exp(-5) - np.exp(-2))


def test_the_analyze_command(latelift, release):
    printed = latelift(
        f"analyze {TABLE} --horizon 7 --horizon 28 --by plan --keep region --value 40 "
        "--cost coupon=3,reminder=0.2 --share 0.9 --depth 1 --replay --out results --json"
    )
    assert json.loads(Path("results/results.json").read_text()) == printed
    release.assert_names("results.json", printed)
    release.assert_estimates("ate", printed["effects"])
    release.assert_estimates("delay_ate", printed["delay"])
    assert printed["effects"][-1]["horizon"] == "inf"
    assert "<svg" in Path("results/report.html").read_text(encoding="utf-8")

    predictions = pd.read_csv("results/predictions.csv")
    release.assert_names("predictions.csv", predictions)
    effect = ll.load("results/model.latelift").effect(pd.read_csv("campaign.csv"), arm="coupon")
    np.testing.assert_allclose(predictions["effect_coupon"], effect, atol=1e-5)


def test_many_predictions_go_to_parquet(latelift, release):
    rng, n = np.random.default_rng(0), 200_001
    days = np.where(rng.random(n) < 0.3, rng.geometric(0.3, n), 99)
    frame = pd.DataFrame({"arm": np.arange(n) % 2, "days": days.clip(0, 20), "done": days <= 20})
    frame.to_parquet("many.parquet")
    latelift(
        "analyze many.parquet --treatment arm --duration days --event done --undesirable "
        "--learner additive --delay exponential --depth 0 --no-replay --out results"
    )
    predictions = pd.read_parquet("results/predictions.parquet")
    release.assert_names("predictions.parquet", predictions)
    assert len(predictions) == n


def test_the_demo_command(latelift, release):
    printed = latelift(f"demo --rows 1000 {FIT} --seed 1 --n-jobs 1 --out demo --json")
    release.assert_names("demo", dict.fromkeys(printed) | {"truth": printed["truth"]})
    written = {path.name for path in Path("demo").iterdir()}
    assert written >= {"report.html", "results.json", "model.latelift", "predictions.csv"}


def test_the_fit_and_predict_commands(latelift, study, release):
    release.assert_names("follow_up_", latelift(f"fit {TABLE} --out model.latelift --json"))
    predict = "predict model.latelift campaign.csv"
    latelift(f"{predict} --id customer --keep region --out all.csv")
    release.assert_names("predictions.csv", pd.read_csv("all.csv"))
    printed = latelift(f"{predict} --arm coupon --horizon 14 --level 0.9 --json")
    release.assert_names("predict --json", printed)
    effect = ll.load("model.latelift").effect(study.X, arm="coupon", horizon=14)
    np.testing.assert_allclose([row["effect"] for row in printed], effect, atol=1e-6)

    doses = f"campaign.csv --dose past_spend --features plan {CLOCK} {FIT}"
    curve = latelift(f"fit {doses} --out dose.latelift --json")
    release.assert_names("dose_curve", curve)
    latelift("predict dose.latelift campaign.csv --arm 100 --out dose.parquet")
    release.assert_names("predict --json", pd.read_parquet("dose.parquet"))


def test_the_policy_command(latelift, study, policy, release):
    learn = f"policy {TABLE} --value 40 --cost coupon=3,reminder=0.2"
    printed = latelift(f"{learn} --out policy.latelift --json")
    release.assert_names("policy --json", printed)
    assert latelift(f"{learn} --sql").strip() == printed["sql"]
    latelift("predict policy.latelift campaign.csv --id customer --out assigned.csv")
    assigned = pd.read_csv("assigned.csv")
    release.assert_names("assigned.csv", assigned)
    assert (assigned["assigned"] == policy.predict(study.X)).all()
    modelled = f"{learn} --budget 2000 --depth none --discount 0.01 --horizon 28 --json"
    assert latelift(modelled)["sql"] is None


def test_the_modifiers_command(latelift, plain, release):
    release.assert_names("delayed modifiers", latelift(f"modifiers {TABLE} --horizon 28 --json"))
    plain.frame.to_csv("plain.csv", index=False)
    printed = latelift(
        "modifiers plain.csv --treatment arm --outcome outcome --features * --method dr --fdr 0.1 "
        "--marginal --scale difference --profiles profiles.csv --json"
    )
    release.assert_names("modifiers by dr", printed)
    profiles = pd.read_csv("profiles.csv")
    release.assert_names("plain profiles", profiles)
    assert set(profiles["feature"]) == {row["feature"] for row in printed if row["selected"]}


def test_the_replay_command_with_options_from_a_file(latelift, release):
    Path("options.toml").write_text(
        """
        treatment = "arm"
        features = ["age", "days_*"]
        start = "sent_at"
        response = "bought_at"
        cutoff = "2026-03-01"
        propensity = { coupon = 0.333, reminder = 0.333 }
        learner = "additive"
        delay = "weibull"
        horizon = 28
        """
    )
    printed = latelift(
        "replay campaign.csv --config options.toml --cutoffs 2026-02-01 --horizon 7 --json"
    )
    release.assert_names("replay --json", printed)
    assert [(row["arm"], row["horizon"]) for row in printed] == [("coupon", 7), ("reminder", 7)]


def test_the_analyze_command_with_options_from_a_file(latelift, release):
    ll.simulate.campaign(15_000).frame.to_parquet("larger.parquet")
    Path("options.toml").write_text('treatment = "arm"\nhorizon = [7, 28]\nreplay = false\n')
    printed = latelift(
        f"analyze larger.parquet --config options.toml {CLOCK} {FIT} --features uses_app "
        "--propensity coupon=0.3,reminder=0.3 --level 0.9 --json"
    )
    assert printed["doubts"], "the stated assignment is not the true one"
    assert printed["profiles"], "the reminder hurries app users most"
    release.assert_names("profiles and doubts", {k: printed[k] for k in ("profiles", "doubts")})
    assert {row["horizon"] for row in printed["effects"]} == {7, 28, "inf"}
    assert printed["replay"] is None


def test_the_version_and_the_exit_code_of_bad_input(latelift):
    assert ll.__version__ in latelift("--version")
    line = "analyze campaign.csv --config absent.toml"
    done = subprocess.run([sys.executable, "-m", "latelift", *line.split()], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"absent.toml" in done.stderr
