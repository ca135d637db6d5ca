"""All that a report shows, as one record. `results.json` has its fields as keys."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from latelift.decision.record import Decision
from latelift.errors import Doubt
from latelift.findings.about import About
from latelift.findings.provenance import Provenance
from latelift.findings.rules import Rules
from latelift.policy import Evaluation
from latelift.types import Label


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """Summaries only: nothing here grows with the rows or describes one of them.

    All but the `scorecard` and the checks is about the main metric. Most tables are those of the
    `Analysis` method of the same name. One that does not apply is None.

    Attributes:
        decision: That of `decide`, and `policy` its rules as text.
        effects: By the horizons asked for, or else the supported one; then the eventual effect.
        remark: What a reader must know to read those aright, such as that they are capped.
        groups: The same by each grouping column, and `populations` for compliers and the like.
        subgroups: The groups at the last finite horizon and, if that is projected, the supported.
        evaluation: About the eventual effect, unless it is too early for that.
        curve: Up to the supported horizon, and on to a projected one.
        looks: The table of `monitor`, where intervals are sequential.
        competing: The curves of the response and of its competing event.
        left_out: Why a step was not run, under its name.
    """

    decision: Decision
    about: About
    provenance: Provenance
    counts: pd.DataFrame
    delay_blind: pd.DataFrame
    effects: pd.DataFrame
    remark: str
    rates: pd.DataFrame
    lift: pd.DataFrame
    sensitivity: pd.DataFrame
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    calibration: pd.DataFrame
    policy: Rules
    doubts: Sequence[Doubt]
    scorecard: pd.DataFrame | None = None

    # Of a metric that takes a horizon
    curve: pd.DataFrame | None = None
    payback: pd.DataFrame | None = None

    # Of a first response
    time_gained: pd.DataFrame | None = None
    delay: pd.DataFrame | None = None
    follow_up: pd.DataFrame | None = None
    response_curves: pd.DataFrame | None = None
    strata: pd.DataFrame | None = None
    forecast: pd.DataFrame | None = None
    delay_sensitivity: pd.DataFrame | None = None
    fitted_curves: pd.DataFrame | None = None
    borrowed: pd.DataFrame | None = None
    competing: pd.DataFrame | None = None
    replay: pd.DataFrame | None = None
    hazard_ratio: pd.DataFrame | None = None
    log_rank: pd.DataFrame | None = None
    medians: pd.DataFrame | None = None
    at_risk: pd.DataFrame | None = None

    # As the options and the features allow
    looks: pd.DataFrame | None = None
    subgroups: pd.DataFrame | None = None
    populations: dict[str, pd.DataFrame] = field(default_factory=dict)
    groups: dict[Hashable, pd.DataFrame] = field(default_factory=dict)
    evaluation: Evaluation | None = None
    modifiers: pd.DataFrame | None = None
    profiles: pd.DataFrame | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    truth: pd.DataFrame | None = None

    @property
    def projected_horizon(self) -> float | None:
        """The longest by which an effect on the main metric is projected."""
        if "verdict" not in self.effects:
            return None
        return max(
            self.effects.loc[self.effects["verdict"] == "projected", "horizon"], default=None
        )

    @property
    def leading(self) -> pd.DataFrame:
        """Each arm's effect to lead with: by a projected horizon, if one was asked for. Otherwise
        the eventual one, unless it is too early for that."""
        if "horizon" not in self.effects:
            return self.effects
        horizons = self.effects["horizon"]
        leads_with_end = self.about.verdict != "too early" and self.projected_horizon is None
        usable = np.isfinite(horizons) | leads_with_end
        return self.effects[horizons == horizons[usable].max()]

    @property
    def varied_arms(self) -> list[Label]:
        """The arms whose effect differs between people, by Bonferroni's rule over the arms."""
        if self.evaluation is None:
            return []
        tests = self.evaluation.heterogeneity
        varied = tests["p_value"] * len(tests) < 1 - self.about.level
        return tests.loc[varied, "arm"].tolist()
