"""What a learner is: a way to map features to the likelihood's parameters, per arm."""

from typing import Protocol, Self, runtime_checkable

from latelift.learners.task import Fitted, Task
from latelift.types import Array, Json

Saved = tuple[dict[str, Json], dict[str, Array]]
"""What a fit needs to predict: JSON-ready settings, and numeric arrays by name."""


class Fit(Fitted, Protocol):
    """A learner's result. It holds no rows, and is never changed."""

    def refit(self, task: Task) -> Self:
        """A fit to other rows with the same tuning, which owes nothing else to this one's rows."""

    def finish(self, task: Task) -> Self:
        """The final fit, to this one's rows and more. It may carry on from where this one is."""


@runtime_checkable
class Learner(Protocol):
    """Settings only. Built-in learners are frozen dataclasses."""

    def fit(self, task: Task, validation: Task) -> Fit:
        """Fit `task`. `validation` holds other rows, for choosing penalties and when to stop."""


def retuned(fit: Fit) -> Fit:
    """A refit keeps tuning that has seen other rows. This forgets it, if the fit has the means."""
    return fit.retuned() if hasattr(fit, "retuned") else fit
