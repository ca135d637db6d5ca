"""From a cohort and a learner to a final fit, and to fits that have not seen each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, InputError
from latelift.learners.additive import Additive, AdditiveFit
from latelift.learners.cross_fitting import TRIAL_FOLD, cross_fitted
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Fit, Learner
from latelift.learners.stack import Stack
from latelift.learners.task import Task
from latelift.response.calendar_time import Calendar


@dataclass(frozen=True, eq=False)
class Training:
    """`trial` is the learner's fit without the fold on which it was tuned; none for "additive".

    Intervals start from `paired`, the additive fit with its pairs. `inflation` is how many
    times its variance the final fit has, and `behind` whether that fit does worse than it.
    If the `calendar` has periods, the task's rows have theirs as a last feature.
    """

    cohort: Cohort
    task: Task
    calendar: Calendar
    trial: Fit | None = None
    inflation: float = 1.0
    behind: bool = True

    @cached_property
    def final(self) -> Fit:
        return self.trial.finish(self.task) if self.trial else self.task.require_anchor()

    @cached_property
    def paired(self) -> AdditiveFit:
        """With its covariance. Under "additive", only intervals for people need it."""
        task = self.task
        fit = task.require_paired() if self.trial else task.require_anchor().paired(task)
        return fit.with_covariance(task)

    @cached_property
    def cross_fit(self) -> CrossFit[Fit]:
        task = self.task
        if self.trial is None:
            anchor = task.require_anchor()
            return cross_fitted(anchor, task.without, task.folds, threaded=task.complete)
        rest = task.anchored_without
        return cross_fitted(self.trial, rest, task.folds, trial=True, threaded=task.complete)

    @property
    def doubts(self) -> list[Doubt]:
        found = []
        solution = self.task.require_anchor().solved
        if not solution.converged:
            message = f"The additive fit had not converged after {solution.steps} steps."
            remedy = "Allow the learner more steps, name a simpler delay, or use fewer features."
            found.append(Doubt("convergence", message, remedy))
        pairs = [pair for pair in self.paired.design.pairs if pair.first != pair.second]
        if pairs and self.trial is None:
            first = self.task.encoding.names[pairs[0].first]
            second = self.task.encoding.names[pairs[0].second]
            message = f"Features {first!r} and {second!r} interact, which the additive fit ignores."
            remedy = "Per-person intervals are wider for it. Another learner would do better."
            found.append(Doubt("interactions", message, remedy))
        return found


def train(
    cohort: Cohort,
    task: Task,
    calendar: Calendar,
    learner: Learner,
    likelihoods: Sequence[Likelihood],
    prepare: Callable[[Rows], Rows] | None = None,
) -> Training:
    """Every learner starts with the additive fit, which chooses among the `likelihoods`.

    `prepare` condenses the rows, for a likelihood that needs less than their outcome.
    """
    periods = calendar.periods
    if periods:
        task = replace(task.mapped(periods.coded), encoding=periods.widened(task.encoding))
    if prepare:
        task = task.mapped(prepare)
    additive = next((each for each in members(learner) if isinstance(each, Additive)), Additive())
    task = additive.anchor(task, list(likelihoods))
    if isinstance(learner, Additive):
        return Training(cohort, task, calendar)

    paired = task.require_anchor().paired(task)
    task = replace(task, paired=paired)
    rest = task.anchored_without(TRIAL_FOLD)
    held_out = task.only(TRIAL_FOLD)
    trial = learner.fit(rest, held_out)
    # A fit's lead on its own rows, less its lead on others, counts its degrees of freedom.
    lead_inside = rest.lead(trial, rest.require_paired())
    lead_outside = held_out.lead(trial, rest.require_paired())
    optimism = max(lead_inside - lead_outside, 0) * rest.size * task.effective_share
    inflation = 1 + optimism / paired.solved.dof
    return Training(cohort, task, calendar, trial, inflation, behind=lead_outside < 0)


def members(learner: Learner) -> Sequence[Learner]:
    return learner.learners if isinstance(learner, Stack) else [learner]


def seed_from(random_state: object) -> int:
    """None asks for a fresh seed."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise InputError(f"random_state must be a whole number from 0 up, not {random_state!r}.")
    return int(random_state)
