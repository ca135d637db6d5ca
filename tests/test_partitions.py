"""Any table, however partitioned, indexed or shuffled, gives the answers that it gives in memory.

There is no Client here, so shuffles go through the disk, and their order varies from run to run.
"""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.cohort import sampling
from latelift.tables.parquet import read_on_dask

QUICK = {"learner": "additive", "delay": "weibull"}
ROLES = {"treatment": "arm", "start": "sent", "response": "bought", "id": "key"}
ROLES |= {"features": ["x", "price", "plan"], "keep": ["site"], "cutoff": "2026-04-10 12:00"}
SPELLINGS = {
    "as times": lambda times: times,
    "day first": lambda times: times.dt.strftime("%d/%m/%Y"),
    "mixed offsets": lambda times: times.dt.tz_localize("Europe/Berlin").astype(str),
}


def table(rng, spelled=SPELLINGS["as times"], n=900):
    site, arm = rng.integers(0, 3, n), rng.integers(0, 2, n)
    sent = np.datetime64("2026-03-10") + rng.integers(0, 30, n).astype("m8[D]")
    bought = pd.Series(sent + rng.geometric(0.3, n).astype("m8[D]")).dt.as_unit("ns")
    bought = bought.where(rng.random(n) < 0.4 + 0.3 * arm * (site - 1))
    prices = np.where(rng.random(n) < 0.01, "0,5", rng.choice(["1.250", "2.500", "12"], n))
    columns = {"x": rng.normal(size=n), "price": prices, "plan": rng.choice(["a", "b", None], n)}
    times = {"sent": spelled(pd.Series(sent).dt.as_unit("ns")), "bought": spelled(bought)}
    return pd.DataFrame(columns | times).assign(arm=arm, site=site, key=rng.permutation(n))


def cut(frame, rng):
    """Sorted by some column, with a repeating index and an empty partition."""
    frame = frame.sort_values(rng.choice(["sent", "arm", "price", "site"]))
    ends = np.sort([0, 0, *rng.integers(0, len(frame), 2), len(frame)])
    parts = [frame.iloc[a:b].reset_index(drop=True) for a, b in pairwise(ends)]
    return dd.from_map(lambda part: part, parts, meta=frame.iloc[:0])


def merged(frame, rng):
    sites = cut(frame, rng)[["key", "site"]]
    return cut(frame, rng).drop(columns="site").merge(sites, on="key", broadcast=False)


def shuffled(frame, rng):
    return cut(frame, rng).shuffle("site", npartitions=2)


def restless(frame, rng):
    """As a query with no order does, it gives its rows in a new order each time."""
    return cut(frame, rng).map_partitions(lambda part: part.iloc[rng.permutation(len(part))])


def answers(frame, **roles):
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **ROLES | roles), **QUICK)
    return pd.concat([analysis.ate(7, by="site"), analysis.forecast([7])])


@pytest.mark.parametrize(
    ("seed", "arranged"), list(enumerate([cut, merged, shuffled, restless, cut, cut]))
)
def test_the_answers_are_those_in_memory(seed, arranged):
    rng = np.random.default_rng(seed)
    frame = table(rng, list(SPELLINGS.values())[seed % 3])
    pd.testing.assert_frame_equal(answers(arranged(frame, rng)), answers(frame), rtol=1e-4)


def test_a_shuffled_frame_without_ids_gives_one_answer():
    frame = merged(table(rng := np.random.default_rng(0)), rng)
    first, second = (ll.Cohort.from_frame(frame, **ROLES | {"id": None}).sample for _ in range(2))
    np.testing.assert_array_equal(first.codes, second.codes)


def test_predictions_stay_with_their_rows(tmp_path):
    frame = table(np.random.default_rng(0))
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **ROLES), **QUICK)
    policy = ll.learn_policy(analysis, depth=None, share=0.5)
    for k in range(6):
        frame.iloc[k::6].assign(wide="text" * 50).to_parquet(tmp_path / f"{k}.parquet", index=False)
    F = dd.read_parquet(tmp_path)
    F["effect"], F["given"] = analysis.model.predict(F), policy.predict(F)
    for found in (F.compute(), F[["key", "effect", "given"]].compute()):
        found = found.set_index("key").loc[frame["key"]]
        np.testing.assert_allclose(found["effect"], analysis.model.predict(frame))
        assert found["given"].tolist() == policy.predict(frame).tolist()


def test_one_reader_for_memory_and_dask(tmp_path):
    frame = table(np.random.default_rng(0)).rename(columns={"x": "X"})
    frame["site"] = frame["site"].astype("Int64").where(frame["site"] > 0)
    frame.to_parquet(tmp_path / "t", partition_cols=["site", "arm"], index=False)
    frame.iloc[:0].drop(columns=["site", "arm"]).to_parquet(
        tmp_path / "t/site=1/arm=0/none.parquet"
    )
    wanted = ["arm", "sent", "bought", "key", "x", "price", "plan", "site"]
    with dask.config.set(scheduler="sync"):
        there = answers(read_on_dask(str(tmp_path / "t"), wanted))
    here = answers(frame.rename(columns={"X": "x"}))
    pd.testing.assert_frame_equal(there, here, rtol=1e-4)


def test_an_id_repeated_outside_the_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 20)
    frame = table(np.random.default_rng(0))
    frame.loc[899, "key"] = frame["key"][0]
    with pytest.raises(ll.InputError, match=rf"repeats an earlier id .*\({frame['key'][0]}\)"):
        ll.Cohort.from_frame(dd.from_pandas(frame, npartitions=3), **ROLES)
