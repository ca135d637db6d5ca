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
from latelift.errors import InputError, LateliftWarning, warn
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
    that has no end needs a `horizon`. At a cut-off whose follow-up falls short of the horizon, the
    verdict is "projected".

    With `reuse`, one cut-off's models also score later ones, until rows or responses have tripled.
    That is quicker, and no longer quite what `analyze` would have said.

    Each interval holds for one look alone, so they are not for stopping a test: `monitor` is.

    A row per cut-off and arm has the estimate and verdict of the day, the `delay_blind` difference
    in shares responded, and `later`: the effect that the whole table shows by `later_horizon`.
    `covered` says whether the interval holds it, and `known` whether this interval and every later
    one hold it and leave out zero. Where nothing could be said, the estimate is NaN. Where the
    whole table falls short of the horizon too, `later`, `covered` and `known` are missing.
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

    table = pd.concat(said, ignore_index=True).merge(_seen(later), on="arm", how="left")
    unscored = table["lower"].isna() | table["later"].isna()
    inside = table["later"].between(table["lower"], table["upper"])
    table["covered"] = inside.astype("boolean").mask(unscored)
    telling = inside & ((table["lower"] > 0) | (table["upper"] < 0))
    from_then_on = telling[::-1].groupby(table["arm"], sort=False).cummin()
    table["known"] = from_then_on.astype("boolean").mask(table["later"].isna())
    if "borrowed" in table:
        table["borrowed"] = table["borrowed"].eq(True)
    table["for_stopping"] = False
    if "note" in table:
        table["note"] = table.pop("note").fillna("")
    if final.source.in_time("replay").projects(by):
        warn(
            f"The whole table does not reach horizon {by:g}, so nothing seen can score what was "
            f"said of it. To score projections, replay horizon {final.supported_horizon:g}."
        )
    table.attrs = {"is_rate": final.source.is_rate, "unit": final.metric.unit or ""}
    return table


def _seen(effects: pd.DataFrame) -> pd.DataFrame:
    """Each arm's effect in the whole table, unless that is itself a projection."""
    seen = effects.reindex(columns=["arm", "estimate", "horizon", "verdict"])
    later = seen["estimate"].mask(seen["verdict"] == "projected")
    return pd.DataFrame({"arm": seen["arm"], "later": later, "later_horizon": seen["horizon"]})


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
        with suppress(InputError):  # the metric had no answer by this horizon yet
            contrast = partial(Means.difference, reference=0, level=0.95)
            found = Averages(source).table(source.estimands(horizon), None, 0, contrast)
            found = found.set_index("arm")
            names = [*COLUMNS, *found.filter(regex="^(borrowed|own_|note)")]
            table[names] = found[names]
            if not source.tails:  # as in `ate`, what was seen has no verdict
                table["verdict"] = table["verdict"].where(table["estimate"].isna())
            if "verdict" in found:
                table.update(found["verdict"])
    table = table.reset_index()
    table.insert(0, "cutoff", hindcast.cutoffs[k])
    return table
