"""How well a ranking finds the people who benefit: curves, their areas, and calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis, require_analysis
from latelift.analysis.averages import tidy
from latelift.errors import InputError, checked_level
from latelift.inference.estimator import Strata, weighted_means, whole_means
from latelift.inference.intervals import Means, Row
from latelift.inference.scores import ScoreTable
from latelift.learners.folds import SHARED_FOLDS
from latelift.parallel.parts import threads
from latelift.policy.heterogeneity import combined, feature_p_values
from latelift.policy.ranking import Ranking
from latelift.types import Array

METRICS = ("qini", "toc")
SHARES = np.arange(1, 21) / 20
N_GROUPS = 5
# The test leans on the features, which no model chose, and keeps the ranking for strong
# interactions that no single feature shows.
RANKING_SHARE = 0.2
SIDES = np.array([-1.0, 1.0])  # the arm's mean less the control's
Table = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`. Every table has `arm` and `horizon`, and if eventual `verdict`.

    Areas and curves measure benefit: responses won or, where they are bad, prevented.

    Attributes:
        summary: A row per arm and `metric`, "qini" or "toc": the area, 0 for a random ranking.
        curves: For the top `share`: `toc`, its mean benefit less everyone's, and `qini`, the
            benefit per person in the cohort of treating it alone. Each has `_lower` and `_upper`.
        calibration: Up to five groups, with `group` 1 ranked first: their `share`, their mean
            `predicted` effect or given score, and the effect found, with the sign of `ate`.
        heterogeneity: The `p_value` of "the effect is the same for everyone".
        comparison: `summary` less that of the ranking `against`, or None without one.
    """

    summary: pd.DataFrame
    curves: pd.DataFrame
    calibration: pd.DataFrame
    heterogeneity: pd.DataFrame
    comparison: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return "\n\n".join(f"{title}\n{t.to_string(index=False)}" for title, t in self._shown())

    def _repr_html_(self) -> str:
        return "".join(f"<h4>{title}</h4>{t.to_html(index=False)}" for title, t in self._shown())

    def _shown(self) -> list[tuple[str, pd.DataFrame]]:
        tables = {
            "Areas": self.summary,
            "Areas less the other ranking's": self.comparison,
            "Test for heterogeneity": self.heterogeneity,
            "Calibration": self.calibration,
        }
        return [(title, table) for title, table in tables.items() if table is not None]


def evaluate(
    analysis: Analysis,
    *,
    scores: Any = None,
    horizon: float | None = None,
    arm: Any = None,
    against: Any = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Evaluation:
    """Judge a ranking of people by the analysis's doubly robust scores.

    Args:
        scores: Higher means treat sooner: an array in row order, a Series on the table's index, or
            the name of a feature or kept column. They must not have been fitted to these rows'
            responses. By default, the model's own out-of-fold predictions.
        horizon: Count responses up to this time; None for eventually.
        arm: One treated arm; by default each of them.
        against: A second ranking, given like `scores`, to compare with.
        measure: The name of a metric. For a ratio, a person's benefit is what they add to it.

    Returns:
        An `Evaluation`, with the Qini and TOC curves and areas, calibration, and a test.
    """
    require_analysis(analysis, "evaluate")
    arms, level = analysis.cohort.arms, checked_level(level)
    numbers = range(1, len(arms)) if arm is None else [arms.number(arm)]
    if 0 in numbers:
        raise InputError(f"{arm!r} is the control. Give a treated arm, or leave arm out.")
    tables: dict[str, Table] = {}
    with threads(analysis.n_jobs):
        every_split = analysis.about(measure).source
        source = (every_split.first_split or every_split).around()  # a ranking needs one
        table = source.at(horizon).kept()
        overall = every_split.around().at(horizon).kept() if every_split.first_split else table
        given, other = (
            None if ranking is None else Ranking.of_scores(table, ranking, option)
            for option, ranking in (("scores", scores), ("against", against))
        )
        if given is None:
            predicted = source.retuned().at(horizon).map(lambda chunk: chunk.predicted).kept()
        for number in numbers:
            ranking = given or Ranking.of_model(table, predicted, number)
            about = {"arm": arms.labels[number], "horizon": table.estimands[0].horizon}
            average = whole_means(overall.against_control(number))
            judged = _judged(table, number, average, ranking, given is None, other, level)
            for name, rows in judged.items():
                tables.setdefault(name, []).extend(about | row for row in rows)
    return Evaluation(**{name: tidy(rows) for name, rows in tables.items()})


def _judged(
    table: ScoreTable,
    arm: int,
    average: Means,
    ranking: Ranking,
    own: bool,
    other: Ranking | None,
    level: float,
) -> dict[str, Table]:
    """Rank-weighted average effects (Yadlowsky et al., 2025).

    The share of people in each part of a ranking is known, so scores are centred before they are
    weighted, and a large average effect adds no noise. The Qini curve ends in that `average`,
    with the interval and the verdict that `ate` gives it.
    """
    pair = table.against_control(arm)
    sign, inflation = 1.0 if table.source.desirable else -1.0, SHARED_FOLDS if own else 1.0
    whole = whole_means(pair)
    centred = replace(pair, offset=-np.nan_to_num(whole.value))
    group = np.minimum(ranking.middle * N_GROUPS, N_GROUPS - 1).astype(int)
    member = group[:, None] == np.unique(group[ranking.share > 0])
    shares, top = ranking.share @ member, ranking.top(SHARES)
    weights = np.hstack([ranking.areas(), top / SHARES - 1, top, sign * member / shares]) * sign
    masses = np.concatenate([np.zeros(2 + len(SHARES)), sign * SHARES, np.ones(len(shares))])
    fifths = Strata(ranking.blocks.map(member.argmax(axis=1).take).kept(), len(shares))

    def effect(means: Means, mass: float) -> Row:
        extra = (inflation - 1) * means.variance(SIDES) * (mass == 0)
        return means.shifted(mass * average.value).combination(SIDES, level, extra)

    found = weighted_means(centred, ranking.blocks, partial(_by_block, weights.T), fifths)
    rows, n = list(map(effect, found, masses)), len(SHARES)
    areas, toc, qini, groups = rows[:2], rows[2 : 2 + n], rows[2 + n : 2 + 2 * n], rows[2 + 2 * n :]
    qini[-1] = average.combination(sign * SIDES, level)
    said = _remarks(areas[0])
    along_curve = [said] * (n - 1) + [_remarks(qini[-1])]
    curves = [
        {"share": share, **_limits("toc", t), **_limits("qini", q), **remarks}
        for share, t, q, remarks in zip(SHARES, toc, qini, along_curve, strict=True)
    ]
    predicted = (sign if own else 1.0) * (ranking.share * ranking.score) @ member / shares
    calibration = [
        {"group": k + 1, "share": shares[k], "predicted": predicted[k], **row}
        for k, row in enumerate(groups)
    ]
    tables = {
        "summary": _by_metric(areas),
        "curves": curves,
        "calibration": calibration,
        "heterogeneity": [{"p_value": _heterogeneity(centred, areas, own), **said}],
    }
    if other:
        both = ranking.blocks.zip(other.blocks).map(np.column_stack)
        gap = partial(_gap, sign * ranking.areas(), sign * other.areas())
        gaps = weighted_means(centred, both, gap, fifths)
        tables["comparison"] = _by_metric([effect(means, 0.0) for means in gaps])
    return tables


def _heterogeneity(centred: ScoreTable, areas: Table, own: bool) -> float:
    """Given scores are tested along themselves. The model's are joined by each feature's test."""
    ranked = [row for row in areas if row["std_error"] != 0]
    if not own:
        return combined((1.0, [row["p_value"] for row in ranked]))
    # A fitted ranking that points the wrong way is noise, not evidence.
    forward = [
        row["p_value"] if row["estimate"] > 0 else 0.5 + 0 * row["p_value"] for row in ranked
    ]
    return combined((RANKING_SHARE, forward), (1 - RANKING_SHARE, feature_p_values(centred)))


def _remarks(row: Row) -> Row:
    return {key: row[key] for key in ("verdict", "borrowed", "note") if key in row}


def _by_metric(rows: Table) -> Table:
    return [{"metric": metric, **row} for metric, row in zip(METRICS, rows, strict=True)]


def _limits(name: str, row: dict[str, Any]) -> dict[str, float]:
    return {name: row["estimate"], f"{name}_lower": row["lower"], f"{name}_upper": row["upper"]}


def _by_block(weights: Array, blocks: Array) -> Iterator[Array]:
    return (np.where(abs(row) < 1e-12, 0.0, row).take(blocks) for row in weights)


def _gap(first: Array, second: Array, blocks: Array) -> Array:
    return (first[blocks[:, 0]] - second[blocks[:, 1]]).T
