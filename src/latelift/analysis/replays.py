"""What would have been said at earlier cut-offs, beside what was seen later."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import Averages
from latelift.analysis.fitting import analyze
from latelift.analysis.hindcast import Hindcast
from latelift.cohort import Cohort, first_response
from latelift.cohort.roles import SECONDS
from latelift.errors import InputError, LateliftWarning
from latelift.inference.intervals import COLUMNS, Means
from latelift.learners.registry import families_from, learner_from
from latelift.learners.training import require_cohort, seed_from
from latelift.model.lenders import DRIFT, lenders
from latelift.parallel.parts import threads
from latelift.response.follow_up import worst
from latelift.response.horizons import checked_horizon

DEFAULT_SHARES = np.array([0.15, 0.3, 0.5, 0.75])  # of the time from the first start to the cut-off


def replay(
    cohort: Cohort | Analysis,
    *,
    cutoffs: Sequence[Any] | None = None,
    horizon: float | None = None,
    learner: Any = "auto",
    delay: Any = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    history: Any = None,
    drift: float = DRIFT,
    reuse: bool = False,
) -> pd.DataFrame:
    """Analyse the table as it stood at each cut-off. Nothing later reaches those analyses.

    Cut-offs are times where the cohort has timestamps, and otherwise lengths of follow-up. An
    `Analysis` may stand in for its cohort, and is then reused, with its history.

    With `reuse`, one cut-off's models also score later ones, until rows or responses have tripled.
    That is quicker, and no longer quite what `analyze` would have said.

    Each interval holds for one look alone, so they are not for stopping a test: `monitor` is.

    A row per cut-off and arm has the estimate and verdict of the day, the `delay_blind` difference
    in shares responded, and `later`: the effect that the whole table shows by `later_horizon`.
    `covered` says whether the interval holds it. Where nothing could be said, the estimate is NaN.
    """
    options = {"learner": learner, "delay": delay, "random_state": random_state, "n_jobs": n_jobs}
    final = cohort if isinstance(cohort, Analysis) else None
    whole = cohort.cohort if isinstance(cohort, Analysis) else cohort
    require_cohort(whole)
    whole.arms.require_discrete("replay")
    whole.require_times("replay")
    whole.require_fit("replay")
    learner_from(learner, whole.arms), families_from(delay), seed_from(random_state)
    moments, by = checked_cutoffs(whole, cutoffs), checked_horizon(horizon)
    with threads(n_jobs), warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)
        final = final or analyze(whole, **options)
        past = final.lenders if history is None else lenders(history, drift, whole.unit)
        scores = Hindcast(whole, (learner, delay, random_state), past, reuse)
        final = final.without_history
        later = final.ate(by if np.isfinite(by) else final.supported_horizon)
        said = [_said(scores, cutoff, by).assign(cutoff=cutoff) for cutoff in moments]
    later = later[["arm", "estimate", "horizon"]].set_axis(
        ["arm", "later", "later_horizon"], axis=1
    )
    table = pd.concat(said, ignore_index=True).merge(later, on="arm", how="left")
    inside = table["later"].between(table["lower"], table["upper"])
    table["covered"] = inside.astype("boolean").mask(table["lower"].isna())
    if "borrowed" in table:
        table["borrowed"] = table["borrowed"].eq(True)
    table["for_stopping"] = False
    return table[["cutoff", *table.columns.drop("cutoff")]]


def _said(scores: Hindcast, cutoff: Any, horizon: float) -> pd.DataFrame:
    cohort = scores.cohort
    arms = pd.Index(cohort.arms.labels[1:], name="arm")
    unknown = dict.fromkeys((*COLUMNS, "supported_horizon", "delay_blind"), np.nan)
    table = pd.DataFrame({"horizon": horizon, "rows": 0, **unknown}, index=arms)
    table.insert(7, "verdict", "too early")
    try:
        then = scores.as_of(cutoff)
        table["rows"] = len(then)
        if then.arms.control != cohort.arms.control:
            return table.reset_index()
        table["delay_blind"] = then.delay_blind().set_index("arm")["estimate"]
        then.require_fit("replay")
    except InputError:  # no rows, arms or responses yet
        return table.reset_index()
    source = scores.source(then, cutoff)
    table["supported_horizon"], treated = source.firm_horizon, list(then.arms.labels[1:])
    table.loc[treated, "verdict"] = [worst([source.tails[0], tail]) for tail in source.tails[1:]]
    with suppress(InputError):  # the horizon lay ahead
        contrast = partial(Means.difference, reference=0, level=0.95)
        found = (
            Averages(source).table(source.estimands(horizon), None, 0, contrast).set_index("arm")
        )
        names = [*COLUMNS, *found.filter(regex="^(borrowed|own_)")]
        table[names] = found[names]
    return table.reset_index()


def checked_cutoffs(cohort: Cohort, cutoffs: Sequence[Any] | None) -> list[Any]:
    given = None if cutoffs is None else list(cutoffs) if np.ndim(cutoffs) else [cutoffs]
    if given == []:
        raise InputError("The list of cutoffs is empty. Leave it out for the default ones.")
    step = cohort.resolution

    def spaced(span: float) -> Any:
        return np.unique(
            np.round(DEFAULT_SHARES * span / step) * step if step else DEFAULT_SHARES * span
        )

    if cohort.calendar is None:
        longest = max(cohort.parts.gather(lambda rows: float(rows.time.max(initial=0))))
        lengths = pd.to_numeric(pd.Series(given or spaced(longest), dtype=object), errors="coerce")
        if not (lengths >= 0).all():
            raise InputError(
                f"This cohort has durations and no dates, so cutoffs must be lengths of follow-up "
                f"in {cohort.unit}, not {cutoffs!r}."
            )
        return sorted(lengths.astype(float))
    first, last = cohort.calendar
    if given is None:
        seconds = (
            spaced((last - first).total_seconds() / SECONDS[cohort.unit]) * SECONDS[cohort.unit]
        )
        return list(first + pd.to_timedelta(np.round(seconds), unit="s"))
    moments = sorted(
        first_response.moment(cutoff, first.tz, cohort.roles.dayfirst) for cutoff in given
    )
    if not first <= moments[0] <= moments[-1] <= last:
        raise InputError(
            f"cutoffs must lie between the first start, {first}, and the cut-off, {last}."
        )
    return moments
