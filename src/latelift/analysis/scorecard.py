"""Every metric and arm at a glance, with good and bad told apart."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latelift.errors import InputError
from latelift.inference.intervals import COLUMNS
from latelift.inference.sequential import planned_rows
from latelift.metrics.protocol import NOT_LENT
from latelift.response.horizons import checked_horizon

if TYPE_CHECKING:
    from latelift.analysis.analysis import Analysis

BETTER = "better"
WORSE = "worse"
UNCLEAR = "unclear"
LIFT = ["lift", "lift_std_error", "lift_lower", "lift_upper"]
NUMBERS = ["horizon", "control", *COLUMNS, *LIFT]


def scorecard(
    analysis: "Analysis",
    measures: Sequence[str],
    horizon: float | None,
    level: float,
    sequential: float | bool | None,
) -> pd.DataFrame:
    """The table of `Analysis.scorecard`."""
    study = analysis.study
    names = [study.name(name) for name in ([measures] if isinstance(measures, str) else measures)]
    if not names:
        raise InputError("The list of measures is empty. Leave it out for all of them.")
    checked_horizon(horizon)
    planned_rows(sequential)
    timed = [name for name in names if study.metrics[name].is_timed(study.metrics)]
    tables = []
    refusals = []
    for name in names:
        metric = study.metrics[name]
        own_horizon = horizon if name in timed or not timed else None
        try:
            table = _rows(analysis, name, own_horizon, level, sequential)
        except InputError as refusal:
            refusals.append(refusal)
            table = pd.DataFrame({"arm": analysis.cohort.arms.labels[1:], "note": str(refusal)})
        about = {"is_rate": metric.has_delays} | dict(table)
        about |= {"measure": name, "desirable": metric.desirable, "unit": metric.unit or ""}
        tables.append(pd.DataFrame(about))
    if len(refusals) == len(names):
        raise refusals[0]
    return _arranged(pd.concat(tables, ignore_index=True))


def _rows(
    analysis: "Analysis",
    name: str,
    horizon: float | None,
    level: float,
    sequential: float | bool | None,
) -> pd.DataFrame:
    own = analysis.about(name)
    unaided = analysis.lenders is not None and own.source.own is None
    table = own.ate(horizon, level=level, sequential=sequential)
    lift = own.lift(horizon, level=level, sequential=sequential)
    table["control"] = own.rates(horizon, level=level)["estimate"].iloc[0]
    table[LIFT] = lift[["estimate", "std_error", "lower", "upper"]]
    (estimand,) = own.source.estimands(own.source.firm_horizon)
    table["is_rate"] = estimand.is_rate
    remark = own.metric.remark(table["horizon"].iloc[0] if "horizon" in table else np.nan)
    remarks = f" {remark} {NOT_LENT if unaided else ''}"
    notes = table.get("note", pd.Series("", table.index)) + remarks
    return table.assign(note=notes.str.split().str.join(" "))


def _arranged(table: pd.DataFrame) -> pd.DataFrame:
    arranged = table.reindex(columns=["measure", "arm", *NUMBERS])
    rises = arranged["lower"] > 0
    clear = rises | (arranged["upper"] < 0)
    arranged["finding"] = np.where(rises == table["desirable"], BETTER, WORSE)
    arranged["finding"] = arranged["finding"].where(clear, UNCLEAR)
    arranged[["desirable", "is_rate", "unit"]] = table[["desirable", "is_rate", "unit"]]
    if "verdict" in table:
        arranged["verdict"] = table["verdict"].fillna("")
    if "borrowed" in table:
        arranged["borrowed"] = table["borrowed"].eq(True)
    arranged["note"] = table["note"]
    return arranged
