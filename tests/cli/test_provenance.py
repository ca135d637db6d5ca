"""Results name the version, the options and the inputs that made them, and repeat their run."""

import hashlib
import json
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pytest

import latelift as ll
from latelift.findings.provenance import Provenance
from latelift.parallel.distributed import AS_THEY_ARE
from latelift.tables.frames import pieces
from latelift.tables.inputs import Input

STUDY = ll.simulate.campaign(900, random_state=4)
LOG = pd.concat([STUDY.frame, STUDY.frame[::3]])
TOML = """
id = "customer"
repeated = "first"
treatment = "arm"
start = "sent_at"
response = "bought_at"
cutoff = 2026-03-01
propensity = {coupon = 0.333, reminder = 0.333}
learner = "additive"
delay = "exponential"
replay = false

[metrics.left]
kind = "responded"
column = "unsubscribed_at"
desirable = false
"""
FLAGS = "--features age,plan --horizon 7 --measure response --cost coupon=0.01 --by plan --depth 1"


def digests(cohort):
    return [each.sha256 for each in cohort.inputs]


def test_results_repeat_their_run_and_a_change_is_named(latelift):
    LOG.to_csv("log.csv", index=False)
    Path("test.toml").write_text(TOML)
    assert latelift(f"analyze log.csv --config test.toml {FLAGS} --out a").status == 0
    results = json.loads(Path("a/results.json").read_text())
    made = results["provenance"]
    digest = hashlib.sha256(Path("log.csv").read_bytes()).hexdigest()
    assert made["inputs"] == [{"name": "log.csv", "sha256": digest, "query": None}]
    assert made["version"] == ll.__version__
    assert results["about"]["exposures"]["in the log"] == len(LOG)
    page = Path("a/report.html").read_text(encoding="utf-8")
    assert all(word in page for word in (digest, ll.__version__, "coupon=0.01"))

    Path("test.toml").unlink()
    again = latelift("analyze --config a/results.json --json")
    assert json.loads(again.out) == results
    assert "differs from" not in again.err

    LOG[1:].to_csv("log.csv", index=False)
    assert "log.csv has other contents" in latelift("analyze --config a/results.json").err


@pytest.mark.parametrize("content", ["{}", "[1]", "not JSON", '{"provenance": {"command": null}}'])
def test_other_json_is_no_config(latelift, content):
    Path("results.json").write_text(content)
    status, _, err = latelift("analyze --config results.json")
    assert status == 2
    assert "records no options" in err


def test_a_folder_has_the_digest_of_its_parts_and_keys(tmp_path):
    roles = {"treatment": "arm", "control": "control", "outcome": "uses_app"}
    STUDY.frame.to_parquet(tmp_path / "a", partition_cols=["arm"])
    before = digests(ll.Cohort.read(tmp_path / "a", **roles))
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / "_SUCCESS").touch()
    assert digests(ll.Cohort.read(moved, **roles)) == before
    (moved / "arm=coupon").rename(moved / "arm=discount")
    assert digests(ll.Cohort.read(moved, **roles)) != before


def test_frames_have_the_digest_of_their_rows():
    shop = ll.simulate.orders(300, random_state=1)

    def made(people, orders):
        cohort = ll.Cohort.from_events(people, orders, **shop.roles)
        return Provenance.of(ll.analyze(cohort, learner="additive", delay="exponential"))

    first = made(shop.people, shop.orders)
    assert {"learner": "additive", "amount": "total"}.items() <= first.options.items()
    assert made(shop.people[::-1], shop.orders[::-1]) == first
    assert made(shop.people, shop.orders.eval("total = total + 1")).inputs != first.inputs


def test_the_digest_of_rows_is_the_same_in_pieces():
    rows = STUDY.frame.assign(tags=[[1, 2]] * len(STUDY.frame))
    with dask.config.set(AS_THEY_ARE):
        split = dd.from_pandas(rows, npartitions=3)
    found = [Input.of_rows("rows", pieces(table, list(rows))) for table in (rows, split)]
    assert found[0] == found[1]
