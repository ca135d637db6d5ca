"""Ship, keep, wait or fix."""

from collections.abc import Mapping

from latelift.analysis import Analysis, require_analysis
from latelift.decision.deliberation import Deliberation
from latelift.decision.library import Library, read_library
from latelift.decision.record import Decision
from latelift.decision.terms import Terms, guarded_names
from latelift.metrics.catalogue import goal_of, watched
from latelift.policy.stakes import Cost


def decide(
    analysis: Analysis,
    *,
    measure: str | None = None,
    horizon: float | None = None,
    guardrails: Mapping[str, float] | None = None,
    minimum: float = 0.0,
    library: Library | None = None,
    sequential: float | bool | None = None,
    level: float = 0.95,
    value: float = 1.0,
    cost: Cost = 0.0,
    budget: float | None = None,
    share: float | None = None,
    depth: int | None = 2,
    discount: float = 0.0,
    cost_per_response: Cost = 0.0,
    cost_per_event: Cost = 0.0,
) -> Decision:
    """What to do: ship an arm or a rule, keep the control, wait, or fix the test.

    Where no arm gains, or each harms a guardrail by its margin, the chance of "ship" is at most
    half of 1 - `level`, however many arms there are.

    Args:
        measure: The goal. By default money, where the cohort has it; the reason says which.
        horizon: Count the goal and the guardrails up to this time. By default a response counts
            in the end, and a total by its supported horizon.
        guardrails: {metric: the most harm to accept}, in the metric's unit, per person treated.
        minimum: The least gain worth having, per person: `value` times the effect, less costs.
        library: Earlier tests, from which to learn how large lifts tend to be: a table with the
            `estimate` and `std_error` of each one's lift, or a folder of their `results.json`.
        sequential: For a test that is looked at more than once: the rows planned in all.
        value, cost, budget, share, discount, cost_per_response, cost_per_event: As in
            `learn_policy`.
        depth: That of the rule to try beside the arms, as in `learn_policy`; 0 for no rule.

    Returns:
        A `Decision`.

    Example:
        >>> decide(analysis, measure="revenue", horizon=30, guardrails={"unsubscribed": 0.005})
    """
    require_analysis(analysis, "decide")
    goal = goal_for(analysis, measure, guardrails)
    terms = Terms.of(
        analysis.cohort,
        goal,
        horizon=horizon,
        guardrails=guardrails,
        minimum=minimum,
        sequential=sequential,
        level=level,
        value=value,
        cost=cost,
        budget=budget,
        share=share,
        depth=depth,
        discount=discount,
        cost_per_response=cost_per_response,
        cost_per_event=cost_per_event,
    )
    lifts = None if library is None else read_library(library, goal)
    goal_was_taken = measure is None and len(watched(analysis.cohort)) > 1
    return Deliberation(analysis.about(goal), terms, lifts, goal_was_taken).decision()


def goal_for(analysis: Analysis, measure: str | None, guardrails: object) -> str:
    """The metric that was named, here or through `Analysis.about`; or else the likeliest goal."""
    if measure is None and analysis.measure != analysis.study.default:
        return analysis.measure
    return goal_of(analysis.cohort, measure, guarded_names(guardrails))
