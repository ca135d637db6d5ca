"""The two metrics that a trial's roles give: its competing event, and who took the treatment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from latelift.cohort import Cohort, receipt
from latelift.cohort.arms import Arms
from latelift.cohort.clock import Clock
from latelift.cohort.competing import Competing as Rivalry
from latelift.cohort.deaths import MortalLog
from latelift.cohort.definition import Columns
from latelift.cohort.first_response import FirstResponse
from latelift.cohort.records import Records
from latelift.errors import InputError
from latelift.inference.checks import Check
from latelift.inference.estimator import whole_means
from latelift.inference.fitted import Fitted
from latelift.inference.source import ScoreSource
from latelift.metrics.mean.metric import Mean
from latelift.metrics.response.metric import FirstEvent
from latelift.metrics.response.scores import ResponseSource
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.metrics.study import Split

CLEARLY = 0.95
FEW_COMPLY = 0.8  # of those assigned: with fewer, the effect of assignment understates much


@dataclass(frozen=True, kw_only=True)
class Competing(FirstEvent):
    """The cumulative incidence of the cohort's competing event.

    Every cohort with such events has it as "competing", where fewer is better. For one that is
    good, such as leaving hospital, name `Competing(desirable=True)` among the `metrics`.
    """

    desirable: bool | None = False

    def settled(self, name: str, cohort: Cohort) -> "Competing":
        if not cohort.roles.competes:
            raise InputError(
                f"Metric {name!r} needs competing events: give competing or its codes."
            )
        return self

    def outcome(self, records: Records) -> FirstResponse:
        if isinstance(records.own, MortalLog):
            return records.own.lifetime.as_response()
        assert isinstance(records.own, Rivalry)
        return records.own.swapped()

    def clock(self, name: str, cohort: Cohort) -> Clock:
        """Beside a log it has a pace, and perhaps steps, of its own."""
        if not cohort.roles.log:
            return cohort.clock
        rows = cohort.sampled(name, self.outcome)
        return Clock.read(rows.time.clip(0), rows.event, cohort.unit, cohort.roles.resolution)

    def fitted_source(self, fitted: Fitted, split: "Split") -> ResponseSource:
        if split.cohort.roles.log:
            return ResponseSource(fitted, split.window_censoring)
        return super().fitted_source(fitted, split)

    def origin(self, name: str, cohort: Cohort) -> str:
        return f"for metric {name!r}"

    def rival(self, cohort: Cohort) -> str | None:
        return None if cohort.roles.log else "response"

    def companion(self, cohort: Cohort) -> None:
        return None

    def checks(self, source: ScoreSource) -> Iterator[Check]:
        cohort = source.cohort
        horizon = source.firm_horizon
        means = whole_means(source.at(horizon))
        for arm, label in enumerate(cohort.arms.labels[1:], 1):
            row = means.difference(arm, 0, CLEARLY)
            message = (
                f"Arm {label!r} changes the competing event by {100 * row['estimate']:+.1f} points "
                f"within {horizon:g} {cohort.unit} "
                f"({100 * row['lower']:+.1f} to {100 * row['upper']:+.1f})."
            )
            remedy = (
                f"That leaves {'fewer' if row['estimate'] > 0 else 'more'} people who can "
                f"{'add to a total' if cohort.roles.log else 'respond'}, "
                "so read the two effects together."
            )
            changed = row["p_value"] < 1 - CLEARLY
            yield Check.of("competing", changed, row["estimate"], message, remedy)


@dataclass(frozen=True)
class Received(Mean):
    """The share of people who take the treatment. The column may name one of the `arms`."""

    arms: Arms

    def values(self, people: Columns) -> Array:
        return receipt.took(people.frame[self.column], self.arms)

    def require_something(self, name: str, cohort: Cohort) -> None:
        """That nobody took it is a finding."""

    def checks(self, source: ScoreSource) -> Iterator[Check]:
        means = whole_means(source.at(None))
        for arm, label in enumerate(source.cohort.arms.labels[1:], 1):
            message = (
                f"In arm {label!r}, {means.value[arm]:.0%} took the treatment, against "
                f"{means.value[0]:.0%} in the control."
            )
            remedy = (
                "Effects are those of being assigned. That of taking it is the one on compliers."
            )
            share = means.value[arm] - means.value[0]
            yield Check.of("receipt", share < FEW_COMPLY, share, message, remedy)
