"""New rows to predict for, in any kind of frame."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.cohort import Cohort
from latelift.cohort.encoding import Encoding
from latelift.parallel.parts import in_threads, slices
from latelift.tables.frames import as_pandas, is_dask
from latelift.types import Array, Table

Answer = Callable[[Array], Mapping[str, Array]]
"""From one chunk's codes to columns by name."""


def per_row(X: Table, encoding: Encoding, answer: Answer) -> Table:
    """A table on X's index of the columns that `answer` makes of each chunk's codes.

    X is a frame, or a Cohort, which has a row for each person. On Dask the result is a Dask frame.
    """
    answered = partial(_answered, encoding, answer)
    if isinstance(X, Cohort):
        encoding.require_past(X.encoding.past)
        return X.per_person(X.tables, answered)
    if not is_dask(X):
        return answered(as_pandas(X))
    encoding.require_columns(X.columns)
    from latelift.parallel.distributed import row_for_row

    return row_for_row(X, answered)


def _answered(encoding: Encoding, answer: Answer, frame: pd.DataFrame) -> pd.DataFrame:
    codes = encoding.encode(frame)
    chunks = in_threads(lambda at: answer(codes[at]), slices(len(frame)))
    columns = {}
    for name in chunks[0]:
        columns[name] = _joined([chunk[name] for chunk in chunks])
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _joined(chunks: list[Array]) -> Array:
    if isinstance(chunks[0], pd.Categorical):
        return pd.api.types.union_categoricals(chunks)
    return np.concatenate(chunks)
