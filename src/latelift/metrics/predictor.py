"""A metric's answers for coded people. Arms are labels or doses, and times are as recorded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from latelift.cohort import saving as cohort_saving
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, Lack, cannot
from latelift.learners.protocol import Fit, Saved
from latelift.metrics.shrinkage import Shrinkage
from latelift.metrics.total.path import Paths
from latelift.response.families import Family
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array, Json, Label

Predictions = dict[str, Array]
"""Columns by name, for one chunk of people."""

_SHRINKAGE = {"horizons": "horizons", "averages": "averages", "bounds": "bounds"}


class Details(NamedTuple):
    """What a table of predictions has beside means and effects: columns for each arm, the
    position of each person's best arm, and columns about all arms."""

    by_arm: Sequence[Predictions]
    best: Array
    overall: Predictions


class Common(TypedDict):
    """The fields of every `Predictor`."""

    measure: str
    desirable: bool
    encoding: Encoding
    arms: Arms
    shrinkages: Mapping[int, Shrinkage]


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(ABC):
    """Arms whose numbers are in `shrinkages` have differences between people that are in doubt."""

    measure: str
    desirable: bool
    encoding: Encoding
    arms: Arms
    shrinkages: Mapping[int, Shrinkage] = field(default_factory=dict)

    kind: ClassVar[str]
    """Its name in a saved file."""
    noun: ClassVar[str] = "mean"
    always_confirmed: ClassVar[bool] = False
    """Whether its differences between people need confirming under every learner."""
    _kinds: ClassVar[dict[str, type["Predictor"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Predictor._kinds[cls.kind] = cls

    @abstractmethod
    def parameters(self, codes: Array, arm: Label) -> Array:
        """(n_parameters, n): all that `mean` needs to know of each person, under one arm."""

    @abstractmethod
    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        """The expected outcome: for a response, its chance by the horizon."""

    @abstractmethod
    def effect_interval(
        self, codes: Array, arm: Label, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """The effect and its limits. `fitted` has the parameters under the control and `arm`."""

    @abstractmethod
    def signal(self, codes: Array, arm: Label, horizons: Array) -> float:
        """The spread of people's effects over their sampling error, pooled over the horizons."""

    @property
    @abstractmethod
    def outcome_fit(self) -> Fit:
        """The learner's fit, to tell which learners it is made of."""

    def means(self, arms: Sequence[Label], fitted: Sequence[Array], horizon: float) -> list[Array]:
        """The `mean` of the control and then of other arms, each after any shrinkage."""
        control = self.mean(arms[0], fitted[0], horizon)
        means = [control]
        for arm, parameters in zip(arms[1:], fitted[1:], strict=True):
            mean = self.mean(arm, parameters, horizon)
            drawn = self.shrinkage(arm)
            means.append(drawn.treated(control, mean, horizon) if drawn else mean)
        return means

    def needs_control(self, arm: Label, horizon: float) -> bool:
        """Whether `means` needs the control's parameters to tell this arm's."""
        return self.shrinkage(arm) is not None

    def shrinkage(self, arm: Label) -> Shrinkage | None:
        return self.shrinkages.get(self.arms.number(arm)) if self.shrinkages else None

    @property
    def confirmed(self) -> list[float]:
        """For each arm but the control, the share of its effects that is the fit's own."""
        numbers = () if self.arms.continuous else range(1, len(self.arms))
        return [self.shrinkages[k].share if k in self.shrinkages else 1.0 for k in numbers]

    @property
    def supported_horizon(self) -> float:
        """Infinite where time plays no part."""
        return np.inf

    @property
    def timed(self) -> bool:
        return bool(np.isfinite(self.supported_horizon))

    def checked(self, horizon: float | None, *arms: Label) -> float:
        """The horizon as a number, with a warning if the answer there is an extrapolation."""
        if horizon is not None:
            raise cannot("A horizon", self.measure, Lack.TIME)
        return np.inf

    def checked_for_table(self, horizon: float | None, *arms: Label) -> float:
        """The same, without any warning that a column of `details` gives."""
        return self.checked(horizon, *arms)

    def horizons(self, rows: Rows, count: int) -> Array:
        """Up to `count` ascending horizons that span what was seen of the rows."""
        return np.array([np.inf])

    def horizons_after(self, horizon: float) -> Array:
        """A few that span the rest of what can be asked for."""
        return np.zeros(0)

    def details(self, arms: Sequence[Label], fitted: Sequence[Array], horizon: float) -> Details:
        means = np.array(self.means(arms, fitted, horizon))
        best = np.argmax(means if self.desirable else -means, axis=0)
        return Details([{} for _ in arms], best, {})

    def dose_sums(self, dose: float, parameters: Array, weight: Array, horizon: float) -> Array:
        """Weighted sums over some people, for `dose_table`. The first is that of their means."""
        return np.array([weight @ self.mean(dose, parameters, horizon)])

    def dose_table(self, curve: pd.DataFrame, sums: Array, horizon: float) -> pd.DataFrame:
        """The `curve` of means and effects, with whatever else the `sums` of each dose show."""
        return curve

    @property
    def delay_family(self) -> Family | None:
        return None

    @property
    def paths(self) -> Paths | None:
        """For a later test to borrow: how it built up, if it is a total."""
        return None

    def follow_up(self) -> pd.DataFrame | None:
        """A row per arm with its verdict and supported horizon, for a metric that has an end."""
        return None

    def doubts(self) -> list[Doubt]:
        return []

    # Saving. Keys never change; attributes may.

    @abstractmethod
    def pack_own(self) -> Saved: ...

    @classmethod
    @abstractmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "Predictor": ...

    def pack(self) -> Saved:
        settings, arrays = self.pack_own()
        settings["cohort"], coding = cohort_saving.pack(self.encoding, self.arms)
        settings["kind"] = self.kind
        settings["measure"] = self.measure
        settings["desirable"] = self.desirable
        settings["shares"] = {str(k): drawn.share for k, drawn in self.shrinkages.items()}
        for k, drawn in self.shrinkages.items():
            arrays |= under(f"shrinkage{k}", keyed(drawn, _SHRINKAGE))
        return settings, arrays | under("cohort", coding)

    @staticmethod
    def unpack(settings: dict[str, Json], arrays: dict[str, Array]) -> "Predictor":
        encoding, arms = cohort_saving.unpack(settings["cohort"], within(arrays, "cohort"))
        shrinkages = {
            int(k): Shrinkage(share, **named(within(arrays, f"shrinkage{k}"), _SHRINKAGE))
            for k, share in settings["shares"].items()
        }
        common = Common(
            measure=settings["measure"],
            desirable=settings["desirable"],
            encoding=encoding,
            arms=arms,
            shrinkages=shrinkages,
        )
        return Predictor._kinds[settings["kind"]].unpack_own((settings, arrays), common)


def pack_all(predictors: Sequence[Predictor]) -> Saved:
    settings = []
    arrays: dict[str, Array] = {}
    for number, predictor in enumerate(predictors):
        about, own = predictor.pack()
        settings.append(about)
        arrays |= under(f"predictors/{number}", own)
    return {"predictors": settings}, arrays


def unpack_all(settings: Mapping[str, Json], arrays: Mapping[str, Array]) -> list[Predictor]:
    """The predictors, each tried on one person so that damage shows now and not at a later call."""
    predictors = []
    for number, about in enumerate(settings["predictors"]):
        predictor = Predictor.unpack(about, within(arrays, f"predictors/{number}"))
        codes = np.array([[f.size - 1 for f in predictor.encoding.features]], np.uint8)
        pair = (predictor.arms.control, predictor.arms.labels[-1])
        fitted = [predictor.parameters(codes, arm) for arm in pair]
        predictor.details(pair, fitted, np.inf)
        if not np.isfinite(predictor.effect_interval(codes, pair[1], fitted, np.inf, 0.95)).all():
            raise ValueError("its predictions are not numbers")
        predictors.append(predictor)
    return predictors
