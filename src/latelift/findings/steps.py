"""The steps that not every cohort allows. Each adds its tables to the findings so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.analysis.medians import round_times
from latelift.analysis.replays import replay
from latelift.decision.monitoring import looks_until
from latelift.errors import InputError
from latelift.findings.record import Findings
from latelift.findings.scope import Times, scored_measures, with_verdict
from latelift.learners.training import seed_from
from latelift.metrics.response.strata import shares
from latelift.modifiers import find_modifiers, modifier_profiles
from latelift.policy import Evaluation, evaluate

MOST_REPLAYED = 300_000  # rows; replay analyses a cohort four more times
MOST_PROFILED = 6  # modifiers
FEWEST_PROFILED = 10  # rows; a smaller group of a profile would describe its members
NO_FEATURES = "No features were given, so people cannot be told apart."

Progress = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class Steps:
    """`replay` is None for "if the cohort is small enough". `progress` is told of slow steps."""

    analysis: Analysis
    times: Times
    level: float
    planned: float | None
    replay: bool | None
    progress: Progress

    def added_to(self, findings: Findings) -> Findings:
        """A step that refuses is left out, with its reason."""
        refusable = {
            "evaluation": self._evaluation,
            "modifiers": self._modifiers,
            "replay": self._replay,
            "looks": self._looks,
            "hazard_ratio": self._hazards,
        }
        left_out = {}
        for name, step in refusable.items():
            try:
                findings = step(findings)
            except InputError as refusal:
                left_out[name] = str(refusal)
        findings = self._scorecard(findings)
        findings = self._over_time(findings)
        return replace(findings, left_out=left_out)

    def _evaluation(self, findings: Findings) -> Findings:
        if not self.analysis.cohort.features:
            raise InputError(NO_FEATURES)
        self.progress("Ranking people")
        evaluation = firm_evaluation(self.analysis, self.times.ranking, self.level)
        return replace(findings, evaluation=evaluation)

    def _modifiers(self, findings: Findings) -> Findings:
        analysis = self.analysis
        if not analysis.cohort.features:
            raise InputError(NO_FEATURES)
        self.progress("Finding modifiers")
        horizon = self.times.ranking
        seed = _seed(analysis)
        tests = find_modifiers(analysis, horizon=horizon, random_state=seed, n_jobs=analysis.n_jobs)
        selected = tests.loc[tests["selected"], "feature"].tolist()
        if not selected:
            return replace(findings, modifiers=tests)
        profiles = modifier_profiles(
            analysis,
            features=selected[:MOST_PROFILED],
            horizon=horizon,
            level=self.level,
            random_state=seed,
            n_jobs=analysis.n_jobs,
        )
        shown = profiles[profiles["rows"] >= FEWEST_PROFILED].reset_index(drop=True)
        return replace(findings, modifiers=tests, profiles=shown)

    def _replay(self, findings: Findings) -> Findings:
        """Beside a projection, it shows how projections to the supported horizon fared."""
        source = self.analysis.source
        reach = source.in_time("replay")
        is_projected = self.times.projected is not None
        if not (source.tails or is_projected or self.replay):
            raise InputError("A metric with no end is replayed beside a projection, or when asked.")
        if self.replay is None and len(self.analysis.cohort) > MOST_REPLAYED:
            raise InputError(f"Past {MOST_REPLAYED:,} rows, replay runs only when asked for.")
        if self.replay is not None and not self.replay:
            raise InputError("Replay was turned off.")
        self.progress("Replaying earlier cut-offs")
        horizon = None if source.tails else self.times.last
        said = quick_replay(self.analysis, reach.supported if is_projected else horizon)
        return replace(findings, replay=said)

    def _looks(self, findings: Findings) -> Findings:
        analysis = self.analysis
        if not self.planned or not analysis.cohort.calendar:
            return findings
        self.progress("Looking day by day")
        return replace(findings, looks=looks_until(analysis, findings.decision))

    def _hazards(self, findings: Findings) -> Findings:
        analysis = self.analysis
        if not analysis.source.tails:
            return findings
        if self.planned:
            raise InputError("Hazard ratios and log-rank tests do not allow for repeated looks.")
        ratios = analysis.hazard_ratio(level=self.level)
        return replace(findings, hazard_ratio=ratios, log_rank=analysis.log_rank())

    def _scorecard(self, findings: Findings) -> Findings:
        guarded = findings.decision.guardrails["measure"]
        measures = list(dict.fromkeys([*scored_measures(self.analysis), *guarded]))
        if len(measures) == 1:
            return findings
        self.progress("Scoring every metric")
        scorecard = self.analysis.scorecard(
            self.times.scored, measures=measures, level=self.level, sequential=self.planned
        )
        return replace(findings, scorecard=scorecard)

    def _over_time(self, findings: Findings) -> Findings:
        analysis = self.analysis
        level = self.level
        if not self.times.finite:
            return findings
        self.progress("Forecasting and checking")
        grid = analysis.grid(until=self.times.projected)
        findings = replace(findings, curve=analysis.curve(grid, level=level))
        if analysis.lenders:
            findings = replace(findings, borrowed=analysis.borrowed)
        if findings.about.competing:
            findings = replace(findings, competing=analysis.rates(analysis.grid(), level=level))
        if not analysis.source.tails:
            return replace(findings, payback=analysis.payback(level=level))
        curves = analysis.response_curves(until=self.times.projected, level=level)
        return replace(
            findings,
            time_gained=analysis.time_gained(self.times.finite, level=level),
            delay=analysis.delay_ate(level=level),
            follow_up=analysis.follow_up,
            response_curves=curves,
            at_risk=at_risk_under(curves, analysis),
            medians=None if self.planned else analysis.medians(level=level),
            strata=average_strata(analysis),
            forecast=analysis.forecast(level=level),
            delay_sensitivity=analysis.delay_sensitivity(level=level),
            fitted_curves=analysis.fitted_curves,
        )


def firm_evaluation(
    analysis: Analysis, horizon: float | None, level: float, scores: object = None
) -> Evaluation:
    """By the supported horizon, if it is too early to tell the end for any part of the ranking."""
    found = evaluate(analysis, scores=scores, horizon=horizon, level=level)
    if "too early" not in list(found.calibration.get("verdict", [])):
        return found
    firm = evaluate(analysis, scores=scores, horizon=analysis.supported_horizon, level=level)
    tables = (firm.summary, firm.curves, firm.calibration, firm.heterogeneity)
    return Evaluation(*map(with_verdict, tables))


def quick_replay(analysis: Analysis, horizon: float | None = None) -> pd.DataFrame:
    """With the additive learner, and with each fit reused for later cut-offs."""
    return replay(
        analysis,
        horizon=horizon,
        learner="additive",
        delay=analysis.model.delay,
        reuse=True,
        random_state=_seed(analysis),
        n_jobs=analysis.n_jobs,
    )


def at_risk_under(curves: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """At every time that the axis of these curves may mark."""
    return analysis.at_risk(round_times(curves["horizon"].max()))


def average_strata(analysis: Analysis) -> pd.DataFrame:
    """The average of the model's strata, per arm, with their bounds and the verdict."""
    model = analysis.model.timed("strata")
    people = analysis.source.cohort.sample
    arms = model.arms.labels
    parameters = [model.parameters(people.codes, arm) for arm in arms]
    control_rate, *treated_rates = model.means(arms, parameters, np.inf)  # each (n,)
    rows = []
    for arm, rate in zip(arms[1:], treated_rates, strict=True):
        personal = shares(control_rate, rate, model.desirable)
        means = {name: np.average(each, weights=people.weight) for name, each in personal.items()}
        rows.append({"arm": arm, **means, "verdict": analysis.verdict(arm)})
    return pd.DataFrame(rows)


def _seed(analysis: Analysis) -> int:
    return seed_from(analysis.model.random_state)
