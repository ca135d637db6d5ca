"""Learn whom to treat: once on every row, and once without each fold to value it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from latelift.arrays import Array
from latelift.cohort.parts import Parts, threads
from latelift.errors import Doubt, InputError, checked_level
from latelift.inference import Analysis
from latelift.learners.protocol import Fit
from latelift.learners.task import LARGE
from latelift.model.predictor import Predictor
from latelift.policy import tree
from latelift.policy.blind import blind_schedule, blind_scores
from latelift.policy.evidence import Evidence, Scored, require_analysis
from latelift.policy.histograms import GAINS, VARIANCE, WEIGHT, Gains, Histograms
from latelift.policy.modelled import Bids, ModelRule, Schedule, clearing_prices
from latelift.policy.policy import Policy
from latelift.policy.search import grow
from latelift.policy.stakes import Stakes
from latelift.policy.tree import Node, TreeRule
from latelift.policy.values import Choices, value_tables

DEEPEST = 4
MODEL_SAY = 0.65  # in the gains that a tree is fitted to; the scores have the rest


def learn_policy(
    analysis: Analysis,
    *,
    value: float = 1.0,
    cost: float | Mapping[Hashable, float] = 0.0,
    budget: float | None = None,
    share: float | None = None,
    depth: int | None = 2,
    horizon: float | None = None,
    discount: float = 0.0,
    level: float = 0.95,
) -> Policy:
    """The arm for each person that gives the most value, net of cost.

    Args:
        value: What one response is worth or, where responses are bad, what preventing one is.
        cost: Of treating one person: a number, or {arm: cost}, where an arm left out is free.
        budget: The most to spend in all, on as many people as the cohort has rows.
        share: The largest share of people to treat.
        depth: The most questions that the rule may ask of a person, up to 4. With None, it follows
            the model's predictions instead of a tree.
        horizon: Count responses up to this time; None for eventually.
        discount: A rate per unit of time: a response after t is worth value * exp(-discount * t).
    """
    require_analysis(analysis, "learn_policy")
    stakes = Stakes.of(analysis.cohort, value, cost, budget, share, discount)
    depth, level = None if depth is None else checked_depth(depth), checked_level(level)
    rule: TreeRule | ModelRule
    with threads(analysis.model.n_jobs):
        evidence = Evidence(analysis, horizon, stakes.payoff)
        schedule = Schedule.discounted(stakes, analysis.cohort.clock, evidence.horizon)
        if depth is None:
            rule, learned = _by_model(evidence, stakes, schedule)
            _, blind = _by_model(evidence, stakes, blind_schedule(evidence))
        else:
            scores = evidence.parts.map(lambda chunk: chunk.value)
            rule, learned = _by_tree(evidence, stakes, scores, depth, schedule)
            _, blind = _by_tree(evidence, stakes, blind_scores(evidence), depth)
        values, comparison = value_tables(evidence, stakes, (learned, blind), level, depth is None)
    options = {
        "value": float(value),
        "cost": list(zip(analysis.cohort.arms.labels, stakes.costs.tolist(), strict=True)),
        "budget": None if budget is None else float(budget),
        "share": None if share is None else float(share),
        "depth": depth,
        "horizon": None if evidence.eventual else evidence.horizon,
        "discount": stakes.discount,
        "level": level,
    }
    policy = Policy(rule, values, comparison, options, _doubts(evidence))
    for doubt in policy.doubts:
        doubt.warn()
    return policy


def checked_depth(depth: object) -> int:
    if isinstance(depth, Integral) and 0 <= int(depth) <= DEEPEST:
        return int(depth)
    raise InputError(
        f"depth must be a whole number from 0 to {DEEPEST}, or None to follow the model, "
        f"not {depth!r}."
    )


def _by_tree(
    evidence: Evidence,
    stakes: Stakes,
    scores: Parts[Array],
    depth: int,
    schedule: Schedule | None = None,
) -> tuple[TreeRule, Parts[Choices]]:
    """With a `schedule`, a model's predictions steady the scores, which alone place splits poorly.

    Each fold's tree takes the model that has not seen that fold. A large cohort needs no such help.
    """
    cohort, gains = evidence.cohort, evidence.parts.zip(scores).map(partial(_gains, stakes))
    model, fits = evidence.analysis.model.predictor_, evidence.analysis.crossfit.fits
    shared = Histograms(gains, cohort.encoding, evidence.n_folds)

    def grown(without: int | None, fit: Fit) -> Node:
        if schedule is None or len(cohort) >= LARGE:
            return grow(shared, stakes, depth, without)
        steadied = gains.map(partial(_steadied, replace(model, fit=fit), schedule, stakes)).kept()
        return grow(Histograms(steadied, cohort.encoding, evidence.n_folds), stakes, depth, without)

    final, by_fold = grown(None, model.fit), [grown(fold, fit) for fold, fit in enumerate(fits)]
    choices = evidence.parts.map(partial(_choices, by_fold, final))
    return TreeRule.of(final, cohort.encoding, cohort.arms), choices


def _steadied(model: Predictor, schedule: Schedule, stakes: Stakes, gains: Gains) -> Gains:
    net = ModelRule(model, schedule, stakes.worth, stakes.costs).net(gains.codes)
    predicted = Gains.of(gains.codes, gains.fold, gains.channels[WEIGHT], net).channels
    channels = gains.channels.copy()
    channels[GAINS] += MODEL_SAY * (predicted[GAINS] - channels[GAINS])
    channels[VARIANCE] *= (1 - MODEL_SAY) ** 2
    return replace(gains, channels=channels)


def _gains(stakes: Stakes, piece: tuple[Scored, Array]) -> Gains:
    chunk, scores = piece
    return Gains.of(chunk.rows.codes, chunk.fold, chunk.rows.weight, stakes.net(scores))


def _choices(by_fold: Sequence[Node], final: Node, chunk: Scored) -> Choices:
    codes, held_out = chunk.rows.codes, np.empty(len(chunk.fold), np.int8)
    for fold, root in enumerate(by_fold):
        at = np.flatnonzero(chunk.fold == fold)
        held_out[at] = tree.assign(root, codes.take(at, axis=0))
    return held_out, tree.assign(final, codes)


def _by_model(
    evidence: Evidence, stakes: Stakes, schedule: Schedule
) -> tuple[ModelRule, Parts[Choices]]:
    model = evidence.analysis.model.predictor_
    rule = ModelRule(model, schedule, stakes.worth, stakes.costs)
    expected = partial(schedule.expected, model.family, model.clock)
    pieces = evidence.parts.zip(evidence.analysis.crossfit.parts)
    held_out = pieces.map(
        lambda p: Bids(stakes.net(expected(p[1].parameters)), p[0].rows.weight, p[0].fold)
    ).kept()
    final = evidence.parts.map(lambda c: Bids(rule.net(c.rows.codes), c.rows.weight, 0 * c.fold))
    final = final.kept()
    prices = clearing_prices(held_out, stakes, evidence.n_folds)
    price = clearing_prices(final, stakes, 1)
    choices = held_out.zip(final).map(
        lambda bids: (bids[0].choose(stakes.load, prices), bids[1].choose(stakes.load, price))
    )
    return replace(rule, charges=stakes.costs + price * stakes.load), choices


def _doubts(evidence: Evidence) -> list[Doubt]:
    analysis = evidence.analysis
    if not evidence.eventual or analysis.verdict() != "too early":
        return []
    message = (
        "Follow-up is 'too early', so this policy rests on a guess at responses still to come."
    )
    remedy = f"Give a horizon up to {analysis.supported_horizon:g} {analysis.cohort.unit}, or wait."
    return [Doubt("policy", message, remedy)]
