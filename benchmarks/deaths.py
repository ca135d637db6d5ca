"""Made-up logs of costs that death ends."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll

DAY_0 = pd.Timestamp("2026-01-01")
LONGEST = 180  # days of follow-up
MEAN_COST = 1.0  # of a visit


@dataclass(frozen=True)
class Costs:
    """The drug multiplies the hazard of death by `deaths`, and visits to the living by `visits`.

    x raises both, and by `confounding` also the log odds of the drug and the log hazard of dropout.
    Follow-up ends at death, as in a registry.
    """

    deaths: float = 2.0
    visits: float = 1.0
    confounding: float = 0.6
    n: int = 1_500

    def hazard(self, x, arm):
        return np.exp(0.4 * x) * self.deaths**arm / 300

    def pace(self, x, arm):
        return np.exp(0.3 * x) * self.visits**arm / 20

    def draw(self, seed):
        """The people, and their log."""
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1.5, 1.5, self.n)
        arm = 1 * (rng.random(self.n) < expit(self.confounding * x))
        life = rng.exponential(1 / self.hazard(x, arm))
        dropout = rng.exponential(250 * np.exp(-self.confounding * x))
        followed = np.minimum(dropout, LONGEST)
        days = np.minimum(life, followed)
        people = pd.DataFrame({"id": np.arange(self.n), "x": x, "arm": arm, "start": DAY_0})
        people["last_seen"] = after(days)
        people["died_at"] = people["last_seen"].where(life <= followed)

        frailty = rng.gamma(3, 1 / 3, self.n)
        person = np.repeat(people["id"], rng.poisson(frailty * self.pace(x, arm) * days)).to_numpy()
        ages = days[person] * rng.random(len(person))
        cost = rng.gamma(2, MEAN_COST / 2, len(person))
        return people, pd.DataFrame({"id": person, "at": after(ages), "cost": cost})

    def truth(self, horizon):
        """The effects on the total cost and on deaths."""
        x = np.linspace(-1.5, 1.5, 3_000)
        arm = np.array([[0], [1]])
        dead = -np.expm1(-horizon * self.hazard(x, arm))
        cost = MEAN_COST * self.pace(x, arm) * dead / self.hazard(x, arm)
        return float(np.diff(cost.mean(axis=1))[0]), float(np.diff(dead.mean(axis=1))[0])


def after(days):
    return DAY_0 + pd.to_timedelta(np.round(86_400 * days), unit="s")


ROLES = {
    "id": "id",
    "treatment": "arm",
    "start": "start",
    "cutoff": "last_seen",
    "competing": "died_at",
    "time": "at",
    "amount": "cost",
    "desirable": False,
}


def analysed_log(people, log, **roles):
    cohort = ll.Cohort.from_events(people, log, **ROLES | roles)
    return ll.analyze(cohort, learner="additive", delay="exponential", n_jobs=1)
