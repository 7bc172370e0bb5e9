"""The user's choices of what to read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from peakmeans.errors import InputError


@dataclass(frozen=True, repr=False)
class Options:
    columns: Sequence[Any] | None = None
    keep: Sequence[Any] | None = None
    #: The name of a column or variable. Weights given as an array are attached after opening.
    weights: str | None = None
    variable: str | None = None
    feature_dim: str | int | None = None
    nodata: float | None = None
    expected: Sequence[str] | None = None

    def refuse(self, what: str, *names: str) -> None:
        """An option that would have no effect is more likely a mistake than a wish."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{name}={getattr(self, name)!r} does not apply to {what}. Leave it out.")


DEFAULTS = Options()


def listed(names: Sequence[Any], most: int = 12) -> str:
    """Names for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in list(names)[:most]) + rest
