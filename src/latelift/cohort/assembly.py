"""The steps that need the whole table: its arms, its sample and its encoding."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latelift.cohort import suspects
from latelift.cohort.arms import Arms, label_text
from latelift.cohort.binding import Bound, bind, propensities
from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows, scramble, uniform
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import Parts, in_threads
from latelift.tables import values
from latelift.tables.faults import Fault, merged
from latelift.types import Array

SAMPLE_ROWS = 60_000
KEYS_AT_ONCE = 20_000_000
SAMPLE_SEED = 2**40  # not one that a user will pick for folds


class Assembled(NamedTuple):
    parts: Parts[Rows]
    tables: Parts[pd.DataFrame]
    sample: Rows
    sample_table: pd.DataFrame
    encoding: Encoding
    arms: Arms
    faults: list[Fault]
    doubts: list[Doubt]


def assemble(frames: Parts[pd.DataFrame], roles: Roles, kind: type[Outcome]) -> Assembled:
    lengths = frames.gather(len)
    starts = frames.beside(np.cumsum([0, *lengths[:-1]]).tolist())
    bound = frames.zip(starts).map(lambda piece: bind(*piece, roles, kind))
    tallies = bound.gather(partial(_tally, roles=roles))
    faults = merged(chain.from_iterable(tally.faults for tally in tallies))
    strata: Counter = sum((tally.strata for tally in tallies), Counter())
    if faults and roles.invalid == "raise":
        problems = " ".join(f"{fault} {fault.fix}" for fault in faults)
        # Leaving out many rows, or all who are silent, would give a wrong answer.
        few = 10 * sum(fault.count for fault in faults) <= max(strata.total(), 100)
        harmless = few and (roles.own_measure != "response" or not all(seen for _, seen in strata))
        drop = " Or leave such rows out with invalid='drop' (--invalid drop)."
        raise InputError(problems + drop * harmless)
    total_weight = sum(tally.weight for tally in tallies)
    if not total_weight:
        raise InputError(" ".join(["The table has no usable rows.", *map(str, faults)]))
    if roles.dose is None:
        arms = Arms.discrete({arm for arm, _ in strata}, roles.control, roles.treatment)
    if not bound.distributed and len(lengths) == 1:
        (whole,) = bound.gather(lambda piece: piece)
        _refuse_repeated_ids(whole, roles)
        for name in roles.features:
            if name not in roles.categorical:  # so that a refusal counts every row, in order
                values.is_numeric(whole.table[name], roles.formats.decimals.get(name))
    bound = bound.chunked([tally.strata.total() for tally in tallies], Bound.take)

    sample = Bound.join(bound.gather(partial(_draw, rates=_rates(strata), roles=roles)))
    _refuse_repeated_ids(sample, roles)
    if roles.dose is not None:
        arms = Arms.of_doses(sample.treatment.to_numpy(), roles.control)
    encoding, doubts = _encoding(bound, sample, roles, total_weight, strata.total())
    to_rows = partial(
        _rows, roles=roles, arms=arms, encoding=encoding, scale=strata.total() / total_weight
    )
    rows = to_rows(sample)
    to_rows = partial(to_rows, complete=(complete := kind.completion(rows)))
    rows = replace(rows, outcome=complete(rows))
    doubts += rows.outcome.miscodings(roles)
    doubts += suspects.leaks(rows, encoding) + suspects.slips(arms, encoding)
    if roles.weight is not None:
        doubts += suspects.heavy_weights(bound.map(lambda piece: piece.weight), roles.weight)
        if roles.count is None:
            doubts += suspects.counts(bound.map(lambda piece: piece.weight), roles.weight)
    parts, tables = bound.map(to_rows).kept(), bound.map(lambda piece: piece.table)
    if parts.distributed and roles.id is not None:
        _refuse_repeated_keys(parts, bound, roles, strata.total())
    return Assembled(parts, tables, rows, sample.table, encoding, arms, faults, doubts)


class _Tally(NamedTuple):
    faults: list[Fault]
    strata: Counter
    weight: float


def _strata(bound: Bound, roles: Roles) -> tuple[Array, list[tuple[Any, bool]]]:
    """Each row's position in a list of (arm, responded) pairs. All doses count as one arm."""
    responded = bound.outcome.so_far != 0
    if roles.dose is not None:
        return responded.astype(int), [(None, False), (None, True)]
    arms = bound.treatment.cat
    pairs = [(arm, event) for arm in arms.categories.tolist() for event in (False, True)]
    return 2 * arms.codes.to_numpy(int) + responded, pairs


def _tally(bound: Bound, roles: Roles) -> _Tally:
    stratum, pairs = _strata(bound, roles)
    counts = np.bincount(stratum, minlength=len(pairs)).tolist()
    strata = +Counter(dict(zip(pairs, counts, strict=True)))
    return _Tally(bound.faults, strata, float(bound.weight.sum()))


def _rates(strata: Counter) -> dict[Any, float]:
    """Sampling rates that keep small strata whole, and share the rest of the sample evenly."""
    room, rates = float(SAMPLE_ROWS), {}
    for taken, (stratum, count) in enumerate(sorted(strata.items(), key=lambda item: item[1])):
        rates[stratum] = min(1.0, room / (len(strata) - taken) / count)
        room -= rates[stratum] * count
    return rates


def _draw(bound: Bound, rates: dict[Any, float], roles: Roles) -> Bound:
    stratum, pairs = _strata(bound, roles)
    rate = np.array([rates.get(pair, 1.0) for pair in pairs])[stratum]
    drawn = uniform(scramble(bound.key, SAMPLE_SEED)) <= rate
    return replace(bound, weight=bound.weight / rate).take(drawn)


def _refuse_repeated_ids(bound: Bound, roles: Roles) -> None:
    if roles.id is not None and (repeated := pd.Series(bound.key).duplicated().to_numpy()).any():
        raise InputError(
            f"Column {roles.id!r} repeats an earlier id in {repeated.sum():,} of its rows "
            f"({listing(bound.table[roles.id][repeated].unique().tolist(), 5)}). Keep one row a "
            "person, with their first response. If the rows are orders or spells, give them as the "
            "events of Cohort.from_events (--events), beside a table of people."
        )


def _refuse_repeated_keys(parts: Parts[Rows], bound: Parts[Bound], roles: Roles, n: int) -> None:
    """Across partitions. The keys come to this process a share at a time."""
    count = np.uint64(n // KEYS_AT_ONCE + 1)
    for share in range(count):
        keys = np.sort(np.concatenate(parts.gather(partial(_keys, count, share))))
        if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
            rows = bound.gather(partial(_having, repeated[:1_000]))
            _refuse_repeated_ids(Bound.join(rows), roles)


def _keys(count: np.uint64, share: int, rows: Rows) -> Array:
    return rows.key[rows.key % count == share]


def _having(keys: Array, bound: Bound) -> Bound:
    return bound.take(np.isin(bound.key, keys))


def _encoding(
    bound: Parts[Bound], sample: Bound, roles: Roles, total_weight: float, n_rows: int
) -> tuple[Encoding, list[Doubt]]:
    """Numbers are binned on the sample. Levels are counted on every row, so none is missed."""

    def describe(name: Any) -> tuple[Feature | None, bool]:
        column, decimal = sample.table[name], roles.formats.decimals.get(name)
        if name not in roles.categorical and values.is_numeric(column, decimal):
            numbers = values.numbers(column, decimal)
            feature = replace(
                Feature.of_numbers(name, numbers, sample.weight),
                decimal=decimal,
                text=values.is_text(column),
            )
            return feature, suspects.is_identifier(name, numbers, n_rows)
        if suspects.is_identifier(name, values.labels(column), n_rows):
            return Feature.of_levels(name, pd.Series(dtype=float), 1.0), True
        return None, False

    described = dict(zip(roles.features, in_threads(describe, roles.features), strict=True))
    labelled = [name for name, (feature, _) in described.items() if feature is None]
    counts = bound.sum(partial(_level_weights, names=labelled)) if labelled else ()
    weights = dict(zip(labelled, counts, strict=True))
    features = [
        feature or Feature.of_levels(name, weights[name], total_weight)
        for name, (feature, _) in described.items()
    ]
    doubts = [suspects.identifier(name) for name, (_, suspect) in described.items() if suspect]
    past = (roles.log.past or 0.0) * SECONDS[roles.unit] if roles.log else 0.0
    return Encoding(features, past), doubts


def _level_weights(bound: Bound, names: list[Any]) -> tuple[pd.Series, ...]:
    def weights(name: Any) -> pd.Series:
        labels = values.labels(bound.table[name]).array
        totals = pd.Series(bound.weight).groupby(labels, observed=True).sum()
        texts = pd.Index([label_text(label) for label in totals.index], dtype=object)
        return totals.groupby(texts).sum()

    return tuple(map(weights, names))


def _rows(
    bound: Bound, roles: Roles, arms: Arms, encoding: Encoding, scale: float, complete: Any = None
) -> Rows:
    arm = arms.numbers(bound.treatment)
    weight = bound.weight if scale == 1 else bound.weight * scale
    codes = encoding.encode(bound.table, quiet=True)
    known = propensities(bound, roles, arms, arm)
    rows = Rows(codes, arm, bound.outcome, weight, bound.key, bound.cluster, known)
    return replace(rows, outcome=complete(rows)) if complete else rows
