"""The predictor of a late response: whether it comes, and after what delay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import INSTANT, Clock
from latelift.cohort.rows import Rows
from latelift.errors import warn
from latelift.learners.training import Training
from latelift.metrics.predictor import Predictor
from latelift.metrics.response.recalibration import MOST_ROWS, Course
from latelift.metrics.schedule import Schedule
from latelift.response.borrowing import lend
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.families import Family
from latelift.response.follow_up import Support, Tail, assess, common_horizon, worst
from latelift.response.history import Shape
from latelift.response.horizons import checked_horizon
from latelift.response.likelihood import pending, response_rate
from latelift.response.loan import EXPECTED, Loan
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class CurePredictor(Predictor):
    """`tails` has one entry per arm, or one in all for doses.

    `remainders` is what the fit expects after each tail's horizon, and `courses` are the arms' life
    tables beside the fit; a file of format 1 has none. Where follow-up cannot show the mean
    delays, they are `restricted`: longer delays count as the supported horizon. Past that horizon,
    the arms whose numbers are in `loans` go on as finished studies did.
    """

    clock: Clock
    family: Family
    tails: Sequence[Tail]
    remainders: Sequence[float] = ()
    restricted: bool = False
    courses: Sequence[Course] = ()
    loans: Mapping[int, Loan] = field(default_factory=dict)

    @staticmethod
    def of(
        training: Training, arms: Sequence[Support], shapes: Sequence[Shape | None] = ()
    ) -> "CurePredictor":
        """`arms` are those that `analyze` found. Without any, the plain life tables give them, and
        they borrow from any `shapes`."""
        cohort, task, rows = training.cohort, training.task, training.task.sample
        tables = plain_tables(cohort, knots_of(cohort))
        arms = arms or assess(tables, [table.supported() for table in tables])
        tails = [arm.tail for arm in arms]
        shared = Predictor.shared(training)
        draft = CurePredictor(**shared, clock=task.clock, family=task.family, tails=tails)
        remainders, courses, restricted = [], [], False
        for number, (table, tail) in enumerate(zip(tables, tails, strict=True)):
            arm = rows.arm if task.arms.continuous else np.full(len(rows), number, np.int8)
            parameters = draft.fit.parameters(rows.codes, arm)
            remainders.append(
                float(np.average(draft.remainder(parameters, tail.horizon), weights=rows.weight))
            )
            own = np.flatnonzero((rows.arm == arm) & (rows.weight > 0))[:MOST_ROWS]
            courses.append(Course.of(table, tail, task.family, rows.take(own), parameters[:, own]))
            with np.errstate(over="ignore", invalid="ignore"):
                delays = draft.mean_delay(parameters)
                typical = np.average(delays, weights=rows.weight * expit(parameters[0]))
            restricted |= not (
                np.isfinite(delays).all() and typical < task.clock.end(draft.supported_horizon)
            )
        if shapes:
            arms = lend(arms, shapes, np.minimum(remainders, [tail.high for tail in tails]))
        loans = {k: arm.loan for k, arm in enumerate(arms) if arm.loan and arm.borrows(np.inf)}
        for k, loan in loans.items():
            courses[k] = courses[k].growing(loan.ends, loan.growth[EXPECTED])
        found: dict[str, Any] = {"remainders": remainders, "courses": courses, "loans": loans}
        return replace(draft, **found, restricted=restricted, tails=[arm.outlook for arm in arms])

    @property
    def supported_horizon(self) -> float:
        return common_horizon([tail.horizon for tail in self.tails])

    def horizons(self, rows: Rows, count: int) -> Array:
        """Evenly spaced quantiles of the responses up to the supported horizon, and that itself."""
        seen = np.append(rows.time[rows.event & (rows.time <= self.supported_horizon)], 0.0)
        quantiles = np.quantile(seen, np.linspace(0, 1, count)[:-1], method="lower")
        return np.unique(np.append(quantiles, self.supported_horizon))

    def horizons_after(self, horizon: float) -> Array:
        return np.append(horizon + self.clock.scale * np.geomspace(0.05, 1_000, 32), np.inf)

    def chances(
        self, codes: Array, arm: Array, outcome: Any, waits: Array, courses: Sequence[Course] = ()
    ) -> Array:
        """(len(waits), n): the chance that each silent row responds within each further wait."""
        if self.periods and hasattr(outcome, "entry"):
            codes = self.periods.codes(codes, outcome.entry)
        chances, now = np.zeros((len(waits), len(arm))), self.clock.end(outcome.time)
        for number in np.unique(arm):
            at = np.flatnonzero((arm == number) & ~outcome.event & ~outcome.left)
            parameters = self.parameters(codes[at], self.arms.labels[number])
            if courses := courses or self.courses:
                course = courses[0 if self.arms.continuous else number]
                until = now[at] + waits[:, None]
                chances[:, at] = course.chances(self.family, self.clock, parameters, now[at], until)
            else:
                chances[:, at] = pending(self.family, parameters, self.clock.observed(outcome[at]))
        return chances

    def tail_number(self, arm: Any) -> int:
        return 0 if self.arms.continuous else self.arms.number(arm)

    def verdict(self, *arms: Any) -> str:
        return worst(self.tails[self.tail_number(arm)] for arm in arms)

    def checked(self, horizon: float | None, *arms: Any) -> float:
        by = checked_horizon(horizon)
        supported = f"the supported horizon, {self.supported_horizon:g} {self.clock.unit}"
        if np.isinf(by) and (verdict := self.verdict(*arms)) != "mature":
            warn(f"Follow-up is {verdict!r} for eventual answers. Keep within {supported}.")
        elif self.supported_horizon < by < np.inf and not all(self.loan(a, by) for a in arms):
            warn(f"Horizon {by:g} is past {supported}, so this is the model's extrapolation.")
        return by

    def mean(self, arm: Any, parameters: Array, horizon: float) -> Array:
        if loan := self.loan(arm, horizon):
            growth = loan.expected(self.clock.end(horizon))
            return np.minimum(self._seen(arm, parameters) * (1 + growth), 1.0)
        return self.fitted(parameters, horizon)

    def loan(self, arm: Any, horizon: float) -> Loan | None:
        """What the arm borrows to answer by the horizon, if anything."""
        number = self.tail_number(arm)
        return self.loans.get(number) if horizon > self.tails[number].horizon else None

    def _seen(self, arm: Any, parameters: Array) -> Array:
        return self.fitted(parameters, self.tails[self.tail_number(arm)].horizon)

    def fitted(self, parameters: Array, horizon: float) -> Array:
        """The chance of responding by the horizon, as the fit alone has it."""
        return response_rate(self.family, parameters, float(self.clock.scaled(horizon)))

    def schedule(self, horizon: float, discount: float) -> Schedule:
        end = float(self.clock.end(horizon))
        return Schedule.discounted(discount, len(self.arms), end, self.clock.scale)

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        """(n, n_arms): each arm's responses, counted by the schedule."""
        each = zip(self.arms.labels, schedule.counts, strict=True)
        return np.column_stack(
            [self.counted(a, codes, schedule.ends, counts) for a, counts in each]
        )

    def counted(self, arm: Any, codes: Array, ends: Array, counts: Array) -> Array:
        """One arm's responses, where those in the cell that ends at `ends[k]` count `counts[k]`."""
        parameters, drops = self.parameters(codes, arm).astype(float), -np.diff(counts, append=0.0)
        if loan := self.loan(arm, np.inf):
            ends, drops = np.minimum(ends, loan.ends[0]), drops * (1 + loan.expected(ends))
        times = np.maximum(ends / self.clock.scale, INSTANT).tolist()
        terms = (
            d * response_rate(self.family, parameters, t) for t, d in zip(times, drops, strict=True)
        )
        return reduce(np.add, terms)

    def remainder(self, parameters: Array, horizon: float) -> Array:
        """The chance of responding, but only after `horizon`."""
        return expit(parameters[0]) - self.fitted(parameters, horizon)

    def mean_delay(self, parameters: Array) -> Array:
        if not self.restricted:
            return self.clock.scale * self.family.mean(parameters[1:])
        limit = float(self.clock.scaled(self.supported_horizon))
        return self.clock.scale * self.family.restricted_mean(limit, parameters[1:])

    def waiting(self, parameters: Array, times: Array) -> Array:
        """(n, len(times)): the chance that a responder is still to respond."""
        return np.exp(self.family.log_sf(self.clock.scaled(times)[None], parameters[1:, :, None]))

    def slack(self, arm: Any, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The arm's room for error in the tail, shared out by who has more still to come."""
        number = self.tail_number(arm)
        tail, average = self.tails[number], self.remainders[number]
        if horizon <= tail.horizon:
            return np.zeros(1), np.zeros(1)
        if loan := self.loan(arm, horizon):
            down, up = np.diff(loan.limits(float(self.clock.end(horizon)), whole=False))
            return down * self._seen(arm, parameters), up * self._seen(arm, parameters)
        later = self.remainder(parameters, tail.horizon)
        reached = 1 - self.remainder(parameters, horizon) / np.maximum(later, 1e-12)
        down, up = tail.slack(average)
        share = tail.exposure(later, 1.0, average) * reached
        return down * share, up * share

    def mean_gradient(self, arm: Any, parameters: Array, horizon: float) -> Array:
        if loan := self.loan(arm, horizon):
            seen = self.mean_gradient(arm, parameters, self.tails[self.tail_number(arm)].horizon)
            return seen * (1 + loan.expected(self.clock.end(horizon)))
        rate, gradients = expit(parameters[0]), np.zeros(parameters.shape)
        gradients[0] = (1 - rate) * self.fitted(parameters, horizon)
        if np.isfinite(horizon):
            end = self.clock.scaled(np.array([horizon]))
            log_sf, gradient = self.family.log_sf_gradient(end, parameters[1:])
            gradients[1:] = -rate * np.exp(log_sf) * gradient
        return gradients
