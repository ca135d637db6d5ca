"""One row of an analysis's diagnostics, and the checks that any metric's scores allow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.errors import Doubt
from latelift.inference.scores import Scores, unchanged
from latelift.inference.source import ScoreSource
from latelift.types import Array

RARELY = 0.001  # the p-value below which a check fails
CLEARLY_OFF = 3.5  # standard errors
FEWEST_ROWS = 50  # in an arm
FEW_PEOPLE = 5
MOST_CARRIED = 0.5  # the share of the variance that so few may carry
N_BINS = 5
AVERAGES = "averages"  # the check that finds arms' means in place of people's outcomes
ORIGIN = "origin"  # and that of the time before anyone has entered


@dataclass(frozen=True)
class Check:
    """`status` is "ok", "warning" or "cannot tell". The message is about the figure `value`.

    `measure` is empty for a check of the cohort itself.
    """

    check: str
    status: str
    value: float
    message: str
    remedy: str
    measure: str = ""

    @staticmethod
    def of(check: str, failed: object, value: float, message: str, remedy: str) -> "Check":
        if failed:
            return Check(check, "warning", float(value), message, remedy)
        return Check(check, "ok", float(value), message, "")

    @staticmethod
    def of_doubt(doubt: Doubt) -> "Check":
        return Check(doubt.check, "warning", np.nan, doubt.message, doubt.remedy)

    @property
    def doubt(self) -> Doubt | None:
        return Doubt(self.check, self.message, self.remedy) if self.status == "warning" else None


def calibration(source: ScoreSource) -> pd.DataFrame:
    """The `predicted` and `observed` outcome in the arm received, by fifths of the prediction.

    It comes from the cohort's sample.
    """
    (estimand,) = source.estimands(source.firm_horizon)
    scores = source.on_sample([estimand])
    rows = scores.rows
    predicted = rows.in_own_arm(scores.predicted)
    miss = scores.residual
    low, high = estimand.bounds
    least = (predicted - low) * (high - predicted) if np.isfinite(high) else np.mean(miss**2)
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, N_BINS) / N_BINS), predicted)

    def total(values: Array) -> Array:
        return np.bincount(bins, rows.weight * values, N_BINS)

    weight = total(np.ones(len(rows)))
    divisor = np.maximum(weight, 1e-300)
    variance = total(rows.weight * np.maximum(miss**2, 0.5 * least))
    columns = {
        "predicted": total(predicted) / divisor,
        "observed": total(predicted + miss) / divisor,
        "std_error": np.sqrt(variance) / divisor,
    }
    return pd.DataFrame(columns)[weight > 0]


def calibration_check(source: ScoreSource) -> Check:
    table = calibration(source)
    gap = (table["predicted"] - table["observed"]).abs()
    failed = (gap > CLEARLY_OFF * table["std_error"]) & (gap > 0.1 * table["observed"].abs().max())
    message = f"Held-out predictions are within {gap.max():.2g} of what was seen, in every fifth."
    remedy = "Average effects still hold, but per-person predictions are off. Try another learner."
    return Check.of("calibration", failed.any(), gap.max(), message, remedy)


def outliers(source: ScoreSource, cure: str) -> Iterator[Check]:
    """How much of the variance of an unbounded metric its largest few rows carry.

    `cure` says how to cap it.
    """
    table = source.at(source.firm_horizon)
    if np.isfinite(table.estimands[0].bounds).all() or len(source.cohort) < FEWEST_ROWS:
        return
    total, largest = table.map(_squares).sum(unchanged)
    share = sum(sorted(largest)[-FEW_PEOPLE:]) / (total or 1.0)
    message = (
        f"The {FEW_PEOPLE} people who stand out most carry {share:.0%} of the variance of the "
        f"mean {source.measure}."
    )
    remedy = (
        "The estimate hangs on a few people, and its interval is rough. Check their rows. Nothing "
        f"is trimmed unless you {cure}."
    )
    yield Check.of("outliers", share > MOST_CARRIED, share, message, remedy)


def _squares(chunk: Scores) -> tuple[float, list[float]]:
    """The sum of people's squared weighted residuals, and the largest few of them."""
    rows = chunk.rows
    squares = (rows.weight / rows.count * rows.in_own_arm(chunk.value - chunk.predicted)) ** 2
    largest = np.argsort(squares)[-FEW_PEOPLE:]
    people = np.minimum(rows.count[largest], FEW_PEOPLE).astype(int)
    return float(rows.count @ squares), np.repeat(squares[largest], people).tolist()
