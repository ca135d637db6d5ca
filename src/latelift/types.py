"""The types that annotations share throughout the package."""

from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Label = Hashable
"""An arm as the user's table spells it, or a dose."""

Table = Any
"""A pandas, Polars, Arrow or Dask table. They share no base class."""

Json = Any
"""What `json` reads and writes: the settings in a saved file, or a result."""
