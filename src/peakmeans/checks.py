"""Checks of the values that users give as settings."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from peakmeans.errors import InputError


def check_count(name: str, value: Any, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name}={value} is past the limit of {most:,}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown. Choose one of {', '.join(choices)}.")


def check_tolerance(tol: Any) -> None:
    if not isinstance(tol, Real) or not 0 <= float(tol) < math.inf:
        raise InputError(f"tol must be zero or a positive number, not {tol!r}.")


def as_seed(random_state: Any) -> int:
    """The one integer from which all of a fit's draws follow."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    try:
        return int(np.random.default_rng(random_state).integers(2**63))
    except TypeError, ValueError:
        raise InputError(
            f"random_state must be None, a whole number from 0, or a NumPy generator, not {random_state!r}."
        ) from None
