"""On a real cluster of worker processes, on loopback."""

import socket
import sys
import types

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks import counts
from benchmarks.designs import Design
from benchmarks.trials import CODES, ROLES, Trial
from latelift.cohort import sampling
from latelift.parallel.distributed import cluster
from tests.metrics.shop import METRICS, Shop, shop

ADDITIVE = {"learner": "additive", "delay": "weibull"}


@pytest.fixture(scope="module", autouse=True)
def client():
    with pytest.MonkeyPatch.context() as patch, cluster("local", n_workers=2) as client:
        patch.setattr(sampling, "SAMPLE_ROWS", 3_000)  # so that the exact sums come from workers
        yield client


@pytest.fixture(scope="module")
def study():
    design = Design(
        n=9_000,
        n_noise=1,
        base=lambda X: X["x1"] * X["x2"],
        gain=lambda X: 0.8 * X["x3"],
        stretch=lambda X: 0.3 * X["x1"],
        weighted=True,
    )
    drawn = design.draw(0)
    return drawn.frame.assign(key=[f"k{i}" for i in range(design.n)]), {**drawn.roles, "id": "key"}


@pytest.fixture(scope="module")
def here(study):
    return ll.analyze(ll.Cohort.from_frame(study[0], **study[1]), **ADDITIVE)


@pytest.fixture(scope="module")
def there(study):
    """Sorted, so that partitions lack arms and levels; one of them is empty."""
    frame = study[0].sort_values(["arm", "region"])
    cuts = [frame.iloc[:50], frame.iloc[:0], frame.iloc[50:4_000], frame.iloc[4_000:]]
    partitioned = dd.from_map(lambda cut: cut, cuts, meta=frame.iloc[:0])
    return ll.analyze(ll.Cohort.from_frame(partitioned, **study[1]), **ADDITIVE)


def test_estimates_equal_those_in_memory(here, there):
    for answer in (
        lambda a: a.ate([1, None], by="region"),
        lambda a: a.ate(4 * here.supported_horizon),
        lambda a: a.delay_ate(),
        lambda a: a.forecast(),
        lambda a: a.follow_up,
    ):
        pd.testing.assert_frame_equal(answer(there), answer(here), rtol=1e-5, atol=1e-7)


def test_modifiers_equal_those_in_memory(here, there):
    found = ll.find_modifiers(there)
    pd.testing.assert_frame_equal(found, ll.find_modifiers(here), rtol=1e-3, atol=1e-6)
    assert "x3" in found.query("selected")["feature"].tolist()


def test_per_row_results_are_dask_collections(study, here, there):
    X = dd.from_pandas(study[0], npartitions=3)
    table = there.model.predict_frame(X)
    assert isinstance(table, dd.DataFrame)
    np.testing.assert_allclose(
        table["upper"].compute(), here.model.effect_interval(study[0])[1], atol=1e-6
    )
    np.testing.assert_allclose(
        there.model.effect(X).compute(), here.model.effect(study[0]), atol=1e-6
    )
    pending = there.model.pending(there.cohort).compute()
    np.testing.assert_allclose(
        np.sort(pending), np.sort(here.model.pending(here.cohort)), atol=1e-6
    )


def test_boosting_on_the_cluster_finds_the_interaction(study, there):
    model = ll.DelayedUplift(ll.Boosted(0.3, max_rounds=20), delay="weibull").fit(there.cohort)
    X = study[0].iloc[:2_000]
    truth = 1 / (1 + np.exp(-X["x1"] * X["x2"]))
    errors = [np.abs(m.response_rate(X, arm=0) - truth).mean() for m in (model, there.model)]
    assert errors[0] < 0.7 * errors[1]


def test_faults_are_counted_over_partitions(study):
    frame = study[0].assign(duration=lambda f: f["duration"].mask(f.index % 3_000 == 7, -2))
    with pytest.raises(ll.InputError, match="negative in 3 rows"):
        ll.Cohort.from_frame(dd.from_pandas(frame, npartitions=3), **study[1])


def test_what_needs_every_row_at_once_says_so(there):
    with pytest.raises(ll.InputError, match="on Dask"):
        ll.DelayedUplift("t-df", delay="weibull").fit(there.cohort)


def test_a_scheduler_that_does_not_answer():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ll.InputError, match="No Dask scheduler answers"), cluster(address):
            pass


def test_history_and_monitoring_equal_those_in_memory():
    study, past = ll.simulate.campaign(2_500, days=20), ll.simulate.campaign(2_500, days=120).cohort
    found = []
    for frame in (study.frame, dd.from_pandas(study.frame, npartitions=2)):
        cohort = ll.Cohort.from_frame(frame, **study.roles)
        analysis = ll.analyze(cohort, history=past, **ADDITIVE)
        found.append([analysis.ate(), ll.monitor(cohort, horizon=3, every=5, **ADDITIVE)])
    for here, there in zip(*found, strict=True):
        pd.testing.assert_frame_equal(there, here, rtol=1e-4)


def test_a_trial_equals_that_in_memory():
    design = Trial(n=2_000, complying=0.6)
    frame, found = design.draw(0).assign(key=range(2_000), people=1 + np.arange(2_000) % 2), []
    roles = ROLES | CODES | {"id": "key", "received": "took", "count": "people", "keep": ["site"]}
    for table in (frame, dd.from_pandas(frame.sort_values("status"), npartitions=2, sort=False)):
        analysis = ll.analyze(ll.Cohort.from_frame(table, **roles), **ADDITIVE)
        found.append(
            [analysis.ate(2, by=["old", "site"], population=p) for p in ("compliers", "treated")]
        )
    for here, there in zip(*found, strict=True):
        pd.testing.assert_frame_equal(there, here, rtol=1e-4)


def test_a_metric_that_workers_cannot_import_is_named(monkeypatch):
    module = types.ModuleType("only_here")
    module.Mine = type("Mine", (ll.Count,), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", module)
    study = shop(200)
    spread = Shop(dd.from_pandas(study.people), study.lines, study.cutoff)
    with pytest.raises(ll.InputError, match="cannot import 'only_here'"):
        spread.cohort({"mine": module.Mine()})


def test_metrics_and_their_projections_equal_those_in_memory():
    class Margin(ll.TotalMetric):
        columns = ("total", "cost")

        def values(self, events):
            return events.numbers("total") - events.numbers("cost")

    study = shop(2_000)
    spread = [dd.from_pandas(table, npartitions=2) for table in (study.people, study.lines)]
    metrics = {name: METRICS[name] for name in ("orders", "basket", "stayed", "tickets")}
    metrics["revenue"] = Margin(cap_quantile=0.98)
    found = []
    for each in (study, Shop(*spread, study.cutoff)):
        analysis = ll.analyze(each.cohort(metrics), **ADDITIVE)
        policy = ll.learn_policy(analysis, measure="basket", horizon=28, depth=0)
        groups = analysis.ate(28, measure="basket", by="member")
        found.append([analysis.scorecard(28), groups, policy.values])
        year = analysis.scorecard(365)
        assert set(year.query("measure != 'tickets'")["verdict"]) == {"projected"}
        found[-1] += [year, analysis.ate(365, measure="revenue", by="member")]
    for here, there in zip(*found, strict=True):
        pd.testing.assert_frame_equal(there, here, rtol=1e-4)


def test_a_billion_counted_people_equal_those_in_memory():
    table = counts.table_of(10**9).reset_index(names="cell")
    shuffled = dd.from_pandas(table.sample(frac=1, random_state=0), npartitions=2, sort=False)
    found = []
    for given in (table, shuffled):
        cohort = ll.Cohort.from_frame(given, **counts.ROLES, id="cell", count="people")
        analysis = ll.analyze(cohort, **ADDITIVE)
        found.append([cohort.summary, analysis.ate(7, by="member"), analysis.forecast(3)])
    for here, there in zip(*found, strict=True):
        pd.testing.assert_frame_equal(there, here, rtol=1e-4)
    doubled = dd.from_pandas(table.assign(cell=table["cell"] % 1_823), npartitions=2)
    with pytest.raises(ll.InputError, match="repeats an earlier id"):
        ll.Cohort.from_frame(doubled, **counts.ROLES, id="cell", count="people")
