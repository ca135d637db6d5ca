"""A tree in words."""

from typing import Any

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.policy.tree import Path, TreeRule, leaves

MOST_NAMED = 12  # levels in one condition in words


def rules(rule: TreeRule) -> str:
    """A line for each leaf. Each person meets exactly one."""
    lines = []
    for path, leaf in leaves(rule.root):
        arm = rule.arms.labels[leaf.arm]
        if not path:
            return f"everyone: {arm}"
        conditions = [_condition(*each) for each in _sides(rule, path)]
        lines.append(f"if {' and '.join(conditions)}: {arm} ({leaf.share:.0%} of people)")
    return "\n".join(lines)


def audiences(rule: TreeRule) -> list[dict[str, Any]]:
    """For each leaf that treats: its `arm`, its `share` of people, and `who` they are in prose."""
    return [
        {
            "arm": rule.arms.labels[leaf.arm],
            "share": leaf.share,
            "who": " and ".join(_condition(*each, prose=True) for each in _sides(rule, path)),
        }
        for path, leaf in leaves(rule.root)
        if leaf.arm
    ]


def _sides(rule: TreeRule, path: Path) -> list[tuple[Feature, Any]]:
    """Each feature on the way to a leaf, with the codes that lead there."""
    sides: dict[int, Any] = {}
    for split, side in path:
        sides[split.feature] = sides.get(split.feature, True) & (np.array(split.left) == side)
    return [(rule.encoding.features[j], codes) for j, codes in sides.items()]


def _condition(feature: Feature, codes: Any, prose: bool = False) -> str:
    """In words, that the feature has one of the marked codes."""
    name, marked = feature.name, np.flatnonzero(codes[1:])
    if not len(marked):
        return f"{name} is missing"
    if feature.categorical:
        if codes[0] and not codes.all():  # missing values and new levels go with "not"
            return f"{name} is not {_named(marked_levels(feature, ~codes))}"
        return f"{name} is {_named(marked_levels(feature, codes))}"
    low, high = marked[0] > 0, marked[-1] < len(feature.edges)
    if not (low or high):
        return f"{name} is known"
    if is_flag(feature):
        text = f"{name} is {'true' if low else 'false'}"
    elif prose:
        ends = [f"over {_rounded(feature.edges[marked[0] - 1])}"] if low else []
        ends += [f"at most {_rounded(feature.edges[marked[-1]])}"] if high else []
        text = f"{name} is {' but '.join(ends)}"
    elif not high:
        text = f"{name} > {_rounded(feature.edges[marked[0] - 1])}"
    else:
        above = f"{_rounded(feature.edges[marked[0] - 1])} < " if low else ""
        text = f"{above}{name} <= {_rounded(feature.edges[marked[-1]])}"
    if codes[0] and feature.shares[0]:
        return f"{text} (or missing)" if prose else f"({text} or missing)"
    return text


def marked_levels(feature: Feature, codes: Any) -> list[str]:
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
