"""The held-out outcome model beside what was seen. Both tables come from the cohort's sample."""

import numpy as np
import pandas as pd

from latelift.inference.source import ScoreSource
from latelift.metrics.response.scores import ResponseSource
from latelift.response.life_table import coarse, share
from latelift.response.likelihood import response_rate
from latelift.types import Array

N_TIMES, N_BINS = 12, 5


def curves(fitted: ResponseSource) -> pd.DataFrame:
    """Per arm and time, among the arm's own rows: the `fitted` rate and Kaplan-Meier's."""
    cohort, horizon = fitted.cohort, fitted.reach.supported
    rows, own, clock, tables = fitted.sample.rows, fitted.sample.own, cohort.clock, []
    for arm, table in enumerate(fitted.plain):
        size = int(np.searchsorted(table.knots.ends, clock.end(horizon) * (1 + 1e-9)))
        picks = coarse(table.knots.ends[: max(size, 1)], table.responses[: max(size, 1)], N_TIMES)
        times, mine = table.knots.ends[picks] - clock.resolution, rows.arm == arm
        rates = response_rate(fitted.training.task.family, own[:, mine], clock.scaled(times))
        steps = share(table.responses, table.at_risk) / np.maximum(
            table.at_risk - table.responses, 1
        )
        variance = table.silent**2 * np.cumsum(steps) + 1 / table.at_risk[0] ** 2
        sampled = rates.var(axis=1) / mine.sum() * (len(rows) < len(cohort))
        columns = {
            "horizon": times,
            "fitted": np.average(rates, axis=1, weights=rows.weight[mine]),
            "observed": 1 - table.silent[picks],
            "std_error": np.sqrt(variance[picks] + sampled),
        }
        tables.append(pd.DataFrame({"arm": cohort.arms.labels[arm], **columns}))
    return pd.concat(tables, ignore_index=True)


def calibration(source: ScoreSource) -> pd.DataFrame:
    """The `predicted` and `observed` outcome in the arm received, by fifths of the prediction."""
    (estimand,) = source.estimands(source.firm_horizon)
    scores = source.scorer([estimand])(source.sample)
    rows, (low, high) = scores.rows, estimand.bounds
    predicted = rows.in_own_arm(scores.predicted)
    miss = rows.in_own_arm((scores.value - scores.predicted) * scores.propensity)
    least = (predicted - low) * (high - predicted) if np.isfinite(high) else np.mean(miss**2)
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, N_BINS) / N_BINS), predicted)

    def total(values: Array) -> Array:
        return np.bincount(bins, rows.weight * values, N_BINS)

    weight = total(np.ones(len(rows)))
    used, weight = weight > 0, np.maximum(weight, 1e-300)
    spread = total(rows.weight * np.maximum(miss**2, 0.5 * least))
    columns = {
        "predicted": total(predicted) / weight,
        "observed": total(predicted + miss) / weight,
        "std_error": np.sqrt(spread) / weight,
    }
    return pd.DataFrame(columns)[used]
