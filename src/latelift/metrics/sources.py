"""The source of scores for each of a cohort's measures."""

from collections.abc import Mapping, Sequence

from latelift.cohort.events import Total
from latelift.cohort.first_response import FirstResponse
from latelift.cohort.known import Known
from latelift.cohort.outcome import Outcome
from latelift.inference.source import ScoreSource
from latelift.learners.training import Training
from latelift.metrics.mean.scores import KnownSource
from latelift.metrics.response.scores import ResponseSource
from latelift.metrics.total.scores import TotalSource
from latelift.response.history import Shape

SOURCES: dict[type[Outcome], type[ScoreSource]] = {
    Known: KnownSource,
    FirstResponse: ResponseSource,
    Total: TotalSource,
}


def source_of(training: Training, sibling: ScoreSource | None = None) -> ScoreSource:
    """That of the nearest kind of outcome that has one."""
    kind = next(kind for kind in training.cohort.kind.__mro__ if kind in SOURCES)
    return SOURCES[kind](training, sibling)


def sources_of(
    splits: Sequence[Mapping[str, Training]], shapes: Sequence[Shape | None] = ()
) -> dict[str, ScoreSource]:
    """Averaged over the trainings of several `splits`. The first response borrows any `shapes`."""
    found, *others = map(_of_split, splits)
    if others:
        found = {name: own.averaged([x[name] for x in others]) for name, own in found.items()}
    if isinstance(first := found.get("response"), ResponseSource):
        found["response"] = first.borrowing(shapes)
    return found


def _of_split(trainings: Mapping[str, Training]) -> dict[str, ScoreSource]:
    found: dict[str, ScoreSource] = {}
    for measure, training in trainings.items():
        found[measure] = source_of(training, next(reversed(found.values()), None))
    return found
