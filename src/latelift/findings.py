"""Run every step for one analysis, and gather the tables that the reports format."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis, monitor
from latelift.analysis.replays import replay as run_replay
from latelift.cohort.cohort import plain_count
from latelift.errors import Doubt, InputError, LateliftWarning
from latelift.inference.sequential import information, planned_rows, tail_area
from latelift.learners.training import seed_from
from latelift.metrics.catalogue import judged_by
from latelift.metrics.response.strata import shares
from latelift.modifiers import find_modifiers, modifier_profiles
from latelift.policy import Evaluation, Policy, evaluate, learn_policy
from latelift.policy.advice import Advice, advise
from latelift.response.follow_up import well_followed, worst
from latelift.response.horizons import checked_horizon
from latelift.version import __version__

MOST_REPLAYED = 300_000  # rows; replay analyses a cohort four more times
MOST_PROFILED = 6  # modifiers
FEWEST_PROFILED = 10  # rows; a smaller group of a profile would describe its members
NO_FEATURES = "No features were given, so people cannot be told apart."
_STEPS = {
    "evaluation": "Ranking people",
    "modifiers": "Finding modifiers",
    "replay": "Replaying earlier cut-offs",
}


@dataclass(frozen=True, eq=False)
class Decision:
    """A `Policy` without the model that it may follow. `sql` is None where it follows one.

    `rules` and `sql` are the learned rule's. The `advice` may be a simpler one.
    """

    rules: str
    sql: str | None
    values: pd.DataFrame
    comparison: pd.DataFrame
    options: dict[str, Any]
    advice: Advice


@dataclass(frozen=True, eq=False)
class Findings:
    """Summaries only: nothing here grows with the rows or describes one of them.

    `effects` has the horizons asked for, or else the supported one, and then the eventual effect.
    `groups` has the same by each grouping column. `evaluation` and `policy` are about the eventual
    effect, or the supported horizon where it is too early for that. A step that was not run is
    None, and `left_out` gives the reason under its name. The tables from `time_gained` to
    `fitted_curves` are about timing, and are None for an outcome that has none; a count or an
    amount has a `curve`, and `payback`. `borrowed` comes with history, and `looks` is the table
    of `monitor` where intervals are sequential. `competing` has the curves of a competing event,
    `subgroups` the groups at the last finite horizon, and `populations` the effects on parts of
    the cohort, such as compliers.
    """

    about: dict[str, Any]
    counts: pd.DataFrame
    delay_blind: pd.DataFrame
    effects: pd.DataFrame
    rates: pd.DataFrame
    lift: pd.DataFrame
    sensitivity: pd.DataFrame
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    calibration: pd.DataFrame
    policy: Decision
    doubts: Sequence[Doubt]
    scorecard: pd.DataFrame | None = None
    time_gained: Any = None
    delay: Any = None
    follow_up: Any = None
    curve: Any = None
    response_curves: Any = None
    strata: Any = None
    forecast: Any = None
    delay_sensitivity: Any = None
    fitted_curves: Any = None
    payback: Any = None
    borrowed: Any = None
    looks: Any = None
    competing: Any = None
    subgroups: Any = None
    populations: dict[str, pd.DataFrame] = field(default_factory=dict)
    groups: dict[Hashable, pd.DataFrame] = field(default_factory=dict)
    evaluation: Evaluation | None = None
    modifiers: pd.DataFrame | None = None
    profiles: pd.DataFrame | None = None
    replay: pd.DataFrame | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    truth: pd.DataFrame | None = None

    @property
    def leading(self) -> pd.DataFrame:
        """Each arm's effect to lead with: the eventual one, unless it is too early for that."""
        if "horizon" not in self.effects:
            return self.effects
        horizons = self.effects["horizon"]
        usable = np.isfinite(horizons) | (self.about["verdict"] != "too early")
        return self.effects[horizons == horizons[usable].max()]

    @property
    def varied_arms(self) -> list[Any]:
        """The arms whose effect differs between people, by Bonferroni's rule over the arms."""
        if self.evaluation is None:
            return []
        tests = self.evaluation.heterogeneity
        return tests.loc[tests["p_value"] * len(tests) < 1 - self.about["level"], "arm"].tolist()


def gather(
    analysis: Analysis,
    *,
    horizons: Sequence[float | None] = (),
    by: Sequence[Any] = (),
    population: str | None = None,
    level: float = 0.95,
    policy: Policy | Mapping[str, Any] | None = None,
    replay: bool | None = None,
    measure: str | None = None,
    sequential: float | bool | None = None,
    dialect: str = "duckdb",
    progress: Callable[[str], object] = lambda step: None,
) -> Findings:
    """`policy` is one already learned, or options for `learn_policy`.

    `replay` runs by default on up to 300,000 rows, with the additive learner and `reuse`.
    """
    if isinstance(policy, Policy) and measure is None:
        measure = policy.options.get("measure")
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):  # `doubts` has them
        analysis = _main(analysis, measure)
    cohort = analysis.cohort
    source = analysis.source
    finite = sorted({h for h in map(checked_horizon, horizons) if np.isfinite(h)})
    scored = _scored(analysis)
    scored_by = max(finite, default=source.firm_horizon)
    metrics = analysis.study.metrics
    if not source.reach and any(metrics[name].is_timed(metrics) for name in scored):
        finite = []  # the horizons are for the scorecard's other metrics
    watched, planned = max(finite, default=None), planned_rows(sequential)
    finite = finite or [h for h in [source.firm_horizon] if h is not None]
    asked: Any = [*finite, None] if source.tails else finite or None
    shared: dict[str, Any] = {"level": level, "measure": source.measure}
    looked: dict[str, Any] = shared | {"sequential": planned}
    deciding = firm_horizon(analysis) if source.tails else max(finite, default=None)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", LateliftWarning)
        progress("Estimating effects")
        effects = analysis.ate(asked, **looked)
        groups = {_title(column): analysis.ate(asked, by=column, **looked) for column in by}
        others = [population, "compliers" if cohort.roles.received is not None else None]
        others = [name for name in dict.fromkeys(others) if name not in (None, "all")]
        populations = {str(n): analysis.ate(asked, population=str(n), **looked) for n in others}
        progress("Choosing whom to treat")
        firm = 1 - 2 * tail_area(level, information(len(cohort), planned)) if planned else level
        asked_of_rule = shared | {"horizon": deciding, "level": firm}
        decision = _decision(analysis, policy or {}, asked_of_rule, dialect)
    messages = dict.fromkeys(str(w.message) for w in raised if w.category is LateliftWarning)
    doubts = analysis.doubts
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)
        further = _further(analysis, shared | {"horizon": deciding}, replay, progress)
        if len(scored) > 1:
            progress("Scoring every metric")
            further["scorecard"] = analysis.scorecard(
                scored_by, measures=scored, level=level, sequential=planned
            )
        progress("Forecasting and checking")
        if source.tails:
            further |= _timing(analysis, finite, level)
        elif finite:
            further |= {"curve": analysis.curve(**shared), "payback": analysis.payback(**shared)}
        if single := [column for column in by if not isinstance(column, list)]:
            further["subgroups"] = analysis.subgroups(single, max(finite, default=None), **looked)
        if analysis.metric.companion(cohort):
            further["competing"] = analysis.rates(analysis.grid(), level=level)
        if planned and cohort.calendar and (watched is not None or source.tails):
            progress("Looking day by day")
            options = shared | _seed_and_threads(analysis)
            further["looks"] = monitor(analysis, horizon=watched, planned=planned, **options)
        return Findings(
            about=describe(analysis, **shared) | {"sequential": planned},
            counts=cohort.summary,
            delay_blind=plain_count(
                cohort.arms.labels, source.cohort.sample.outcome.average, source.so_far()
            ),
            effects=effects,
            rates=analysis.rates(asked, **looked),
            lift=analysis.lift(asked, **looked),
            sensitivity=analysis.sensitivity(asked, **shared),
            diagnostics=analysis.diagnostics,
            balance=analysis.balance,
            calibration=analysis.calibration,
            doubts=[*doubts, *(Doubt("estimates", message, "") for message in messages)],
            groups=groups,
            populations=populations,
            policy=decision,
            **further,
        )


def _main(analysis: Analysis, measure: str | None) -> Analysis:
    """With no `measure` chosen, the first named metric that can be fitted, or else the default."""
    chosen = measure is not None or analysis.measure != analysis.study.default
    if chosen or analysis.lenders:  # history lends to the default alone
        return analysis.about(measure)
    for name in analysis.cohort.metrics:
        with suppress(InputError):  # the scorecard says why
            return analysis.about(name)
    return analysis


def _scored(analysis: Analysis) -> list[str]:
    names = judged_by(analysis.cohort)
    return names if analysis.measure in names else [analysis.measure, *names]


def _title(by: Any) -> Hashable:
    return " and ".join(map(str, by)) if isinstance(by, list) else by


def _timing(analysis: Analysis, horizons: Sequence[float], level: float) -> dict[str, Any]:
    return {
        "time_gained": analysis.time_gained(horizons, level=level),
        "delay": analysis.delay_ate(level=level),
        "follow_up": analysis.follow_up,
        "curve": analysis.curve(level=level),
        "response_curves": analysis.response_curves(level=level),
        "strata": average_strata(analysis),
        "forecast": analysis.forecast(level=level),
        "delay_sensitivity": analysis.delay_sensitivity(level=level),
        "fitted_curves": analysis.fitted_curves,
        "borrowed": analysis.borrowed if analysis.lenders else None,
    }


def main_verdict(analysis: Analysis) -> str:
    """The worst verdict, leaving aside any arm that is followed much less far than the others."""
    tails = analysis.source.tails
    return worst(compress(tails, well_followed([tail.horizon for tail in tails])))


def firm_horizon(analysis: Analysis) -> float | None:
    """The horizon to rank and decide by: eventually, unless it is too early for that."""
    early = analysis.source.tails and main_verdict(analysis) == "too early"
    return analysis.supported_horizon if early else None


def quick_replay(analysis: Analysis) -> pd.DataFrame:
    options = _seed_and_threads(analysis)
    return run_replay(
        analysis, learner="additive", delay=analysis.model.delay, reuse=True, **options
    )


def _seed_and_threads(analysis: Analysis) -> dict[str, Any]:
    return {"random_state": seed_from(analysis.model.random_state), "n_jobs": analysis.model.n_jobs}


def _decision(
    analysis: Analysis, policy: Policy | Mapping[str, Any], asked: Mapping[str, Any], dialect: str
) -> Decision:
    """A rule that a later horizon reverses is learned again for the supported one."""
    if isinstance(policy, Mapping):
        options, chosen = {**asked, **policy}, "horizon" in policy
        policy = learn_policy(analysis, **options)
        if not chosen and any(doubt.check == "reversal" for doubt in policy.doubts):
            policy = learn_policy(analysis, **{k: v for k, v in options.items() if k != "horizon"})
    elif not isinstance(policy, Policy):
        raise InputError(
            f"policy must be the result of learn_policy, or a dict of its options, not {policy!r}."
        )
    sql = None if policy.options["depth"] is None else policy.sql(dialect)
    return Decision(
        policy.rules(),
        sql,
        policy.values,
        policy.comparison,
        policy.options,
        advise(policy, dialect),
    )


def _further(
    analysis: Analysis,
    asked: Mapping[str, Any],
    replay: bool | None,
    progress: Callable[[str], object],
) -> dict[str, Any]:
    """The steps that not every cohort allows. One that refuses is left out, with its reason."""
    left_out: dict[str, str] = {}
    steps: dict[str, Callable[[], dict[str, Any]]] = {}
    if analysis.cohort.features:
        steps["evaluation"] = lambda: {"evaluation": evaluate(analysis, **asked)}
        steps["modifiers"] = partial(_modifiers, analysis, **asked)
    else:
        left_out |= dict.fromkeys(("evaluation", "modifiers"), NO_FEATURES)
    if not analysis.source.tails:
        left_out["replay"] = "Only first responses are replayed."
    elif replay or (replay is None and len(analysis.cohort) <= MOST_REPLAYED):
        steps["replay"] = lambda: {"replay": quick_replay(analysis)}
    elif replay is None:
        left_out["replay"] = f"Past {MOST_REPLAYED:,} rows, replay runs only when asked for."
    else:
        left_out["replay"] = "Replay was turned off."
    found: dict[str, Any] = {"left_out": left_out}
    for name, step in steps.items():
        progress(_STEPS[name])
        try:
            found |= step()
        except InputError as refusal:
            left_out[name] = str(refusal)
    return found


def _modifiers(analysis: Analysis, level: float, **asked: Any) -> dict[str, Any]:
    options = _seed_and_threads(analysis) | asked
    tests = find_modifiers(analysis, **options)
    selected = tests.loc[tests["selected"], "feature"].tolist()[:MOST_PROFILED]
    if not selected:
        return {"modifiers": tests}
    profiles = modifier_profiles(analysis, features=selected, level=level, **options)
    shown = profiles[profiles["rows"] >= FEWEST_PROFILED].reset_index(drop=True)
    return {"modifiers": tests, "profiles": shown}


def describe(analysis: Analysis, level: float, measure: str | None = None) -> dict[str, Any]:
    """The study, the options and the versions."""
    analysis = analysis.about(measure)
    cohort, model, source = analysis.cohort, analysis.model, analysis.source
    columns = cohort.roles.columns()
    is_rate = source.estimands()[0].is_rate
    if log := cohort.roles.log:
        del columns["response"]
        columns |= {"time": log.time} | ({} if log.amount is None else {"amount": log.amount})
    libraries = ("numpy", "scipy", "pandas", "lightgbm")
    return {
        "rows": len(cohort),
        "dropped": int(cohort.dropped["count"].sum()),
        "arms": list(cohort.arms.labels),
        "control": cohort.arms.control,
        "features": cohort.features,
        "columns": columns,
        "events": None if cohort.events is None else cohort.events.to_dict(),
        "cutoff": cohort.calendar and cohort.calendar[1],
        "unit": cohort.unit,
        "resolution": cohort.resolution,
        "desirable": source.desirable,
        "competing": analysis.metric.companion(cohort) is not None,
        "codes": {"event": cohort.roles.event_value, "competing": cohort.roles.competing_value},
        "known_assignment": bool(cohort.roles.propensity),
        "measure": source.measure,
        "labels": {name: each.label or name for name, each in analysis.study.metrics.items()},
        "is_rate": is_rate,
        "timing": analysis.metric.has_delays,
        "wording": analysis.metric.wording(source.measure, is_rate)._asdict(),
        "supported_horizon": source.firm_horizon,
        "verdict": main_verdict(analysis) if source.tails else None,
        "level": level,
        "delay_family": model.family_ and model.family_.name,
        "learner_weights": dict(model.weights_.groupby(level=0, sort=False).sum()),
        "confirmed": model.predictor_.confirmed,
        "random_state": model.random_state,
        "versions": {"latelift": __version__}
        | {name: metadata.version(name) for name in libraries},
    }


def average_strata(analysis: Analysis) -> pd.DataFrame:
    """The average of the model's strata, per arm, with their bounds and the verdict."""
    model, rows, found = analysis.model.timed("strata"), analysis.cohort.sample, []
    fitted = [model.parameters(rows.codes, arm) for arm in model.arms.labels]
    control, *rates = model.means(model.arms.labels, fitted, np.inf)
    for arm, rate in zip(model.arms.labels[1:], rates, strict=True):
        each = shares(control, rate, model.desirable)
        means = {name: np.average(share, weights=rows.weight) for name, share in each.items()}
        found.append({"arm": arm, **means, "verdict": analysis.verdict(arm)})
    return pd.DataFrame(found)
