"""Learn whom to treat: once on every row, and once without each fold to value it."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd

from latelift.analysis import Analysis, require_analysis
from latelift.cohort import tree
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.tree import Leaf, Node
from latelift.errors import Doubt, InputError, checked_level, listing
from latelift.inference.estimator import weighted_means
from latelift.inference.scores import Scores, ScoreTable
from latelift.inference.source import ScoreSource
from latelift.learners.folds import LARGE, CrossFit, Folds
from latelift.learners.protocol import retuned
from latelift.metrics.study import Study
from latelift.parallel.parts import Parts, threads
from latelift.policy.following import Average, following_folds, following_model
from latelift.policy.gating import grafted, left_out
from latelift.policy.histograms import GAINS, VARIANCE, WEIGHT, Gains, Histograms
from latelift.policy.modelled import ModelRule
from latelift.policy.policy import Policy
from latelift.policy.reversal import reversals
from latelift.policy.search import grow
from latelift.policy.stakes import Cost, Stakes
from latelift.policy.tree import TreeRule
from latelift.policy.values import Rules, Worth, value_tables
from latelift.types import Array, Json, Label

DEEPEST = 4
# The model's share in the gains that a tree is fitted to. Scores alone place splits poorly, and
# the model alone repeats its own errors; this share cuts the scores' variance to an eighth.
MODEL_SHARE = 0.65
LEAST_DOF = 5  # ten effective rows, or four clusters: with fewer, an arm has no evidence


def learn_policy(
    analysis: Analysis,
    *,
    value: float = 1.0,
    cost: Cost = 0.0,
    budget: float | None = None,
    share: float | None = None,
    depth: int | None = 2,
    horizon: float | None = None,
    discount: float = 0.0,
    level: float = 0.95,
    measure: str | None = None,
    cost_per_response: Cost = 0.0,
    cost_per_event: Cost = 0.0,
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
        measure: The name of the metric to raise, or to lower. For revenue, `value` is the margin.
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
    cohort = analysis.cohort
    measure = measure or analysis.measure
    stakes = Stakes.of(
        cohort, measure, value, cost, budget, share, discount, cost_per_response, cost_per_event
    )
    choice = Choice.of(analysis.about(measure), stakes, horizon, depth, level)
    with threads(analysis.n_jobs):
        policy, _ = choice.learned()
    for doubt in policy.doubts:
        doubt.warn()
    return policy


@dataclass(frozen=True, eq=False)
class Choice:
    """The choice of an arm for each person of an analysis, by what its metric is `worth`.

    `barred` names the policies that cannot overturn it, however much they gain later.
    """

    analysis: Analysis
    worth: Worth
    depth: int | None
    level: float
    barred: tuple[str, ...] = ()

    @staticmethod
    def of(
        analysis: Analysis, stakes: Stakes, horizon: float | None, depth: int | None, level: float
    ) -> "Choice":
        depth = None if depth is None else checked_depth(depth)

        def sources(name: str) -> ScoreSource:
            """Following held-out predictions needs the folds that they were held out from."""
            source = analysis.study.source(name)
            return source.first_split or source if depth is None else source

        worth = Worth(sources(analysis.measure), sources, stakes, horizon)
        return Choice(analysis, worth, depth, checked_level(level))

    @property
    def open_to_all(self) -> Array:
        """A flag for each arm that may be given to everyone: it is within the limit, and all had
        a chance both of it and of the control."""
        ungated = self.analysis.cohort.eligibility.ungated
        comparable = np.append(True, ungated[1:] & ungated[0])
        return comparable & (self.worth.stakes.load <= 1 + 1e-9)

    def learned(self) -> tuple[Policy, Parts[Array]]:
        """The policy, and its choices as in `values.Rules`."""
        rule, rules, doubts = _learned(self.analysis, self.worth, self.depth)
        return self._policy(rule, rules, doubts), rules["learned"]

    def everyone(self, arm: int) -> Policy:
        """The policy that gives all one arm."""
        cohort = self.analysis.cohort
        rule = TreeRule.of(Leaf(arm, 1.0), cohort.encoding, cohort.arms)
        choices = cohort.parts.map(lambda rows: np.full((len(rows), 2), arm, np.int8))
        return self._policy(rule, {"learned": choices}, [])

    def _policy(self, rule: TreeRule | ModelRule, rules: Rules, doubts: list[Doubt]) -> Policy:
        worth = self.worth
        values, comparison = self.valued(worth, rules, self.level)

        def valued_by(later: float) -> tuple[pd.DataFrame, pd.DataFrame]:
            learned = {"learned": rules["learned"]}
            return self.valued(replace(worth, horizon=later), learned, self.level)

        doubts = [*doubts, *reversals(worth.source, values, valued_by, self.barred)]
        doubts += _too_early(self.analysis, values)
        return Policy(rule, values, comparison, self.options, doubts, self.about)

    def valued(self, worth: Worth, rules: Rules, level: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        return value_tables(worth, rules, level, tuned_together=self.depth is None)

    @property
    def options(self) -> dict[str, Json]:
        """The arguments of `learn_policy`, with a cost for every arm."""
        stakes = self.worth.stakes
        labels = self.analysis.cohort.arms.labels
        horizon = self.worth.net.horizon

        def by_arm(amounts: Array | float) -> dict[Label, float]:
            return dict(zip(labels, np.broadcast_to(amounts, len(labels)).tolist(), strict=True))

        return {
            "value": abs(stakes.value),
            "cost": by_arm(stakes.costs),
            "budget": stakes.budget,
            "share": stakes.share,
            "depth": self.depth,
            "horizon": horizon if np.isfinite(horizon) else None,
            "discount": stakes.discount,
            "level": self.level,
            "measure": self.analysis.measure,
            "cost_per_response": by_arm(stakes.per_response),
            "cost_per_event": by_arm(stakes.per_event),
        }

    @property
    def about(self) -> dict[str, Json]:
        cohort = self.analysis.cohort
        return {
            "rows": len(cohort),
            "unit": cohort.unit,
            "desirable": self.worth.source.desirable,
            "past": cohort.roles.log.past if cohort.roles.log else None,
        }


def _learned(
    analysis: Analysis, worth: Worth, depth: int | None
) -> tuple[TreeRule | ModelRule, dict[str, Parts[Array]], list[Doubt]]:
    """The rule, its choices beside those of any delay-blind rule, and the doubts about them."""
    scores = worth.around()
    stakes, doubts = _with_evidence(worth.net, worth.stakes)
    barred = replace(scores, offset=-stakes.costs)
    terms = worth.source.terms(scores.horizon)
    predictors = analysis.workings.predictors
    eligibility = analysis.cohort.eligibility
    modelled = ModelRule.of(predictors.fitted, terms, scores.horizon, stakes, eligibility)
    blind = worth.source.delay_blind(barred) if len(modelled.models) == 1 else None
    rule: TreeRule | ModelRule
    if depth is None:
        confirmed = np.array([1.0, *predictors[analysis.measure].confirmed])
        average = Average.of(barred, modelled, confirmed) if confirmed.min() < 1 else None
        held_out = following_folds(stakes, barred, average)
        modelled = average.taken_up(modelled) if average else modelled
        rule, final = following_model(stakes, barred, modelled)
        rules = {"learned": held_out.zip(final).map(np.column_stack).kept()}
        if blind:
            held_out = following_folds(stakes, blind, None)
            rules["delay-blind"] = held_out.zip(held_out).map(np.column_stack).kept()
    else:
        rule, learned = _by_tree(analysis.study, depth, stakes, barred, modelled)
        rules = {"learned": learned}
        if blind:
            _, rules["delay-blind"] = _by_tree(analysis.study, depth, stakes, blind, None)
    return rule, rules, left_out(analysis.cohort) + doubts


def checked_depth(depth: object) -> int:
    if isinstance(depth, Integral) and 0 <= int(depth) <= DEEPEST:
        return int(depth)
    raise InputError(
        f"depth must be a whole number from 0 to {DEEPEST}, or None to follow the model, "
        f"not {depth!r}."
    )


def _with_evidence(scores: ScoreTable, stakes: Stakes) -> tuple[Stakes, list[Doubt]]:
    """The stakes, with an infinite cost for each arm whose effect the data cannot tell."""
    cohort = scores.source.cohort
    eligible = cohort.parts.map(cohort.eligibility.of_rows)
    (means,) = weighted_means(scores, eligible, lambda flags: [flags])
    labels = np.array(cohort.arms.labels, object)
    untold = np.isnan(means.value + np.diag(means.covariance)) | (means.dof < LEAST_DOF)
    barred = np.append(False, untold[1:] | untold[0])
    if not barred.any():
        return stakes, []
    message = (
        f"Arm {listing(labels[untold])} has too few rows, clusters or days of follow-up to show an "
        f"effect, so the rule gives nobody arm {listing(labels[barred])}."
    )
    doubt = Doubt("policy", message, "Gather more, or merge arms.")
    return replace(stakes, costs=np.where(barred, np.inf, stakes.costs)), [doubt]


def _by_tree(
    study: Study, depth: int, stakes: Stakes, scores: ScoreTable, modelled: ModelRule | None
) -> tuple[TreeRule, Parts[Array]]:
    """The rule, and each row's arm under the rule learned without its fold and under that one.

    Each fold's tree is steadied by a model that has not seen that fold, even through its penalties.
    A large cohort needs no such help.
    """
    cohort = study.cohort
    folds = scores.source.folds
    gains = scores.map(partial(_gains, scores.slope, scores.offset, folds, cohort.eligibility))
    shared = Histograms(gains, cohort.encoding, folds.count)

    def grown(fold: int | None) -> Node:
        if modelled is None or len(cohort) >= LARGE:
            return grafted(grow(shared, stakes, depth, fold), cohort)
        guide = modelled if fold is None else _without_fold(study, modelled, fold)
        steadied = Histograms(gains.map(partial(_steadied, guide)), cohort.encoding, folds.count)
        return grafted(grow(steadied, stakes, depth, fold), cohort)

    final = grown(None)
    by_fold = CrossFit.of(folds, grown, threaded=False)
    choices = scores.map(partial(_choices, by_fold, final)).kept()
    return TreeRule.of(final, cohort.encoding, cohort.arms), choices


def _without_fold(study: Study, rule: ModelRule, fold: int) -> ModelRule:
    models = {
        name: replace(model, fit=retuned(study.fitted(name).fits.models[fold]))
        for name, model in rule.models.items()
    }
    return replace(rule, models=models)


def _steadied(modelled: ModelRule, gains: Gains) -> Gains:
    net = modelled.net(gains.codes)
    predicted = Gains.of(gains.codes, gains.fold, gains.channels[WEIGHT], net).channels
    channels = gains.channels.copy()
    channels[GAINS] += MODEL_SHARE * (predicted[GAINS] - channels[GAINS])
    channels[VARIANCE] *= (1 - MODEL_SHARE) ** 2
    return replace(gains, channels=channels)


def _gains(
    slope: Array | float,
    offset: Array | float,
    folds: Folds,
    eligibility: Eligibility,
    chunk: Scores,
) -> Gains:
    rows = chunk.rows
    net = np.where(eligibility.comparable(rows.codes), slope * chunk.value + offset, -np.inf)
    return Gains.of(rows.codes, folds(rows), rows.weight, net, rows.count)


def _choices(by_fold: CrossFit[Node], final: Node, chunk: Scores) -> Array:
    codes = chunk.rows.codes
    held_out = by_fold.predict(chunk.rows, lambda root, at: tree.assign(root, codes[at]))
    return np.column_stack([held_out, tree.assign(final, codes)])


def _too_early(analysis: Analysis, values: pd.DataFrame) -> list[Doubt]:
    if "verdict" not in values or "too early" not in values["verdict"].tolist():
        return []
    message = (
        "Follow-up is 'too early', so this policy rests on a guess at responses still to come."
    )
    remedy = f"Give a horizon up to {analysis.supported_horizon:g} {analysis.cohort.unit}, or wait."
    return [Doubt("policy", message, remedy)]
