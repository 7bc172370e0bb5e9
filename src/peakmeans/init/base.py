"""What every way of starting provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from peakmeans.engine.job import Statistic
from peakmeans.features.survey import Survey


class Request(NamedTuple):
    n_clusters: int
    seed: int


class InitialCenters(NamedTuple):
    """Distinct starting centres, in the units of `Survey.data`, and the name of what chose them."""

    centers: NDArray
    name: str
    #: Other centres that may prove better for K-means on all rows.
    rivals: Sequence[NDArray] = ()


@dataclass(frozen=True)
class Start(ABC):
    """The base of the ways to choose starting centres.

    Subclasses are frozen dataclasses of JSON values, and implement `choose`.

    Examples
    --------
    >>> import peakmeans as pm
    >>> isinstance(pm.init.InoFrep(), pm.init.Start)
    True
    """

    #: Its value for `init=`.
    name: ClassVar[str]
    #: What `n_init="auto"` means.
    restarts: ClassVar[int] = 1
    #: It searches the sample for an optimum, so the fit need not keep to the textbook's iterates.
    searches: ClassVar[bool] = False
    #: The final centres decide the clusters' numbers, so that seeds which find one optimum give the same labels.
    orders_clusters: ClassVar[bool] = False

    def first_pass(self, n_rows: int, n_features: int) -> Statistic[Any] | None:
        """A statistic to take in the first pass. `n_rows` includes rows that will be skipped."""
        return None

    @abstractmethod
    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        """Centres for each request, from shared passes. The total of `first_pass` is `survey.extras["start"]`."""
