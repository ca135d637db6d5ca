"""What would have been said at earlier cut-offs, beside what was seen later."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import Averages
from latelift.analysis.fitting import analyze
from latelift.analysis.hindcast import Hindcast, checked_metric
from latelift.cohort import Cohort
from latelift.cohort.cohort import require_cohort
from latelift.cohort.looks import checked_cutoffs
from latelift.errors import InputError, LateliftWarning
from latelift.inference.intervals import COLUMNS, Means
from latelift.learners.registry import DelayOption, LearnerOption
from latelift.learners.training import seed_from
from latelift.metrics.study import Fitting
from latelift.model.lenders import DRIFT, History, lenders_of
from latelift.parallel.parts import threads
from latelift.response.follow_up import worst
from latelift.response.horizons import checked_horizon


def replay(
    cohort: Cohort | Analysis,
    *,
    cutoffs: Sequence[object] | None = None,
    horizon: float | None = None,
    learner: LearnerOption = "auto",
    delay: DelayOption = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    history: History = None,
    drift: float = DRIFT,
    reuse: bool = False,
    measure: str | None = None,
) -> pd.DataFrame:
    """Analyse the table as it stood at each cut-off. Nothing later reaches those analyses.

    Cut-offs are times where the cohort has timestamps, and otherwise lengths of follow-up. An
    `Analysis` may stand in for its cohort, and is then reused, with its history. A `measure`
    that has no end needs a `horizon`, and has no verdict.

    With `reuse`, one cut-off's models also score later ones, until rows or responses have tripled.
    That is quicker, and no longer quite what `analyze` would have said.

    Each interval holds for one look alone, so they are not for stopping a test: `monitor` is.

    A row per cut-off and arm has the estimate and verdict of the day, the `delay_blind` difference
    in shares responded, and `later`: the effect that the whole table shows by `later_horizon`.
    `covered` says whether the interval holds it. Where nothing could be said, the estimate is NaN.
    """
    final = cohort if isinstance(cohort, Analysis) else None
    whole = cohort.cohort if isinstance(cohort, Analysis) else cohort
    require_cohort(whole)
    whole.arms.require_discrete("replay")
    whole.require_times("replay")
    by = checked_horizon(horizon)
    if final and measure is None:
        measure = final.measure
    measure = checked_metric(whole, measure, by, "replay")
    moments = checked_cutoffs(whole, cutoffs)
    fitting = Fitting(learner, delay, seed_from(random_state))
    # A row must stay in its fold. Without ids, its key is its place among those who have begun.
    reuse = reuse and (whole.roles.start is None or whole.roles.id is not None)

    with threads(n_jobs), warnings.catch_warnings(action="ignore", category=LateliftWarning):
        past = final.lenders if final and history is None else lenders_of(whole, history, drift)
        hindcast = Hindcast(whole, measure, moments, fitting, past, reuse)
        final = final or analyze(whole, learner=learner, delay=delay, random_state=fitting.seed)
        final = final.without_history.about(measure)
        final.source.in_time("replay")
        later = final.ate(by if np.isfinite(by) else final.supported_horizon)
        said = [_said(hindcast, k, by) for k in range(len(moments))]

    later = later[["arm", "estimate", "horizon"]].set_axis(
        ["arm", "later", "later_horizon"], axis=1
    )
    table = pd.concat(said, ignore_index=True).merge(later, on="arm", how="left")
    inside = table["later"].between(table["lower"], table["upper"])
    table["covered"] = inside.astype("boolean").mask(table["lower"].isna())
    if "borrowed" in table:
        table["borrowed"] = table["borrowed"].eq(True)
    table["for_stopping"] = False
    return table if final.source.tails else table.drop(columns="verdict")


def _said(hindcast: Hindcast, k: int, horizon: float) -> pd.DataFrame:
    """A row per arm, with NaN for whatever could not be said at cut-off k."""
    table = pd.DataFrame(
        {
            "horizon": horizon,
            "rows": hindcast.rows(k),
            **dict.fromkeys(COLUMNS, np.nan),
            "verdict": "too early",
            "supported_horizon": np.nan,
            "delay_blind": np.nan,
        },
        index=pd.Index(hindcast.cohort.arms.labels[1:], name="arm"),
    )
    source = hindcast.source(k)
    if source is not None:
        treated = list(source.cohort.arms.labels[1:])
        so_far = source.so_far()
        table["supported_horizon"] = source.firm_horizon
        table.loc[treated, "delay_blind"] = so_far[1:] - so_far[0]
        for arm, tail in zip(treated, source.tails[1:], strict=False):
            table.loc[arm, "verdict"] = worst([source.tails[0], tail])
        with suppress(InputError):  # the horizon lay ahead
            contrast = partial(Means.difference, reference=0, level=0.95)
            found = Averages(source).table(source.estimands(horizon), None, 0, contrast)
            found = found.set_index("arm")
            names = [*COLUMNS, *found.filter(regex="^(borrowed|own_)")]
            table[names] = found[names]
            if "verdict" in found:
                table.update(found["verdict"])
    table = table.reset_index()
    table.insert(0, "cutoff", hindcast.cutoffs[k])
    return table
