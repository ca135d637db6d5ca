"""Checks on competing events, and on who took the treatment."""

from collections.abc import Iterator, Mapping

from latelift.inference.checks import Check
from latelift.inference.estimator import whole_means
from latelift.inference.source import ScoreSource

CLEARLY = 0.95
FEW_COMPLY = 0.8  # of those assigned: with fewer, the effect of assignment understates much


def run(sources: Mapping[str, ScoreSource]) -> Iterator[Check]:
    if source := sources.get("competing"):
        yield from _competing(source)
    if source := sources.get("received"):
        yield from _receipt(source)


def _competing(source: ScoreSource) -> Iterator[Check]:
    cohort, horizon = source.cohort, source.firm_horizon
    means, within = whole_means(source.at(horizon)), f"within {horizon:g} {cohort.unit}"
    for arm, label in enumerate(cohort.arms.labels[1:], 1):
        row = means.difference(arm, 0, CLEARLY)
        message = (
            f"Arm {label!r} changes the competing event by {100 * row['estimate']:+.1f} points "
            f"{within} ({100 * row['lower']:+.1f} to {100 * row['upper']:+.1f})."
        )
        remedy = (
            f"That leaves {'fewer' if row['estimate'] > 0 else 'more'} people who can respond, so "
            "read the two effects together."
        )
        yield Check.of("competing", row["p_value"] < 1 - CLEARLY, row["estimate"], message, remedy)


def _receipt(source: ScoreSource) -> Iterator[Check]:
    means = whole_means(source.at(None))
    for arm, label in enumerate(source.cohort.arms.labels[1:], 1):
        message = (
            f"In arm {label!r}, {means.value[arm]:.0%} took the treatment, against "
            f"{means.value[0]:.0%} in the control."
        )
        remedy = "Effects are those of being assigned. That of taking it is the one on compliers."
        share = means.value[arm] - means.value[0]
        yield Check.of("receipt", share < FEW_COMPLY, share, message, remedy)
