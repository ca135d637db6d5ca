"""A ratio of the means of two other metrics."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from latelift.cohort import Cohort
from latelift.errors import InputError, listing
from latelift.inference.checks import Check, outliers
from latelift.inference.fitted import FittedSource
from latelift.inference.source import ScoreSource
from latelift.metrics.fitted_predictor import FittedPredictor
from latelift.metrics.protocol import FittedMetric, Metric, Wording
from latelift.metrics.ratio.predictor import RatioPredictor
from latelift.metrics.ratio.scores import RatioSource


@dataclass(frozen=True)
class Ratio(Metric):
    """The mean of one metric over the mean of another, such as revenue per order.

    Args:
        numerator, denominator: The names of two of the cohort's other metrics.
        desirable: False where less is better. By default, as for the numerator.

    Example:
        >>> {"orders": Count(), "revenue": Total("total"), "basket": Ratio("revenue", "orders")}
    """

    numerator: str
    denominator: str

    adds_up: ClassVar[bool] = False

    def settled(self, name: str, cohort: Cohort) -> Self:
        named = cohort.roles.metrics
        allowed = [
            m for m in cohort.measures if m not in named or isinstance(named[m], FittedMetric)
        ]
        for part in (self.numerator, self.denominator):
            if part not in allowed:
                raise InputError(
                    f"Metric {name!r} must be a ratio of two of the metrics {listing(allowed, 30)}"
                    f", and names {part!r}."
                )
        if self.numerator == self.denominator:
            raise InputError(
                f"Metric {name!r} is {self.numerator!r} over itself. Name two metrics."
            )
        return super().settled(name, cohort)

    def is_timed(self, metrics: Mapping[str, Metric]) -> bool:
        return any(metrics[part].is_timed(metrics) for part in (self.numerator, self.denominator))

    def is_desirable(self, cohort: Cohort) -> bool:
        if self.desirable is not None:
            return self.desirable
        numerator = cohort.roles.metrics.get(self.numerator)
        if isinstance(numerator, Metric):
            return numerator.is_desirable(cohort)
        return cohort.desirable and self.numerator != "competing"

    def source(self, name: str, fitted: Callable[[str], FittedSource]) -> RatioSource:
        numerator = fitted(self.numerator)
        denominator = fitted(self.denominator)
        return RatioSource(name, bool(self.desirable), numerator, denominator)

    def predictor(self, name: str, fitted: Callable[[str], FittedPredictor]) -> RatioPredictor:
        numerator = fitted(self.numerator)
        return RatioPredictor(
            measure=name,
            desirable=bool(self.desirable),
            encoding=numerator.encoding,
            arms=numerator.arms,
            numerator=numerator,
            denominator=fitted(self.denominator),
        )

    def linearised(self, name: str, mean: Callable[[str], float]) -> tuple[float, dict[str, float]]:
        bottom = mean(self.denominator)
        if bottom <= 0:
            raise InputError(f"Metric {name!r} needs a mean {self.denominator!r} above 0.")
        ratio = mean(self.numerator) / bottom
        return ratio, {self.numerator: 1 / bottom, self.denominator: -ratio / bottom}

    def wording(self, name: str, is_rate: bool) -> Wording:
        label = self.label or name
        return Wording(
            f"{label} ({self.numerator} over {self.denominator})", f"unit of {label}", label
        )

    def checks(self, source: ScoreSource) -> Iterator[Check]:
        return outliers(source, f"give metric {self.numerator!r} a cap or a cap_quantile")

    def model_checks(self, source: ScoreSource) -> list[Check]:
        """It has no outcome model but its parts'."""
        return []
