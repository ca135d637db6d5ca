"""Hazard ratios and log-rank tests of a cohort's arms.

Rows are weighted by the inverse of their chance of their arm, so the hazards are those had everyone
had each arm (Cole and Hernan, 2004). Where that makes weights differ, or there are clusters, the
variance is the sandwich. Otherwise all is as in the textbook. Strata have their own baselines, and
so need no weights.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from latelift.errors import InputError
from latelift.inference.cox import ENDLESS, Cox, RiskSets
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.intervals import COLUMNS, Row
from latelift.inference.propensity import Weighting
from latelift.inference.scores import then
from latelift.parallel.parts import add
from latelift.response.life_table import Knots
from latelift.types import Array

T = TypeVar("T")

CELL = ["stratum", "knot"]
DRIFTING = 0.05  # the p-value from which a ratio is said to change over time
EVERY_ARM = "(all)"
NO_TEST = "There are too few events or clusters for a test."
NORMAL = 1e12  # degrees of freedom

Terms = tuple[pd.DataFrame, Array]
"""By cluster, some rows' parts in a score beside their weights in each arm; and their counts."""


class Sandwich(NamedTuple):
    """The covariance of a model's score, and each arm's effective number of independent units."""

    middle: Array
    units: Array

    @staticmethod
    def of(source: FollowedSource, terms: Callable[[Followed], Terms], n_arms: int) -> "Sandwich":
        """A cluster's residual is scaled up for its leverage within its arm."""
        if not source.cohort.clustered:
            totals, products = source.nuisances.sum(partial(then, terms, _products))
            units = totals[-n_arms:] ** 2 / np.diag(products)[-n_arms:]
            return Sandwich(products[:-n_arms, :-n_arms], units)
        pieces = source.nuisances.gather(partial(then, terms, _by_cluster))
        by_cluster = pd.concat(pieces).groupby(level=0).sum().to_numpy()
        scores, weights = np.hsplit(by_cluster, [-n_arms])
        shares = weights / weights.sum(axis=0)
        leverage = np.sum(shares * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
        scaled = scores / np.sqrt(np.maximum(1 - leverage, 1e-9))[:, None]
        return Sandwich(scaled.T @ scaled, 1 / np.sum(shares**2, axis=0))

    def dof(self, arm: int) -> float:
        """Of one arm against the first, by Welch's rule for units that vary alike."""
        units = self.units[[0, arm]]
        return float(np.sum(1 / units) ** 2 / np.sum(1 / (units**2 * np.maximum(units - 1, 1e-9))))


class Hazards:
    """Of one first response. A competing event ends a row's time at risk."""

    def __init__(self, source: FollowedSource, purpose: str) -> None:
        _require_weights_to_serve(source, purpose)
        self.source = source
        self.labels = source.cohort.arms.labels
        people, weight, squares = reduce(add, self._of_pieces(partial(_by_arm, len(self.labels))))
        equal_weights = np.allclose(people * squares, weight**2, rtol=1e-6, atol=0)
        self.scale = source.cohort.summary["weight"].to_numpy() / weight  # arms keep their sizes
        alike_in_arms = np.allclose(self.scale * weight, people)
        self.classical = equal_weights and alike_in_arms and not source.cohort.clustered

    def _of_pieces(self, summary: Callable[[pd.DataFrame], T]) -> list[T]:
        """A summary of each piece's `_exits`."""
        return self.source.nuisances.gather(partial(then, self._exits, summary))

    @property
    def _exits(self) -> Callable[[Followed], pd.DataFrame]:
        source = self.source
        roles = source.cohort.roles
        by_strata = roles.strata and not roles.chances and not source.propensity.by_date
        return partial(_exits, source.censoring.knots, None if by_strata else source.weighting)

    @cached_property
    def sets(self) -> RiskSets:
        cells = pd.concat(self._of_pieces(_by_cell)).groupby([*CELL, "arm"]).sum()
        arms = range(len(self.labels))
        leaves, events, tied = (
            cells[name].unstack("arm", fill_value=0.0).reindex(columns=arms, fill_value=0.0)
            for name in ("weight", "events", "tied")
        )
        stratum, knot = (leaves.index.get_level_values(name).to_numpy() for name in CELL)
        return RiskSets(
            stratum,
            knot,
            leaves=self.scale * leaves.to_numpy(),
            events=self.scale * events.to_numpy(),
            tied=tied.to_numpy(),
        )

    def ratios(self, reference: int, level: float) -> list[Row]:
        """From one model of all arms that have events."""
        has_events = self.sets.tied.sum(axis=0) > 0
        others = [arm for arm in range(len(self.labels)) if arm != reference]
        arms = [reference, *(arm for arm in others if has_events[arm])]
        found = self._ratios(arms, level) if has_events[reference] and len(arms) > 1 else {}
        untold = _untold("A hazard ratio needs events in both arms while both are at risk.")
        return [{"arm": self.labels[arm]} | found.get(arm, untold) for arm in others]

    def _ratios(self, arms: Sequence[int], level: float) -> dict[int, Row]:
        model = Cox.fitted(self.sets.of_arms(arms))
        plain = model.covariance
        sandwich = None if self.classical else self._sandwich(model, arms)
        variances = np.diag(plain @ sandwich.middle @ plain if sandwich else plain)
        drifts = model.drift()
        found = {}
        for place, arm in list(enumerate(arms))[1:]:
            log_ratio = model.log_ratios[place]
            if abs(log_ratio) > ENDLESS / 2 or not variances[place] > 0:
                continue
            dof = sandwich.dof(place) if sandwich else NORMAL
            drift = drifts[place] * plain[place, place] / variances[place]
            p_proportional = float(fdtrc(1, dof, drift) if sandwich else chdtrc(1, drift))
            found[arm] = self._ratio(log_ratio, variances[place], dof, p_proportional, level)
        return found

    def _ratio(
        self, log_ratio: float, variance: float, dof: float, p_proportional: float, level: float
    ) -> Row:
        if dof < 1:
            return _untold("A hazard ratio needs several clusters in each arm.")
        error = np.sqrt(variance)
        reach = error * stdtrit(dof, 0.5 + level / 2)
        return {
            "estimate": np.exp(log_ratio),
            "std_error": np.exp(log_ratio) * error,
            "lower": np.exp(log_ratio - reach),
            "upper": np.exp(log_ratio + reach),
            "p_value": 2 * stdtr(dof, -abs(log_ratio) / error),
            "p_proportional": p_proportional,
        } | self._note(p_proportional)

    def _note(self, p_proportional: float) -> Row:
        notes = []
        if p_proportional < DRIFTING:
            notes.append("The ratio changes over time, so this is only an average of it.")
        if self.source.censoring.model is not None:
            notes.append("Features predict who is lost to follow-up, which only ate allows for.")
        return {"note": " ".join(notes)} if notes else {}

    def log_rank(self, reference: int) -> list[Row]:
        """Each arm with the reference alone; then, of more than two, all arms."""
        every = list(range(len(self.labels)))
        rows = [
            {"arm": self.labels[arm]} | self._log_rank([reference, arm])
            for arm in every
            if arm != reference
        ]
        if len(every) > 2:
            rows.append({"arm": EVERY_ARM} | self._log_rank(every))
        return rows

    def _log_rank(self, arms: Sequence[int]) -> Row:
        sets = self.sets.of_arms(arms)
        excess, covariance = sets.log_rank()
        dof = NORMAL
        if not self.classical:
            sandwich = self._sandwich(Cox(sets.untied(), np.zeros(len(arms))), arms)
            covariance = sandwich.middle
            dof = min(map(sandwich.dof, range(1, len(arms))))
        rank = np.linalg.matrix_rank(covariance[1:, 1:])
        if not rank or dof < 1:
            return {"chi_square": np.nan, "dof": rank, "p_value": np.nan, "note": NO_TEST}
        statistic = float(excess[1:] @ np.linalg.pinv(covariance[1:, 1:]) @ excess[1:])
        p_value = chdtrc(rank, statistic) if self.classical else fdtrc(rank, dof, statistic / rank)
        return {"chi_square": statistic, "dof": rank, "p_value": float(p_value)}

    def _sandwich(self, model: Cox, arms: Sequence[int]) -> Sandwich:
        cells = pd.MultiIndex.from_arrays([self.sets.stratum, self.sets.knot])
        terms = partial(_terms, cells, model.residuals(), list(arms), self.scale)
        return Sandwich.of(self.source, partial(then, self._exits, terms), len(arms))


def weights_serve(source: FollowedSource) -> bool:
    """Whether the propensity alone makes the arms comparable."""
    confounded = source.propensity.factors and source.amendments
    gaps = source.missing_confounders.gaps
    return bool(source.cohort.eligibility.ungated.all() and not confounded and not gaps)


def _require_weights_to_serve(source: FollowedSource, purpose: str) -> None:
    if not weights_serve(source):
        raise InputError(
            f"{purpose} adjusts by weights alone, which cannot make these arms comparable: some "
            "people had no chance of an arm, or a confounder has many small levels or many gaps. "
            "Ask for ate, time_gained or medians."
        )


def _untold(note: str) -> Row:
    return dict.fromkeys([*COLUMNS, "p_proportional"], np.nan) | {"note": note}


def _exits(knots: Knots, weighting: Weighting | None, chunk: Followed) -> pd.DataFrame:
    """A line for each row that has any weight, on the index of its cluster. It is at risk `after`
    one knot, which may be -1, and through another."""
    rows = chunk.rows
    columns = {
        "stratum": rows.stratum,
        "after": knots.first(rows) - 1,
        "knot": knots.index(rows),
        "arm": rows.arm,
        "event": rows.event,
        "weight": chunk.comparable_weight * (weighting.inverse(chunk) if weighting else 1.0),
        "count": rows.count,
    }
    return pd.DataFrame(columns, rows.cluster)[rows.weight > 0]


def _by_arm(n_arms: int, exits: pd.DataFrame) -> Array:
    terms = (exits["count"], exits["weight"], exits["weight"] ** 2 / exits["count"])
    return np.array([np.bincount(exits["arm"], term, n_arms) for term in terms])


def _by_cell(exits: pd.DataFrame) -> pd.DataFrame:
    event = exits["event"]
    counted = exits.assign(events=exits["weight"] * event, tied=exits["count"] * event)
    late = _entries(exits)[exits["after"].to_numpy() >= 0]
    entering = late.assign(weight=-late["weight"], events=0.0, tied=0.0)
    changes = pd.concat([counted, entering])
    return changes.groupby([*CELL, "arm"])[["weight", "events", "tied"]].sum()


def _entries(exits: pd.DataFrame) -> pd.DataFrame:
    return exits.assign(knot=exits["after"])


def _terms(
    cells: pd.MultiIndex, residuals: Array, arms: list[int], scale: Array, exits: pd.DataFrame
) -> Terms:
    """Of the rows of these arms."""
    own = exits[exits["arm"].isin(arms)]
    place = pd.Index(arms).get_indexer(own["arm"])
    cell = cells.get_indexer(pd.MultiIndex.from_frame(own[CELL]))
    entry = cells.get_indexer(pd.MultiIndex.from_frame(_entries(own)[CELL]))
    before_entry = np.where(entry[:, None] >= 0, residuals[entry, place, 0], 0.0)
    score = residuals[cell, place, own["event"].to_numpy(int)] - before_entry
    each = np.hstack([score, np.eye(len(arms))[place]])
    weight = own["weight"].to_numpy() * scale[own["arm"]]
    return pd.DataFrame(weight[:, None] * each, own.index), own["count"].to_numpy()


def _by_cluster(piece: Terms) -> pd.DataFrame:
    terms, _ = piece
    return terms.groupby(level=0).sum()


def _products(piece: Terms) -> tuple[Array, Array]:
    terms, count = piece[0].to_numpy(), piece[1]
    return terms.sum(axis=0), (terms.T / count) @ terms
