"""One piece of the user's table, read by role and cleared of impossible rows."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from latelift.cohort import landmark
from latelift.cohort.arms import Arms
from latelift.cohort.counts import Counts, personal_keys
from latelift.cohort.hashes import scramble
from latelift.cohort.ids import hash_ids
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.cohort.roles import Roles
from latelift.cohort.rows import joined
from latelift.errors import InputError, listing
from latelift.tables import values
from latelift.tables.faults import Fault, Inspection
from latelift.types import Array

_BY_ROW = ("outcome", "weight", "key", "cluster", "stratum", "chances", "counts")
MOST_IN_A_ROW = 1e12  # people
ROUNDED_CHANCES = 0.021  # how far from 1 the arms' stated chances may add up


@dataclass(frozen=True)
class Bound:
    """Like `Rows`, before anything that depends on the whole table: codes, arm numbers, scale."""

    table: pd.DataFrame
    treatment: pd.Series  # categorical labels, or doses
    outcome: Outcome
    weight: Array  # of each of a row's people
    key: Array
    cluster: Array
    stratum: Array  # a hash of the row's values in the strata's columns
    chances: Array  # (n, len(roles.chances)), in the order given
    counts: Counts
    faults: list[Fault] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def total_weight(self) -> Array:
        """Of each row's people together."""
        return self.weight if self.counts.single else self.weight * self.counts.count

    def take(self, rows: Array | slice) -> "Bound":
        arrays = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return Bound(self.table.iloc[rows], self.treatment.iloc[rows], **arrays)

    @staticmethod
    def join(pieces: list["Bound"]) -> "Bound":
        """One piece in the order of its keys, which no partitioning changes."""
        pieces = [piece for piece in pieces if len(piece)]
        treatment = pd.concat([piece.treatment for piece in pieces])
        if isinstance(pieces[0].treatment.dtype, pd.CategoricalDtype):
            treatment = treatment.astype("category")
        arrays = {name: joined([getattr(piece, name) for piece in pieces]) for name in _BY_ROW}
        table = pd.concat([piece.table for piece in pieces])
        return Bound(table, treatment, **arrays).take(np.argsort(arrays["key"]))

    def split(self, n_pieces: int) -> "Bound":
        """With each row's people dealt at random into up to `n_pieces` rows."""
        rows, counts = self.counts.split(self.key, n_pieces)
        key = scramble(self.key[rows] + counts.piece)
        return replace(self.take(rows), key=key, counts=counts)

    def people(self, rows: Array) -> "Bound":
        """A row for one person from each of these ascending `rows`."""
        key = personal_keys(self.key, self.counts.count, rows)
        return replace(self.take(rows), key=key, counts=self.counts.singly(rows))


def bind(frame: pd.DataFrame, first_row: int, roles: Roles, kind: type[Outcome]) -> Bound:
    """`first_row` is the piece's position in the whole table."""
    check = Inspection(frame.index)
    treatment = _treatment(frame, roles, check)
    outcome = kind.read(frame, roles, check)
    for measure, metric in roles.metrics.items():
        metric.flag_faults(Records(measure, frame, roles, outcome, check))
    weight = _weights(frame, roles, check)
    _flag_infinite_features(frame, roles, check)
    if roles.id is None:
        key = scramble(first_row + np.arange(len(frame)))
    else:
        key = _hashed(frame[roles.id], check)
    cluster = key if roles.cluster is None else _hashed(frame[roles.cluster], check)
    stratum = _stratum(frame, roles, check)
    chances = _chances(frame, roles, check)
    _flag_unknown_receipt(frame, roles, check)
    count = _counts(frame, roles, check)

    counts = Counts.whole(count)
    bound = Bound(frame, treatment, outcome, weight, key, cluster, stratum, chances, counts)
    if check.faults or not count.all():
        bound = bound.take(~check.bad & (count > 0))
    return replace(bound, faults=check.faults)


def propensities(bound: Bound, roles: Roles, arms: Arms, arm: Array) -> Array:
    """Known chances of assignment, as in `Rows`. One arm left out of the option gets the rest."""
    if not roles.chances or len(arms) == 1:
        return bound.chances[:, :0]
    if isinstance(roles.propensity, str):
        return _from_own_chance(bound, len(arms), arm)
    given = [arms.number(label) for label in roles.chances]
    rest = sorted(set(range(len(arms))) - set(given))
    if len(rest) > 1:
        raise InputError(f"propensity lacks the arms {listing(arms.labels[a] for a in rest)}.")
    chances = np.zeros((len(arm), len(arms)))
    chances[:, given] = bound.chances
    chances[:, rest] = np.maximum(1 - bound.chances.sum(axis=1, keepdims=True), 0).round(12)
    total = chances.sum(axis=1)
    of_own_arm = chances[np.arange(len(arm)), arm]

    check = Inspection(bound.table.index)
    check.flag(np.abs(total - 1) > ROUNDED_CHANCES, "The arms' propensities do not add up to 1", "")
    check.flag(of_own_arm == 0, "The arm received has propensity 0", "")
    if check.faults:
        raise InputError(f"{check.faults[0]} Give each arm's chance of being assigned.")
    return (chances / total[:, None]).astype(np.float32)


def _from_own_chance(bound: Bound, n_arms: int, arm: Array) -> Array:
    """Of two arms, the other has the rest."""
    own = bound.chances
    check = Inspection(bound.table.index)
    check.flag(own[:, 0] == 0, "The arm received has propensity 0", "")
    if check.faults:
        raise InputError(
            f"{check.faults[0]} One column is the chance of the arm that the row got. For the "
            "chance of one arm, give propensity as {arm: column} (--propensity ARM=COLUMN)."
        )
    if n_arms > 2:
        return own.astype(np.float32)
    return np.where(arm[:, None] == np.arange(2), own, 1 - own).astype(np.float32)


def _treatment(frame: pd.DataFrame, roles: Roles, check: Inspection) -> pd.Series:
    if roles.dose is not None:
        doses = roles.formats.numbers(frame[roles.dose])
        check.flag(~np.isfinite(doses), f"Column {roles.dose!r} is empty", "Give each its dose.")
        return pd.Series(doses)
    if roles.treated_at is not None:
        return landmark.arms(frame, roles, check)
    labels = values.labels(frame[roles.treatment])
    problem = f"Column {roles.treatment!r} is empty"
    check.flag(labels.isna().to_numpy(), problem, "Give each row its arm, the control too.")
    return labels


def _weights(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Array:
    if roles.weight is None:
        return np.broadcast_to(1.0, len(frame))
    weight = roles.formats.numbers(frame[roles.weight])
    problem = f"Column {roles.weight!r} is empty, negative or infinite"
    check.flag(~(weight >= 0) | np.isinf(weight), problem, "Give each row a weight.")
    return weight


def _counts(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Array:
    if roles.count is None:
        return np.broadcast_to(1.0, len(frame))
    count = roles.formats.numbers(frame[roles.count])
    whole = (count >= 0) & (np.floor(count) == count) & np.isfinite(count)
    problem = f"Column {roles.count!r} is not a whole number of 0 or more"
    check.flag(~whole, problem, "Give numbers of people as count, and anything else as weight.")
    problem = f"Column {roles.count!r} is over {MOST_IN_A_ROW:,.0f}"
    check.flag(whole & (count > MOST_IN_A_ROW), problem, "Check that it counts people.")
    return count


def _flag_infinite_features(frame: pd.DataFrame, roles: Roles, check: Inspection) -> None:
    for name in roles.features:
        if name not in roles.categorical:
            infinite = values.infinite(frame[name], roles.formats.decimals.get(name))
            check.flag(infinite, f"Feature {name!r} is infinite", "Leave such values empty.")


def _flag_unknown_receipt(frame: pd.DataFrame, roles: Roles, check: Inspection) -> None:
    if roles.received is not None:
        empty = values.labels(frame[roles.received]).isna().to_numpy()
        problem = f"Column {roles.received!r} is empty"
        check.flag(empty, problem, "Say of each row whether it took the treatment.")


def _hashed(column: pd.Series, check: Inspection) -> Array:
    hashes, missing = hash_ids(column)
    check.flag(missing, f"Column {column.name!r} is empty", "Give each row a value.")
    return hashes


def _stratum(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Array:
    stratum: Array = np.broadcast_to(np.uint8(0), len(frame))
    for name in roles.strata:
        stratum = scramble(stratum) ^ _hashed(frame[name], check)
    return stratum


def _chances(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Array:
    """(n, len(roles.chances)): each stated chance, which is a column or one number."""
    given = roles.chances
    chances = np.empty((len(frame), len(given)))
    for j, (arm, chance) in enumerate(given.items()):
        if isinstance(chance, str):
            column = roles.formats.numbers(frame[chance])
            inside = (column >= 0) & (column <= 1)
            problem = f"Column {chance!r} is not from 0 to 1"
            check.flag(~inside, problem, "Give chances, not percent.")
            chances[:, j] = column
        elif isinstance(chance, Real | Decimal) and 0 <= float(chance) <= 1:
            chances[:, j] = chance
        else:
            shown = chance if isinstance(chance, Real) else f"a {type(chance).__name__}"
            raise InputError(
                f"The propensity of arm {arm!r} must be a number between 0 and 1 or the name of a "
                f"column, not {shown}."
            )
    return chances
