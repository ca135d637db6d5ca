"""A table as delimited text.

Arrow spells numbers many times faster than pandas. Its own writer is not used: that quotes all
text, and drops the point from whole numbers, so that readers take their column for integers.
"""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLOCK_CELLS = 1_000_000  # that are held as text at once
LINE_END = "\r\n"


def as_text(frame: pd.DataFrame, delimiter: str) -> Iterator[str]:
    """The header, and then blocks of lines."""
    names = _cells(pd.Series(frame.columns, dtype=object), delimiter)
    yield delimiter.join(names.to_pylist()) + LINE_END
    block_rows = BLOCK_CELLS // len(names) + 1
    for start in range(0, len(frame), block_rows):
        block = frame.iloc[start : start + block_rows]
        columns = [_cells(column, delimiter) for _, column in block.items()]
        lines = pc.binary_join_element_wise(*columns, delimiter).to_pylist()
        yield "".join((line or '""') + LINE_END for line in lines)  # readers skip a blank line


def _cells(column: pd.Series, delimiter: str) -> pa.Array:
    """A column as it stands in the file. What is missing is empty."""
    if column.dtype in ("float32", "float64"):
        text = pa.array(column, from_pandas=True).cast(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        ending = pc.if_else(is_whole, ".0", "")
        return pc.binary_join_element_wise(text, ending, "").fill_null("")
    text = pa.array(column.astype(str).to_numpy(object), pa.string(), mask=column.isna().to_numpy())
    needs_quotes = pc.match_substring_regex(text, f'["{LINE_END}{delimiter}]')
    quote = pc.if_else(needs_quotes, '"', "")
    escaped = pc.replace_substring(text, '"', '""')
    return pc.binary_join_element_wise(quote, escaped, quote, "").fill_null("")
