"""What a metric is. Questions, charts, the report and the commands ask it, and never its kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from latelift.cohort import Cohort, suspects
from latelift.cohort.clock import Clock
from latelift.cohort.definition import Definition
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.errors import Doubt, InputError
from latelift.inference.checks import Check, calibration_check
from latelift.inference.fitted import Fitted, FittedSource
from latelift.inference.source import ScoreSource
from latelift.learners.training import Training
from latelift.metrics.fitted_predictor import FittedPredictor
from latelift.metrics.predictor import Predictor
from latelift.metrics.total.path import Paths
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.metrics.study import Past, Split

NOT_LENT = "It borrows nothing from history."

Aspects = Literal["whether and when", "distribution", "mean"]
"""In which respects an effect on a metric can differ between people."""


class Wording(NamedTuple):
    """A metric in prose: as in "revenue per person", "one unit of revenue" and "revenue won"."""

    quantity: str
    one: str
    things: str


@dataclass(frozen=True, kw_only=True)
class Metric(Definition, ABC):
    """Something to judge a test by. To write one, subclass `TotalMetric` or `MeanMetric`.

    Args:
        desirable: False where less is better.
        label: What to call it in sentences; by default its name.
        unit: What its values are counted in, such as "EUR", for the scorecard.
    """

    desirable: bool | None = None
    label: str | None = None
    unit: str | None = None

    has_delays: ClassVar[bool] = False
    """Whether it is a first response, with a delay and an eventual rate."""
    adds_up: ClassVar[bool] = True
    """Whether twice the people have twice as much of it, so that gains can be told per 1,000."""
    aspects: ClassVar[Aspects] = "mean"

    def __post_init__(self) -> None:
        for option in ("desirable", "label", "unit"):  # a subclass may set these in its body
            if getattr(self, option) is None:
                object.__setattr__(self, option, getattr(type(self), option))
        if self.desirable not in (True, False, None):
            raise InputError(f"desirable must be True or False, not {self.desirable!r}.")

    @abstractmethod
    def source(self, name: str, fitted: Callable[[str], FittedSource]) -> ScoreSource:
        """Its scores, given those of any `FittedMetric` by name."""

    @abstractmethod
    def predictor(self, name: str, fitted: Callable[[str], FittedPredictor]) -> Predictor:
        """Its predictions for people, likewise."""

    def is_timed(self, metrics: Mapping[str, "Metric"]) -> bool:
        """Whether it takes a horizon. `metrics` are all of its cohort's."""
        return True

    def is_desirable(self, cohort: Cohort) -> bool:
        """Where `desirable` is not given, more is better. A log's events are as the cohort says."""
        if self.desirable is None:
            return cohort.desirable or not self.needs_log()
        return self.desirable

    def settled(self, name: str, cohort: Cohort) -> Self:
        return self._with(desirable=self.is_desirable(cohort))

    def wording(self, name: str, is_rate: bool) -> Wording:
        label = self.label or name
        quantity = f"the rate of {label}" if is_rate else f"mean {label}"
        return Wording(quantity, f"unit of {label}", label)

    def linearised(self, name: str, mean: Callable[[str], float]) -> tuple[float, dict[str, float]]:
        """Its value, given the `mean` of any fitted metric, and its slope in each of those."""
        return mean(name), {name: 1.0}

    def may_be_money(self, amount: Hashable) -> bool:
        """Whether it could stand for all that people bring in, given the log's column `amount`."""
        return False

    @property
    def counts_wins(self) -> bool:
        """Whether it counts, from the start, events that are good, on which a cost may be paid."""
        return False

    def levels_off(self, source: ScoreSource) -> bool:
        """Whether its own definition makes early gains shrink, so that none shows a payback."""
        return False

    def paths(self, source: Callable[[], FittedSource]) -> Paths | None:
        """For a later test to borrow: how it built up, if it is a total."""
        return None

    def loans(self, source: ScoreSource) -> pd.DataFrame:
        """The table of `Analysis.borrowed`."""
        return pd.DataFrame({"arm": source.cohort.arms.labels, "share": 0.0, "note": NOT_LENT})

    def companion(self, cohort: Cohort) -> str | None:
        """The name of a metric without which its effects would mislead, to stand beside them.

        A log's competing event ends every metric of its cohort."""
        roles = cohort.roles
        ends_all = roles.log and roles.competes and "competing" in cohort.measures
        return "competing" if ends_all else None

    def remark(self, horizon: float) -> str:
        """What a reader must know to read its effect by this horizon aright."""
        return ""

    def checks(self, source: ScoreSource) -> Iterable[Check]:
        """Of what could make its average effect mislead."""
        return ()

    def model_checks(self, source: ScoreSource) -> Iterable[Check]:
        """Of its outcome model, on which its per-person answers lean."""
        return [calibration_check(source)]

    def _with(self, **changes: object) -> Self:
        """`dataclasses.replace`, for subclasses with any constructor."""
        other = copy(self)
        vars(other).update(changes)
        return other


@dataclass(frozen=True, kw_only=True)
class FittedMetric(Metric):
    """A metric with an outcome for each person, and so with an outcome model of its own."""

    @abstractmethod
    def outcome(self, records: Records) -> Outcome:
        """Each person's, in one chunk."""

    @abstractmethod
    def require_something(self, name: str, cohort: Cohort) -> None:
        """Refuse a `measured` cohort from which there is nothing to learn."""

    @abstractmethod
    def train(self, cohort: Cohort, split: "Split") -> Training:
        """Its outcome model, on the `measured` cohort."""

    @abstractmethod
    def fitted_source(self, fitted: Fitted, split: "Split") -> FittedSource: ...

    @abstractmethod
    def fitted_predictor(self, name: str, split: "Split") -> FittedPredictor: ...

    def source(self, name: str, fitted: Callable[[str], FittedSource]) -> ScoreSource:
        return fitted(name)

    def predictor(self, name: str, fitted: Callable[[str], FittedPredictor]) -> Predictor:
        return fitted(name)

    def aided(self, source: FittedSource, past: "Past") -> FittedSource:
        """Its scores, with what finished studies lend to it."""
        return source

    def measured(self, name: str, cohort: Cohort) -> Cohort:
        """The cohort with this metric's outcome."""
        if name == cohort.roles.own_measure:
            return cohort
        return cohort.measured(name, self.outcome, self.clock(name, cohort))

    def clock(self, name: str, cohort: Cohort) -> Clock | None:
        return None if cohort.plain else cohort.clock

    def flag_faults(self, records: Records) -> None:
        if self.people_columns():
            self.outcome(records)

    def cohort_doubts(self, name: str, cohort: Cohort) -> list[Doubt]:
        """The log's own features come from before the start, so only columns can leak."""
        if not self.people_columns():
            return []
        return suspects.leaks(cohort.sampled(name, self.outcome), cohort.encoding)


@dataclass(frozen=True, kw_only=True)
class Capped(FittedMetric):
    """A metric whose value for one person may be limited.

    Args:
        cap: The most that a person counts for, in either direction from zero.
        cap_quantile: In place of `cap`: the quantile of people's values so far at which to put
            it. It is taken from all arms together.
    """

    cap: float | None = None
    cap_quantile: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cap is not None and self.cap_quantile is not None:
            raise InputError("Give cap or cap_quantile, not both.")
        if self.cap is not None and not is_between(self.cap, 0, np.inf):
            raise InputError(f"cap must be a number above 0, not {self.cap!r}.")
        if self.cap_quantile is not None and not is_between(self.cap_quantile, 0.5, 1):
            raise InputError(
                f"cap_quantile must be between 0.5 and 1, such as 0.999, not {self.cap_quantile!r}."
            )

    def settled(self, name: str, cohort: Cohort) -> Self:
        metric = super().settled(name, cohort)
        if self.cap_quantile is None:
            return metric
        rows = cohort.sampled(name, self.outcome)
        sizes = np.abs(rows.outcome.so_far)
        order = np.argsort(sizes)
        shares = np.cumsum(rows.weight[order]) / rows.weight.sum()
        place = max(int(np.searchsorted(shares, self.cap_quantile + 1e-12)) - 1, 0)
        return metric._with(cap=float(sizes[order[place]]))

    def capped(self, values: Array) -> Array:
        return values if self.cap is None else np.clip(values, -self.cap, self.cap)

    def require_cap(self, name: str) -> None:
        if self.cap == 0:
            raise InputError(
                f"Metric {name!r} is 0 for a share {self.cap_quantile:g} of people or more, so "
                "its cap would be 0. Raise cap_quantile, or give cap."
            )

    def remark(self, horizon: float) -> str:
        return "" if self.cap is None else f"Each person counts for at most {self.cap:.4g}."

    @property
    def cure(self) -> str:
        """How to cap it, for the warning about outliers."""
        if self.cap is not None:
            return "lower its cap"
        return f"cap each person's value, with a metric such as {self.with_quantile}"

    @property
    def with_quantile(self) -> str:
        return f"{type(self).__name__}(..., cap_quantile=0.99)"


def is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def declared(columns: Sequence[Hashable]) -> list[Hashable]:
    """A user's `columns`, which may be one name."""
    return [columns] if isinstance(columns, str) else list(columns)


def one_each(given: object, n_rows: int, metric: object) -> Array:
    """What a user's `values` returned, as floats."""
    values = np.array(given, float)
    if values.shape != (n_rows,):
        raise InputError(
            f"{type(metric).__name__}.values must give one number for each of its {n_rows:,} rows, "
            f"and gave the shape {values.shape}."
        )
    return values
