"""Predictions for people, as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.batches import per_row
from latelift.errors import Doubt, InputError, checked_level, warn
from latelift.learners import registry
from latelift.learners.stack import StackFit
from latelift.learners.training import Training, train
from latelift.model import answers, saving
from latelift.model.cure import CurePredictor
from latelift.model.predictor import Predictor
from latelift.model.regression import MeanPredictor
from latelift.parallel.parts import threads
from latelift.response import follow_up
from latelift.response.follow_up import Tail
from latelift.response.horizons import checked_horizon
from latelift.storage import archive


class DelayedUplift(BaseEstimator):
    """Each person's chance of responding under each arm, and how soon. It keeps no training rows.

    For an outcome known at once it gives means in place of rates, and nothing about time.

    `X` is a pandas, Polars, Arrow or Dask table with the cohort's features, or a Cohort. Times are
    in the cohort's unit, and `horizon=None` means eventually. `arm` may be left out where there is
    one arm beside the control; for a cohort of doses it is a dose.

    Args:
        learner: "auto", "additive", "boosted", "cfr-df", "t-df", a configured learner, or a list
            to stack.
        delay: "auto", "exponential", "weibull", "lognormal", "loglogistic", "kernel", or a family.
        random_state: The seed of the folds and the learners.
        n_jobs: Threads to use; by default every core. It changes no result.

    Attributes:
        family_: The delay family in use; None for an outcome known at once.
        weights_: Each stacked learner's weight.
        follow_up_: A row per arm with its verdict and supported horizon; likewise.
        doubts_: The warnings raised by the fit.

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

    def fit(self, cohort: Cohort, y: None = None) -> "DelayedUplift":
        """Fit to every row of a `Cohort`. `analyze` does this too, and gives averages as well."""
        with threads(self.n_jobs):
            self.adopt(cohort, train(cohort, self.learner, self.delay, self.random_state))
        for doubt in self.doubts_:
            doubt.warn()
        return self

    def adopt(self, cohort: Cohort, training: Training, tails: Sequence[Tail] = ()) -> None:
        """Become the model of a finished training, with the `tails` that `analyze` found."""
        if cohort.plain:
            self._become(MeanPredictor.of(cohort, training), training.doubts)
            return
        predictor = CurePredictor.of(cohort, training, tails)
        doubts = training.doubts + follow_up.doubts(_tail_names(predictor), predictor.tails)
        if predictor.restricted:
            message = (
                "Follow-up cannot show the mean delay, so delays are cut off at "
                f"the supported horizon, {predictor.supported_horizon:g} {cohort.unit}."
            )
            doubts.append(Doubt("delay", message, "Read delay effects as within that time."))
        self._become(predictor, doubts)

    def _become(self, predictor: Predictor, doubts: Sequence[Doubt]) -> None:
        self.predictor_, self.doubts_, fit = predictor, list(doubts), predictor.fit
        self.feature_names_in_ = np.array(predictor.encoding.names, object)
        self.n_features_in_ = len(self.feature_names_in_)
        if isinstance(fit, StackFit):
            self.weights_ = pd.Series(fit.weights, fit.names, name="weight")
        else:
            name = getattr(self.learner, "name", self.learner if self.learner != "auto" else None)
            self.weights_ = pd.Series({name if isinstance(name, str) else "additive": 1.0})
        self.family_: Any = None
        self.follow_up_: Any = None
        if isinstance(predictor, CurePredictor):
            columns = {
                "arm": _tail_names(predictor),
                "verdict": [tail.verdict for tail in predictor.tails],
                "supported_horizon": [tail.horizon for tail in predictor.tails],
            }
            self.family_, self.follow_up_ = predictor.family, pd.DataFrame(columns)

    def effect(self, X: Any, *, horizon: float | None = None, arm: Any = None) -> Array:
        """The conditional average treatment effect: the arm's rate or mean, less the control's."""
        model, arm = self._treated(arm)
        by = self._horizon(horizon, arm, model.arms.control)
        return _array(self._table(X, answers.effect, arm, by)["effect"])

    predict = effect

    def effect_interval(
        self, X: Any, *, horizon: float | None = None, arm: Any = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """Limits for `effect`. They hold on average over people, not for each one."""
        model, arm = self._treated(arm)
        by = self._horizon(horizon, arm, model.arms.control)
        table = self._table(X, answers.interval, arm, by, checked_level(level))
        return _array(table["lower"]), _array(table["upper"])

    def response_rate(self, X: Any, *, arm: Any = None, horizon: float | None = None) -> Array:
        """The chance of responding by `horizon` under one arm, which may be the control."""
        _, arm = self._treated(arm)
        return _array(self._table(X, answers.rate, arm, self._horizon(horizon, arm))["rate"])

    def delay_effect(self, X: Any, *, arm: Any = None) -> Array:
        """The mean delay under the arm, less that under the control. Negative is sooner."""
        model, arm = self.timed("delay_effect"), self._treated(arm)[1]
        self._horizon(None, arm, model.arms.control)
        return _array(self._table(X, answers.delay_effect, arm)["delay_effect"])

    def waiting_effect(self, X: Any, *, times: Sequence[float], arm: Any = None) -> Array:
        """(n, len(times)): the change in the chance that a responder is still to respond."""
        arm = self.timed("waiting_effect").arms.treated(arm)
        moments = np.array([checked_horizon(time) for time in np.atleast_1d(times)])
        if not len(moments) or np.isinf(moments).any():
            raise InputError(f"times must be one or more finite times, not {times!r}.")
        return _array(self._table(X, answers.waiting_effect, arm, moments))

    def strata(self, X: Any, *, arm: Any = None) -> pd.DataFrame:
        """The chances of responding `always`, `never`, or under one arm only (`helped`, `harmed`).

        They assume that the treatment moves a person one way only; the `_lower` and `_upper`
        bounds do not. `preferred` is the better of the arm and the control.
        """
        model, arm = self.timed("strata"), self._treated(arm)[1]
        self._horizon(None, arm, model.arms.control)
        return self._table(X, answers.strata, arm)

    def pending(self, cohort: Cohort) -> Array:
        """The chance that each row responds in the end, given what has been seen of it so far."""
        model = self.timed("pending")
        with threads(self.n_jobs):
            return _array(answers.pending(model, cohort)["pending"])

    def predict_frame(
        self, X: Any, *, horizon: float | None = None, arm: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Rates, the effect with its interval, the delay effect, the strata and the verdict.

        Past two arms and with no `arm`, each arm's columns end in its label.
        """
        model = self._fitted()
        every = arm is None and not model.arms.continuous
        arms = model.arms.labels[1:] if every else (model.arms.treated(arm),)
        by = np.inf if horizon is None else self._horizon(horizon, model.arms.control, *arms)
        return self._table(X, answers.everything, arms, by, checked_level(level))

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
        settings, arrays = saving.pack(self._fitted())
        options = {name: registry.describe(getattr(self, name)) for name in ("learner", "delay")}
        options |= {"random_state": self.random_state, "n_jobs": self.n_jobs}
        doubts = list(map(archive.doubt_keys, self.doubts_))
        archive.write(path, "model", {**settings, "options": options, "doubts": doubts}, arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "DelayedUplift":
        """The model that `save` wrote. `latelift.load` calls this."""
        options = dict(settings["options"])
        options |= {name: registry.restore(options[name]) for name in ("learner", "delay")}
        model = cls(**options)
        model._become(saving.unpack(settings, arrays), archive.doubts(settings))
        return model

    def _fitted(self) -> Predictor:
        check_is_fitted(self, "predictor_")
        return self.predictor_

    def timed(self, purpose: str) -> CurePredictor:
        """The predictor, for questions that only a late response can answer."""
        if isinstance(model := self._fitted(), CurePredictor):
            return model
        raise InputError(
            f"{purpose} needs responses with times, and this model's outcome has none."
        )

    def _treated(self, arm: Any) -> tuple[Predictor, Any]:
        return self._fitted(), self._fitted().arms.treated(arm)

    def _horizon(self, horizon: float | None, *arms: Any) -> float:
        """The horizon as a number, with a warning if the answer there is an extrapolation."""
        if horizon is None and not isinstance(self._fitted(), CurePredictor):
            return np.inf
        model, by = self.timed("A horizon"), checked_horizon(horizon)
        supported = f"the supported horizon, {model.supported_horizon:g} {model.clock.unit}"
        if np.isinf(by) and (verdict := model.verdict(*arms)) != "mature":
            warn(f"Follow-up is {verdict!r} for eventual answers. Keep within {supported}.")
        elif model.supported_horizon < by < np.inf:
            warn(f"Horizon {by:g} is past {supported}, so this is the model's extrapolation.")
        return by

    def _table(self, X: Any, answer: Callable[..., Mapping[Any, Any]], *options: Any) -> Any:
        model = self._fitted()
        with threads(self.n_jobs):
            return per_row(X, model.encoding, partial(answer, model, *options))


def _tail_names(model: Predictor) -> list[Any]:
    return ["all doses"] if model.arms.continuous else list(model.arms.labels)


def _array(columns: Any) -> Any:
    """pandas as NumPy. Dask's columns stay as they are, on their partitions."""
    return columns.to_numpy(copy=True) if isinstance(columns, pd.Series | pd.DataFrame) else columns
