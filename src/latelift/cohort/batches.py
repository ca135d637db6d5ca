"""New rows to predict for, in any kind of frame."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort.cohort import Cohort
from latelift.cohort.encoding import Encoding
from latelift.parallel.parts import in_threads, slices
from latelift.tables.frames import as_pandas, is_dask
from latelift.types import Array


def per_row(X: Any, encoding: Encoding, answer: Callable[[Array], Mapping[Any, Any]]) -> Any:
    """A table on X's index of the columns that `answer` makes of each chunk's codes.

    X is a frame or a Cohort. On Dask the result is a Dask frame.
    """

    def answered(frame: pd.DataFrame) -> pd.DataFrame:
        codes = encoding.encode(frame)
        chunks = in_threads(lambda at: answer(codes[at]), slices(len(frame)))
        columns = {name: _joined([chunk[name] for chunk in chunks]) for name in chunks[0]}
        return pd.DataFrame(columns, index=frame.index, copy=False)

    if isinstance(X, Cohort):
        encoding.require_past(X.encoding.past)
        return X.tables.frame(answered)
    if not is_dask(X):
        return answered(as_pandas(X))
    encoding.require_columns(X.columns)
    from latelift.parallel.distributed import row_for_row

    return row_for_row(X, answered)


def _joined(chunks: list[Any]) -> Any:
    if isinstance(chunks[0], pd.Categorical):
        return pd.api.types.union_categoricals(chunks)
    return np.concatenate(chunks)
