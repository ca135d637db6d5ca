import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.findings import gather

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def trial():
    """A small analysis. The last arm adds `lift` to the rate where the first feature is high."""

    def build(arms=("control", "offer"), *, n=1_200, lift=0.5, features=("x",), end=60, **roles):
        rng = np.random.default_rng(0)
        arm, X = np.arange(n) % len(arms), rng.normal(size=(n, len(features)))
        moved = (arm == len(arms) - 1) & (X[:, 0] > 0 if features else True)
        delay = np.where(rng.random(n) < 0.3 + lift * moved, rng.exponential(8, n), np.inf)
        followed = rng.uniform(0.5, 1, n) * end
        frame = pd.DataFrame(X, columns=list(features)).assign(
            arm=[arms[k] for k in arm],
            time=np.minimum(delay, followed),
            event=delay <= followed,
            person=[f"person-{k}" for k in range(n)],
            site="only",
        )
        roles |= {"treatment": "arm", "control": arms[0], "duration": "time", "event": "event"}
        cohort = ll.Cohort.from_frame(frame, features=list(features), id="person", **roles)
        return ll.analyze(cohort, learner="additive", delay="exponential")

    return build


@pytest.fixture(scope="session")
def simulated():
    return ll.simulate.campaign(30_000)


@pytest.fixture(scope="session")
def fitted(simulated):
    return ll.analyze(simulated.cohort, learner="additive", delay="weibull")


@pytest.fixture(scope="session")
def found(simulated, fitted):
    stakes = {"value": 50, "cost": {"coupon": 5, "reminder": 1}, "horizon": None}
    findings = gather(fitted, horizons=[7, 28], by=["plan"], policy=stakes, replay=False)
    said = ll.replay(
        fitted, cutoffs=["2026-01-05", "2026-01-12"], learner="additive", delay="weibull"
    )
    return replace(findings, replay=said, truth=simulated.true_averages([7, 28]))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)
