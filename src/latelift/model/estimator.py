"""Predictions for people, as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from latelift.cohort import Cohort
from latelift.cohort.batches import per_row
from latelift.cohort.events import Total
from latelift.errors import Doubt, InputError, by_measure, checked_level
from latelift.inference.source import ScoreSource
from latelift.learners import registry
from latelift.learners.stack import StackFit
from latelift.learners.training import Training, require_cohort, train_measures
from latelift.metrics.mean.predictor import MeanPredictor
from latelift.metrics.predictor import Predictor
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.sources import sources_of
from latelift.metrics.total.predictor import TotalPredictor
from latelift.model import answers, saving
from latelift.model.confirmation import confirmed
from latelift.model.lenders import DRIFT, lenders_of
from latelift.parallel.parts import threads
from latelift.response import follow_up
from latelift.response.follow_up import Support
from latelift.response.history import Shape
from latelift.response.horizons import checked_horizon
from latelift.storage import archive
from latelift.types import Array


class DelayedUplift(BaseEstimator):
    """Each person's chance of responding under each arm, and how soon. It keeps no training rows.

    For an outcome known at once it gives means in place of rates, and nothing about time.

    `X` is a pandas, Polars, Arrow or Dask table with the cohort's features, or a Cohort. Times are
    in the cohort's unit, and `horizon=None` means eventually. `arm` may be left out where there is
    one arm beside the control; for a cohort of doses it is a dose. For a log of events, `measure`
    may be "count" or "amount", whose horizon is by default the supported one. With competing events
    it may be "competing".

    Args:
        learner: "auto", "additive", "boosted", "cfr-df", "t-df", a configured learner, or a list
            to stack.
        delay: "auto", "exponential", "weibull", "lognormal", "loglogistic", "kernel", "mixture", or
            a family.
        random_state: The seed of the folds and the learners.
        n_jobs: Threads to use; by default every core. It changes no result.

    Attributes:
        family_: The delay family in use; None for an outcome known at once.
        weights_: Each stacked learner's weight.
        confirmed_: For each arm, the share of its differences between people that "auto" kept. The
            rest of each effect is the average effect.
        follow_up_: A row per arm with its verdict and supported horizon; likewise.
        doubts_: The warnings raised by the fit.
        past_: For a log of events, the window of the past features; see `with_past`.

    Example:
        >>> model = DelayedUplift().fit(cohort)
        >>> model.effect(customers, horizon=14, arm="coupon")
    """

    def __init__(
        self,
        learner: Any = "auto",
        *,
        delay: Any = "auto",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.learner = learner
        self.delay = delay
        self.random_state = random_state
        self.n_jobs = n_jobs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, a configured learner's or family's settings too, as `learner__n_terms`."""
        params = super().get_params(deep=False)
        parts = {n: p for n, p in params.items() if deep and is_dataclass(p)}
        return params | {
            f"{n}__{f.name}": getattr(p, f.name) for n, p in parts.items() for f in fields(p)
        }

    def set_params(self, **params: Any) -> "DelayedUplift":
        """A learner or a family that is given by name may have its settings changed too."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        for part, _, name in (key.partition("__") for key in params if "__" in key):
            option = self.get_params(deep=False).get(part)
            setattr(self, part, registry.configured(option, name, params[f"{part}__{name}"]))
        return self

    def fit(
        self, cohort: Cohort, y: None = None, *, history: Any = None, drift: float = DRIFT
    ) -> "DelayedUplift":
        """Fit to every row of a `Cohort`. `analyze` does this too, and gives averages as well; it
        describes `history` and `drift`."""
        require_cohort(cohort)
        with threads(self.n_jobs):
            past = lenders_of(cohort, history, drift)
            trainings = train_measures(cohort, self.learner, self.delay, self.random_state)
            self.adopt(trainings, shapes=past.shapes(cohort.arms.labels) if past else ())
        for doubt in self.doubts_:
            doubt.warn()
        return self

    def adopt(
        self,
        trainings: Mapping[str, Training],
        sources: Mapping[str, ScoreSource] | None = None,
        shapes: Sequence[Shape | None] = (),
    ) -> None:
        """Become the model of each measure's training, with the `sources` that `analyze` found.
        Without them it has its own follow-up, which may borrow from `shapes`."""
        first, *others = trainings.values()
        model = _predictor(first, by_measure(sources, None).arms if sources else (), shapes)
        models = dict(zip(trainings, [model, *map(_predictor, others)], strict=True))

        @cache
        def every_source() -> Mapping[str, ScoreSource]:
            with suppress(InputError):  # too many arms and features for a propensity
                return sources or sources_of([trainings], shapes)
            return {}

        def scored(measure: str) -> ScoreSource | None:
            return every_source().get(measure)

        if self.learner == "auto" and not model.arms.continuous:
            models = {
                name: confirmed(own, trainings[name].task, partial(scored, name))
                for name, own in models.items()
            }
        doubts, log = first.doubts, first.cohort.roles.log
        if isinstance(model, CurePredictor):
            doubts += follow_up.doubts(_tail_names(model), model.tails)
            message = (
                "Follow-up cannot show the mean delay, so delays are cut off at "
                f"the supported horizon, {model.supported_horizon:g} {model.clock.unit}."
            )
            remedy = "Read delay effects as within that time."
            doubts += [Doubt("delay", message, remedy)] * model.restricted
        self._become(models, doubts, log and log.past)

    def _become(
        self, models: Mapping[str, Predictor], doubts: Sequence[Doubt], past: float | None
    ) -> None:
        self.predictor_ = predictor = by_measure(models, None)
        self.predictors_, self.doubts_, self.past_, fit = models, list(doubts), past, predictor.fit
        self.feature_names_in_ = np.array(predictor.encoding.names, object)
        self.n_features_in_ = len(self.feature_names_in_)
        if isinstance(fit, StackFit):
            self.weights_ = pd.Series(fit.weights, fit.names, name="weight")
        else:
            name = getattr(self.learner, "name", self.learner if self.learner != "auto" else None)
            self.weights_ = pd.Series({name if isinstance(name, str) else "additive": 1.0})
        treated = pd.Index(predictor.arms.labels[1:][: len(predictor.confirmed)], name="arm")
        self.confirmed_ = pd.Series(predictor.confirmed, treated, float, "confirmed")
        self.family_: Any = None
        self.follow_up_: Any = None
        if isinstance(predictor, CurePredictor):
            columns = {
                "arm": _tail_names(predictor),
                "verdict": [tail.verdict for tail in predictor.tails],
                "supported_horizon": [tail.horizon for tail in predictor.tails],
            }
            if predictor.loans:
                columns["borrowed"] = [k in predictor.loans for k in range(len(predictor.tails))]
            self.family_, self.follow_up_ = predictor.family, pd.DataFrame(columns)

    def effect(
        self, X: Any, *, horizon: float | None = None, arm: Any = None, measure: str | None = None
    ) -> Array:
        """The conditional average treatment effect: the arm's rate or mean, less the control's."""
        model, arm = self._treated(arm, measure)
        by = model.checked(horizon, arm, model.arms.control)
        return _array(self._table(X, answers.effect, model, arm, by)["effect"])

    predict = effect

    def effect_interval(
        self,
        X: Any,
        *,
        horizon: float | None = None,
        arm: Any = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> tuple[Array, Array]:
        """Limits for `effect`. They hold on average over people, not for each one."""
        model, arm = self._treated(arm, measure)
        by = model.checked(horizon, arm, model.arms.control)
        table = self._table(X, answers.interval, model, arm, by, checked_level(level))
        return _array(table["lower"]), _array(table["upper"])

    def response_rate(
        self, X: Any, *, arm: Any = None, horizon: float | None = None, measure: str | None = None
    ) -> Array:
        """The chance of responding by `horizon`, or a mean, under one arm or the control."""
        model, arm = self._treated(arm, measure)
        return _array(self._table(X, answers.rate, model, arm, model.checked(horizon, arm))["rate"])

    def delay_effect(self, X: Any, *, arm: Any = None) -> Array:
        """The mean delay under the arm, less that under the control. Negative is sooner."""
        model, arm = self.timed("delay_effect"), self._treated(arm)[1]
        model.checked(None, arm, model.arms.control)
        return _array(self._table(X, answers.delay_effect, model, arm)["delay_effect"])

    def time_gained(self, X: Any, *, horizon: float | None = None, arm: Any = None) -> Array:
        """How much less time each person spends without a response under the arm, up to `horizon`.

        That is the supported one by default. Where a response is bad, this is time lost.
        """
        model, arm = self.timed("time_gained"), self._treated(arm)[1]
        by = model.supported_horizon if horizon is None else checked_horizon(horizon)
        if np.isinf(by):
            raise InputError("Time gained needs a finite horizon.")
        model.checked(by, arm, model.arms.control)
        return _array(self._table(X, answers.time_gained, model, arm, by)["time_gained"])

    def waiting_effect(self, X: Any, *, times: Sequence[float], arm: Any = None) -> Array:
        """(n, len(times)): the change in the chance that a responder is still to respond."""
        model, arm = self.timed("waiting_effect"), self._treated(arm)[1]
        moments = np.array([checked_horizon(time) for time in np.atleast_1d(times)])
        if not len(moments) or np.isinf(moments).any():
            raise InputError(f"times must be one or more finite times, not {times!r}.")
        return _array(self._table(X, answers.waiting_effect, model, arm, moments))

    def strata(self, X: Any, *, arm: Any = None) -> pd.DataFrame:
        """The chances of responding `always`, `never`, or under one arm only (`helped`, `harmed`).

        They assume that the treatment moves a person one way only; the `_lower` and `_upper`
        bounds do not. `preferred` is the better of the arm and the control.
        """
        model, arm = self.timed("strata"), self._treated(arm)[1]
        model.checked(None, arm, model.arms.control)
        return self._table(X, answers.strata, model, arm)

    def pending(self, cohort: Cohort) -> Array:
        """The chance that each row responds in the end, given what has been seen of it so far."""
        model = self.timed("pending")
        with threads(self.n_jobs):
            return _array(answers.pending(model, cohort)["pending"])

    def predict_frame(
        self,
        X: Any,
        *,
        horizon: float | None = None,
        arm: Any = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """Rates, the effect with its interval, the delay effect, the strata and the verdict.

        Past two arms and with no `arm`, each arm's columns end in its label.
        """
        model = self._fitted(measure)
        every = arm is None and not model.arms.continuous
        arms = model.arms.labels[1:] if every else (model.arms.treated(arm),)
        judged = horizon is None and isinstance(model, CurePredictor)  # the table has the verdict
        by = np.inf if judged else model.checked(horizon, model.arms.control, *arms)
        return self._table(X, answers.everything, model, arms, by, checked_level(level))

    def dose_curve(
        self, cohort: Cohort, *, doses: Sequence[float] | None = None, horizon: float | None = None
    ) -> pd.DataFrame:
        """The cohort's average `rate`, `effect` and mean `delay` at each dose, by the model.

        These rest on the model alone. `effect_interval` gives limits for a person.
        """
        model, by = self._fitted(), checked_horizon(horizon)
        if not model.arms.continuous or not isinstance(cohort, Cohort):
            raise InputError("dose_curve needs a model fitted with dose=, and a Cohort.")
        levels = (
            np.linspace(model.arms.labels[0], model.arms.labels[-1], 11) if doses is None else doses
        )
        with threads(self.n_jobs):
            return answers.dose_curve(model, cohort, levels, by)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one versioned file, atomically. It holds no code and no rows."""
        check_is_fitted(self, "predictor_")
        settings, arrays = saving.pack_each(self.predictors_)
        options = {name: registry.describe(getattr(self, name)) for name in ("learner", "delay")}
        options |= {"random_state": self.random_state, "n_jobs": self.n_jobs}
        doubts = list(map(archive.doubt_keys, self.doubts_))
        settings |= {"options": options, "doubts": doubts, "past": self.past_}
        archive.write(path, "model", settings, arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "DelayedUplift":
        """The model that `save` wrote. `latelift.load` calls this."""
        options = dict(settings["options"])
        options |= {name: registry.restore(options[name]) for name in ("learner", "delay")}
        model = cls(**options)
        models = saving.unpack_each(settings, arrays)
        model._become(models, archive.doubts(settings), settings.get("past"))
        return model

    def _fitted(self, measure: str | None = None) -> Predictor:
        check_is_fitted(self, "predictor_")
        return by_measure(self.predictors_, measure)

    def timed(self, purpose: str) -> CurePredictor:
        """The predictor, for questions that only a late response can answer."""
        if isinstance(model := self._fitted(), CurePredictor):
            return model
        raise InputError(
            f"{purpose} needs responses with times, and this model's outcome has none."
        )

    def _treated(self, arm: Any, measure: str | None = None) -> tuple[Predictor, Any]:
        return self._fitted(measure), self._fitted().arms.treated(arm)

    def _table(
        self, X: Any, answer: Callable[..., Mapping[Any, Any]], model: Predictor, *options: Any
    ) -> Any:
        with threads(self.n_jobs):
            return per_row(X, model.encoding, partial(answer, model, *options))


def _predictor(training: Training, arms: Sequence[Support] = (), shapes: Any = ()) -> Predictor:
    if training.cohort.kind is Total:
        return TotalPredictor.of(training)
    if training.cohort.plain:
        return MeanPredictor.of(training)
    return CurePredictor.of(training, arms, shapes)


def _tail_names(model: Predictor) -> list[Any]:
    return ["all doses"] if model.arms.continuous else list(model.arms.labels)


def _array(columns: Any) -> Any:
    """pandas as NumPy. Dask's columns stay as they are, on their partitions."""
    return columns.to_numpy(copy=True) if isinstance(columns, pd.Series | pd.DataFrame) else columns
