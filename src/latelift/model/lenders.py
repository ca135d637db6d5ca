"""From what a user gives as `history` to a shape of the delay for each of today's arms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.arms import find_label
from latelift.cohort.roles import pace
from latelift.errors import InputError, Lack, cannot
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.protocol import FittedMetric
from latelift.metrics.response.predictor import CurePredictor
from latelift.response.borrowing import FEWEST_RESPONSES
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.follow_up import assess
from latelift.response.history import Shape, pooled
from latelift.types import Label

DRIFT = 0.1  # by default
LEAST_DRIFT = 0.005
OTHER_ARM = 0.35  # the further drift of an arm that takes the control's shape

Shapes = list[Shape | None]
"""Each arm's shape, the control's first. One with too few responses has none."""


@runtime_checkable
class Model(Protocol):
    def timed(self, purpose: str, measure: str | None) -> CurePredictor: ...


@runtime_checkable
class Analysed(Protocol):
    @property
    def model(self) -> Model: ...


@dataclass(frozen=True, eq=False)
class Lenders:
    """Finished studies, in the unit of today's."""

    studies: Sequence[Shapes]

    def shapes(self, labels: Sequence[Label]) -> Shapes:
        """Arms are matched by label, and the controls with each other."""
        controls = [study[0] for study in self.studies if study[0]]
        control = pooled(controls) if controls else None
        treated = [shape for study in self.studies for shape in study[1:] if shape]
        shapes = [control]
        for label in labels[1:]:
            same = [shape for shape in treated if find_label(label, [shape.arm]) is not None]
            shapes.append(pooled(same) if same else control and control.widened(OTHER_ARM))
        return shapes


Finished = Cohort | Model | Analysed
History = Finished | Sequence[Finished] | Lenders | None


def lenders_of(cohort: Cohort, history: History, drift: float) -> Lenders | None:
    if history is None:
        return None
    measure, _ = _default_response(cohort)
    cohort.arms.require_discrete("history")
    return lenders(history, drift, cohort.unit, measure)


def lenders(history: History, drift: float, unit: str, measure: str = "response") -> Lenders:
    """From cohorts, analyses or models. A model lends its `measure`, or else its default."""
    if isinstance(history, Lenders):
        return history
    if isinstance(drift, bool) or not (isinstance(drift, Real) and 0 <= float(drift) <= 2):
        raise InputError(
            f"drift must be from 0 to 2, not {drift!r}. With 0.1, delays may well be a tenth "
            "longer or shorter than in the history."
        )
    given = history if isinstance(history, list | tuple) else [history]
    if not given:
        raise InputError("The list given as history is empty. Leave it out to borrow nothing.")
    return Lenders([_shapes(past, max(float(drift), LEAST_DRIFT), unit, measure) for past in given])


def _default_response(cohort: Cohort) -> tuple[str, FittedMetric]:
    cohort.require_times("history")
    name, metric = next(iter(metrics_of(cohort).items()))
    if not (metric.has_delays and isinstance(metric, FittedMetric)):
        raise cannot("history", name, Lack.HISTORY)
    return name, metric


def _shapes(past: object, drift: float, unit: str, measure: str) -> Shapes:
    if isinstance(past, Analysed):
        past = past.model
    if isinstance(past, Cohort):
        name, metric = _default_response(past)
        cohort = metric.measured(name, past)
        shapes = _of_cohort(cohort, drift)
        clock = cohort.clock
    elif isinstance(past, Model):
        model = past.timed(
            "history", measure if measure in getattr(past, "measures_", ()) else None
        )
        shapes = _of_model(model, drift)
        clock = model.clock
    else:
        raise InputError(
            "history takes a Cohort, an Analysis, a fitted or loaded model, or a list of them, not "
            f"a {type(past).__name__}. Cohort.read reads a table, and latelift.load a model."
        )
    factor = pace(clock.unit, unit, "The history")
    step = clock.resolution * factor
    return [shape and replace(shape, ends=shape.ends * factor, step=step) for shape in shapes]


def _of_cohort(cohort: Cohort, drift: float) -> Shapes:
    tables = plain_tables(cohort, knots_of(cohort))
    arms = assess(tables, [table.supported() for table in tables])
    shapes: Shapes = []
    for arm, table, label in zip(arms, tables, cohort.arms.labels, strict=False):
        knots = table.outline(arm.horizon)
        ends = np.append(0.0, table.knots.ends[knots])
        responded = np.append(0.0, 1 - table.silent[knots])
        counts = np.append(0.0, np.cumsum(table.responses)[knots])
        enough = counts[-1] >= FEWEST_RESPONSES
        shapes.append(Shape.of(ends, responded, counts, arm.tail, drift, label) if enough else None)
    return shapes


def _of_model(model: CurePredictor, drift: float) -> Shapes:
    shapes: Shapes = []
    for course, tail, label in zip(model.courses, model.tails, model.arms.labels, strict=False):
        ends = course.ends[: course.n_seen]
        responded = -np.expm1(-course.observed[: course.n_seen])
        own = float(np.hypot(drift, course.drift))
        enough = course.counts[-1] >= FEWEST_RESPONSES and tail.seen > 0
        shapes.append(
            Shape.of(ends, responded, course.counts, tail, own, label) if enough else None
        )
    return shapes
