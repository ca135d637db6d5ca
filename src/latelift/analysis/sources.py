"""The source of scores for each of a cohort's measures."""

from collections.abc import Mapping, Sequence

from latelift.cohort.events import Total
from latelift.cohort.known import Known
from latelift.cohort.outcome import Outcome
from latelift.learners.training import Training
from latelift.response.history import Shape
from latelift.scores.first_response import ResponseSource
from latelift.scores.known import KnownSource
from latelift.scores.source import ScoreSource
from latelift.scores.totals import TotalSource

SOURCES: dict[type[Outcome], type[ScoreSource]] = {Known: KnownSource, Total: TotalSource}


def source_of(training: Training, sibling: ScoreSource | None = None) -> ScoreSource:
    return SOURCES.get(training.cohort.kind, ResponseSource)(training, sibling)


def sources_of(
    trainings: Mapping[str, Training], shapes: Sequence[Shape | None] = ()
) -> dict[str, ScoreSource]:
    """The first response borrows from any `shapes`."""
    found: dict[str, ScoreSource] = {}
    for measure, training in trainings.items():
        found[measure] = source_of(training, next(reversed(found.values()), None))
    if isinstance(first := found.get("response"), ResponseSource):
        found["response"] = first.borrowing(shapes)
    return found
