"""The one way in which a fit is made again without each fold."""

from collections.abc import Callable
from typing import TypeVar

from latelift.learners.folds import CrossFit, Folds
from latelift.learners.protocol import Fit
from latelift.learners.task import Task

F = TypeVar("F", bound=Fit)

TRIAL_FOLD = 0  # a learner that needs held-out rows is tuned on this fold


def cross_fitted(
    fit: F,
    without: Callable[[int], Task],
    folds: Folds,
    *,
    trial: bool = False,
    threaded: bool = True,
) -> CrossFit[F]:
    """`fit`, with its tuning kept, on the task `without` each fold.

    A `trial` has not seen `TRIAL_FOLD`, and so already is that fold's model.
    """

    def refitted(fold: int) -> F:
        return fit if trial and fold == TRIAL_FOLD else fit.refit(without(fold))

    return CrossFit.of(folds, refitted, threaded)
