"""From what a user gives as `history` to what each of today's metrics and arms may borrow.

A first response borrows the shape of its delay, and a total the path by which it built up.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.arms import find_label
from latelift.cohort.roles import pace
from latelift.errors import InputError, listing
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.predictor import Predictor
from latelift.metrics.protocol import FittedMetric
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.study import Fitting, Study, once
from latelift.metrics.total.path import Path, Paths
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
    def predictor(self, measure: str | None = None) -> Predictor: ...


@runtime_checkable
class Analysed(Protocol):
    study: Study

    @property
    def model(self) -> Model: ...


Finished = Cohort | Model | Analysed


@dataclass(frozen=True, eq=False)
class Lenders:
    """Finished studies, each read in today's `unit` when a metric first asks.

    A metric borrows from that of its name. Today's `default` may also take a study's own default.
    """

    studies: Sequence[Finished]
    drift: float
    unit: str
    default: str
    _shapes: dict[str, list[Shapes]] = field(default_factory=dict)
    _paths: dict[str, list[Paths]] = field(default_factory=dict)

    def shapes(self, measure: str, labels: Sequence[Label]) -> Shapes:
        """Arms are matched by label, and the controls with each other. The list is empty if no
        study has such a response."""
        studies = once(self._shapes, measure, partial(self._read_shapes, measure))
        if not studies:
            return []
        controls = [study[0] for study in studies if study[0]]
        control = pooled(controls) if controls else None
        treated = [shape for study in studies for shape in study[1:] if shape]
        shapes = [control]
        for label in labels[1:]:
            same = [shape for shape in treated if find_label(label, [shape.arm]) is not None]
            shapes.append(pooled(same) if same else control and control.widened(OTHER_ARM))
        return shapes

    def paths(self, measure: str, labels: Sequence[Label]) -> list[list[Path]]:
        """For each arm, those of the like arms. A lone treated arm is like any other lone one."""
        studies = once(self._paths, measure, partial(self._read_paths, measure))
        found: list[list[Path]] = [[study.each[0] for study in studies]]
        for label in labels[1:]:
            like = []
            for _, *effects in (study.each for study in studies):
                lone = len(labels) == 2 and len(effects) == 1
                same = [path for path in effects if find_label(label, [path.arm]) is not None]
                like += effects if lone else same
            found.append(like)
        return found

    def _read_shapes(self, measure: str) -> list[Shapes]:
        found = []
        for past in self.studies:
            if measure in _measures(past):
                found.append(_shapes(past, measure, self.drift, self.unit))
            elif measure == self.default:
                found.append(_shapes(past, _measures(past)[0], self.drift, self.unit))
        return [shapes for shapes in found if shapes]

    def _read_paths(self, measure: str) -> list[Paths]:
        found = [_paths(past, measure) for past in self.studies]
        return [each.in_unit(self.unit) for each in found if each]


History = Finished | Sequence[Finished] | Lenders | None


def lenders_of(cohort: Cohort, history: History, drift: float) -> Lenders | None:
    """A study that has nothing for any of the cohort's metrics is refused."""
    if history is None or isinstance(history, Lenders):
        return history
    cohort.require_times("history")
    cohort.arms.require_discrete("history")
    metrics = metrics_of(cohort)
    default = cohort.measures[0]
    found = lenders(history, drift, cohort.unit, default)
    timed = [name for name, metric in metrics.items() if metric.is_timed(metrics)]
    for past in found.studies:
        if set(timed) & set(_measures(past)):
            continue
        first = _measures(past)[0]
        if not (metrics[default].has_delays and _shapes(past, first, found.drift, cohort.unit)):
            raise InputError(
                f"history needs a study with times, and with one of the metrics {listing(timed)}. "
                f"This one has {listing(_measures(past))}."
            )
    return found


def lenders(history: History, drift: float, unit: str, default: str = "response") -> Lenders:
    """From cohorts, analyses or models."""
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
    for past in given:
        if not isinstance(past, Analysed | Cohort | Model):
            raise InputError(
                "history takes a Cohort, an Analysis, a fitted or loaded model, or a list of them, "
                f"not a {type(past).__name__}. Cohort.read reads a table, and latelift.load a "
                "model."
            )
    return Lenders(list(given), max(float(drift), LEAST_DRIFT), unit, default)


def _measures(past: Finished) -> Sequence[str]:
    """Its default comes first."""
    if isinstance(past, Cohort):
        return past.measures
    model = past.model if isinstance(past, Analysed) else past
    return getattr(model, "measures_", None) or [model.predictor().measure]


def _paths(past: Finished, measure: str) -> Paths | None:
    """None unless the study has such a total, and could fit it."""
    with suppress(InputError):
        if isinstance(past, Cohort):
            study = Study(past, Fitting("additive"))
        elif isinstance(past, Analysed):
            study = past.study
        else:
            return past.predictor(measure).paths
        metric = study.metrics[study.name(measure)]
        return metric.paths(partial(study.unaided, measure))
    return None


def _shapes(past: Finished, measure: str, drift: float, unit: str) -> Shapes:
    """Empty unless that is a first response, and could be fitted."""
    if isinstance(past, Cohort):
        metric = metrics_of(past)[measure]
        if not (metric.has_delays and isinstance(metric, FittedMetric)):
            return []
        cohort = metric.measured(measure, past)
        shapes = _of_cohort(cohort, drift)
        clock = cohort.clock
    else:
        try:
            model = (past.model if isinstance(past, Analysed) else past).predictor(measure)
        except InputError:
            return []
        if not isinstance(model, CurePredictor):
            return []
        shapes = _of_model(model, drift)
        clock = model.clock
    factor = pace(clock.unit, unit, "The history")
    step = clock.resolution * factor
    return [shape and replace(shape, ends=shape.ends * factor, step=step) for shape in shapes]


def _of_cohort(cohort: Cohort, drift: float) -> Shapes:
    tables = plain_tables(cohort, knots_of(cohort))
    arms = assess(tables, [table.supported() for table in tables], cohort)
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
