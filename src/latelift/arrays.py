"""The array type used in annotations throughout the package."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
