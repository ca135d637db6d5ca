"""The refusal of a table in which two rows have one id."""

from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.binding import Bound
from latelift.cohort.roles import Roles
from latelift.errors import InputError, listing
from latelift.parallel.parts import Parts
from latelift.types import Array

KEYS_AT_ONCE = 20_000_000
MOST_SHOWN = 1_000  # repeated ids, whose rows come to this process


def refuse_within(bound: Bound, roles: Roles) -> None:
    if roles.id is None:
        return
    repeats = pd.Series(bound.key).duplicated().to_numpy()
    if repeats.any():
        ids = bound.table[roles.id][repeats].unique().tolist()
        raise InputError(
            f"Column {roles.id!r} repeats an earlier id in {repeats.sum():,} of its rows "
            f"({listing(ids, 5)}). Keep one row a person, with their first response. If the rows "
            "are exposures, give repeated='first' (--repeated first). If they are orders or "
            "spells, give them as the events of Cohort.from_events (--events), beside a table of "
            "people."
        )


def refuse_across(keys: Parts[Array], bound: Parts[Bound], roles: Roles, n_rows: int) -> None:
    """Across partitions. The `keys` of the `bound` rows come to this process a share at a time."""
    n_shares = np.uint64(n_rows // KEYS_AT_ONCE + 1)
    for share in range(n_shares):
        found = np.sort(np.concatenate(keys.gather(partial(_share_of, n_shares, share))))
        repeats = found[1:][found[1:] == found[:-1]]
        if len(repeats):
            rows = bound.gather(partial(_having, repeats[:MOST_SHOWN]))
            refuse_within(Bound.join(rows), roles)


def _share_of(n_shares: np.uint64, share: int, keys: Array) -> Array:
    return keys[keys % n_shares == share]


def _having(keys: Array, bound: Bound) -> Bound:
    return bound.take(np.isin(bound.key, keys))
