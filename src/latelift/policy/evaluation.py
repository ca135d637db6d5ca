"""How well a ranking finds the people who benefit: curves, their areas, and calibration."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort.parts import threads
from latelift.errors import InputError, checked_level
from latelift.inference import Analysis
from latelift.policy.contrasts import weighted_effects
from latelift.policy.evidence import Evidence, require_analysis
from latelift.policy.heterogeneity import combined, feature_p_values
from latelift.policy.ranking import Ranking

METRICS = ("qini", "toc")
SHARES = np.arange(1, 21) / 20
N_GROUPS = 5
# Each fold is ranked by a model of the others, so a pair of rows meets twice: once in each role.
# Where the ranking is all noise, that doubles the variance of its area.
SHARED_FOLDS = 2.0
# The folds also share their tuning, which flatters the ranking. So the test leans on the features,
# and keeps the ranking for strong interactions that no single feature shows.
RANKING_SAY = 0.2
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
) -> Evaluation:
    """Judge a ranking of people by the analysis's doubly robust scores.

    Args:
        scores: Higher means treat sooner: an array in row order, a Series on the table's index, or
            the name of a feature or kept column. They must not have been fitted to these rows'
            responses. By default, the model's own out-of-fold predictions.
        horizon: Count responses up to this time; None for eventually.
        arm: One treated arm; by default each of them.
        against: A second ranking, given like `scores`, to compare with.
    """
    require_analysis(analysis, "evaluate")
    arms, level = analysis.cohort.arms, checked_level(level)
    numbers = range(1, len(arms)) if arm is None else [arms.number(arm)]
    if 0 in numbers:
        raise InputError(f"{arm!r} is the control. Give a treated arm, or leave arm out.")
    tables: dict[str, Table] = {}
    with threads(analysis.model.n_jobs):
        evidence = Evidence(analysis, horizon)
        given, other = (
            None if ranking is None else Ranking.of_scores(evidence, ranking, option)
            for option, ranking in (("scores", scores), ("against", against))
        )
        for number in numbers:
            about = {"arm": arms.labels[number], "horizon": evidence.horizon}
            for name, rows in _judged(evidence, number, given, other, level).items():
                verdict = evidence.verdict([number])
                tables.setdefault(name, []).extend(about | row | verdict for row in rows)
    return Evaluation(**{name: pd.DataFrame(rows) for name, rows in tables.items()})


def _judged(
    evidence: Evidence, arm: int, given: Ranking | None, other: Ranking | None, level: float
) -> dict[str, Table]:
    ranking = given or Ranking.of_model(evidence, arm)
    sign, inflation = (1.0 if evidence.cohort.desirable else -1.0), 1.0 if given else SHARED_FOLDS
    pieces = evidence.parts.zip(ranking.blocks)

    def effects(table: Array, mass: Array | float, inflation: float = 1.0) -> Table:
        lookup, masses = partial(table.take, axis=0), np.broadcast_to(mass, table.shape[1])
        return weighted_effects(evidence, arm, pieces, lookup, masses, level, inflation)

    areas, top = effects(sign * ranking.areas(), 0.0, inflation), ranking.top(SHARES)
    toc = effects(sign * (top / SHARES - 1), 0.0, inflation)
    qini = effects(sign * top, sign * SHARES)
    curves = [
        {"share": share, **_limits("toc", t), **_limits("qini", q)}
        for share, t, q in zip(SHARES, toc, qini, strict=True)
    ]

    group = np.minimum(ranking.middle * N_GROUPS, N_GROUPS - 1).astype(int)
    member = group[:, None] == np.unique(group[ranking.share > 0])
    shares = ranking.share @ member
    predicted = (1.0 if given else sign) * (ranking.share * ranking.score) @ member / shares
    calibration = [
        {"group": k + 1, "share": shares[k], "predicted": predicted[k], **row}
        for k, row in enumerate(effects(member / shares, 1.0))
    ]

    tables = {
        "summary": _by_metric(areas),
        "curves": curves,
        "calibration": calibration,
        "heterogeneity": [{"p_value": _heterogeneity(evidence, arm, areas, given is None)}],
    }
    if other:
        both = evidence.parts.zip(ranking.blocks.zip(other.blocks))
        gap = partial(_gap, sign * ranking.areas(), sign * other.areas())
        gaps = weighted_effects(evidence, arm, both, gap, np.zeros(2), level, inflation)
        tables["comparison"] = _by_metric(gaps)
    return tables


def _heterogeneity(evidence: Evidence, arm: int, areas: Table, own: bool) -> float:
    """Given scores are tested along themselves. The model's are joined by each feature's test."""
    ranked = [row for row in areas if row["std_error"] != 0]
    if not own:
        return combined((1.0, [row["p_value"] for row in ranked]))
    # A fitted ranking that points the wrong way is noise, not evidence.
    forward = [row["p_value"] if row["estimate"] > 0 else 0.5 for row in ranked]
    return combined((RANKING_SAY, forward), (1 - RANKING_SAY, feature_p_values(evidence, arm)))


def _by_metric(rows: Table) -> Table:
    return [{"metric": metric, **row} for metric, row in zip(METRICS, rows, strict=True)]


def _limits(name: str, row: dict[str, Any]) -> dict[str, float]:
    return {name: row["estimate"], f"{name}_lower": row["lower"], f"{name}_upper": row["upper"]}


def _gap(first: Array, second: Array, blocks: tuple[Array, Array]) -> Array:
    return first[blocks[0]] - second[blocks[1]]
