"""The four simulations of Cui et al. (2023, JRSS B 85), on which grf's survival forest was shown.

Everyone responds in the end, and effects differ only faintly. Each is run with the arms assigned in
three ways.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.hard import timed_study

ROWS, TEST_ROWS, FEATURES = 5_000, 2_000, [f"x{j}" for j in range(5)]
ASSIGNMENTS = {
    "even": lambda x: 0.5,
    "few treated": lambda x: 0.05,
    "confounded": lambda x: (1 + stats.beta.pdf(x[0], 2, 4)) / 4,
}


def log_normal(x, arm):
    low, root = x[0] < 0.5, np.sqrt(x[1])
    location = -1.85 - 0.8 * low + 0.7 * root + 0.2 * x[2] + arm * (0.7 - 0.4 * (low + root))
    risk = -1.75 - 0.5 * root + 0.2 * x[2] + arm * (1.15 + 0.5 * low - 0.3 * root)
    return stats.lognorm(1, scale=np.exp(location)), stats.weibull_min(2, scale=np.exp(-risk / 2))


def proportional(x, arm):
    risk = x[0] + arm * (x[1] - 0.5)
    return stats.weibull_min(0.5, scale=np.exp(-2 * risk)), stats.uniform(0, 3)


def many_steps(x, arm):
    mean = x[1] ** 2 + x[2] + 6 + 2 * arm * (np.sqrt(x[0]) - 0.3)
    return stats.poisson(mean), stats.poisson(12 + np.logaddexp(0, x[2]))


def few_steps(x, arm):
    mean = x[1] + x[2] + arm * np.maximum(x[0] - 0.3, 0)
    return stats.poisson(mean), stats.poisson(1 + np.logaddexp(0, x[2]))


# Each gives the distributions of the delay and of follow-up.
SETTINGS = {each.__name__: each for each in (log_normal, proportional, many_steps, few_steps)}
KINDS = [f"{setting}, {assignment}" for assignment in ASSIGNMENTS for setting in SETTINGS]


@dataclass(frozen=True)
class Design:
    kind: str
    draw: int

    def study(self):
        rng = np.random.default_rng([KINDS.index(self.kind), self.draw])
        name, assignment = self.kind.split(", ")
        x, new = (rng.random((len(FEATURES), n)) for n in (ROWS, TEST_ROWS))
        arm = (rng.random(ROWS) < ASSIGNMENTS[assignment](x)).astype(int)
        delay, watched = (law.rvs(size=ROWS, random_state=rng) for law in SETTINGS[name](x, arm))
        table = pd.DataFrame(x.T, columns=FEATURES).assign(
            arm=arm, duration=np.minimum(delay, watched), event=delay <= watched
        )
        horizon = float(np.quantile(delay, 0.5, method="lower"))
        control, treated = (SETTINGS[name](new, a)[0].cdf(horizon) for a in (0, 1))
        return timed_study(table, pd.DataFrame(new.T, columns=FEATURES), horizon, treated - control)
