"""The interval rules: from the arms' means to levels, differences and ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from latelift.inference import sequential
from latelift.response.follow_up import VERDICTS, Z95, Support
from latelift.types import Array

COLUMNS = ["estimate", "std_error", "lower", "upper", "p_value"]
PSEUDO_RESPONSES = 2.0  # as in Agresti and Caffo (2000), so that rare responses never look certain
MOST_INFLUENCE = 0.3  # of a step: however few the rows, one more outcome moves a mean no further
NEGLIGIBLE = 0.05  # of the largest weight: rows with less widen an interval, but set no verdict

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Means:
    """One mean per column of scores, and everything that makes it uncertain.

    `influence` is how far one more response would move a mean, which lies from `low` to `high`.
    `size` is the mean size of its weights, and `notes` say why it or its variance is missing.
    At 95%, the unseen tail may lower it by `down` or raise it by `up`; `remainder` is the part
    that is still to come, and `verdict` a place in `VERDICTS`, or -1 where there is none. A tail
    may be `borrowed`. With `information`, intervals hold however often one looks.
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

    @staticmethod
    def seen(value: Array, **given: Any) -> "Means":
        """Means that owe nothing to a tail."""
        tail: dict[str, Any] = dict.fromkeys(("down", "up", "remainder"), np.zeros(len(value)))
        tail |= {"verdict": np.full(len(value), -1), "borrowed": np.zeros(len(value), bool)}
        return Means(value, **tail, **given)

    def columns(self, at: slice) -> "Means":
        own: dict[str, Any] = {
            f.name: getattr(self, f.name)[at] for f in fields(self) if f.type is Array
        }
        own |= {"covariance": self.covariance[at, at], "support": self.support[at]}
        return replace(self, **own)

    def shifted(self, by: Array) -> "Means":
        return replace(self, value=self.value + by, low=self.low + by, high=self.high + by)

    def level(self, arm: int, level: float) -> Row:
        return self.combination(self._unit(arm), level)

    def difference(self, arm: int, reference: int, level: float) -> Row:
        return self.combination(self._unit(arm) - self._unit(reference), level)

    def lift(self, arm: int, reference: int, level: float) -> Row:
        """value[arm] / value[reference] - 1, with its interval taken on the log scale."""
        pair = [arm, reference]
        (top, bottom), least = self.value[pair], self.influence[pair] / 2
        if not (top >= least[0] and bottom > least[1]):
            row, signed = self.difference(arm, reference, level), self.low[pair].min() < 0
            ratio = top / bottom if bottom > least[1] else np.nan
            limits = (-np.inf if signed else -1.0, np.inf) if top == top else (np.nan, np.nan)
            row |= dict(zip(COLUMNS, (ratio - 1, np.nan, *limits, np.nan), strict=True))
            return {"note": "A ratio needs both means to be clearly above zero."} | row
        gradient = self._unit(arm) / top - self._unit(reference) / bottom
        logged = self._interval(gradient, level, float(np.log(top / bottom)), 0.0)
        with np.errstate(over="ignore"):
            ends = {name: float(np.expm1(logged[name])) for name in ("estimate", "lower", "upper")}
        return logged | ends | {"std_error": logged["std_error"] * top / bottom}

    def combination(self, weights: Array, level: float, extra_variance: float = 0.0) -> Row:
        """A weighted sum of the means, with limits that stay within what is possible."""
        used = weights * self.size != 0
        row = self._interval(
            weights, level, float(weights[used] @ self.value[used]), extra_variance
        )
        least, most = np.sort(weights[used] * [self.low[used], self.high[used]], axis=0).sum(axis=1)
        return row | {end: float(np.clip(row[end], least, most)) for end in ("lower", "upper")}

    def variance(self, weights: Array) -> float:
        used = weights * self.size != 0
        return max(float(weights[used] @ self.covariance[np.ix_(used, used)] @ weights[used]), 0.0)

    def _interval(self, gradient: Array, level: float, estimate: float, extra: float) -> Row:
        """For an `estimate` that moves with the means by `gradient` (the delta method).

        The tails' slack adds to the sampling error in squares. The interval also reaches the value
        that would stand if nothing more came; short of maturity, with its own sampling error.
        """
        used = gradient * self.size != 0
        matters = used & (self.size >= NEGLIGIBLE * self.size.max(initial=0, where=used))
        verdict = int(self.verdict.max(initial=min(self.verdict.max(), 0), where=matters))
        said: Row = {"borrowed": True} if self.borrowed[used].any() else {}
        if verdict >= 0:
            said["verdict"] = VERDICTS[verdict]
        if note := " ".join(dict.fromkeys(filter(None, self.notes[used]))):
            said["note"] = note
        pseudo = PSEUDO_RESPONSES * (gradient * self.influence)[used] ** 2 / max(matters.sum(), 1)
        variance = self.variance(gradient) + extra + pseudo.sum()
        variance = np.nan if np.isnan(estimate) else variance
        if not variance > 0:
            exact = (
                (0.0, estimate, estimate, float(estimate == 0)) if variance == 0 else [np.nan] * 4
            )
            return dict(zip(COLUMNS, (estimate, *exact), strict=True)) | said
        if self.information and not self._started(matters):
            said.setdefault("note", "There are too few responses yet for a sequential interval.")
            numbers = (estimate, np.sqrt(variance), -np.inf, np.inf, 1.0)
            return dict(zip(COLUMNS, map(float, numbers), strict=True)) | said
        # Each column's degrees of freedom count by its share of the variance.
        shares = (gradient**2 * np.diag(self.covariance))[used].clip(0) + pseudo + 1e-300
        dof = shares.sum() / (shares / self.dof[used]).sum() if used.any() else self.dof.max()
        z = sequential.multiplier(level, self.information)
        t = -stdtrit(dof, max(sequential.tail_area(level, self.information), 1e-100))
        sampling = np.sqrt(variance) * t / z
        to_come = float(gradient[used] @ self.remainder[used])

        def error(sign: int) -> float:
            """The standard error that gives the limit below (-1) or above (+1)."""
            moves = np.where(sign * gradient > 0, self.up, self.down) * gradient
            slack, back = float(np.linalg.norm(moves[used])), max(-sign * to_come, 0.0)
            if verdict > 0:
                return float(max(np.hypot(sampling, slack / Z95), back / z + sampling))
            return float(np.hypot(sampling, max(slack, back) / Z95))

        below, above = error(-1), error(1)
        toward_zero = (below if estimate > 0 else above) * np.sqrt(variance) / sampling
        p_value = sequential.always_valid(
            2 * stdtr(dof, -abs(estimate) / toward_zero), self.information
        )
        std_error = (below + above) / 2 * np.sqrt(variance) / sampling
        numbers = (estimate, std_error, estimate - z * below, estimate + z * above, p_value)
        return dict(zip(COLUMNS, map(float, numbers), strict=True)) | said

    def _started(self, columns: Array) -> bool:
        """Whether each would hold enough notable outcomes, if all had their average mean."""
        room = np.minimum(self.value - self.low, self.high - self.value)[columns]
        return bool(room.mean() >= sequential.FEWEST_RESPONSES * self.influence[columns].max())

    def _unit(self, column: int) -> Array:
        return np.eye(len(self.value))[column]


def band_multiplier(covariance: Array, level: float) -> float:
    """How much wider than pointwise intervals a band must be to hold at every point at once.

    This is the sup-t band (Montiel Olea and Plagborg-Moller, 2019).
    """
    errors = np.sqrt(np.diag(covariance))
    if not (used := errors > 0).any():
        return 1.0
    correlation = covariance[np.ix_(used, used)] / np.outer(errors[used], errors[used])
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((10_000, len(root))) @ root
    return max(float(np.quantile(np.abs(draws).max(axis=1), level) / ndtri(0.5 + level / 2)), 1.0)
