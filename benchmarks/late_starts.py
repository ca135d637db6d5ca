"""Made-up studies in which a treatment starts some time after entry."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

LANDMARK = 30


@dataclass(frozen=True)
class LateStarts:
    """x raises the hazards of death, of treatment and of dropout. Three in four are ever offered
    the treatment. Had by the landmark, it moves the log hazard from then on by the `effect`."""

    effect: float = 0.0
    mean_wait: float = 30.0
    n: int = 1_500

    def hazard(self, x, treated):
        return np.exp(0.6 * x + self.effect * treated) / 120

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1.5, 1.5, self.n)
        wait = rng.exponential(self.mean_wait * np.exp(-0.5 * x))
        wait[rng.random(self.n) < 0.25] = np.inf
        early = rng.exponential(1 / self.hazard(x, False))
        later = LANDMARK + rng.exponential(1 / self.hazard(x, wait <= LANDMARK))
        life = np.where(early <= LANDMARK, early, later)
        followed = np.minimum(rng.exponential(250 * np.exp(-0.5 * x)), 365)
        days = np.minimum(life, followed)
        ever = wait < days
        columns = {"x": x, "days": days, "died": life <= followed, "ever": 1 * ever}
        return pd.DataFrame(columns).assign(wait=np.where(ever, wait, np.nan))

    def truth(self, horizon):
        """The effect among those who reach the landmark."""
        x = np.linspace(-1.5, 1.5, 3_000)
        reaching = np.exp(-LANDMARK * (self.hazard(x, False) + np.exp(0.5 * x) / 250))
        untreated, treated = (np.exp(-horizon * self.hazard(x, arm)) for arm in (False, True))
        return np.average(untreated - treated, weights=reaching)


def drug_trial(hazard_ratio, seed, n=400):
    """Arms are drawn at the start, and everyone is followed for at least 100 days."""
    rng = np.random.default_rng(seed)
    arm = np.arange(n) % 2
    life = rng.exponential(200 / hazard_ratio**arm)
    followed = rng.uniform(100, 400, n)
    return pd.DataFrame({"arm": arm, "days": np.minimum(life, followed), "died": life <= followed})
