"""What a report or a command is to decide, as the arguments of `decide`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from latelift.analysis import Analysis
from latelift.decision.deciding import decide
from latelift.decision.library import Library, read_library
from latelift.decision.record import Decision
from latelift.decision.terms import guarded_names
from latelift.errors import Doubt, InputError
from latelift.findings.scope import agreed_measure, is_chosen, main_analysis
from latelift.inference.sequential import planned_rows
from latelift.policy import Policy
from latelift.response.horizons import checked_horizon
from latelift.types import Json

PolicyOption = Policy | Mapping[str, Json]
"""A policy already learned, or options for `learn_policy`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    """The options are those of `write_report`. `own_results` is a file to leave out of a library.

    A `policy` brings its own measure, horizon and level, where it has them.
    """

    measure: str | None = None
    horizons: Sequence[float | None] = ()
    policy: PolicyOption = field(default_factory=dict)
    guardrails: Mapping[str, float] | None = None
    minimum: float = 0.0
    library: Library | None = None
    own_results: Path | None = None
    sequential: float | bool | None = None
    level: float = 0.95

    def goal(self, analysis: Analysis) -> tuple[Analysis, list[Doubt]]:
        """The analysis of the goal, and a doubt if a likelier one was passed over."""
        return main_analysis(analysis, self._measure, guarded_names(self.guardrails))

    def decision(self, analysis: Analysis) -> Decision:
        main, passed_over = self.goal(analysis)
        is_taken = not (is_chosen(analysis, self._measure) or passed_over)
        lifts = self.library
        if lifts is not None:
            lifts = read_library(lifts, main.measure, self.own_results)
        options = {"horizon": self._horizon(main), "level": self.level, **self._options}
        options["measure"] = None if is_taken else main.measure  # so that the reason names it
        return decide(
            main,
            guardrails=self.guardrails,
            minimum=self.minimum,
            library=lifts,
            sequential=self.sequential,
            **options,
        )

    def check_against(self, decision: Decision, analysis: Analysis) -> None:
        """Refuse what a decision that is already made cannot honour."""
        if not isinstance(decision, Decision):
            raise InputError(f"decision must be the result of decide, not {decision!r}.")
        conflicts = {
            "policy": bool(self._options),
            "guardrails": self.guardrails is not None,
            "minimum": self.minimum != 0,
            "library": self.library is not None,
            "measure": self.measure not in (None, decision.measure),
            "sequential": planned_rows(self.sequential) not in (None, decision.sequential),
        }
        for name, conflicts_with_it in conflicts.items():
            if conflicts_with_it:
                raise InputError(f"decision is already made, and has its own {name}. Leave it out.")
        cohort = analysis.cohort
        policy = decision.policy
        has_its_arms = list(policy.rule.arms.labels) == list(cohort.arms.labels)
        if policy.about["rows"] != len(cohort) or not has_its_arms:
            raise InputError("decision was made on another cohort. Call decide on this analysis.")

    @property
    def _options(self) -> Mapping[str, Json]:
        if isinstance(self.policy, Policy):
            return self.policy.options
        if isinstance(self.policy, Mapping):
            return self.policy
        raise InputError(
            "policy must be the result of learn_policy, or a dict of its options, not "
            f"{self.policy!r}."
        )

    @property
    def _measure(self) -> str | None:
        return agreed_measure(self.measure, self._options.get("measure"))

    def _horizon(self, main: Analysis) -> float | None:
        """The longest. Where nothing that is weighed takes one, it is the scorecard's alone."""
        longest = max(map(checked_horizon, self.horizons), default=np.inf)
        metrics = main.study.metrics
        guarded = guarded_names(self.guardrails)
        weighed = [metrics[name] for name in (main.measure, *guarded) if name in metrics]
        is_timed = any(metric.is_timed(metrics) for metric in weighed)
        return longest if is_timed and np.isfinite(longest) else None
