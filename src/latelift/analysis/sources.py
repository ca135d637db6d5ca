"""The source of scores for each of a cohort's measures."""

from collections.abc import Mapping

from latelift.cohort.events import Total
from latelift.cohort.known import Known
from latelift.cohort.outcome import Outcome
from latelift.learners.training import Training
from latelift.scores.first_response import ResponseSource
from latelift.scores.known import KnownSource
from latelift.scores.source import ScoreSource
from latelift.scores.totals import TotalSource

SOURCES: dict[type[Outcome], type[ScoreSource]] = {Known: KnownSource, Total: TotalSource}


def sources_of(trainings: Mapping[str, Training]) -> dict[str, ScoreSource]:
    found: dict[str, ScoreSource] = {}
    for measure, training in trainings.items():
        kind = SOURCES.get(training.cohort.kind, ResponseSource)
        found[measure] = kind(training, next(reversed(found.values()), None))
    return found
