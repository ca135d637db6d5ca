"""What every metric gives the estimator: doubly robust scores, and how far they are supported."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError, Lack, cannot
from latelift.inference.gaps import MissingConfounders
from latelift.inference.propensity import Weighting
from latelift.inference.scores import Estimand, Payoff, Scores, ScoreTable
from latelift.learners.folds import Folds
from latelift.parallel.parts import Parts
from latelift.response.follow_up import Support, Tail
from latelift.response.horizons import Horizons, Reach
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class Nuisances:
    """A chunk of rows, with what models that have not seen them predict."""

    rows: Rows
    parameters: Array  # (n_arms, n_parameters, n) of the outcome model
    propensity: Array  # (n, n_arms), before clipping

    def take(self, at: Array | slice) -> Self:
        by_row = {field.name: getattr(self, field.name)[at] for field in fields(self)[2:]}
        return type(self)(self.rows.take(at), self.parameters[:, :, at], **by_row)

    @staticmethod
    def average(chunks: Sequence["Nuisances"]) -> "Nuisances":
        """Of several cross-fits of the same rows."""
        means = {}
        for field in fields(chunks[0])[1:]:
            means[field.name] = np.mean([getattr(chunk, field.name) for chunk in chunks], axis=0)
        return replace(chunks[0], **means)

    @property
    def own(self) -> Array:
        """(n_parameters, n): the parameters in the arm received."""
        return self.parameters[self.rows.arm, :, np.arange(len(self.rows))].T.astype(float)


class ScoreSource(ABC):
    """The scores of the metric called `measure`. Questions ask this, and never its kind.

    Attributes:
        nuisances: Every row's held-out predictions, and `sample` those of the cohort's sample.
        weighting: Turns those into the propensities that scores use.
        arms: How far each arm is followed; empty for a number known at once.
        reach: The horizons that can be asked for; likewise None.
        own: Of a source that borrows from history: the same without it.
        first_split: Of one that is averaged over repeated cross-fits: that of the first.
    """

    measure: str
    desirable: bool
    cohort: Cohort
    folds: Folds
    nuisances: Parts[Nuisances]
    sample: Nuisances
    weighting: Weighting
    arms: Sequence[Support] = ()
    reach: Reach | None = None
    own: "ScoreSource | None" = None
    first_split: "ScoreSource | None" = None

    @abstractmethod
    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        """One for each horizon that a user gave. Those that no data could answer are refused."""

    @abstractmethod
    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        """Scores whose mean over all rows is each arm's level."""

    @abstractmethod
    def on_sample(self, estimands: Sequence[Estimand]) -> Scores:
        """The same, for the cohort's sample."""

    @abstractmethod
    def within(self, chosen: Parts[Array]) -> Self:
        """The source of some rows alone."""

    @abstractmethod
    def retuned(self) -> "ScoreSource":
        """With outcome models whose penalties, too, have not seen the rows that they predict.

        Shared penalties favour the features that happen to matter in the held-out fold. That does
        not bias a doubly robust mean, but it flatters a ranking by the predictions.
        """

    @abstractmethod
    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        """Whether groups differ in ways that shared weights miss, so that each needs its own."""

    @abstractmethod
    def so_far(self) -> Array:
        """What a plain count says of each arm: no adjustment, and "not yet" read as "never"."""

    def at(self, horizon: float | None, payoff: Payoff | None = None) -> ScoreTable:
        """The `table` for one horizon."""
        if np.ndim(np.array(horizon, object)):
            raise InputError(f"Give one horizon here, not {horizon!r}.")
        return self.table(self.estimands(horizon, payoff))

    @property
    def firm_horizon(self) -> float | None:
        """The longest horizon that needs no extrapolation."""
        return self.reach.supported if self.reach else None

    @property
    def is_rate(self) -> bool:
        (estimand,) = self.estimands(self.firm_horizon)
        return estimand.is_rate

    def in_time(self, purpose: str) -> Reach:
        if self.reach is None:
            raise cannot(purpose, self.measure, Lack.TIME)
        return self.reach

    def borrows(self, arm: int, horizon: float) -> bool:
        """Whether history tells an arm's part in the effects by this horizon."""
        return self.arms[arm].borrows(horizon)

    @property
    def tails(self) -> Sequence[Tail]:
        """What may still come in each arm, for a metric that has an end."""
        return ()

    @property
    def inflation(self) -> float:
        """How many times the variance that the scores show a mean has; see `Amendment`."""
        return 1.0

    @cached_property
    def missing_confounders(self) -> MissingConfounders:
        return MissingConfounders()

    def unamended(self) -> "ScoreSource":
        """With scores from the models alone, from which each row's outcome can be read."""
        return self

    @property
    def deviation(self) -> float | None:
        """The standard deviation within arms, of an outcome whose zero may be arbitrary."""
        return None

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]] | None:
        """How far each stratum is followed in each arm; None where there is nothing to follow."""
        return None

    def delay_blind(self, table: ScoreTable) -> ScoreTable | None:
        """The scores of an analyst who reads "not yet" as "never", where that differs."""
        return None

    # A mean of people's outcomes needs none of what follows. A function of means does.

    def for_groups(self, estimands: Sequence[Estimand]) -> ScoreTable:
        """A table whose finished means are the metric's in any group or population."""
        return self.table(estimands)

    def for_people(self, estimands: Sequence[Estimand]) -> ScoreTable:
        """Scores whose mean, given a row's features, is the metric among people like it."""
        return self.table(estimands)

    def around(self, choices: Parts[Array] | None = None) -> "ScoreSource":
        """A source whose scores add up over people: exactly so under a rule that makes these
        `choices` of arm, by default the control, and to first order under any other."""
        return self

    def terms(self, horizon: float) -> dict[str, float]:
        """The fitted metrics, with their coefficients, whose sum moves as `around()` does."""
        return {self.measure: 1.0}

    def require_outcomes(self, purpose: str) -> None:
        """Refuse what needs an outcome for each person, if there is none."""
        return
