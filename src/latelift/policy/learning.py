"""Learn whom to treat: once on every row, and once without each fold to value it."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from latelift.analysis import Analysis, require_analysis
from latelift.errors import Doubt, InputError, by_measure, checked_level, listing
from latelift.inference.estimator import whole_means
from latelift.inference.source import Scores, ScoreSource, ScoreTable
from latelift.learners.folds import LARGE, CrossFit, Folds
from latelift.learners.protocol import retuned
from latelift.parallel.parts import Parts, threads
from latelift.policy import tree
from latelift.policy.histograms import GAINS, VARIANCE, WEIGHT, Gains, Histograms
from latelift.policy.modelled import Bids, ModelRule, clearing_prices
from latelift.policy.policy import Policy
from latelift.policy.reversal import reversals
from latelift.policy.search import grow
from latelift.policy.stakes import Stakes
from latelift.policy.tree import Node, TreeRule
from latelift.policy.values import value_tables
from latelift.types import Array

DEEPEST = 4
# The model's share in the gains that a tree is fitted to. Scores alone place splits poorly, and
# the model alone repeats its own errors; this share cuts the scores' variance to an eighth.
MODEL_SHARE = 0.65
LEAST_DOF = 5  # ten effective rows, or four clusters: with fewer, an arm has no evidence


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
    measure: str | None = None,
    cost_per_response: float | Mapping[Hashable, float] = 0.0,
    cost_per_event: float | Mapping[Hashable, float] = 0.0,
) -> Policy:
    """The arm for each person that gives the most value, net of cost.

    Args:
        value: What one response, or one unit of the outcome, is worth; where they are bad, what
            preventing one is.
        cost: Of treating one person: a number, or {arm: cost}, where an arm left out is free.
        budget: The most to spend in all, on as many people as the cohort has rows.
        share: The largest share of people to treat.
        depth: The most questions that the rule may ask of a person, up to 4. With None, it follows
            the model's predictions instead of a tree.
        horizon: Count responses up to this time; None for eventually.
        discount: A rate per unit of time: a response after t is worth value * exp(-discount * t).
        measure: For a log of events, "count" or "amount". With "amount", `value` is the margin.
        cost_per_response: Paid once for each treated person who responds, as for a coupon that is
            redeemed with the first order. Given like `cost`.
        cost_per_event: The same for each of their events, as for a discount on every order.

    Returns:
        A `Policy`, with the rule and what it is worth.

    Example:
        >>> policy = learn_policy(analysis, value=40, cost={"coupon": 3})
        >>> policy.rules(), policy.values, policy.predict(customers)
    """
    require_analysis(analysis, "learn_policy")
    cohort, per_unit = analysis.cohort, (cost_per_response, cost_per_event)
    stakes = Stakes.of(cohort, value, cost, budget, share, discount, *per_unit)
    depth, level = None if depth is None else checked_depth(depth), checked_level(level)
    # Following held-out predictions needs the one set of folds that they were held out from.
    sources = {n: (depth is None and s.first_split) or s for n, s in analysis.sources.items()}
    source = by_measure(sources, measure)
    net = partial(stakes.net, sources, source.measure)
    with threads(analysis.model.n_jobs):
        scores = net(horizon)
        by, (stakes_used, doubts) = scores.estimands[0].horizon, _with_evidence(scores, stakes)
        modelled = ModelRule.of(analysis.model.predictors_, source.measure, by, stakes_used)
        by_tree = partial(_by_tree, analysis.sources, depth)
        learn = partial(_by_model if depth is None else by_tree, stakes_used)
        barred = replace(scores, offset=-stakes_used.costs)
        rule, learned = learn(barred, modelled)
        rules = {"learned": learned}
        if len(modelled.models) == 1 and (blind := source.delay_blind(barred)):
            rules["delay-blind"] = learn(blind, None)[1]
        valued = partial(value_tables, stakes=stakes, level=level, tuned_together=depth is None)
        values, comparison = valued(scores, rules=rules)
        doubts += reversals(source, values, lambda h: valued(net(h), rules={"learned": learned}))
    first, none = cohort.measure, np.zeros(len(cohort.arms))

    def by_arm(amounts: Array) -> list[tuple[Any, float]]:
        return list(zip(cohort.arms.labels, amounts.tolist(), strict=True))

    options = {
        "value": float(value),
        "cost": by_arm(stakes.costs),
        "budget": None if budget is None else float(budget),
        "share": None if share is None else float(share),
        "depth": depth,
        "horizon": by if np.isfinite(by) else None,
        "discount": stakes.discount,
        "level": level,
        "measure": source.measure,
        "cost_per_response": by_arm(stakes.charges.get(first, none)),
        "cost_per_event": by_arm(stakes.charges.get("count", none)),
    }
    about = {"rows": len(cohort), "unit": cohort.unit, "desirable": cohort.desirable}
    about["past"] = analysis.model.past_
    doubts += _too_early(analysis, values)
    policy = Policy(rule, values, comparison, options, doubts, about)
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


def _with_evidence(scores: ScoreTable, stakes: Stakes) -> tuple[Stakes, list[Doubt]]:
    """The stakes, with an infinite cost for each arm whose effect the data cannot tell."""
    means, labels = whole_means(scores), np.array(scores.source.cohort.arms.labels, object)
    untold = np.isnan(means.value + np.diag(means.covariance)) | (means.dof < LEAST_DOF)
    barred = np.append(False, untold[1:] | untold[0])
    if not barred.any():
        return stakes, []
    message = (
        f"Arm {listing(labels[untold])} has too few rows, clusters or days of follow-up to show an "
        f"effect, so the rule gives nobody arm {listing(labels[barred])}."
    )
    return replace(stakes, costs=np.where(barred, np.inf, stakes.costs)), [
        Doubt("policy", message, "Gather more, or merge arms.")
    ]


def _by_tree(
    sources: Mapping[str, ScoreSource],
    depth: Any,
    stakes: Stakes,
    scores: ScoreTable,
    modelled: ModelRule | None,
) -> tuple[Any, Parts[Array]]:
    """The rule, and each row's arm under the rule learned without its fold and under that one.

    Each fold's tree is steadied by a model that has not seen that fold, even through its penalties.
    A large cohort needs no such help.
    """
    cohort, fits = scores.source.cohort, scores.source.fits
    gains = scores.map(partial(_gains, scores.slope, scores.offset, fits.folds))
    shared = Histograms(gains, cohort.encoding, fits.folds.count)

    def grown(fold: int | None) -> Node:
        if modelled is None or len(cohort) >= LARGE:
            return grow(shared, stakes, depth, fold)
        models = {
            name: model
            if fold is None
            else replace(model, fit=retuned(sources[name].fits.models[fold]))
            for name, model in modelled.models.items()
        }
        steadied = gains.map(partial(_steadied, replace(modelled, models=models)))
        return grow(Histograms(steadied, cohort.encoding, fits.folds.count), stakes, depth, fold)

    final, by_fold = grown(None), CrossFit.of(fits.folds, grown, threaded=False)
    choices = scores.map(partial(_choices, by_fold, final)).kept()
    return TreeRule.of(final, cohort.encoding, cohort.arms), choices


def _steadied(modelled: ModelRule, gains: Gains) -> Gains:
    net = modelled.net(gains.codes)
    predicted = Gains.of(gains.codes, gains.fold, gains.channels[WEIGHT], net).channels
    channels = gains.channels.copy()
    channels[GAINS] += MODEL_SHARE * (predicted[GAINS] - channels[GAINS])
    channels[VARIANCE] *= (1 - MODEL_SHARE) ** 2
    return replace(gains, channels=channels)


def _gains(slope: Any, offset: Any, folds: Folds, chunk: Scores) -> Gains:
    rows = chunk.rows
    return Gains.of(rows.codes, folds(rows), rows.weight, slope * chunk.value + offset)


def _choices(by_fold: CrossFit[Node], final: Node, chunk: Scores) -> Array:
    codes = chunk.rows.codes
    held_out = by_fold.predict(chunk.rows, lambda root, at: tree.assign(root, codes[at]))
    return np.column_stack([held_out, tree.assign(final, codes)])


def _by_model(
    stakes: Stakes, scores: ScoreTable, modelled: ModelRule | None
) -> tuple[Any, Parts[Array]]:
    """The same for the rule that follows the model. Without one, the folds' rules stand for it."""
    folds, slope, offset = scores.source.fits.folds, scores.slope, scores.offset
    bids = scores.map(
        lambda c: Bids(slope * c.predicted + offset, c.rows.weight, folds(c.rows))
    ).kept()
    prices = clearing_prices(bids, stakes, folds.count)
    held_out = final = bids.map(lambda own: own.choose(stakes.load, prices))
    if (rule := modelled) is not None:
        net = rule.net
        bids = scores.map(lambda c: Bids(net(c.rows.codes), c.rows.weight, 0 * c.rows.arm)).kept()
        price = clearing_prices(bids, stakes, 1)
        final = bids.map(lambda own: own.choose(stakes.load, price))
        rule = replace(rule, charges=stakes.costs + price * stakes.load)
    return rule, held_out.zip(final).map(np.column_stack).kept()


def _too_early(analysis: Analysis, values: Any) -> list[Doubt]:
    if "verdict" not in values or "too early" not in values["verdict"].tolist():
        return []
    message = (
        "Follow-up is 'too early', so this policy rests on a guess at responses still to come."
    )
    remedy = f"Give a horizon up to {analysis.supported_horizon:g} {analysis.cohort.unit}, or wait."
    return [Doubt("policy", message, remedy)]
