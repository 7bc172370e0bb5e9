"""Ways to choose starting centres."""

from __future__ import annotations

from typing import Any

from peakmeans.errors import InputError
from peakmeans.init.auto import Auto
from peakmeans.init.base import Start
from peakmeans.init.given import Given
from peakmeans.init.plusplus import KMeansPlusPlus

STARTS: dict[str, type[Start]] = {start.name: start for start in (Auto, KMeansPlusPlus)}


def as_start(init: Any) -> Start:
    """The start that a value of `init=` stands for."""
    if isinstance(init, Start):
        return init
    if not isinstance(init, str):
        return Given(init)
    if init.lower() not in STARTS:
        raise InputError(f"init={init!r} is unknown. Choose one of {', '.join(STARTS)}, or give the centres.")
    return STARTS[init.lower()]()
