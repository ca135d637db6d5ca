"""From a cohort and two options to a final fit, and to fits that have not seen each fold."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.parts import in_threads
from latelift.errors import Doubt, InputError
from latelift.learners.additive import Additive, AdditiveFit
from latelift.learners.protocol import Fit
from latelift.learners.registry import families_from, learner_from
from latelift.learners.task import Task


@dataclass(frozen=True)
class Training:
    """`trial` is the learner's fit without fold 0, on which it was tuned; none for "additive".

    Intervals start from `smooth`, the additive fit with its pairs. `inflation` is how many times
    its variance the final fit has, and `behind` whether that fit does worse than it.
    """

    task: Task
    final: Fit
    smooth: AdditiveFit
    trial: Fit | None = None
    inflation: float = 1.0
    behind: bool = True

    def fold_fits(self) -> list[Fit]:
        """For each fold, a fit to the other folds."""

        def fit(fold: int) -> Fit:
            if self.trial is not None and fold == 0:
                return self.trial
            return (self.trial or self.final).refit(self.task.anchored_without(fold))

        folds = range(self.task.n_folds)
        return in_threads(fit, folds) if self.task.complete else list(map(fit, folds))

    @property
    def doubts(self) -> list[Doubt]:
        solution, pairs, found = self.task.anchor.solution, self.smooth.design.pairs, []
        if not solution.converged:
            message = f"The additive fit had not converged after {solution.steps} steps."
            remedy = "Raise Additive(max_steps=...), name a simpler delay, or use fewer features."
            found.append(Doubt("convergence", message, remedy))
        if pairs and self.trial is None:
            first, second = (self.task.encoding.names[j] for j in pairs[0][:2])
            message = f"Features {first!r} and {second!r} interact, which the additive fit ignores."
            remedy = "Per-person intervals are wider for it. Another learner would do better."
            found.append(Doubt("interactions", message, remedy))
        return found


def train(cohort: Cohort, learner: Any, delay: Any, random_state: Any) -> Training:
    """Every learner starts with the additive fit, which chooses the family and gives intervals."""
    require_cohort(cohort)
    cohort.require_fit("Fitting")
    chosen, task = learner_from(learner, cohort.arms), Task.of(cohort, seed_from(random_state))
    delays = task.clock.scaled(task.sample.time[task.sample.event])
    families = [family.adapted(delays) for family in families_from(delay)]
    members = getattr(chosen, "learners", [chosen])
    additive = next((member for member in members if isinstance(member, Additive)), Additive())
    family, anchor = additive.anchor(task, families)
    task = replace(task, family=family, anchor=anchor, paired=anchor)
    smooth = anchor.paired(task)
    if isinstance(chosen, Additive):
        return Training(task, anchor, smooth)

    task = replace(task, paired=smooth)
    rest, held_out = task.anchored_without(0), task.only(0)
    if not len(rest.sample) or not len(held_out.sample):
        return Training(task, anchor, smooth)  # too few rows or clusters to hold any out
    trial = chosen.fit(rest, held_out)
    # A fit's lead on its own rows, less its lead on others, counts the freedom that it used.
    inside, outside = (rows.lead(trial, rest.paired) for rows in (rest, held_out))
    inflation = 1 + max(inside - outside, 0) * rest.size * task.worth / smooth.freedom()
    return Training(task, trial.finish(task), smooth, trial, inflation, outside < 0)


def require_cohort(cohort: object) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Give a Cohort, not a {type(cohort).__name__}. Cohort.from_frame makes one of a table."
        )


def seed_from(random_state: Any) -> int:
    """None asks for a fresh seed."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise InputError(f"random_state must be a whole number from 0 up, not {random_state!r}.")
    return int(random_state)
