"""From what a user gives as `history` to a shape of the delay for each of today's arms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.arms import find_label
from latelift.cohort.roles import pace
from latelift.errors import InputError
from latelift.metrics.response.predictor import CurePredictor
from latelift.response.borrowing import FEWEST_RESPONSES
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.follow_up import assess
from latelift.response.history import Shape, pooled
from latelift.response.likelihood import response_rate

DRIFT, LEAST_DRIFT = 0.1, 0.005
OTHER_ARM = 0.35  # the further drift of an arm that takes the control's shape
SMOOTHED = 0.15  # and of a curve from a file that holds only a smooth fit, and no life table
N_PEOPLE = 400

Study = list[Shape | None]
"""Each arm's shape, the control's first. One with too few responses has none."""


@dataclass(frozen=True, eq=False)
class Lenders:
    """Finished studies, in the unit of today's."""

    studies: Sequence[Study]

    def shapes(self, labels: Sequence[Any]) -> Study:
        """Arms are matched by label, and the controls with each other."""
        controls = [study[0] for study in self.studies if study[0]]
        shapes: Study = [pooled(controls) if controls else None]
        treated = [shape for study in self.studies for shape in study[1:] if shape]
        for label in labels[1:]:
            same = [shape for shape in treated if find_label(label, [shape.arm]) is not None]
            shapes.append(pooled(same) if same else shapes[0] and shapes[0].widened(OTHER_ARM))
        return shapes


def lenders_of(cohort: Cohort, history: Any, drift: Any) -> Lenders | None:
    if history is None:
        return None
    cohort.require_times("history")
    cohort.arms.require_discrete("history")
    return lenders(history, drift, cohort.unit)


def lenders(history: Any, drift: Any, unit: str) -> Lenders:
    """From one or several cohorts, analyses or models."""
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
    return Lenders([_study(past, max(float(drift), LEAST_DRIFT), unit) for past in given])


def _study(past: Any, drift: float, unit: str) -> Study:
    past = getattr(past, "model", past)  # of an Analysis
    if isinstance(past, Cohort):
        past.require_times("history")
        shapes, theirs = _of_cohort(past, drift), past.clock
    elif hasattr(past, "timed"):
        model = past.timed("history")
        shapes, theirs = _of_model(model, drift), model.clock
    else:
        raise InputError(
            "history takes a Cohort, an Analysis, a fitted or loaded model, or a list of them, not "
            f"a {type(past).__name__}. Cohort.read reads a table, and latelift.load a model."
        )
    factor = pace(theirs.unit, unit, "The history")
    return [s and replace(s, ends=s.ends * factor, step=theirs.resolution * factor) for s in shapes]


def _of_cohort(cohort: Cohort, drift: float) -> Study:
    tables, shapes = plain_tables(cohort, knots_of(cohort)), list[Shape | None]()
    arms = assess(tables, [table.supported() for table in tables])
    for arm, table, label in zip(arms, tables, cohort.arms.labels, strict=False):
        knots = table.outline(arm.horizon)
        curves = (table.knots.ends, 1 - table.silent, np.cumsum(table.responses))
        ends, responded, counts = (np.append(0.0, curve[knots]) for curve in curves)
        enough = counts[-1] >= FEWEST_RESPONSES
        shapes.append(Shape.of(ends, responded, counts, arm.tail, drift, label) if enough else None)
    return shapes


def _of_model(model: CurePredictor, drift: float) -> Study:
    shapes: Study = []
    for number, (tail, label) in enumerate(zip(model.tails, model.arms.labels, strict=False)):
        if model.courses:
            course, own = model.courses[number], drift
            ends, counts = course.ends[: course.n_seen], course.counts
            responded = -np.expm1(-course.observed[: course.n_seen])
        else:
            ends, responded, counts = _smooth_curve(model, label, tail.horizon)
            own = float(np.hypot(drift, SMOOTHED))
        enough = counts[-1] >= FEWEST_RESPONSES and tail.seen > 0
        shapes.append(Shape.of(ends, responded, counts, tail, own, label) if enough else None)
    return shapes


def _smooth_curve(model: CurePredictor, arm: Any, horizon: float) -> tuple[Any, Any, Any]:
    """The fit's mean curve over people with typical features. Its count of responses is read from
    how sure the fit is of the delay's level."""
    rng, features = np.random.default_rng(0), model.encoding.features
    codes = [rng.choice(f.size, N_PEOPLE, p=f.shares / f.shares.sum()) for f in features]
    parameters = model.parameters(np.array(codes, np.uint8).reshape(-1, N_PEOPLE).T, arm)
    ends = np.unique(model.clock.end(np.linspace(0.02, 1, 72) ** 2 * horizon))
    responded = response_rate(model.family, parameters, ends / model.clock.scale).mean(axis=1)
    output, column, term = model.anchor.design.layout
    variance = np.square(model.anchor.root[(output == 0) & (column == 0) & (term == 0)]).sum()
    counts = responded / responded[-1] / variance / len(model.tails)
    return np.append(0.0, ends), np.append(0.0, responded), np.append(0.0, counts)
