"""The steps that need the whole table: its arms, its sample and its encoding."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.cohort import receipt, repeated_ids, suspects, watching, zeros
from latelift.cohort.arms import Arms, label_text
from latelift.cohort.balance import BalanceTest, after_treatment, stated_surprises
from latelift.cohort.binding import Bound, bind, propensities
from latelift.cohort.counts import N_FOLDS
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows
from latelift.cohort.sampling import Stratum, sample_of, stratum_sizes
from latelift.cohort.stratification import Stratification
from latelift.errors import Doubt, InputError
from latelift.parallel.parts import Parts, in_threads
from latelift.tables import values
from latelift.tables.faults import Fault, merged
from latelift.types import Array


class Assembled(NamedTuple):
    """`tables` go row for row with `parts`. `given` has each usable row of the table once."""

    parts: Parts[Rows]
    tables: Parts[pd.DataFrame]
    given: Parts[pd.DataFrame]
    sample: Rows
    sample_table: pd.DataFrame
    encoding: Encoding
    arms: Arms
    eligibility: Eligibility
    strata: Stratification | None
    faults: list[Fault]
    doubts: list[Doubt]


class _Tally(NamedTuple):
    """Of one piece of the table or of all: the usable rows, and their people by stratum."""

    faults: list[Fault]
    n_rows: int
    people: Counter[Stratum]
    weight: float


def assemble(frames: Parts[pd.DataFrame], roles: Roles, kind: type[Outcome]) -> Assembled:
    lengths = frames.gather(len)
    starts = frames.beside(np.cumsum([0, *lengths[:-1]]).tolist())
    whole = frames.zip(starts).map(lambda piece: bind(*piece, roles, kind))
    tallies = whole.gather(partial(_tally, roles=roles))
    tally = _added(tallies)
    if tally.faults and roles.invalid == "raise" and roles.id is not None:  # the likelier cause
        repeated_ids.refuse_across(whole.map(lambda piece: piece.key), whole, roles, tally.n_rows)
    _refuse_faults(tally, roles)
    if roles.dose is None:
        arms = Arms.discrete({arm for arm, _ in tally.people}, roles.control, roles.arm_column)
    if not whole.distributed and len(lengths) == 1:
        whole.gather(partial(_refuse_in_order, roles=roles))

    given = whole.chunked([each.n_rows for each in tallies], Bound.take)
    bound = given if roles.count is None else _in_pieces(given, kind)
    drawn = sample_of(bound, tally.people, roles)
    repeated_ids.refuse_within(drawn, roles)
    if roles.dose is not None:
        arms = Arms.of_doses(drawn.treatment.to_numpy(), roles.control)
    encoding, doubts = _encoding(bound, drawn, roles, tally)

    to_rows = partial(_rows, roles, arms, encoding, tally.people.total() / tally.weight)
    sample = to_rows(drawn)
    whole_clusters = roles.cluster is not None and sample.whole_clusters
    assigned_share = len(np.unique(sample.cluster)) / len(sample) if whole_clusters else 1.0
    strata = Stratification.of(bound, arms, assigned_share) if roles.strata else None
    if strata:
        to_rows = partial(_stratified, to_rows, strata)
        sample = to_rows(drawn)
    complete = kind.completion(sample)
    sample = replace(sample, outcome=complete(sample))
    parts = bound.map(partial(_completed, to_rows, complete)).kept()
    if roles.received is not None:
        receipt.refuse_reversed(drawn.table[roles.received], sample, arms, assigned_share)

    eligibility = _eligibility(sample, encoding, arms, assigned_share)
    if sample.propensity.shape[1] and not roles.observational:
        surprises = partial(stated_surprises, eligibility)
        test = BalanceTest(encoding, surprises, roles.cluster is not None, whole_clusters)
        if changed := test.differing(parts, sample):
            doubts.append(after_treatment(changed))
            kept = [j for j, name in enumerate(encoding.names) if name not in changed]
            kept_levels = np.isin(encoding.with_many_levels, kept)
            encoding = replace(encoding, features=[encoding.features[j] for j in kept])
            sample = _with_features(kept, kept_levels, sample)
            parts = parts.map(partial(_with_features, kept, kept_levels)).kept()
            eligibility = _eligibility(sample, encoding, arms, assigned_share)

    doubts += sample.outcome.miscodings(roles)
    doubts += zeros.doubts(sample, roles, 1 if arms.continuous else len(arms))
    doubts += watching.doubts(sample, roles, arms)
    doubts += suspects.leaks(sample, encoding)
    doubts += suspects.slips(arms, encoding)
    doubts += _weight_doubts(given, roles)
    if parts.distributed and roles.id is not None:
        keyed: Parts[Rows] | Parts[Bound] = parts if roles.count is None else given
        repeated_ids.refuse_across(keyed.map(lambda rows: rows.key), given, roles, tally.n_rows)
    return Assembled(
        parts=parts,
        tables=bound.map(lambda piece: piece.table),
        given=given.map(lambda piece: piece.table),
        sample=sample,
        sample_table=drawn.table,
        encoding=encoding,
        arms=arms,
        eligibility=eligibility,
        strata=strata,
        faults=tally.faults,
        doubts=doubts,
    )


def _eligibility(
    sample: Rows, encoding: Encoding, arms: Arms, assigned_share: float
) -> Eligibility:
    if arms.continuous or len(arms) < 2:
        return Eligibility.of_all(len(arms))
    return Eligibility.of(sample, encoding, len(arms), assigned_share)


def _with_features(kept: list[int], kept_levels: Array, rows: Rows) -> Rows:
    return replace(rows, codes=rows.codes.take(kept, axis=1), levels=rows.levels[:, kept_levels])


def _tally(bound: Bound, roles: Roles) -> _Tally:
    weight = float(bound.total_weight.sum())
    return _Tally(bound.faults, len(bound), stratum_sizes(bound, roles), weight)


def _added(tallies: list[_Tally]) -> _Tally:
    return _Tally(
        faults=merged(chain.from_iterable(tally.faults for tally in tallies)),
        n_rows=sum(tally.n_rows for tally in tallies),
        people=sum((tally.people for tally in tallies), Counter()),
        weight=sum(tally.weight for tally in tallies),
    )


def _refuse_faults(tally: _Tally, roles: Roles) -> None:
    if tally.faults and roles.invalid == "raise":
        message = " ".join(f"{fault} {fault.fix}" for fault in tally.faults)
        # Leaving out many rows, or all who are silent, would give a wrong answer.
        few = 10 * sum(fault.count for fault in tally.faults) <= max(tally.n_rows, 100)
        all_responded = all(responded for _, responded in tally.people)
        if few and not (roles.own_measure == "response" and all_responded):
            message += " Or leave such rows out with invalid='drop' (--invalid drop)."
        raise InputError(message)
    if not tally.weight:
        raise InputError(" ".join(["The table has no usable rows.", *map(str, tally.faults)]))


def _refuse_in_order(whole: Bound, roles: Roles) -> None:
    """What the sample would be refused for, so that the refusal counts every row, in order."""
    repeated_ids.refuse_within(whole, roles)
    for name in roles.features:
        if name not in roles.categorical:
            values.is_numeric(whole.table[name], roles.formats.decimals.get(name))


def _in_pieces(given: Parts[Bound], kind: type[Outcome]) -> Parts[Bound]:
    """The rows of a table of counts, split for the folds, and cut into chunks again."""
    split = given.map(partial(Bound.split, n_pieces=N_FOLDS * kind.draws_per_fold)).kept()
    return split.chunked(split.gather(len), Bound.take)


def _weight_doubts(given: Parts[Bound], roles: Roles) -> list[Doubt]:
    if roles.weight is None:
        return []
    weights = given.map(lambda piece: piece.weight)
    counts = given.map(lambda piece: piece.counts.count)
    doubts = suspects.heavy_weights(weights.zip(counts), roles.weight)
    if roles.count is None:
        doubts += suspects.counts(weights, roles.weight)
    return doubts


class _Described(NamedTuple):
    """A feature as the sample shows it; None for a category, whose levels are still to count."""

    feature: Feature | None
    is_identifier: bool


def _encoding(
    bound: Parts[Bound], sample: Bound, roles: Roles, tally: _Tally
) -> tuple[Encoding, list[Doubt]]:
    """Numbers are binned on the sample. Levels are counted on every row, so none is missed."""
    describe = partial(_described, sample, roles, tally.people.total())
    described = dict(zip(roles.features, in_threads(describe, roles.features), strict=True))
    labelled = [name for name, found in described.items() if found.feature is None]
    weights = bound.sum(partial(_level_weights, names=labelled)) if labelled else ()
    level_weights = dict(zip(labelled, weights, strict=True))

    features = []
    doubts = []
    for name, found in described.items():
        features.append(found.feature or Feature.of_levels(name, level_weights[name], tally.weight))
        if found.is_identifier:
            doubts.append(suspects.identifier(name))
    past = (roles.log.past or 0.0) * SECONDS[roles.unit] if roles.log else 0.0
    return Encoding(features, past), doubts


def _described(sample: Bound, roles: Roles, n_people: int, name: Hashable) -> _Described:
    column = sample.table[name]
    decimal = roles.formats.decimals.get(name)
    if name not in roles.categorical and values.is_numeric(column, decimal):
        numbers = values.numbers(column, decimal)
        feature = Feature.of_numbers(name, numbers, sample.weight)
        feature = replace(feature, decimal=decimal, text=values.is_text(column))
        return _Described(feature, suspects.is_identifier(name, numbers, n_people))
    if suspects.is_identifier(name, values.labels(column), n_people):
        ignored = Feature.of_levels(name, pd.Series(dtype=float), 1.0)
        return _Described(ignored, is_identifier=True)
    return _Described(None, is_identifier=False)


def _level_weights(bound: Bound, names: list[Hashable]) -> tuple[pd.Series, ...]:
    def weights(name: Hashable) -> pd.Series:
        labels = values.labels(bound.table[name]).array
        totals = pd.Series(bound.total_weight).groupby(labels, observed=True).sum()
        texts = pd.Index([label_text(label) for label in totals.index], dtype=object)
        return totals.groupby(texts).sum()

    return tuple(map(weights, names))


def _rows(roles: Roles, arms: Arms, encoding: Encoding, scale: float, bound: Bound) -> Rows:
    """`scale` brings people's weights to a mean of 1."""
    arm = arms.numbers(bound.treatment)
    return Rows(
        codes=encoding.encode(bound.table, quiet=True),
        levels=encoding.levels(bound.table),
        arm=arm,
        outcome=bound.outcome,
        weight=bound.total_weight if scale == 1 else bound.total_weight * scale,
        key=bound.key,
        cluster=bound.cluster,
        stratum=np.broadcast_to(np.uint8(0), len(arm)),
        propensity=propensities(bound, roles, arms, arm),
        counts=bound.counts,
    )


def _stratified(to_rows: Callable[[Bound], Rows], strata: Stratification, bound: Bound) -> Rows:
    """Unless chances are stated, they are the arms' shares of each stratum."""
    rows = replace(to_rows(bound), stratum=strata.of_rows(bound))
    if rows.propensity.shape[1] or strata.shares.shape[1] == 1:
        return rows
    return replace(rows, propensity=strata.shares.astype(np.float32)[rows.stratum])


def _completed(
    to_rows: Callable[[Bound], Rows], complete: Callable[[Rows], Outcome], bound: Bound
) -> Rows:
    rows = to_rows(bound)
    return replace(rows, outcome=complete(rows))
