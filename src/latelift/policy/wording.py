"""A tree in words, and as SQL."""

import re
from typing import Any

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.policy.tree import Leaf, Node, Split, TreeRule, leaves

MOST_NAMED = 12  # levels in one condition in words


def rules(rule: TreeRule) -> str:
    """A line for each leaf. Each person meets exactly one."""
    lines = []
    for path, leaf in leaves(rule.root):
        arm = rule.arms.labels[leaf.arm]
        if not path:
            return f"everyone: {arm}"
        sides: dict[int, Any] = {}
        for split, side in path:
            sides[split.feature] = sides.get(split.feature, True) & (np.array(split.left) == side)
        conditions = [_condition(rule.encoding.features[j], codes) for j, codes in sides.items()]
        lines.append(f"if {' and '.join(conditions)}: {arm} ({leaf.share:.0%} of people)")
    return "\n".join(lines)


def sql(rule: TreeRule) -> str:
    """Each test names the side without the missing, so that NULL and new levels fall to ELSE."""
    labels = list(rule.arms.labels)
    if any(isinstance(label, str) for label in labels):
        literals = [_text(str(label)) for label in labels]
    else:
        literals = [str(label).upper() for label in labels]

    def expression(node: Node, indent: str) -> str:
        if isinstance(node, Leaf):
            return literals[node.arm]
        sides = (node.right, node.left) if node.split.left[0] else (node.left, node.right)
        then, otherwise = (expression(side, indent + "  ") for side in sides)
        test = _test(rule.encoding.features[node.split.feature], node.split)
        return f"CASE\n{indent}  WHEN {test} THEN {then}\n{indent}  ELSE {otherwise}\n{indent}END"

    if isinstance(rule.root, Leaf):
        return f"CASE WHEN TRUE THEN {literals[rule.root.arm]} END"
    return expression(rule.root, "")


def _condition(feature: Feature, codes: Any) -> str:
    """In words, that the feature has one of the marked codes."""
    name, marked = feature.name, np.flatnonzero(codes[1:])
    if not len(marked):
        return f"{name} is missing"
    if feature.categorical:
        if codes[0] and not codes.all():  # missing values and new levels go with "not"
            return f"{name} is not {_named(_levels(feature, ~codes))}"
        return f"{name} is {_named(_levels(feature, codes))}"
    low, high = marked[0] > 0, marked[-1] < len(feature.edges)
    if not (low or high):
        return f"{name} is known"
    if _is_flag(feature):
        text = f"{name} is {'true' if low else 'false'}"
    elif not high:
        text = f"{name} > {_rounded(feature.edges[marked[0] - 1])}"
    else:
        above = f"{_rounded(feature.edges[marked[0] - 1])} < " if low else ""
        text = f"{above}{name} <= {_rounded(feature.edges[marked[-1]])}"
    return f"({text} or missing)" if codes[0] and feature.shares[0] else text


def _test(feature: Feature, split: Split) -> str:
    column = '"' + str(feature.name).replace('"', '""') + '"'
    codes = np.array(split.left) != split.left[0]
    if feature.categorical:
        known = {*feature.levels, *feature.pooled}
        levels = _levels(feature, codes)
        levels += [other for level in levels for other in _spellings(level) if other not in known]
        text = f"TRIM(CAST({column} AS VARCHAR))"
        if not "".join(levels).isascii():
            text = f"NFC_NORMALIZE({text})"
        return f"{text} IN ({', '.join(map(_text, levels))})"
    number = f"CAST({column} AS DOUBLE)"
    if _is_flag(feature):  # which may be stored as yes and no
        number = f"COALESCE(TRY_{number}, CAST(CAST({column} AS BOOLEAN) AS DOUBLE))"
    marked, known_number = np.flatnonzero(codes[1:]), f"NULLIF({number}, 'NaN')"
    if codes[1:].all():
        return f"{known_number} IS NOT NULL"
    if codes[1]:
        return f"{number} <= {_double(feature.edges[marked[-1]])}"
    return f"{known_number} > {_double(feature.edges[marked[0] - 1])}"  # DuckDB puts NaN last


def _levels(feature: Feature, codes: Any) -> list[str]:
    levels = [level for level, marked in zip(feature.levels, codes[1:], strict=True) if marked]
    return [*levels[:-1], *feature.pooled] if feature.pooled and codes[-1] else levels


def _spellings(level: str) -> list[str]:
    """Other ways in which a column cast to text writes the same label."""
    if level in ("true", "false"):
        return [level.title(), level.upper()]
    return [f"{level}.0"] if re.fullmatch(r"0|-?[1-9]\d*", level) else []


def _is_flag(feature: Feature) -> bool:
    return feature.values[1:].tolist() == [0, 1]


def _named(levels: list[str]) -> str:
    shown = [repr(level) for level in levels[:MOST_NAMED]]
    if len(levels) > MOST_NAMED:
        shown.append(f"{len(levels) - MOST_NAMED:,} more")
    return shown[0] if len(shown) == 1 else f"one of {', '.join(shown)}"


def _rounded(number: float) -> str:
    digits = max(6, len(f"{abs(number):.0f}") + 1)
    return np.format_float_positional(number, digits, fractional=False, trim="-")


def _double(number: float) -> str:
    """With an exponent, as SQL reads any other literal as a decimal, and may round it."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
