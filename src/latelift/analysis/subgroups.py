"""The effect within each of several variables' groups, and whether it differs between them."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc


def stacked(tables: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """From each variable's table of `ate(by=...)`, whose second column has its groups."""
    blocks = [_of_variable(variable, table) for variable, table in tables.items()]
    whole = pd.concat(blocks, ignore_index=True)
    arm_numbers, _ = pd.factorize(whole["arm"])
    whole = whole.iloc[np.argsort(arm_numbers, kind="stable")]
    if "note" in whole:
        whole["note"] = whole.pop("note").fillna("")
    return whole.reset_index(drop=True)


def interaction(groups: pd.DataFrame) -> float:
    """Cochran's (1954) Q, of the groups that have an interval. Where groups share clusters, their
    errors tend the same way, so the test is conservative."""
    known = groups[groups["std_error"] > 0]
    if len(known) < 2:
        return np.nan
    weights = known["std_error"] ** -2
    gaps = known["estimate"] - np.average(known["estimate"], weights=weights)
    q = weights @ gaps**2
    return float(chdtrc(len(known) - 1, q))


def _of_variable(variable: Hashable, table: pd.DataFrame) -> pd.DataFrame:
    """One variable's rows, each with the test of its arm and horizon."""
    table = table.rename(columns={table.columns[1]: "group"}).astype({"group": object})
    table.insert(1, "variable", pd.Series([variable] * len(table), dtype=object))
    table.insert(3, "rows", table.pop("rows"))
    table["p_interaction"] = np.nan
    keys = [name for name in ("arm", "horizon") if name in table]
    for _, groups in table.groupby(keys):
        table.loc[groups.index, "p_interaction"] = interaction(groups)
    return table
