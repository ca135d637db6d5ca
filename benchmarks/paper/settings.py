"""The paper's data sets: TOY, and its recipe applied to the features of three real studies."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from latelift.simulate import Study, toy

TRAINING_ROWS, TEST_ROWS = 20_000, 3_000

# Each study's file, and the first and last of its feature columns.
STUDIES = {
    "AIDS": ("aids_actg320.csv", "age", "strat2"),
    "Jobs": ("jobs_lalonde_psid.csv.gz", "age", "hisp_u74"),
    "Twins": ("twins.csv.gz", "dtotord", "adequacy"),
}

# The paper's Table 5: the penalties on the rate's and on the delay's representation.
PENALTIES = {"AIDS": (0.01, 0.01), "Jobs": (0.005, 0.05), "Twins": (0.005, 0.01)}
TOY_PENALTIES = {5: (0.005, 0.1), 10: (0.01, 0.1), 20: (0.01, 0.1), 40: (0.01, 0.1)}


@dataclass(frozen=True)
class Setting:
    """One column of a table. `n_features` applies to TOY alone."""

    source: str = "TOY"
    n_features: int = 10
    b_d: float = 0.5
    mean_follow_up: float = 1.0

    @property
    def penalties(self) -> tuple[float, float]:
        return TOY_PENALTIES[self.n_features] if self.source == "TOY" else PENALTIES[self.source]

    def draw(self, seed: int, data: Path | None = None) -> tuple[Study, Study]:
        """Training and test rows. A real study's features are read from the folder `data`."""
        options = {"b_d": self.b_d, "mean_follow_up": self.mean_follow_up, "random_state": seed}
        if self.source == "TOY":
            study = toy(TRAINING_ROWS + TEST_ROWS, n_features=self.n_features, **options)
            return study.split(TEST_ROWS)
        X = read_study(self.source, data)[1].sample(frac=1, random_state=seed, ignore_index=True)
        return toy(X=X, **options).split(len(X) // 5)


def read_study(source: str, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The study's table, and its features standardised."""
    file, first, last = STUDIES[source]
    table = pd.read_csv(data / file)
    X = table.loc[:, first:last]
    return table, (X - X.mean()) / X.std()
