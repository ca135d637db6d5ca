"""The predictor of a late response: whether it comes, and after what delay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from latelift.cohort.clock import INSTANT, Clock
from latelift.cohort.first_response import DatedResponse, FirstResponse
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, Lack, cannot, warn
from latelift.learners import registry
from latelift.learners.protocol import Fit, Saved
from latelift.learners.training import Training
from latelift.metrics.fitted_predictor import CLOCK, FittedPredictor
from latelift.metrics.predictor import Common, Details, Predictions, Predictor
from latelift.metrics.response.recalibration import Course
from latelift.metrics.response.strata import preferred, shares
from latelift.metrics.schedule import Schedule
from latelift.response import follow_up
from latelift.response.awaited import Wave, chance_by
from latelift.response.borrowing import lend
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.families import Family
from latelift.response.follow_up import Support, Tail, assess, common_horizon, worst
from latelift.response.heap import Heap, Heaped
from latelift.response.history import Shape
from latelift.response.horizons import checked_horizon
from latelift.response.likelihood import response_rate
from latelift.response.loan import EXPECTED, Loan
from latelift.response.onset import AfterOnset
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array, Json, Label

_CURE = {"remainders": "remainders", "restricted": "restricted"}
_TAIL = {name: name for name in ("horizon", "longest", "seen", "low", "high")}
_TAIL |= {name: name for name in ("plateau", "borrowed", "gone")}
_WAVE = {name: name for name in ("age", "due", "chance", "growth")}
_LOAN = {"ends": "ends", "growth": "growth"}
_FIT_OF_LOAN = {"conflict": "conflict", "stretch": "stretch"}
COURSE = {name: name for name in ("ends", "observed", "expected", "counts", "staying")}
TRUST_IN_COURSE = {"even_share": "even_share", "drift": "drift"}


@dataclass(frozen=True, eq=False, kw_only=True)
class CurePredictor(FittedPredictor):
    """`tails` has one entry per arm, or one in all for doses.

    `remainders` is what the fit expects after each tail's horizon, and `courses` are the arms' life
    tables beside the fit. Where follow-up cannot show the mean delays, they are `restricted`:
    longer delays count as the supported horizon. Past that horizon, the arms whose numbers are in
    `loans` go on as finished studies did.
    """

    clock: Clock
    family: Family
    tails: Sequence[Tail]
    remainders: Sequence[float] = ()
    restricted: bool = False
    courses: Sequence[Course] = ()
    loans: Mapping[int, Loan] = field(default_factory=dict)
    kind: ClassVar[str] = "response"
    noun: ClassVar[str] = "rate"

    @staticmethod
    def of(
        measure: str,
        desirable: bool,
        training: Training,
        arms: Sequence[Support],
        shapes: Sequence[Shape | None],
    ) -> "CurePredictor":
        """`arms` are those that `analyze` found. Without any, the plain life tables give them, and
        they borrow from any `shapes`."""
        task = training.task
        rows = task.sample
        tables = plain_tables(training.cohort, knots_of(training.cohort))
        arms = arms or assess(tables, [table.supported() for table in tables], training.cohort)
        tails = [arm.tail for arm in arms]
        fits = FittedPredictor.trained(measure, desirable, training)
        draft = CurePredictor(**fits, clock=task.clock, family=task.family, tails=tails)

        remainders = []
        courses = []
        restricted = False
        for number, (table, tail) in enumerate(zip(tables, tails, strict=True)):
            arm = rows.arm if task.arms.continuous else np.full(len(rows), number, np.int8)
            parameters = draft.fit.parameters(rows.codes, arm)
            remainder = np.average(draft.remainder(parameters, tail.horizon), weights=rows.weight)
            remainders.append(float(remainder))
            own = partial(_in_arm, draft.fit, number, task.arms.continuous)
            courses.append(Course.of(table, tail, task.family, task.parts, own))
            restricted |= not draft._shows_mean_delay(parameters, rows.weight)

        if shapes:
            arms = lend(arms, shapes, np.minimum(remainders, [tail.high for tail in tails]))
        loans = {k: arm.loan for k, arm in enumerate(arms) if arm.loan and arm.borrows(np.inf)}
        for k, loan in loans.items():
            courses[k] = courses[k].growing(loan.ends, loan.growth[EXPECTED])
        return replace(
            draft,
            tails=[arm.outlook for arm in arms],
            remainders=remainders,
            restricted=restricted,
            courses=courses,
            loans=loans,
        )

    def _shows_mean_delay(self, parameters: Array, weight: Array) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            delays = self.mean_delay(parameters)
            typical = np.average(delays, weights=weight * expit(parameters[0]))
        return bool(np.isfinite(delays).all() and typical < self.clock.end(self.supported_horizon))

    @property
    def delay_family(self) -> Family:
        return self.family.family if isinstance(self.family, Heaped) else self.family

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
        self,
        codes: Array,
        arm: Array,
        outcome: FirstResponse,
        waits: Array,
        courses: Sequence[Course] = (),
    ) -> Array:
        """(len(waits), n): the chance that each silent row responds within each further wait."""
        if self.periods and isinstance(outcome, DatedResponse):
            codes = self.periods.codes(codes, outcome.entry)
        chances = np.zeros((len(waits), len(arm)))
        now = self.clock.end(outcome.time)
        for number in np.unique(arm):
            at = np.flatnonzero((arm == number) & ~outcome.event & ~outcome.left)
            parameters = self.parameters(codes[at], self.arms.labels[number])
            course = (courses or self.courses)[0 if self.arms.continuous else number]
            until = now[at] + waits[:, None]
            chances[:, at] = course.chances(self.family, self.clock, parameters, now[at], until)
        return chances

    def tail_number(self, arm: Label) -> int:
        return 0 if self.arms.continuous else self.arms.number(arm)

    def verdict(self, *arms: Label) -> str:
        return worst(self.tails[self.tail_number(arm)] for arm in arms)

    def checked(self, horizon: float | None, *arms: Label) -> float:
        by = checked_horizon(horizon)
        supported = f"the supported horizon, {self.supported_horizon:g} {self.clock.unit}"
        verdict = self.verdict(*arms)
        if np.isinf(by) and verdict != "mature":
            warn(f"Follow-up is {verdict!r} for eventual answers. Keep within {supported}.")
        elif self.supported_horizon < by < np.inf and not all(self.loan(a, by) for a in arms):
            warn(f"Horizon {by:g} is past {supported}, so this is the model's extrapolation.")
        return by

    def checked_for_table(self, horizon: float | None, *arms: Label) -> float:
        return np.inf if horizon is None else self.checked(horizon, *arms)

    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        if loan := self.loan(arm, horizon):
            growth = loan.expected(self.clock.end(horizon))
            return np.minimum(self._seen(arm, parameters) * (1 + growth), 1.0)
        return self.fitted(parameters, horizon)

    def means(self, arms: Sequence[Label], fitted: Sequence[Array], horizon: float) -> list[Array]:
        return [curve[0] for curve in self.curves(arms, fitted, np.array([horizon]))]

    def curves(self, arms: Sequence[Label], fitted: Sequence[Array], times: Array) -> list[Array]:
        """`means` by several times, each of shape (len(times), n)."""
        own = [cache(partial(self.mean, *each)) for each in zip(arms, fitted, strict=True)]
        curves = []
        for arm, curve in zip(arms, own, strict=True):
            if drawn := self.shrinkage(arm):
                curves.append(drawn.rising(own[0], curve, times))
            else:
                curves.append(np.array([curve(time) for time in times]))
        return curves

    def loan(self, arm: Label, horizon: float) -> Loan | None:
        """What the arm borrows to answer by the horizon, if anything."""
        number = self.tail_number(arm)
        return self.loans.get(number) if horizon > self.tails[number].horizon else None

    def _seen(self, arm: Label, parameters: Array) -> Array:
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

    def counted(self, arm: Label, codes: Array, ends: Array, counts: Array) -> Array:
        """One arm's responses, where those in the cell that ends at `ends[k]` count `counts[k]`."""
        parameters = self.parameters(codes, arm).astype(float)
        drops = -np.diff(counts, append=0.0)
        if loan := self.loan(arm, np.inf):
            drops = drops * (1 + loan.expected(ends))
            ends = np.minimum(ends, loan.ends[0])
        total = np.zeros(len(codes))
        for time, drop in zip(np.maximum(ends / self.clock.scale, INSTANT), drops, strict=True):
            total += drop * response_rate(self.family, parameters, float(time))
        return total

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

    def slack(self, arm: Label, parameters: Array, horizon: float) -> tuple[Array, Array]:
        tail = self.tails[self.tail_number(arm)]
        down, up = self._without_waves(arm, parameters, horizon)
        if not tail.waves or horizon <= tail.horizon:
            return down, up
        return down, up + (1 - self._seen(arm, parameters)) * chance_by(tail.waves, horizon)

    def _without_waves(self, arm: Label, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The arm's room for error in the tail, shared out by who has more still to come."""
        number = self.tail_number(arm)
        tail = self.tails[number]
        average = self.remainders[number]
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

    def mean_gradient(self, arm: Label, parameters: Array, horizon: float) -> Array:
        if loan := self.loan(arm, horizon):
            seen = self.mean_gradient(arm, parameters, self.tails[self.tail_number(arm)].horizon)
            return seen * (1 + loan.expected(self.clock.end(horizon)))
        rate = expit(parameters[0])
        gradients = np.zeros(parameters.shape)
        gradients[0] = (1 - rate) * self.fitted(parameters, horizon)
        if np.isfinite(horizon):
            end = self.clock.scaled(np.array([horizon]))
            log_sf, gradient = self.family.log_sf_gradient(end, parameters[1:])
            gradients[1:] = -rate * np.exp(log_sf) * gradient
        return gradients

    def details(self, arms: Sequence[Label], fitted: Sequence[Array], horizon: float) -> Details:
        rates = self.means(arms, fitted, np.inf)
        delays = [self.mean_delay(parameters) for parameters in fitted]
        by_arm: list[Predictions] = [
            {"delay_effect": delay - delays[0], **shares(rates[0], rate, self.desirable)}
            for rate, delay in zip(rates, delays, strict=True)
        ]
        n_people = len(rates[0])
        verdict = pd.Categorical.from_codes(np.zeros(n_people, np.int8), [self.verdict(*arms)])
        overall: Predictions = {"verdict": verdict}
        if self.loans:
            overall["borrowed"] = np.full(n_people, any(self.loan(arm, horizon) for arm in arms))
        return Details(by_arm, preferred(rates, delays, self.desirable), overall)

    def dose_sums(self, dose: float, parameters: Array, weight: Array, horizon: float) -> Array:
        responders = weight * self.mean(dose, parameters, np.inf)
        timing = [responders @ self.mean_delay(parameters), responders.sum()]
        return np.append(super().dose_sums(dose, parameters, weight, horizon), timing)

    def dose_table(self, curve: pd.DataFrame, sums: Array, horizon: float) -> pd.DataFrame:
        _, delays, responders = sums.T
        table = curve.assign(delay=delays / responders, verdict=self.verdict(self.arms.control))
        table.insert(1, "horizon", horizon)
        return table

    @property
    def _tail_names(self) -> list[Label]:
        return ["all doses"] if self.arms.continuous else list(self.arms.labels)

    def follow_up(self) -> pd.DataFrame:
        table = pd.DataFrame({"arm": self._tail_names})
        table["verdict"] = [tail.verdict for tail in self.tails]
        table["supported_horizon"] = [tail.horizon for tail in self.tails]
        if self.loans:
            table["borrowed"] = table.index.isin(list(self.loans))
        return table

    def doubts(self) -> list[Doubt]:
        doubts = follow_up.doubts(self._tail_names, self.tails)
        if self.restricted:
            message = (
                "Follow-up cannot show the mean delay, so delays are cut off at "
                f"the supported horizon, {self.supported_horizon:g} {self.clock.unit}."
            )
            doubts.append(Doubt("delay", message, "Read delay effects as within that time."))
        return doubts

    def pack_own(self) -> Saved:
        settings, arrays = super().pack_own()
        family = self.family
        settings |= keyed(self, _CURE)
        settings["onset"] = family.onset if isinstance(family, AfterOnset) else 0.0
        if isinstance(family, Heaped):
            settings["heap"] = family.heap.quantiles
        settings["family"] = registry.describe(family.unshifted)
        settings["clock"] = keyed(self.clock, CLOCK)
        settings["tails"] = list(map(_saved_tail, self.tails))
        settings["courses"] = [keyed(course, TRUST_IN_COURSE) for course in self.courses]
        settings["loans"] = {str(k): keyed(loan, _FIT_OF_LOAN) for k, loan in self.loans.items()}
        for k, course in enumerate(self.courses):
            arrays |= under(f"course{k}", keyed(course, COURSE))
        for k, loan in self.loans.items():
            arrays |= under(f"loan{k}", keyed(loan, _LOAN))
        return settings, arrays

    @classmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "CurePredictor":
        settings, arrays = saved
        family: Family = registry.restore_part(settings["family"], registry.FAMILIES)
        if "heap" in settings:
            family = Heaped(family, Heap(tuple(settings["heap"])))
        courses = [
            Course(**named(within(arrays, f"course{k}"), COURSE), **named(trust, TRUST_IN_COURSE))
            for k, trust in enumerate(settings["courses"])
        ]
        loans = {
            int(k): Loan(**named(within(arrays, f"loan{k}"), _LOAN), **named(fit, _FIT_OF_LOAN))
            for k, fit in settings["loans"].items()
        }
        return cls(
            **cls.restored(saved, common),
            **named(settings, _CURE),
            clock=Clock(**named(settings["clock"], CLOCK)),
            family=AfterOnset(family, settings["onset"]) if settings["onset"] else family,
            tails=list(map(_restored_tail, settings["tails"])),
            courses=courses,
            loans=loans,
        )


def _saved_tail(tail: Tail) -> Json:
    waves = [keyed(wave, _WAVE) for wave in tail.waves]
    return keyed(tail, _TAIL) | {"waves": waves, "sound": tail.sound}


def _restored_tail(saved: Json) -> Tail:
    waves = [Wave(**named(wave, _WAVE)) for wave in saved.get("waves", ())]
    return Tail(**named(saved, _TAIL), waves=waves, sound=saved.get("sound", True))


def _in_arm(fit: Fit, number: int, doses: bool, rows: Rows) -> tuple[Rows, Array]:
    """One arm's rows, and their parameters. All doses count as one arm."""
    own = rows if doses else rows.take(rows.arm == number)
    return own, fit.parameters(own.codes, own.arm)


def with_delays(predictor: Predictor, purpose: str) -> CurePredictor:
    """The predictor, for a question that only a first response can answer."""
    if isinstance(predictor, CurePredictor):
        return predictor
    raise cannot(purpose, predictor.measure, Lack.DELAY if predictor.timed else Lack.TIME)
