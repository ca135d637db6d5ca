"""Each metric's predictor, made when it is first asked for."""

from collections.abc import Iterator, Mapping
from functools import partial

from latelift.errors import InputError
from latelift.inference.source import ScoreSource
from latelift.metrics.fitted_predictor import FittedPredictor
from latelift.metrics.predictor import Predictor
from latelift.metrics.study import Study, once
from latelift.model.confirmation import confirmed
from latelift.parallel.parts import threads


class Predictors(Mapping[str, Predictor]):
    """By name. One that could not be fitted stands as the reason, which asking for it raises."""

    def __init__(self, known: Mapping[str, Predictor | str]) -> None:
        self._known = dict(known)

    def __getitem__(self, name: str) -> Predictor:
        found = self._known[name]
        if isinstance(found, str):
            raise InputError(found)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def each(self) -> dict[str, Predictor | str]:
        found: dict[str, Predictor | str] = {}
        for name in self:
            try:
                found[name] = self[name]
            except InputError as refusal:
                found[name] = str(refusal)
        return found

    def finished(self) -> "Predictors":
        """With every metric fitted, and no rows."""
        return Predictors(self.each())

    def __reduce__(self) -> tuple[type["Predictors"], tuple[dict[str, Predictor | str]]]:
        return Predictors, (self.each(),)


class FromStudy(Predictors):
    """They hold the study's rows, until they are `finished`, copied or saved."""

    def __init__(self, study: Study, n_jobs: int | None) -> None:
        self.study = study
        self.n_jobs = n_jobs
        self._fitted: dict[str, FittedPredictor] = {}
        self._confirmed: dict[str, Predictor] = {}

    def __getitem__(self, name: str) -> Predictor:
        with threads(self.n_jobs):
            return once(self._confirmed, name, partial(self._predictor, name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.study.metrics)

    def __len__(self) -> int:
        return len(self.study.metrics)

    def _predictor(self, name: str) -> Predictor:
        predictor = self.study.metrics[name].predictor(name, self.fitted)
        doubted = self.study.fitting.learner == "auto" or predictor.always_confirmed
        if not doubted or predictor.arms.continuous:
            return predictor
        rows = (self.study.measured(name) if name in self._fitted else self.study.cohort).sample
        return confirmed(predictor, rows, partial(self._source, name))

    def fitted(self, name: str) -> FittedPredictor:
        """A fitted metric's predictor, before any shrinkage."""
        metric = self.study.fitted_metric(name)
        return once(self._fitted, name, lambda: metric.fitted_predictor(name, self.study.splits[0]))

    def _source(self, name: str) -> ScoreSource | None:
        try:
            return self.study.source(name)
        except InputError:  # too many arms and features for a propensity
            return None
