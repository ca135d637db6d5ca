"""Ids as hashes, so that one id is one person however a table has typed it."""

import numpy as np
import pandas as pd

from latelift.cohort.hashes import hash_labels, scramble
from latelift.tables import values
from latelift.types import Array

_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # from full-width forms to ASCII
_UUID = "[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"


def as_text(column: pd.Series) -> tuple[Array, pd.Series]:
    """Each row's position among the ids, or -1 if it is empty, and those as text.

    Neither the width of a character nor the case of a UUID is part of an id.
    """
    found = values.labels(column).cat
    text = pd.Series(found.categories.astype(str), dtype="string[pyarrow]")
    wide = text.str.contains("[\uff01-\uff5e]")
    if wide.any():
        text[wide] = text[wide].str.translate(_NARROW)
    return found.codes.to_numpy(), text.mask(text.str.fullmatch(_UUID), text.str.lower())


def loosely(text: pd.Series) -> pd.Series:
    """Without case, leading zeros or a final ".0", which may or may not tell two people apart."""
    return text.str.lower().str.replace(r"^0*(\d+)(\.0*)?$", r"\1", regex=True)


def hash_text(text: pd.Series) -> Array:
    """A whole number hashes alike as text and as a number."""
    whole = text.str.fullmatch(r"(?:0|-?[1-9]\d{0,18})").to_numpy(bool)
    hashes = pd.util.hash_array(text.to_numpy(object), categorize=False)
    hashes[whole] = scramble(np.array([int(t) % 2**64 for t in text[whole].tolist()], np.uint64))
    return hashes


def hash_ids(column: pd.Series, loose: bool = False) -> tuple[Array, Array]:
    """A uint64 hash of each row's id, and where that is empty, in which case the hash is 0."""
    if values.is_text(column) and not _has_numeric_levels(column):
        positions, text = as_text(column)
        hashes = hash_text(loosely(text) if loose else text)
        return np.append(hashes, np.uint64(0))[positions], positions < 0
    labels = column if pd.api.types.is_integer_dtype(column) else values.labels(column)
    empty = labels.isna().to_numpy()
    hashes = np.zeros(len(column), np.uint64)
    hashes[~empty] = hash_labels(labels[~empty])
    return hashes, empty


def _has_numeric_levels(column: pd.Series) -> bool:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    return is_category and not values.is_text(pd.Series(column.cat.categories))
