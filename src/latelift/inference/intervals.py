"""The interval rules: from the arms' means to levels, differences and ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from latelift.inference import sequential
from latelift.inference.projection import AS_BEFORE, ASSUMPTION, Projection, repaid_once
from latelift.response.ceiling import Z95
from latelift.response.follow_up import VERDICTS, Support
from latelift.types import Array

COLUMNS = ["estimate", "std_error", "lower", "upper", "p_value"]
PSEUDO_RESPONSES = 2.0  # as in Agresti and Caffo (2000), so that rare responses never look certain
MOST_INFLUENCE = 0.3  # of a step: however few the rows, one more outcome moves a mean no further
NEGLIGIBLE = 0.05  # of the largest weight: rows with less widen an interval, but set no verdict
NO_VERDICT = -1  # for a mean that does not reach into the tail
BAND_DRAWS = 10_000  # of the normal errors from which a band's width is read

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Means:
    """One mean per column of scores, and everything that makes it uncertain.

    `influence` is how far one more response would move a mean, which lies from `low` to `high`.
    `size` is the mean size of its weights, and `notes` say why it or its variance is missing.
    At 95%, the unseen tail may lower it by `down` or raise it by `up`; `remainder` is the part
    that is still to come, and `verdict` a place in `VERDICTS`, or -1 where there is none. A tail
    may be `borrowed`. The `projection` has what else the tail may add, in so far as the arms go on
    together. With `information`, intervals hold however often one looks. Means of `normal`
    outcomes get no imaginary responses. Given the columns' `arms`, each `dof` is that of its own
    arm alone, and together they have no more than `most_dof`.
    """

    value: Array
    covariance: Array
    dof: Array
    influence: Array
    low: Array
    high: Array
    size: Array
    notes: Array
    down: Array
    up: Array
    remainder: Array
    verdict: Array
    borrowed: Array
    rows: int
    base: float
    support: Sequence[Support] = ()
    information: float = 0.0
    projection: Projection | None = None
    normal: bool = False
    arms: Sequence[int] = ()
    most_dof: float = np.inf

    def columns(self, at: slice) -> "Means":
        """Some of the means."""
        names = [field.name for field in fields(self) if field.type is Array]
        chosen = {name: getattr(self, name)[at] for name in names}
        chosen["covariance"] = self.covariance[at, at]
        chosen["arms"] = self.arms[at]
        projection = self.projection and self.projection.columns(at)
        return replace(self, support=self.support[at], projection=projection, **chosen)

    def shifted(self, by: Array) -> "Means":
        ahead = self.projection
        ahead = ahead and replace(ahead, so_far=ahead.so_far + by, offset=ahead.offset + by)
        value = self.value + by
        return replace(self, value=value, low=self.low + by, high=self.high + by, projection=ahead)

    def level(self, arm: int, level: float) -> Row:
        return self.combination(self._unit(arm), level)

    def difference(self, arm: int, reference: int, level: float) -> Row:
        return self.combination(self._unit(arm) - self._unit(reference), level)

    def lift(self, arm: int, reference: int, level: float) -> Row:
        """value[arm] / value[reference] - 1, with its interval taken on the log scale."""
        top = self.value[arm]
        bottom = self.value[reference]
        clear_bottom = bottom > self.influence[reference] / 2
        if not (clear_bottom and top >= self.influence[arm] / 2):
            ratio = top / bottom if clear_bottom else np.nan
            return self._unbounded_lift(arm, reference, level, ratio)

        gradient = self._unit(arm) / top - self._unit(reference) / bottom
        logged = self._interval(gradient, level, float(np.log(top / bottom)), logged=True)
        with np.errstate(over="ignore"):
            ends = {name: float(np.expm1(logged[name])) for name in ("estimate", "lower", "upper")}
        return logged | ends | {"std_error": logged["std_error"] * top / bottom}

    def combination(self, weights: Array, level: float, extra_variance: float = 0.0) -> Row:
        """A weighted sum of the means, with limits that stay within what is possible."""
        used = self._used(weights)
        estimate = float(weights[used] @ self.value[used])
        row = self._interval(weights, level, estimate, extra_variance)
        extremes = weights[used] * [self.low[used], self.high[used]]  # (2, n_used)
        least = extremes.min(axis=0).sum()
        most = extremes.max(axis=0).sum()
        return row | {end: float(np.clip(row[end], least, most)) for end in ("lower", "upper")}

    def variance(self, weights: Array) -> float:
        used = self._used(weights)
        covariance = self.covariance[np.ix_(used, used)]
        return max(float(weights[used] @ covariance @ weights[used]), 0.0)

    def _unbounded_lift(self, arm: int, reference: int, level: float, ratio: float) -> Row:
        """Where a mean is too near zero for a logarithm, the interval is all that is possible."""
        if np.isnan(ratio):
            numbers = _numbers(np.nan)
        else:
            signed = self.low[[arm, reference]].min() < 0
            numbers = _numbers(ratio - 1, lower=-np.inf if signed else -1.0, upper=np.inf)
        note = {"note": "A ratio needs both means to be clearly above zero."}
        return note | self.difference(arm, reference, level) | numbers

    def _interval(
        self,
        gradient: Array,
        level: float,
        estimate: float,
        extra: float = 0.0,
        logged: bool = False,
    ) -> Row:
        """For an `estimate` that moves with the means by `gradient` (the delta method). It is a sum
        of the means or, if `logged`, of their logs."""
        used = self._used(gradient)
        matters = used & (self.size >= NEGLIGIBLE * self.size.max(initial=0, where=used))
        verdict = self._verdict(matters)
        trust, doubt = self.projection.borrowed(gradient * used) if self.projection else (0.0, 0.0)
        remarks = self._remarks(used, verdict, trust)

        one_response = (gradient * self.influence)[used] * (not self.normal)
        pseudo_variance = PSEUDO_RESPONSES * one_response**2 / max(matters.sum(), 1)
        variance = self.variance(gradient) + extra + pseudo_variance.sum()
        if np.isnan(estimate) or not variance >= 0:
            return _numbers(estimate) | remarks
        if variance == 0:
            return _numbers(estimate, 0.0, estimate, estimate, float(estimate == 0)) | remarks
        error = np.sqrt(variance)
        if self.information and not self._started(matters):
            remarks.setdefault("note", "There are too few responses yet for a sequential interval.")
            return _numbers(estimate, error, -np.inf, np.inf, 1.0) | remarks

        dof = self._degrees_of_freedom(gradient, pseudo_variance)
        z = sequential.multiplier(level, self.information)
        t = -stdtrit(dof, max(sequential.tail_area(level, self.information), 1e-100))
        sampling = error * t / z  # z of these make Student's half-width
        below = self._with_tail(gradient, -1, sampling, z, verdict)
        above = self._with_tail(gradient, +1, sampling, z, verdict)
        if self.projection and self.projection.windows[used].any():
            added = extra + pseudo_variance.sum()
            together = self._over_courses(np.where(used, gradient, 0.0), logged, added, t, z)
            below, above = np.fmin([below, above], together)  # both bounds hold
            if trust:
                lent = np.hypot(sampling, doubt)
                own = np.array([below, above]) * (1 - trust) if trust < 1 else np.zeros(2)
                below, above = trust * lent + own
            if np.isinf(below + above):
                return _numbers(estimate, np.inf, -np.inf, np.inf, 1.0) | remarks

        toward_zero = (below if estimate > 0 else above) * error / sampling
        fixed_p_value = 2 * stdtr(dof, -abs(estimate) / toward_zero)
        numbers = _numbers(
            estimate,
            std_error=(below + above) / 2 * error / sampling,
            lower=estimate - z * below,
            upper=estimate + z * above,
            p_value=sequential.always_valid(fixed_p_value, self.information),
        )
        return numbers | remarks

    def _with_tail(
        self, gradient: Array, side: int, sampling: float, z: float, verdict: int
    ) -> float:
        """The standard error, `z` of which give the limit below (`side` -1) or above (+1).

        The tails' slack adds to the sampling error in squares. The interval also reaches the value
        that would stand if nothing more came; short of maturity, with its own sampling error.
        """
        used = self._used(gradient)
        slack = self._slack(gradient, side, self.down, self.up)
        if self.projection:
            slack += self._slack(gradient, side, self.projection.down, self.projection.up)
        to_come = float(gradient[used] @ self.remainder[used])
        if_none_came = max(-side * to_come, 0.0)
        if verdict > VERDICTS.index("mature"):
            return float(max(np.hypot(sampling, slack / Z95), if_none_came / z + sampling))
        return float(np.hypot(sampling, max(slack, if_none_came) / Z95))

    def _slack(self, gradient: Array, side: int, down: Array, up: Array) -> float:
        used = self._used(gradient)
        moves = np.where(side * gradient > 0, up, down)[used] * gradient[used]
        return float(np.linalg.norm(moves))

    def _over_courses(
        self, gradient: Array, logged: bool, added: float, t: float, z: float
    ) -> list[float]:
        """The standard errors, `z` of which give the limits below and above on every course.

        The variance `added` is that of the estimate beyond its scores' own.
        """
        assert self.projection is not None
        used = gradient != 0
        courses = self.projection.courses(self.value, gradient)
        means = np.where(used, courses.value, 1.0)  # (n_courses, n_columns)
        if logged and means.min() <= 0:
            return [np.inf, np.inf]
        value = np.where(used, self.value, 1.0)
        gradients = gradient * (value / means if logged else np.ones(means.shape))
        shifts = (value * np.log(means / value) if logged else means - value) @ gradient
        errors = np.sqrt(self.projection.variance(courses, gradients) + added)

        so_far = np.log(means[0]) * value if logged else means[0] - self.projection.offset
        found = []
        for side in (-1, 1):
            slack = self._slack(gradient, side, self.down, self.up)
            reaches = side * shifts + np.hypot(t * errors, z * slack / Z95)
            reach = reaches.max()
            if side == -self.projection.gaining_side(gradient):
                gain = float(-side * gradient @ so_far)
                deepening = self.projection.deepening(-side * gradient)
                reach = repaid_once(reach, reaches[0] + gain, gain, errors[0], deepening)
            found.append(max(reach, t * errors[0]) / z)
        return found

    def _degrees_of_freedom(self, gradient: Array, pseudo_variance: Array) -> float:
        """Each column's degrees of freedom count by its share of the variance."""
        used = self._used(gradient)
        if not used.any():
            return self.dof.max()
        if self.arms:
            return self._welch(gradient, pseudo_variance)
        variances = (gradient**2 * np.diag(self.covariance))[used].clip(0)
        shares = variances + pseudo_variance + 1e-300
        return shares.sum() / (shares / self.dof[used]).sum()

    def _welch(self, gradient: Array, pseudo_variance: Array) -> float:
        """Satterthwaite's (1946) rule over the arms. What they share is no part of a contrast."""
        used = self._used(gradient)
        parts = gradient[used] * (self.covariance[np.ix_(used, used)] @ gradient[used])
        shares = np.abs(parts) + pseudo_variance + 1e-300
        spreads = shares / shares.sum() / np.sqrt(self.dof[used])
        by_arm = np.bincount(np.array(self.arms)[used], spreads)
        return min(1 / float(by_arm @ by_arm), self.most_dof)

    def _verdict(self, columns: Array) -> int:
        """The worst among these columns. If any column has a verdict, the result has one."""
        best = min(self.verdict.max(), 0)
        return int(self.verdict.max(initial=best, where=columns))

    def _remarks(self, used: Array, verdict: int, trust: float) -> Row:
        remarks: Row = {}
        if self.borrowed[used].any() or trust:
            remarks["borrowed"] = True
        if verdict != NO_VERDICT:
            remarks["verdict"] = VERDICTS[verdict]
        notes = dict.fromkeys(note for note in self.notes[used] if note)
        if verdict == VERDICTS.index("projected"):
            notes[AS_BEFORE if self.borrowed[used].all() or trust > 0.5 else ASSUMPTION] = None
        if notes:
            remarks["note"] = " ".join(notes)
        return remarks

    def _started(self, columns: Array) -> bool:
        """Whether each would hold enough notable outcomes, if all had their average mean."""
        room = np.minimum(self.value - self.low, self.high - self.value)[columns]
        return bool(room.mean() >= sequential.FEWEST_RESPONSES * self.influence[columns].max())

    def _used(self, weights: Array) -> Array:
        """The columns that count in a weighted sum. The others may be missing."""
        return weights * self.size != 0

    def _unit(self, column: int) -> Array:
        return np.eye(len(self.value))[column]


def band_multiplier(covariance: Array, level: float) -> float:
    """How much wider than pointwise intervals a band must be to hold at every point at once.

    This is the sup-t band (Montiel Olea and Plagborg-Moller, 2019).
    """
    errors = np.sqrt(np.diag(covariance))
    used = errors > 0
    if not used.any():
        return 1.0
    correlation = covariance[np.ix_(used, used)] / np.outer(errors[used], errors[used])
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((BAND_DRAWS, len(root))) @ root
    simultaneous = np.quantile(np.abs(draws).max(axis=1), level)
    pointwise = ndtri(0.5 + level / 2)
    return max(float(simultaneous / pointwise), 1.0)


def _numbers(
    estimate: float,
    std_error: float = np.nan,
    lower: float = np.nan,
    upper: float = np.nan,
    p_value: float = np.nan,
) -> Row:
    numbers = (estimate, std_error, lower, upper, p_value)
    return {name: float(number) for name, number in zip(COLUMNS, numbers, strict=True)}
