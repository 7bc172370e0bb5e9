"""The settings of a fit as the user typed them, and the estimator that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.estimators import estimator_class
from peakmeans.estimators.base import checked_method
from peakmeans.features.preparation import Preparation

BY_HAND = "by hand"
MAX_CLUSTERS, MAX_SEED = 100, 2**32 - 1
START_NAMES = {"auto": "Automatic", "inofrep": "InoFrep", "elagha": "ElAgha", "al-daoud": "Al-Daoud"}
#: With their abbreviations. Cosine is left out: its centres are unit vectors, which have no place among the rows.
METRICS = {"euclidean": "Eucl.", "standardized": "Stand.", "mahalanobis": "Mahal."}
#: Each is offered for the methods whose estimators take it.
PARAMETERS = {
    "m": "Fuzziness, m",
    "eta": "Typicality, η",
    "a": "Weight a",
    "b": "Weight b",
    "covariance_type": "Covariances",
    "missing": "Rows with gaps",
}


@dataclass(frozen=True)
class RunSettings:
    #: A key of METHODS.
    method: str = "kmeans"
    k: int | str = 3
    start: str = "auto"
    #: The centres of a start by hand, in the picture's units.
    placed: tuple[tuple[float, ...], ...] = ()
    metric: str = "euclidean"
    seed: int | str = 0
    textbook: bool = True
    #: The text of those PARAMETERS that the user has set.
    typed: Mapping[str, str] = field(default_factory=dict)

    @property
    def estimator(self) -> Any:
        """The class."""
        return estimator_class(self.method)

    @property
    def defaults(self) -> dict[str, Any]:
        """Of the PARAMETERS that the method has."""
        return {name: value for name, value in self.estimator().get_params().items() if name in PARAMETERS}

    @property
    def parameters(self) -> dict[str, Any]:
        """The same, as they are set."""
        return {name: _parsed(self.typed.get(name) or default) for name, default in self.defaults.items()}

    @property
    def n_clusters(self) -> int:
        if self.start == BY_HAND and not self.placed:
            raise InputError("No start is placed yet. Click on the picture to place each one.")
        return _whole_number("k", len(self.placed) if self.start == BY_HAND else self.k, 1, MAX_CLUSTERS)

    def arguments(self, preparation: Preparation | None = None) -> dict[str, Any]:
        """For the estimator, after k. There are no restarts, so that a run shows what one start does."""
        defaults = self.defaults
        arguments = {name: value for name, value in self.parameters.items() if value != defaults[name]}
        arguments |= {"init": self.start, "n_init": 1}
        if self.start == BY_HAND and self.placed:
            placed = np.array(self.placed)
            arguments["init"] = (placed if preparation is None else preparation.undo(placed)).tolist()
        if self.textbook:
            arguments["algorithm"] = self.estimator.method.textbook
        if self.metric != "euclidean":
            arguments["metric"] = self.metric
        if preparation is not None:
            arguments["prepare"] = "auto"
        return arguments | {"random_state": _whole_number("The seed", self.seed, 0, MAX_SEED)}

    def check(self) -> None:
        """Raise InputError for a value that no fit could use."""
        checked_method(self.estimator(self.n_clusters, **self.arguments()))


def start_name(start: str) -> str:
    return START_NAMES.get(start, start if start.startswith("k-") else start.capitalize())


def _parsed(text: Any) -> Any:
    """A number if it is one. The estimator judges the rest."""
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _whole_number(name: str, typed: int | str, least: int, most: int) -> int:
    text = str(typed).strip()
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {text!r}.")
    return int(text)
