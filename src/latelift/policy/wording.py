"""A tree in words."""

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.cohort.tree import Path, leaves
from latelift.policy.tree import TreeRule
from latelift.types import Array, Json

MOST_NAMED = 12  # levels in one condition in words


def rules(rule: TreeRule) -> str:
    """A line for each leaf. Each person meets exactly one."""
    lines = []
    for path, leaf in leaves(rule.root):
        arm = rule.arms.labels[leaf.arm]
        if not path:
            return f"everyone: {arm}"
        who = conditions(rule, path, prose=False)
        lines.append(f"if {who}: {arm} ({leaf.share:.0%} of people)")
    return "\n".join(lines)


def audiences(rule: TreeRule) -> list[dict[str, Json]]:
    """For each leaf that treats: its `arm`, its `share` of people, and `who` they are in prose."""
    return [
        {
            "arm": rule.arms.labels[leaf.arm],
            "share": leaf.share,
            "who": conditions(rule, path, prose=True),
        }
        for path, leaf in leaves(rule.root)
        if leaf.arm
    ]


def conditions(rule: TreeRule, path: Path, *, prose: bool) -> str:
    """What leads to a leaf, with one condition for each feature on the way."""
    leading: dict[int, Array] = {}  # by feature, the codes that lead there
    for split, side in path:
        codes = np.array(split.left) == side
        leading[split.feature] = leading.get(split.feature, codes) & codes
    features = rule.encoding.features
    return " and ".join(_condition(features[j], codes, prose) for j, codes in leading.items())


def _condition(feature: Feature, codes: Array, prose: bool) -> str:
    """In words, that the feature has one of the marked codes. Code 0 is "missing"."""
    name = feature.name
    marked = np.flatnonzero(codes[1:])
    if not len(marked):
        return f"{name} is missing"
    if feature.categorical:
        if codes[0] and not codes.all():  # missing values and new levels go with "not"
            return f"{name} is not {_named(marked_levels(feature, ~codes))}"
        return f"{name} is {_named(marked_levels(feature, codes))}"

    lower = _rounded(feature.edges[marked[0] - 1]) if marked[0] > 0 else None
    upper = _rounded(feature.edges[marked[-1]]) if marked[-1] < len(feature.edges) else None
    if lower is None and upper is None:
        return f"{name} is known"
    if is_flag(feature):
        text = f"{name} is {'false' if lower is None else 'true'}"
    elif prose:
        text = f"{name} is {_range_in_words(lower, upper)}"
    else:
        text = _inequality(str(name), lower, upper)
    if codes[0] and feature.shares[0]:
        return f"{text} (or missing)" if prose else f"({text} or missing)"
    return text


def _range_in_words(lower: str | None, upper: str | None) -> str:
    if upper is None:
        return f"over {lower}"
    if lower is None:
        return f"at most {upper}"
    return f"over {lower} but at most {upper}"


def _inequality(name: str, lower: str | None, upper: str | None) -> str:
    if upper is None:
        return f"{name} > {lower}"
    if lower is None:
        return f"{name} <= {upper}"
    return f"{lower} < {name} <= {upper}"


def marked_levels(feature: Feature, codes: Array) -> list[str]:
    """The levels of the marked codes. Rare levels that share the last code are each named."""
    levels = [level for level, marked in zip(feature.levels, codes[1:], strict=True) if marked]
    return [*levels[:-1], *feature.pooled] if feature.pooled and codes[-1] else levels


def is_flag(feature: Feature) -> bool:
    return feature.values[1:].tolist() == [0, 1]


def _named(levels: list[str]) -> str:
    shown = [repr(level) for level in levels[:MOST_NAMED]]
    if len(levels) > MOST_NAMED:
        shown.append(f"{len(levels) - MOST_NAMED:,} more")
    return shown[0] if len(shown) == 1 else f"one of {', '.join(shown)}"


def _rounded(number: float) -> str:
    digits = max(6, len(f"{abs(number):.0f}") + 1)
    return np.format_float_positional(number, digits, fractional=False, trim="-")
