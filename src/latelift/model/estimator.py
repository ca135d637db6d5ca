"""Predictions for people, as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import fields, is_dataclass
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from latelift.cohort import Cohort
from latelift.cohort.batches import per_row
from latelift.cohort.cohort import require_cohort
from latelift.errors import Doubt, InputError, by_measure, checked_level, checked_measure, warn
from latelift.learners import registry
from latelift.learners.registry import DelayOption, LearnerOption
from latelift.learners.stack import StackFit
from latelift.learners.training import seed_from
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.predictor import Predictions, Predictor, pack_all, unpack_all
from latelift.metrics.protocol import FittedMetric
from latelift.metrics.response.predictor import CurePredictor, with_delays
from latelift.metrics.study import Fitting, Study
from latelift.model import answers
from latelift.model.held_out import effect_loss
from latelift.model.lenders import DRIFT, History, lenders_of
from latelift.model.predictors import FromStudy, Predictors
from latelift.parallel.parts import threads
from latelift.response.horizons import checked_horizon
from latelift.storage import archive
from latelift.types import Array, Json, Label, Table

N_DOSES = 11  # on a curve, unless others are asked for


class DelayedUplift(BaseEstimator):
    """Each person's chance of responding under each arm, and how soon. It keeps no training rows.

    For an outcome known at once it gives means in place of rates, and nothing about time.

    `X` is a pandas, Polars, Arrow or Dask table with the cohort's features, or a Cohort. Times are
    in the cohort's unit, and `horizon=None` means eventually. `arm` may be left out where there is
    one arm beside the control; for a cohort of doses it is a dose. `measure` names one of the
    cohort's metrics. One that has no end has the supported horizon by default.

    Args:
        learner: "auto", "additive", "boosted", "cfr-df", "t-df", a configured learner, or a list
            to stack.
        delay: "auto", "exponential", "weibull", "lognormal", "loglogistic", "transformation",
            "kernel", "mixture", or a family.
        random_state: The seed of the folds and the learners.
        n_jobs: Threads to use; by default every core. It changes no result.

    Attributes:
        family_: The delay family in use; None for an outcome known at once.
        weights_: Each stacked learner's weight.
        confirmed_: For each arm, the share of its differences between people that "auto" kept. The
            rest of each effect is the average effect.
        follow_up_: A row per arm with its verdict and supported horizon; likewise.
        doubts_: The warnings raised by the fit.
        measures_: The names that `measure` may take. The other attributes are about the first.
        past_: For a log of events, the window of the past features; see `with_past`.

    Example:
        >>> model = DelayedUplift().fit(cohort)
        >>> model.effect(customers, horizon=14, arm="coupon")
    """

    predictors_: Predictors
    doubts_: list[Doubt]

    def __init__(
        self,
        learner: LearnerOption = "auto",
        *,
        delay: DelayOption = "auto",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.learner = learner
        self.delay = delay
        self.random_state = random_state
        self.n_jobs = n_jobs

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """With `deep`, a configured learner's or family's settings too, as `learner__n_terms`."""
        params = super().get_params(deep=False)
        for name, part in list(params.items()):
            if deep and is_dataclass(part):
                params |= {f"{name}__{f.name}": getattr(part, f.name) for f in fields(part)}
        return params

    def set_params(self, **params: object) -> "DelayedUplift":
        """A learner or a family that is given by name may have its settings changed too."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        for key, value in params.items():
            part, _, setting = key.partition("__")
            if setting:
                option = self.get_params(deep=False).get(part)
                setattr(self, part, registry.configured(option, setting, value))
        return self

    def fit(
        self, cohort: Cohort, y: None = None, *, history: History = None, drift: float = DRIFT
    ) -> "DelayedUplift":
        """Fit every metric to every row of a `Cohort`. `analyze` gives averages as well, and
        describes `history` and `drift`."""
        require_cohort(cohort)
        fitting = Fitting(self.learner, self.delay, seed_from(self.random_state))
        with threads(self.n_jobs):
            study = Study(cohort, fitting, lenders_of(cohort, history, drift), analysed=False)
            self.adopt(FromStudy(study, self.n_jobs), study.default)
            self.predictors_ = self.predictors_.finished()
        for doubt in self.doubts_:
            doubt.warn()
        return self

    def adopt(self, predictors: FromStudy, measure: str) -> "DelayedUplift":
        """Become the model of a study, whose default is `measure`."""
        study = predictors.study
        doubts = predictors[measure].doubts()
        if isinstance(study.metrics[measure], FittedMetric):
            doubts = study.splits[0].training(measure).doubts + doubts
        log = study.cohort.roles.log
        self._become(predictors, measure, doubts, log.past if log else None)
        return self

    def about(self, measure: str) -> "DelayedUplift":
        """The same fitted model, with another metric as its default."""
        check_is_fitted(self, "predictor_")
        other = copy(self)
        name = checked_measure(self.measures_, measure)
        other._become(self.predictors_, name, self.doubts_, self.past_)
        return other

    def _become(
        self, predictors: Predictors, measure: str, doubts: Sequence[Doubt], past: float | None
    ) -> None:
        predictor = predictors[measure]
        self.predictors_ = predictors
        self.predictor_ = predictor
        self.measures_ = list(dict.fromkeys([measure, *predictors]))
        self.doubts_ = list(doubts)
        self.past_ = past
        self.feature_names_in_ = np.array(predictor.encoding.names, object)
        self.n_features_in_ = len(self.feature_names_in_)
        self.weights_ = self._weights(predictor)
        treated = pd.Index(predictor.arms.labels[1:][: len(predictor.confirmed)], name="arm")
        self.confirmed_ = pd.Series(predictor.confirmed, treated, float, "confirmed")
        self.family_ = predictor.delay_family
        self.follow_up_ = predictor.follow_up()

    def _weights(self, predictor: Predictor) -> pd.Series:
        fit = predictor.outcome_fit
        if isinstance(fit, StackFit):
            return pd.Series(fit.weights, fit.names, name="weight")
        name = getattr(self.learner, "name", self.learner)
        return pd.Series({name if isinstance(name, str) and name != "auto" else "additive": 1.0})

    def effect(
        self,
        X: Table,
        *,
        horizon: float | None = None,
        arm: Label = None,
        measure: str | None = None,
    ) -> Array:
        """The conditional average treatment effect: the arm's rate or mean, less the control's."""
        model = self.predictor(measure)
        arm = model.arms.treated(arm)
        by = model.checked(horizon, arm, model.arms.control)
        return _array(self._table(X, answers.effect, model, arm, by)["effect"])

    predict = effect
    """`effect`, under scikit-learn's name."""

    def score(self, cohort: Cohort, y: None = None, *, measure: str | None = None) -> float:
        """Minus the squared error of the effects by the supported horizon, up to a constant.

        `cohort` has the roles of the fitted one, and other people. Higher is better, among models
        scored on the same cohort. `GridSearchCV` and `cross_val_score` call this.
        """
        model = self.predictor(measure)
        with threads(self.n_jobs):
            return -effect_loss(model, cohort)

    def effect_interval(
        self,
        X: Table,
        *,
        horizon: float | None = None,
        arm: Label = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> tuple[Array, Array]:
        """Limits for `effect`. They hold on average over people, not for each one."""
        model = self.predictor(measure)
        arm = model.arms.treated(arm)
        by = model.checked(horizon, arm, model.arms.control)
        table = self._table(X, answers.interval, model, arm, by, checked_level(level))
        return _array(table["lower"]), _array(table["upper"])

    def response_rate(
        self,
        X: Table,
        *,
        arm: Label = None,
        horizon: float | None = None,
        measure: str | None = None,
    ) -> Array:
        """The chance of responding by `horizon`, or a mean, under one arm or the control."""
        model = self.predictor(measure)
        arm = model.arms.treated(arm)
        by = model.checked(horizon, arm)
        return _array(self._table(X, answers.rate, model, arm, by)["rate"])

    def delay_effect(self, X: Table, *, arm: Label = None, measure: str | None = None) -> Array:
        """The mean delay under the arm, less that under the control. Negative is sooner."""
        model = self.timed("delay_effect", measure)
        arm = model.arms.treated(arm)
        model.checked(None, arm, model.arms.control)
        return _array(self._table(X, answers.delay_effect, model, arm)["delay_effect"])

    def time_gained(
        self,
        X: Table,
        *,
        horizon: float | None = None,
        arm: Label = None,
        measure: str | None = None,
    ) -> Array:
        """How much less time each person spends without a response under the arm, up to `horizon`.

        That is the supported one by default. Where a response is bad, this is time lost.
        """
        model = self.timed("time_gained", measure)
        arm = model.arms.treated(arm)
        by = model.supported_horizon if horizon is None else checked_horizon(horizon)
        if np.isinf(by):
            raise InputError("Time gained needs a finite horizon.")
        model.checked(by, arm, model.arms.control)
        return _array(self._table(X, answers.time_gained, model, arm, by)["time_gained"])

    def waiting_effect(
        self, X: Table, *, times: Sequence[float], arm: Label = None, measure: str | None = None
    ) -> Array:
        """(n, len(times)): the change in the chance that a responder is still to respond."""
        model = self.timed("waiting_effect", measure)
        arm = model.arms.treated(arm)
        moments = np.array([checked_horizon(time) for time in np.atleast_1d(times)])
        if not len(moments) or np.isinf(moments).any():
            raise InputError(f"times must be one or more finite times, not {times!r}.")
        return _array(self._table(X, answers.waiting_effect, model, arm, moments))

    def strata(self, X: Table, *, arm: Label = None, measure: str | None = None) -> pd.DataFrame:
        """The chances of responding `always`, `never`, or under one arm only (`helped`, `harmed`).

        They assume that the treatment moves a person one way only; the `_lower` and `_upper`
        bounds do not. `preferred` is the better of the arm and the control.
        """
        model = self.timed("strata", measure)
        arm = model.arms.treated(arm)
        model.checked(None, arm, model.arms.control)
        return self._table(X, answers.strata, model, arm)

    def pending(self, cohort: Cohort, *, measure: str | None = None) -> Array:
        """The chance that each row responds in the end, given what has been seen of it so far."""
        model = self.timed("pending", measure)
        if not isinstance(cohort, Cohort) or cohort.plain:
            raise InputError(
                "pending needs a Cohort with times, to know how long each row has waited."
            )
        metric = by_measure(metrics_of(cohort), model.measure)
        if not (metric.has_delays and isinstance(metric, FittedMetric)):
            raise InputError(f"Metric {model.measure!r} is a response in the model, but not here.")
        with threads(self.n_jobs):
            waiting = metric.measured(model.measure, cohort)
            return _array(answers.pending(model, waiting)["pending"])

    def predict_frame(
        self,
        X: Table,
        *,
        horizon: float | None = None,
        arm: Label = None,
        level: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """Rates, the effect with its interval, the delay effect, the strata and the verdict.

        Past two arms and with no `arm`, each arm's columns end in its label.
        """
        model = self.predictor(measure)
        every = arm is None and not model.arms.continuous
        arms = model.arms.labels[1:] if every else (model.arms.treated(arm),)
        by = model.checked_for_table(horizon, model.arms.control, *arms)
        return self._table(X, answers.everything, model, arms, by, checked_level(level))

    def dose_curve(
        self,
        cohort: Cohort,
        *,
        doses: Sequence[float] | None = None,
        horizon: float | None = None,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """The cohort's average `rate`, `effect` and mean `delay` at each dose, by the model.

        These rest on the model alone. `analyze(cohort).dose_curve` is doubly robust, with limits.
        """
        model = self.predictor(measure)
        if not model.arms.continuous or not isinstance(cohort, Cohort):
            raise InputError("dose_curve needs a model fitted with dose=, and a Cohort.")
        if doses is None:
            doses = np.linspace(model.arms.labels[0], model.arms.labels[-1], N_DOSES).tolist()
        if cohort.features:
            warn(
                "This curve is the model's alone, and is off where that misses how features bore "
                "on the dose. analyze(cohort).dose_curve (latelift doses) allows for it."
            )
        by = model.checked_for_table(horizon, model.arms.control)
        with threads(self.n_jobs):
            return answers.dose_curve(model, cohort, doses, by)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one versioned file, atomically. It holds every metric, and no code and no rows."""
        check_is_fitted(self, "predictor_")
        each = self.predictors_.each()
        settings, arrays = pack_all([x for x in each.values() if isinstance(x, Predictor)])
        settings["measures"] = self.measures_
        settings["refusals"] = {name: x for name, x in each.items() if isinstance(x, str)}
        settings["options"] = {
            "learner": registry.describe(self.learner),
            "delay": registry.describe(self.delay),
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
        }
        settings["doubts"] = list(map(archive.doubt_keys, self.doubts_))
        settings["past"] = self.past_
        archive.write(path, "model", settings, arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Json], arrays: Mapping[str, Array]) -> "DelayedUplift":
        """The model that `save` wrote. `latelift.load` calls this."""
        options = dict(settings["options"])
        options["learner"] = registry.restore(options["learner"])
        options["delay"] = registry.restore(options["delay"])
        known = {each.measure: each for each in unpack_all(settings, arrays)} | settings["refusals"]
        measures = settings["measures"]
        predictors = Predictors({name: known[name] for name in measures})
        model = cls(**options)
        model._become(predictors, measures[0], archive.doubts(settings), settings["past"])
        return model

    def predictor(self, measure: str | None = None) -> Predictor:
        """One metric's fitted model, which works on coded features."""
        check_is_fitted(self, "predictor_")
        return self.predictors_[checked_measure(self.measures_, measure)]

    def timed(self, purpose: str, measure: str | None = None) -> CurePredictor:
        """The predictor, for questions that only a late response can answer."""
        return with_delays(self.predictor(measure), purpose)

    def _table(
        self, X: Table, answer: Callable[..., Predictions], model: Predictor, *options: object
    ) -> Table:
        with threads(self.n_jobs):
            return per_row(X, model.encoding, partial(answer, model, *options))


def _array(columns: Table) -> Array:
    """pandas as NumPy. Dask's columns stay as they are, on their partitions."""
    return columns.to_numpy(copy=True) if isinstance(columns, pd.Series | pd.DataFrame) else columns
