"""What xarray has no public way to tell."""

from typing import Any


def is_loaded(array: Any) -> bool:
    """Whether a DataArray's values are in memory, found without loading them."""
    return array.variable._in_memory
